package dxvk

import (
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// ClearUint clears an unordered access view of s. DXVK does that through a view in an integer
// format, for which it would have to remake the image, and it cannot remake one of ours. So a plain
// texture is cleared, and copied over the view's subresources. The caller holds the context.
func (s *Shared) ClearUint(context, view com.Object, values [4]uint32) error {
	var of struct{ format, dimension, mip, firstLayer, layers uint32 }
	view.Call(d3d.SlotID3D11UnorderedAccessView_GetDesc, uintptr(unsafe.Pointer(&of)))
	if of.dimension != uint32(d3d.D3D11_UAV_DIMENSION_TEXTURE2DARRAY) {
		of.firstLayer, of.layers = 0, 1
	}
	extent, _ := s.Desc.Subresource(of.mip)
	desc := onImage(s.Desc)
	desc.Width, desc.Height, desc.MipLevels, desc.ArraySize = extent.Width, extent.Height, 1, 1
	desc.BindFlags, desc.MiscFlags = d3d.D3D11_BIND_UNORDERED_ACCESS, 0
	words, whole := wordsOf(desc), [5]uint32{of.format, uint32(d3d.D3D11_UAV_DIMENSION_TEXTURE2D)}

	made := newScratch(context)
	defer made.release()
	plain := made.create(made.device, d3d.SlotID3D11Device_CreateTexture2D, uintptr(unsafe.Pointer(&words)), 0)
	cleared := made.create(made.device, d3d.SlotID3D11Device_CreateUnorderedAccessView, uintptr(plain), uintptr(unsafe.Pointer(&whole)))
	if made.err != nil {
		return made.err
	}
	context.Call(d3d.SlotID3D11DeviceContext_ClearUnorderedAccessViewUint, uintptr(cleared), uintptr(unsafe.Pointer(&values)))
	for layer := range of.layers {
		subresource := (of.firstLayer+layer)*s.Desc.MipLevels + of.mip
		context.Call(d3d.SlotID3D11DeviceContext_CopySubresourceRegion, uintptr(s.Texture), uintptr(subresource), 0, 0, 0, uintptr(plain), 0, 0)
	}
	return nil
}
