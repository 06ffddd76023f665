package vulkan

// #include "image.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// ErrOutOfMemory is wrapped by errors in which the driver reports a lack of memory. RADV also
// reports a refused export in that way.
var ErrOutOfMemory = errors.New("the driver is out of memory")

func resultError(doing string, r C.VkResult) error {
	switch r {
	case C.VK_SUCCESS:
		return nil
	case C.VK_ERROR_OUT_OF_HOST_MEMORY, C.VK_ERROR_OUT_OF_DEVICE_MEMORY:
		return fmt.Errorf("%s: %w", doing, ErrOutOfMemory)
	case C.VK_ERROR_FORMAT_NOT_SUPPORTED:
		return fmt.Errorf("%s: the driver does not offer that", doing)
	case C.VK_ERROR_INVALID_EXTERNAL_HANDLE:
		return fmt.Errorf("%s: the driver refused the memory", doing)
	}
	return fmt.Errorf("%s: VkResult %d", doing, r)
}

// Device is a graphics library's VkDevice, and the queue that it renders on.
type Device struct {
	GPU                     GPU
	Physical, Device, Queue Handle
	QueueFamily             uint32
}

// ImageInfo is how a library makes the image of one kind of texture.
type ImageInfo struct{ c C.nereid_image_info }

// Resized returns the same kind of image in another size.
func (i ImageInfo) Resized(width, height, mipLevels uint32) ImageInfo {
	i.c.info.width, i.c.info.height, i.c.info.mipLevels = C.uint32_t(width), C.uint32_t(height), C.uint32_t(mipLevels)
	return i
}

// Range is a VkImageSubresourceRange.
type Range struct{ Aspects, FirstMip, Mips, FirstLayer, Layers uint32 }

// Whole returns the range that covers all of the image.
func (i ImageInfo) Whole() Range {
	const d16, d32, d16s8, d32s8, depth, stencil = 124, 126, 128, 130, 2, 4
	r := Range{Aspects: C.ASPECT_COLOR, Mips: uint32(i.c.info.mipLevels), Layers: uint32(i.c.info.arrayLayers)}
	switch format := i.c.info.format; {
	case d16 <= format && format <= d32:
		r.Aspects = depth
	case d16s8 <= format && format <= d32s8:
		r.Aspects = depth | stencil
	}
	return r
}

// Image is a VkImage in video memory, which a library borrows and never frees. If it is not freed
// before its device is destroyed, it goes with the device, and must not be used from then on.
type Image struct {
	device *Device
	c      *C.nereid_image
}

func (d *Device) newImage(info ImageInfo, external bool) (*Image, error) {
	if external && !d.GPU.SharesOpaque {
		return nil, errors.New("the driver cannot share video memory")
	}
	m := &Image{d, C.nereid_new_image(C.uintptr_t(d.Physical), C.uintptr_t(d.Device))}
	if m.c == nil {
		return nil, ErrOutOfMemory
	}
	return m.keepUnless(resultError("making an image", C.nereid_create(m.c, &info.c, C.bool(external)))) //nolint:gocritic // It finds fault with cgo's own pointer check.
}

func (m *Image) keepUnless(err error) (*Image, error) {
	if err != nil {
		m.Free()
		return nil, err
	}
	return m, nil
}

// PrivateImage makes an image that no other process can open. Its contents are undefined.
func (d *Device) PrivateImage(info ImageInfo) (*Image, error) {
	m, err := d.newImage(info, false)
	if err != nil {
		return nil, err
	}
	return m.keepUnless(resultError("allocating video memory", C.nereid_bind(m.c, nil)))
}

// ExportImage makes an image, and the opaque descriptor of its memory. Its contents are undefined.
func (d *Device) ExportImage(info ImageInfo) (*Image, *os.File, error) {
	m, err := d.newImage(info, true)
	if err != nil {
		return nil, nil, err
	}
	fd := C.int(-1)
	if m, err = m.keepUnless(resultError("exporting video memory", C.nereid_bind(m.c, &fd))); err != nil {
		return nil, nil, err
	}
	return m, os.NewFile(uintptr(fd), "nereid-texture"), nil
}

// ImportImage makes an image on the memory of another process's ExportImage, whose Size was size.
// The file stays the caller's.
func (d *Device) ImportImage(info ImageInfo, memory *os.File, size uint64) (*Image, error) {
	m, err := d.newImage(info, true)
	if err != nil {
		return nil, err
	}
	if m.Size() != size {
		return m.keepUnless(fmt.Errorf("it has %d bytes, where this driver needs %d", size, m.Size()))
	}
	number, err := unixfd.Number(memory)
	if err == nil {
		number, err = unix.FcntlInt(uintptr(number), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		return m.keepUnless(fmt.Errorf("duplicating its descriptor: %w", err))
	}
	fd := C.int(number)
	return m.keepUnless(resultError("importing video memory", C.nereid_bind(m.c, &fd)))
}

// Handle returns the VkImage.
func (m *Image) Handle() Handle { return Handle(m.c.image) }

// Size returns the bytes of the image's memory, in whole pages.
func (m *Image) Size() uint64 { return PageAlign(uint64(m.c.needs.size)) }

var keeping sync.Mutex

// KeepContents calls transition, in which the library is to record the image's first change of
// layout. The library takes the image to be undefined, which would let the driver drop what
// another process has drawn in it.
func (m *Image) KeepContents(transition func()) {
	keeping.Lock()
	defer keeping.Unlock()
	C.nereid_keep_contents(m.c.image)
	defer C.nereid_keep_contents(nil)
	transition()
}

// Free ends the image and its twin's buffer, which the GPU must have finished with. It ignores nil.
func (m *Image) Free() {
	if m != nil {
		C.nereid_destroy(m.c)
	}
}
