package dxvk

import (
	"fmt"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
)

// Map maps a subresource on an ID3D11DeviceContext. desc must be the resource's
// own; the arguments after it may be hostile. The memory ends with the last texel,
// and is valid until Unmap. To change the contents, use Write.
func Map(context, resource com.Object, desc *layout.Resource, subresource uint32, how d3d.D3D11_MAP, flags uint32) (layout.Memory, d3d.HRESULT) {
	extent, hr := check.Map(desc, subresource, how)
	if hr.Failed() {
		return layout.Memory{}, hr
	}
	if desc.MiscFlags&MiscSharing != 0 {
		return mapShared(context, resource, desc, extent, subresource, how)
	}
	if swizzled(desc) {
		return mapSwizzled(context, resource, extent, subresource, how, flags)
	}
	m, hr := mapRaw(context, resource, subresource, how, flags)
	if hr.Failed() {
		return layout.Memory{}, hr
	}
	if m.data == nil {
		Unmap(context, resource, subresource)
		return layout.Memory{}, d3d.E_OUTOFMEMORY
	}
	if Bindable(desc) {
		m.data = vulkan.TrueMapping(m.data)
	}
	return layout.Memory{Data: unsafe.Slice(m.data, extent.Span(m.rowPitch, m.depthPitch)), RowPitch: m.rowPitch, DepthPitch: m.depthPitch}, hr
}

// mapped is a D3D11_MAPPED_SUBRESOURCE.
type mapped struct {
	data                 *byte
	rowPitch, depthPitch uint32
}

func mapRaw(context, resource com.Object, subresource uint32, how d3d.D3D11_MAP, flags uint32) (m mapped, hr d3d.HRESULT) {
	hr = context.Try(d3d.SlotID3D11DeviceContext_Map, uintptr(resource), uintptr(subresource), uintptr(how), uintptr(flags), uintptr(unsafe.Pointer(&m)))
	return m, hr
}

// swizzled reports a texture that Direct3D maps without giving a pointer. The wire
// has only maps with data, so its rows go through a copy. Formats with several
// planes or aspects are left out, as DXVK would not keep them within that copy.
func swizzled(desc *layout.Resource) bool {
	return desc.Kind != layout.Buffer && desc.Usage == d3d.D3D11_USAGE_DEFAULT && !desc.Format.Block().Planar() && !desc.Format.DepthStencil()
}

func mapSwizzled(context, texture com.Object, extent layout.Extent, subresource uint32, how d3d.D3D11_MAP, flags uint32) (layout.Memory, d3d.HRESULT) {
	if hr := context.Try(d3d.SlotID3D11DeviceContext_Map, uintptr(texture), uintptr(subresource), uintptr(how), uintptr(flags), 0); hr.Failed() {
		return layout.Memory{}, hr
	}
	m := extent.Tight(make([]byte, extent.Size()))
	if how == d3d.D3D11_MAP_READ || how == d3d.D3D11_MAP_READ_WRITE || how == d3d.D3D11_MAP_WRITE {
		var device com.Object
		texture.Call(d3d.SlotID3D11DeviceChild_GetDevice, uintptr(unsafe.Pointer(&device)))
		defer device.Release()
		device3, hr := device.Query(d3d.ID3D11Device3.IID())
		if hr.Failed() {
			Unmap(context, texture, subresource)
			return layout.Memory{}, hr
		}
		defer device3.Release()
		device3.Call(d3d.SlotID3D11Device3_ReadFromSubresource, uintptr(unsafe.Pointer(&m.Data[0])), uintptr(m.RowPitch), uintptr(m.DepthPitch),
			uintptr(texture), uintptr(subresource), 0)
	}
	return m, d3d.S_OK
}

