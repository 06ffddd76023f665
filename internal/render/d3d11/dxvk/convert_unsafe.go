package dxvk

import (
	_ "embed"
	"runtime"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

// for the shaders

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

// scratch makes objects that are needed for one operation, and keeps the first error.
type scratch struct {
	device com.Object
	made   []com.Object
	err    error
}

// newScratch makes its objects on the device of context.
func newScratch(context com.Object) *scratch {
	device := getObject(context, d3d.SlotID3D11DeviceChild_GetDevice)
	return &scratch{device: device, made: []com.Object{device}}
}

// create calls a method whose last parameter returns a new object.
//
//go:uintptrescapes
func (s *scratch) create(on com.Object, slot int, args ...uintptr) (object com.Object) {
	if s.err == nil {
		pin, out := new(runtime.Pinner), new(com.Object)
		pin.Pin(out)
		defer pin.Unpin()
		s.err = on.Try(slot, append(args, uintptr(unsafe.Pointer(out)))...).Err()
		object, s.made = *out, append(s.made, *out)
	}
	return object
}

func (s *scratch) texture(format layout.Format, extent layout.Extent) com.Object {
	desc := wordsOf(layout.Resource{
		Kind: layout.Texture2D, Format: format, Width: extent.Width, Height: extent.Height, MipLevels: 1, ArraySize: 1, Samples: 1,
		BindFlags: d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_SHADER_RESOURCE,
	})
	return s.create(s.device, d3d.SlotID3D11Device_CreateTexture2D, uintptr(unsafe.Pointer(&desc)), 0)
}

func (s *scratch) shader(slot int, code []byte) com.Object {
	return s.create(s.device, slot, uintptr(unsafe.Pointer(&code[0])), uintptr(len(code)), 0)
}

func (s *scratch) release() {
	for _, object := range s.made {
		object.Release()
	}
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
	viewport := d3d.D3D11_VIEWPORT{Width: float32(extent.Width), Height: float32(extent.Height), MaxDepth: 1}
	c.Call(d3d.SlotID3D11DeviceContext_ResolveSubresource, uintptr(resolved), 0, uintptr(src.Texture), uintptr(src.Index), uintptr(from))
	c.Call(d3d.SlotID3D11DeviceContext_VSSetShader, uintptr(vertexShader), 0, 0)
	c.Call(d3d.SlotID3D11DeviceContext_PSSetShader, uintptr(pixelShader), 0, 0)
	c.Call(d3d.SlotID3D11DeviceContext_PSSetShaderResources, 0, 1, uintptr(unsafe.Pointer(&source)))
	c.Call(d3d.SlotID3D11DeviceContext_OMSetRenderTargets, 1, uintptr(unsafe.Pointer(&target)), 0)
	c.Call(d3d.SlotID3D11DeviceContext_RSSetViewports, 1, uintptr(unsafe.Pointer(&viewport)))
	c.Call(d3d.SlotID3D11DeviceContext_IASetPrimitiveTopology, d3d.D3D11_PRIMITIVE_TOPOLOGY_TRIANGLELIST)
	c.Call(d3d.SlotID3D11DeviceContext_Draw, 3, 0)
	c.Call(d3d.SlotID3D11DeviceContext_CopySubresourceRegion, uintptr(dst.Texture), uintptr(dst.Index), 0, 0, 0, uintptr(converted), 0, 0)
	if list := s.create(c, d3d.SlotID3D11DeviceContext_FinishCommandList, 0); s.err == nil {
		const restoreState = 1
		context.Call(d3d.SlotID3D11DeviceContext_ExecuteCommandList, uintptr(list), restoreState)
	}
	return s.err
}
