package dxvk

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
)

// DXVK's own interfaces IDXGIVkInteropAdapter, IDXGIVkInteropDevice1 and IDXGIVkInteropSurface.
var (
	iidInteropAdapter = d3d.GUID{Data1: 0x3a6d8f2c, Data2: 0xb0e8, Data3: 0x4ab4, Data4: [8]byte{0xb4, 0xdc, 0x4f, 0xd2, 0x48, 0x91, 0xbf, 0xa5}}
	iidInteropDevice1 = d3d.GUID{Data1: 0xe2ef5fa5, Data2: 0xdc21, Data3: 0x4af7, Data4: [8]byte{0x90, 0xc4, 0xf6, 0x7e, 0xf6, 0xa0, 0x93, 0x24}}
	iidInteropSurface = d3d.GUID{Data1: 0x5546cf8c, Data2: 0x77e7, Data3: 0x4341, Data4: [8]byte{0xb0, 0x5d, 0x8d, 0x4d, 0x50, 0x00, 0xe7, 0x7d}}
)

const (
	slotGetVulkanHandles        = 3 // of the adapter and of the device
	slotGetSubmissionQueue      = 4
	slotTransitionSurfaceLayout = 5
	slotFlushRenderingCommands  = 6
	slotCreateTextureFromImage  = 10
	slotGetVulkanImageInfo      = 4 // of the surface

	layoutUndefined, layoutGeneral = 0, 1
)

// gpuOf returns the GPU behind an IDXGIAdapter.
func (l *Library) gpuOf(adapter com.Object) (vulkan.GPU, bool) {
	interop, hr := adapter.Query(&iidInteropAdapter)
	if hr.Failed() {
		return vulkan.GPU{}, false
	}
	defer interop.Release()
	var instance, physical vulkan.Handle
	interop.Call(slotGetVulkanHandles, uintptr(unsafe.Pointer(&instance)), uintptr(unsafe.Pointer(&physical)))
	return l.loader.Find(physical)
}

// VulkanDevice returns the Vulkan device behind an ID3D11Device.
func (l *Library) VulkanDevice(device com.Object) (*vulkan.Device, error) {
	interop, hr := device.Query(&iidInteropDevice1)
	if hr.Failed() {
		return nil, fmt.Errorf("the Direct3D library does not show its Vulkan device: %w", hr.Err())
	}
	defer interop.Release()
	d := new(vulkan.Device)
	interop.Call(slotGetVulkanHandles, 0, uintptr(unsafe.Pointer(&d.Physical)), uintptr(unsafe.Pointer(&d.Device)))
	interop.Call(slotGetSubmissionQueue, uintptr(unsafe.Pointer(&d.Queue)), uintptr(unsafe.Pointer(&d.QueueFamily)))
	var known bool
	if d.GPU, known = l.loader.Find(d.Physical); !known {
		return nil, errors.New("the Direct3D library does not reach Vulkan through Nereid's interposer")
	}
	return d, nil
}

// interop makes textures of Vulkan images on one Direct3D device, which it keeps alive.
type interop struct {
	*vulkan.Device
	device, object com.Object
	// spare is the surface of a texture that nothing else uses.
	spare com.Object
}

func (l *Library) newInterop(device com.Object) (*interop, error) {
	vk, err := l.VulkanDevice(device)
	if err != nil {
		return nil, err
	}
	texture, err := CreatePlain(device, layout.Resource{
		Kind: layout.Texture2D, Format: d3d.DXGI_FORMAT_R8_UNORM, Width: 1, Height: 1, MipLevels: 1, ArraySize: 1, Samples: 1,
	})
	if err != nil {
		return nil, err
	}
	defer texture.Release()
	spare, hr := texture.Query(&iidInteropSurface)
	if hr.Failed() {
		return nil, fmt.Errorf("a texture has no Vulkan surface: %w", hr.Err())
	}
	object, _ := device.Query(&iidInteropDevice1) // VulkanDevice has found it
	return &interop{vk, device, object, spare}, nil
}

func (i *interop) close() {
	i.spare.Release()
	i.object.Release()
}

// captureImageInfo returns how DXVK would make the image for desc, and a texture of zeros that it
// made on the way. Unless whole is set, that texture is only a small sample.
func (i *interop) captureImageInfo(desc layout.Resource, whole bool) (vulkan.ImageInfo, com.Object, error) {
	sample := desc
	if !whole {
		sample.Width, sample.Height = min(desc.Width, 16), min(desc.Height, 16)
		sample.MipLevels = 0
		sample.MipLevels = min(desc.MipLevels, sample.Mips())
	}
	var zeros com.Object
	var failure error
	info, err := vulkan.CaptureImageInfo(func() { zeros, failure = CreatePlain(i.device, sample) })
	if failure != nil {
		return info, 0, failure
	}
	if err != nil {
		zeros.Release()
		return info, 0, err
	}
	return info.Resized(desc.Width, desc.Height, desc.MipLevels), zeros, nil
}

// wrap makes a texture of an image, and returns the layout that the image rests in. With keep, the
// texture has the image's contents. The caller holds the immediate context.
func (i *interop) wrap(image *vulkan.Image, info vulkan.ImageInfo, desc layout.Resource, keep bool) (texture com.Object, resting uint32, err error) {
	words := wordsOf(desc)
	hr := i.object.Try(slotCreateTextureFromImage, uintptr(unsafe.Pointer(&words)), uintptr(image.Handle()), uintptr(unsafe.Pointer(&texture)))
	if hr.Failed() {
		return 0, 0, fmt.Errorf("wrapping a Vulkan image: %w", hr.Err())
	}
	surface, _ := texture.Query(&iidInteropSurface) // as every texture has, if the spare one does
	defer surface.Release()
	surface.Call(slotGetVulkanImageInfo, 0, uintptr(unsafe.Pointer(&resting)), 0)
	enterLayout := func() {
		i.transition(surface, info.Whole(), layoutUndefined, resting)
		i.object.Call(slotFlushRenderingCommands)
	}
	if keep {
		image.KeepContents(enterLayout)
	} else {
		enterLayout()
	}
	return texture, resting, nil
}

func (i *interop) transition(surface com.Object, r vulkan.Range, from, to uint32) {
	i.object.Call(slotTransitionSurfaceLayout, uintptr(surface), uintptr(unsafe.Pointer(&r)), uintptr(from), uintptr(to))
}

// flushClears makes DXVK carry out the clears that it has put off. DXVK 3.1 keeps them past a flush,
// even on an imported image, until it next uses the image itself; a frame that is only cleared would
// never reach another process. Any layout transition runs them, even one that changes nothing.
func (i *interop) flushClears() {
	i.transition(i.spare, vulkan.Range{Aspects: 1, Mips: 1, Layers: 1}, layoutGeneral, layoutGeneral)
}
