package dxvk

import (
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

var shaderResourceGetters = []int{
	d3d.SlotID3D11DeviceContext_VSGetShaderResources, d3d.SlotID3D11DeviceContext_HSGetShaderResources,
	d3d.SlotID3D11DeviceContext_DSGetShaderResources, d3d.SlotID3D11DeviceContext_GSGetShaderResources,
	d3d.SlotID3D11DeviceContext_PSGetShaderResources, d3d.SlotID3D11DeviceContext_CSGetShaderResources,
}

// BoundShared returns the IDs of the shared textures that a device context has bound, and for each
// whether it is an output. The caller holds the context.
func BoundShared(context com.Object, uavSlots uint32) map[uint32]bool {
	found := map[uint32]bool{}
	views := new([d3d.D3D11_COMMONSHADER_INPUT_RESOURCE_SLOT_COUNT]com.Object)
	collect := func(output bool) {
		for _, view := range views {
			if view == 0 {
				continue
			}
			if id := SharedID(view); id != 0 {
				found[id] = found[id] || output
			}
			view.Release()
		}
		clear(views[:])
	}
	for _, getter := range shaderResourceGetters {
		context.Call(getter, 0, uintptr(len(views)), uintptr(unsafe.Pointer(views)))
		collect(false)
	}
	const targets = d3d.D3D11_SIMULTANEOUS_RENDER_TARGET_COUNT
	context.Call(d3d.SlotID3D11DeviceContext_OMGetRenderTargetsAndUnorderedAccessViews, targets, uintptr(unsafe.Pointer(views)),
		uintptr(unsafe.Pointer(&views[targets])), 0, uintptr(uavSlots), uintptr(unsafe.Pointer(&views[targets+1])))
	collect(true)
	context.Call(d3d.SlotID3D11DeviceContext_CSGetUnorderedAccessViews, 0, uintptr(uavSlots), uintptr(unsafe.Pointer(views)))
	collect(true)
	return found
}
