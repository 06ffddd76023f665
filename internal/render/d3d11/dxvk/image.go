package dxvk

// #include "image.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

// An image is a Vulkan image, on a Direct3D device's GPU, whose memory other
// processes can reach. DXVK borrows it and never frees it.
type image struct {
	interop com.Object // the device's IDXGIVkInteropDevice1
	gpu     *C.nereid_gpu
	recipe  *C.nereid_recipe
	vk      *C.nereid_image
	mapped  []byte // the memory of a linear image
}

// learn returns an image, with no memory yet, that is like the one DXVK would
// make for desc, and a texture of zeros made on the way. If whole is not set,
// that texture is only a small sample.
func learn(device com.Object, desc layout.Resource, whole bool) (*image, com.Object, error) {
	interop, hr := device.Query(&iidInteropDevice1)
	if err := hr.Err(); err != nil {
		return nil, 0, fmt.Errorf("the Direct3D library does not show its Vulkan device: %w", err)
	}
	m := &image{interop: interop, recipe: new(C.nereid_recipe), vk: new(C.nereid_image)}
	sample := desc
	if !whole {
		sample.Width, sample.Height = min(desc.Width, 16), min(desc.Height, 16)
	}
	words, zeros := wordsOf(sample), C.object(0)
	err := failure(C.nereid_learn(C.object(device), unsafe.Pointer(&words), &zeros, m.recipe)) //nolint:gocritic // it sees the pointer check that cgo adds
	if m.gpu = C.nereid_attach(m.vk, C.object(interop)); err == nil && (m.gpu == nil || m.recipe.info.usage == 0) {
		err = errors.New("the Direct3D library went round the Vulkan wrapper")
	}
	if err != nil {
		com.Object(zeros).Release()
		interop.Release()
		return nil, 0, err
	}
	info := &m.recipe.info
	info.width, info.height, info.mipLevels = C.uint32_t(desc.Width), C.uint32_t(desc.Height), C.uint32_t(desc.Mips())
	return m, com.Object(zeros), nil
}

const errOutOfMemory = d3d.Error(d3d.E_OUTOFMEMORY)

func vulkanError(doing string, r C.VkResult) error {
	switch r {
	case C.VK_SUCCESS:
		return nil
	case C.VK_ERROR_OUT_OF_HOST_MEMORY, C.VK_ERROR_OUT_OF_DEVICE_MEMORY:
		return fmt.Errorf("%s: %w", doing, errOutOfMemory)
	case C.VK_ERROR_FORMAT_NOT_SUPPORTED:
		return fmt.Errorf("%s: the driver cannot share such an image", doing)
	}
	return fmt.Errorf("%s: VkResult %d", doing, r)
}

func pageAlign(size uint64) uint64 {
	page := uint64(os.Getpagesize())
	return (size + page - 1) / page * page
}

// onHost puts the image on a memfd: the one in from or, if that is nil, a new
// one, which it returns.
func (m *image) onHost(from *renderer.Memory) (memory renderer.Memory, err error) {
	if m.gpu.host_alignment == 0 || int(m.gpu.host_alignment) > os.Getpagesize() {
		return memory, errors.New("the driver cannot import pages of host memory")
	}
	if err := vulkanError("making a linear image", C.nereid_create(m.vk, m.recipe, C.HANDLE_HOST_ALLOCATION)); err != nil {
		return memory, err
	}
	memory = renderer.Memory{Kind: renderer.MemoryShared, Size: pageAlign(uint64(m.vk.needs.size))}
	memory.Texture.Stride, memory.Texture.Offset = uint32(m.vk.rows.rowPitch), uint64(m.vk.rows.offset)
	if from == nil {
		if memory.File, err = unixfd.Memfd("nereid-texture", memory.Size); err != nil {
			return memory, fmt.Errorf("%w: %w", err, errOutOfMemory)
		}
		from = &memory
	} else if from.Texture.Stride != memory.Texture.Stride || from.Texture.Offset != memory.Texture.Offset {
		return memory, fmt.Errorf("its rows are %d bytes apart, where this driver needs %d", from.Texture.Stride, memory.Texture.Stride)
	}
	if m.mapped, err = unixfd.MapSealed(from.File, memory.Size); err == nil {
		err = vulkanError("importing host memory", C.nereid_bind_host(m.vk, unsafe.Pointer(&m.mapped[0]), C.uint64_t(memory.Size)))
	}
	if err != nil {
		unixfd.Close(memory.File)
	}
	return memory, err
}

