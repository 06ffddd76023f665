package dxvk

import (
	_ "embed"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

var (
	//go:embed convert.vs_cover.dxbc
	coverShader []byte
	//go:embed convert.ps_copy.dxbc
	copyShader []byte
	//go:embed convert.ps_encode.dxbc
	encodeShader []byte
	//go:embed convert.ps_decode.dxbc
	decodeShader []byte
)

// Subresource is one picture of a 2D texture.
type Subresource struct {
	Texture com.Object
	Desc    *layout.Resource
	Index   uint32
}

// ResolveConverting carries out a resolve that check.Converts. DXVK would view both textures in one
// format. So src is resolved in its own, and a draw converts that. The work is a command list,
// which leaves the state of context as it was. The caller holds the context.
func ResolveConverting(context com.Object, dst, src Subresource) error {
	s := newScratch(context)
	defer s.release()
	extent, _ := dst.Desc.Subresource(dst.Index)
	from, to, pixels := check.Presented(src.Desc.Format), check.Presented(dst.Desc.Format), copyShader
	if from == d3d.DXGI_FORMAT_R16G16B16A16_FLOAT {
		pixels = encodeShader
	} else if to == d3d.DXGI_FORMAT_R16G16B16A16_FLOAT {
		pixels = decodeShader
	}
	resolved, converted := s.texture(from, extent), s.texture(to, extent)
	source := s.create(s.device, d3d.SlotID3D11Device_CreateShaderResourceView, uintptr(resolved), 0)
	target := s.create(s.device, d3d.SlotID3D11Device_CreateRenderTargetView, uintptr(converted), 0)
	vertexShader, pixelShader := s.shader(d3d.SlotID3D11Device_CreateVertexShader, coverShader), s.shader(d3d.SlotID3D11Device_CreatePixelShader, pixels)
	c := s.create(s.device, d3d.SlotID3D11Device_CreateDeferredContext, 0)
	if s.err != nil {
		return s.err
	}
	c.Call(d3d.SlotID3D11DeviceContext_ResolveSubresource, uintptr(resolved), 0, uintptr(src.Texture), uintptr(src.Index), uintptr(from))
	cover(c, vertexShader, extent.Width, extent.Height)
	c.Call(d3d.SlotID3D11DeviceContext_PSSetShader, uintptr(pixelShader), 0, 0)
	c.Call(d3d.SlotID3D11DeviceContext_PSSetShaderResources, 0, 1, uintptr(unsafe.Pointer(&source)))
	c.Call(d3d.SlotID3D11DeviceContext_OMSetRenderTargets, 1, uintptr(unsafe.Pointer(&target)), 0)
	c.Call(d3d.SlotID3D11DeviceContext_Draw, 3, 0)
	c.Call(d3d.SlotID3D11DeviceContext_CopySubresourceRegion, uintptr(dst.Texture), uintptr(dst.Index), 0, 0, 0, uintptr(converted), 0, 0)
	return s.execute(c, context)
}