// mapShared returns a copy of a shared texture's subresource. DXVK knows the texture as one that
// cannot be mapped, and ignores its Unmap.
func mapShared(context, texture com.Object, desc *layout.Resource, extent layout.Extent, subresource uint32, how d3d.D3D11_MAP) (layout.Memory, d3d.HRESULT) {
	m := extent.Tight(make([]byte, extent.Size()))
	if how == d3d.D3D11_MAP_WRITE_DISCARD {
		return m, d3d.S_OK
	}
	if uint32(context.Call(d3d.SlotID3D11DeviceContext_GetType)) == d3d.D3D11_DEVICE_CONTEXT_DEFERRED {
		return layout.Memory{}, d3d.E_INVALIDARG
	}
	device := getObject(texture, d3d.SlotID3D11DeviceChild_GetDevice)
	defer device.Release()
	// A mip level of a compressed texture need not be whole blocks, and a first level must.
	part, mip := *desc, subresource%desc.Mips()
	part.ArraySize, part.MipLevels, part.BindFlags, part.MiscFlags = 1, mip+1, 0, 0
	part.Usage, part.CPUAccessFlags = d3d.D3D11_USAGE_STAGING, d3d.D3D11_CPU_ACCESS_READ
	staging, err := CreatePlain(device, part)
	if err != nil {
		return layout.Memory{}, Result(err)
	}
	defer staging.Release()
	context.Call(d3d.SlotID3D11DeviceContext_CopySubresourceRegion, uintptr(staging), uintptr(mip), 0, 0, 0, uintptr(texture), uintptr(subresource), 0)
	staged, hr := Map(context, staging, &part, mip, d3d.D3D11_MAP_READ, 0)
	if hr.Failed() {
		return layout.Memory{}, hr
	}
	defer Unmap(context, staging, mip)
	CopyRows(extent, m, staged)
	return m, d3d.S_OK
}

// Write maps a subresource, copies tight rows to its start and unmaps it.
func Write(context, resource com.Object, desc *layout.Resource, subresource uint32, how d3d.D3D11_MAP, data []byte) d3d.HRESULT {
	m, hr := Map(context, resource, desc, subresource, how, 0)
	if hr.Failed() {
		return hr
	}
	extent, _ := desc.Subresource(subresource)
	// A discard gives memory that may hold what another program left in it.
	if how == d3d.D3D11_MAP_WRITE_DISCARD && uint64(len(data)) < extent.Size() {
		clear(m.Data)
	}
	CopyRows(extent, m, extent.Tight(data))
	Unmap(context, resource, subresource)
	if swizzled(desc) || desc.MiscFlags&MiscSharing != 0 {
		// WriteToSubresource would do, but in DXVK 3.1 it steps through slices by the row pitch.
		update(context, resource, subresource, nil, m)
	}
	return hr
}

// Unmap ends a Map.
func Unmap(context, resource com.Object, subresource uint32) {
	context.Call(d3d.SlotID3D11DeviceContext_Unmap, uintptr(resource), uintptr(subresource))
}

// writeBox fills a box of a 2D texture's first subresource from rows of src.
func writeBox(context, texture com.Object, box layout.Box, src []byte, stride uint32) error {
	desc := Describe(texture)
	checked, err := check.Update(&desc, 0, &box, stride, 0, uint64(len(src)))
	if err == nil && !checked.Box.Empty() {
		update(context, texture, 0, &checked.Box, layout.Memory{Data: src, RowPitch: stride})
	}
	return err
}

// readBox copies a box that lies within a 2D texture's first subresource to rows
// of dst, by way of a texture from stagingFor. It waits for the GPU.
func readBox(context, texture, staging com.Object, box layout.Box, dst []byte, stride uint64) error {
	context.Call(d3d.SlotID3D11DeviceContext_CopySubresourceRegion, uintptr(staging), 0, 0, 0, 0, uintptr(texture), 0, uintptr(unsafe.Pointer(&box)))
	desc := Describe(staging)
	m, hr := Map(context, staging, &desc, 0, d3d.D3D11_MAP_READ, 0)
	if hr.Failed() {
		return fmt.Errorf("reading a texture back: %w", hr.Err())
	}
	defer Unmap(context, staging, 0)
	extent := layout.Extent{Width: box.Right - box.Left, Height: box.Bottom - box.Top, Depth: 1, Block: desc.Format.Block()}
	CopyRows(extent, layout.Memory{Data: dst, RowPitch: uint32(stride)}, m)
	return nil
}

func stagingFor(device com.Object, desc layout.Resource) (com.Object, error) {
	return CreatePlain(device, layout.Resource{
		Kind: layout.Texture2D, Format: desc.Format, Width: desc.Width, Height: desc.Height, MipLevels: 1,
		ArraySize: 1, Samples: 1, Usage: d3d.D3D11_USAGE_STAGING, CPUAccessFlags: d3d.D3D11_CPU_ACCESS_READ,
	})
}

// update is UpdateSubresource with arguments that are known to be right. A nil box is the whole.
func update(context, resource com.Object, subresource uint32, box *layout.Box, data layout.Memory) {
	context.Call(d3d.SlotID3D11DeviceContext_UpdateSubresource, uintptr(resource), uintptr(subresource), uintptr(unsafe.Pointer(box)),
		uintptr(unsafe.Pointer(&data.Data[0])), uintptr(data.RowPitch), uintptr(data.DepthPitch))
}