// onGPU is like onHost, for GPU memory behind an opaque descriptor.
func (m *image) onGPU(from *renderer.Memory) (memory renderer.Memory, err error) {
	if !m.gpu.memory_fd {
		return memory, errors.New("the driver cannot export GPU memory")
	}
	if err := vulkanError("making an exportable image", C.nereid_create(m.vk, m.recipe, C.HANDLE_OPAQUE_FD)); err != nil {
		return memory, err
	}
	memory = renderer.Memory{Kind: renderer.MemoryOpaque, Size: pageAlign(uint64(m.vk.needs.size))}
	fd := C.int(-1)
	if from != nil {
		if from.Size != memory.Size {
			return memory, fmt.Errorf("it has %d bytes, where this driver needs %d", from.Size, memory.Size)
		}
		number, err := unixfd.Number(from.File)
		if err == nil {
			number, err = unix.FcntlInt(uintptr(number), unix.F_DUPFD_CLOEXEC, 0)
		}
		if err != nil {
			return memory, fmt.Errorf("duplicating its descriptor: %w", err)
		}
		fd = C.int(number)
	}
	err = vulkanError("sharing GPU memory", C.nereid_bind_opaque(m.vk, &fd))
	if fd >= 0 && err == nil {
		memory.File = os.NewFile(uintptr(fd), "nereid-texture")
	}
	// After a failed import the descriptor should be ours, but lavapipe closes it.
	// Losing one is safer than closing a number that may be in use again.
	return memory, err
}

// settling serialises the use of nereid_kept_image.
var settling sync.Mutex

// wrap makes a texture of the image. It uses the immediate context.
func (m *image) wrap(desc layout.Resource, keep bool) (com.Object, error) {
	words, made := wordsOf(desc), C.object(0)
	if err := failure(C.nereid_wrap(m.vk, C.object(m.interop), unsafe.Pointer(&words), &made)); err != nil { //nolint:gocritic // as in learn
		return 0, fmt.Errorf("wrapping a Vulkan image: %w", err)
	}
	texture := com.Object(made)
	surface, hr := texture.Query(&iidInteropSurface)
	if err := hr.Err(); err != nil {
		texture.Release()
		return 0, fmt.Errorf("a wrapped image has no Vulkan surface: %w", err)
	}
	defer surface.Release()
	settling.Lock()
	defer settling.Unlock()
	C.nereid_settle(m.vk, C.object(m.interop), C.object(surface), aspectsOf(m.recipe.info.format), C.bool(keep))
	return texture, nil
}

// aspectsOf returns the VkImageAspectFlags of a VkFormat.
func aspectsOf(format C.uint32_t) C.uint32_t {
	const d16, d32, d16s8, d32s8, depth, stencil = 124, 126, 128, 130, 2, 4
	switch {
	case d16 <= format && format <= d32:
		return depth
	case d16s8 <= format && format <= d32s8:
		return depth | stencil
	}
	return C.ASPECT_COLOR
}

func (m *image) uuid() [16]byte { return gpuFrom(m.gpu).UUID }

// free ends the image, which the GPU must have finished with. It ignores nil.
func (m *image) free() {
	if m != nil {
		C.nereid_destroy(m.vk)
		unixfd.Unmap(m.mapped)
		m.interop.Release()
	}
}

// A nudge makes DXVK carry out the clears that it has put off. DXVK 3.1 keeps
// them past a flush, even on an imported image, until it next uses the image
// itself; a frame that is only cleared would never reach another process. Any
// layout transition runs them, even one that changes nothing.
type nudge struct{ interop, surface com.Object }

// newNudge returns nil if the library has no such interfaces.
func newNudge(device com.Object) *nudge {
	texture, err := CreatePlain(device, layout.Resource{
		Kind: layout.Texture2D, Format: d3d.DXGI_FORMAT_R8_UNORM, Width: 1, Height: 1, MipLevels: 1, ArraySize: 1, Samples: 1,
	})
	if err != nil {
		return nil
	}
	defer texture.Release()
	var n nudge
	n.interop, _ = device.Query(&iidInteropDevice1)
	n.surface, _ = texture.Query(&iidInteropSurface)
	if n.interop == 0 || n.surface == 0 {
		n.close()
		return nil
	}
	return &n
}

func (n *nudge) flushClears() {
	if n != nil {
		C.nereid_nudge(C.object(n.interop), C.object(n.surface))
	}
}

func (n *nudge) close() {
	if n != nil {
		n.surface.Release()
		n.interop.Release()
	}
}
