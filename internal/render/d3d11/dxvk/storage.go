package dxvk

import (
	"bytes"
	"os"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// BindStorage is the bind flag that lets a buffer live on a vulkan.Storage. Direct3D does not allow
// it on a dynamic buffer, so it is never the guest's own.
const BindStorage = d3d.D3D11_BIND_STREAM_OUTPUT

const minBindable = 1 << 20

// Bindable reports a buffer for which the guest's drivers may offer memory of their own.
func Bindable(desc *layout.Resource) bool {
	return desc.Width >= minBindable && desc.Kind == layout.Buffer && desc.Usage == d3d.D3D11_USAGE_DYNAMIC &&
		desc.CPUAccessFlags == d3d.D3D11_CPU_ACCESS_WRITE
}

// NewStorage imports whole pages for the device's buffers.
func (h *Sharing) NewStorage(pages []byte) (vulkan.Storage, error) {
	if err := h.attach(); err != nil {
		return vulkan.Storage{}, err
	}
	return h.interop.NewStorage(pages)
}

// DiscardTo discards a buffer that was made with BindStorage, unless the storage is in use. It reports
// whether the buffer now lives there. The caller holds the context.
func DiscardTo(context, buffer com.Object, storage vulkan.Storage) bool {
	return storage.Offer(func() *byte {
		m, hr := mapRaw(context, buffer, 0, d3d.D3D11_MAP_WRITE_DISCARD, 0)
		if !hr.Failed() {
			Unmap(context, buffer, 0)
		}
		return m.data
	})
}

// BindsBuffers tries whether the GPU reads what is written to a buffer's storage.
func (d *Device) BindsBuffers() bool {
	file, err := unixfd.Memfd("nereid-trial", minBindable)
	if err != nil {
		return false
	}
	defer unixfd.Close(file)
	pages, err := unixfd.Map(file, 0, minBindable)
	if err != nil {
		return false
	}
	storage, err := d.NewStorage(pages)
	if err != nil {
		unixfd.Unmap(pages)
		return false
	}
	// The pages stay mapped, since DXVK lets go of them only with the device.
	desc := layout.Resource{
		Kind: layout.Buffer, Width: minBindable, Height: 1, Depth: 1, MipLevels: 1, ArraySize: 1, Samples: 1,
		Usage: d3d.D3D11_USAGE_DYNAMIC, CPUAccessFlags: d3d.D3D11_CPU_ACCESS_WRITE, BindFlags: d3d.D3D11_BIND_VERTEX_BUFFER | BindStorage,
	}
	buffer, _ := CreatePlain(d.Object, desc)
	defer buffer.Release()
	desc.Usage, desc.CPUAccessFlags, desc.BindFlags = d3d.D3D11_USAGE_STAGING, d3d.D3D11_CPU_ACCESS_READ, 0
	staging, _ := CreatePlain(d.Object, desc)
	defer staging.Release()
	if buffer == 0 || staging == 0 || !DiscardTo(d.context, buffer, storage) {
		return false
	}
	copy(pages[os.Getpagesize():], "nereid")
	d.context.Call(d3d.SlotID3D11DeviceContext_CopyResource, uintptr(staging), uintptr(buffer))
	m, hr := Map(d.context, staging, &desc, 0, d3d.D3D11_MAP_READ, 0)
	defer Unmap(d.context, staging, 0)
	return !hr.Failed() && bytes.Equal(m.Data, pages)
}
