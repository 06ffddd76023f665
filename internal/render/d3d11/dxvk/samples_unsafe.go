package dxvk

import (
	_ "embed"
	"fmt"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// No copy takes a multisampled texture to the processor, so shaders move each sample. Colours go as
// the integers of their bits. Depth and stencil go as a float and an integer.

var (
	//go:embed samples.ps_read_colour.dxbc
	readColourShader []byte
	//go:embed samples.ps_read_depth.dxbc
	readDepthShader []byte
	//go:embed samples.ps_write_colour.dxbc
	writeColourShader []byte
	//go:embed samples.ps_write_depth.dxbc
	writeDepthShader []byte
	//go:embed samples.ps_write_stencil.dxbc
	writeStencilShader []byte
)

// depthFamily has the formats of one kind of depth buffer. stencil is 0 if it has none.
type depthFamily struct{ typeless, target, depth, stencil layout.Format }

var depthFamilies = []depthFamily{
	{d3d.DXGI_FORMAT_R16_TYPELESS, d3d.DXGI_FORMAT_D16_UNORM, d3d.DXGI_FORMAT_R16_UNORM, 0},
	{d3d.DXGI_FORMAT_R32_TYPELESS, d3d.DXGI_FORMAT_D32_FLOAT, d3d.DXGI_FORMAT_R32_FLOAT, 0},
	{d3d.DXGI_FORMAT_R24G8_TYPELESS, d3d.DXGI_FORMAT_D24_UNORM_S8_UINT, d3d.DXGI_FORMAT_R24_UNORM_X8_TYPELESS, d3d.DXGI_FORMAT_X24_TYPELESS_G8_UINT},
	{d3d.DXGI_FORMAT_R32G8X24_TYPELESS, d3d.DXGI_FORMAT_D32_FLOAT_S8X24_UINT, d3d.DXGI_FORMAT_R32_FLOAT_X8X24_TYPELESS, d3d.DXGI_FORMAT_X32_TYPELESS_G8X24_UINT},
}

var integerFormats = map[uint32]layout.Format{
	1: d3d.DXGI_FORMAT_R8_UINT, 2: d3d.DXGI_FORMAT_R16_UINT, 4: d3d.DXGI_FORMAT_R32_UINT,
	8: d3d.DXGI_FORMAT_R32G32_UINT, 16: d3d.DXGI_FORMAT_R32G32B32A32_UINT,
}

// A sampler moves the samples of one texture. Its layer is a copy of one layer that shaders can reach.
type sampler struct {
	*scratch
	family              *depthFamily // nil for colours
	layer, plane        com.Object
	planeDesc           layout.Resource
	recorder, constants com.Object
	vertexShader        com.Object
}

func newSampler(context com.Object, desc layout.Resource) *sampler {
	s := &sampler{scratch: newScratch(context)}
	layer := layout.Resource{
		Kind: layout.Texture2D, Format: integerFormats[desc.Format.Block().Bytes], Width: desc.Width, Height: desc.Height, Depth: 1,
		MipLevels: 1, ArraySize: 1, Samples: desc.Samples, BindFlags: d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_SHADER_RESOURCE,
	}
	s.planeDesc = layer
	for _, f := range depthFamilies {
		inFamily := desc.Format == f.typeless || desc.Format == f.target || desc.Format == f.depth || desc.Format == f.stencil
		if inFamily && (f.stencil != 0 || desc.Format == f.target || desc.BindFlags&d3d.D3D11_BIND_DEPTH_STENCIL != 0) {
			s.family, s.planeDesc.Format = &f, d3d.DXGI_FORMAT_R32G32_UINT
			layer.Format, layer.BindFlags = f.typeless, d3d.D3D11_BIND_DEPTH_STENCIL|d3d.D3D11_BIND_SHADER_RESOURCE
		}
	}
	if s.planeDesc.Samples = 1; layer.Format == 0 {
		s.err = fmt.Errorf("no format of integers is the size of the format %d", desc.Format)
	}
	s.layer, s.plane = s.resource(layer), s.resource(s.planeDesc)
	s.constants = s.resource(layout.Resource{Kind: layout.Buffer, Width: 16, BindFlags: d3d.D3D11_BIND_CONSTANT_BUFFER})
	s.recorder = s.create(s.device, d3d.SlotID3D11Device_CreateDeferredContext, 0)
	s.vertexShader = s.shader(d3d.SlotID3D11Device_CreateVertexShader, coverShader)
	return s
}

// view makes a view of all of a texture. The format 0 is the texture's own.
func (s *sampler) view(slot int, texture com.Object, format layout.Format, dimension uint32) com.Object {
	if format == 0 {
		return s.create(s.device, slot, uintptr(texture), 0)
	}
	desc := [6]uint32{uint32(format), dimension}
	return s.create(s.device, slot, uintptr(texture), uintptr(unsafe.Pointer(&desc)))
}

func (s *sampler) bind(sources [2]com.Object, target, depthTarget com.Object) {
	cover(s.recorder, s.vertexShader, s.planeDesc.Width, s.planeDesc.Height)
	s.recorder.Call(d3d.SlotID3D11DeviceContext_OMSetRenderTargets, 1, uintptr(unsafe.Pointer(&target)), uintptr(depthTarget))
	s.recorder.Call(d3d.SlotID3D11DeviceContext_PSSetShaderResources, 0, 2, uintptr(unsafe.Pointer(&sources)))
	s.recorder.Call(d3d.SlotID3D11DeviceContext_PSSetConstantBuffers, 0, 1, uintptr(unsafe.Pointer(&s.constants)))
}

func (s *sampler) draw(pixelShader com.Object, which uint32) {
	words := [4]uint32{which}
	s.recorder.Call(d3d.SlotID3D11DeviceContext_UpdateSubresource, uintptr(s.constants), 0, 0, uintptr(unsafe.Pointer(&words)), 0, 0)
	s.recorder.Call(d3d.SlotID3D11DeviceContext_PSSetShader, uintptr(pixelShader), 0, 0)
	s.recorder.Call(d3d.SlotID3D11DeviceContext_Draw, 3, 0)
}

// readSamples calls read with a plain texture that holds each sample in turn.
func readSamples(context, texture com.Object, desc layout.Resource, read func(plane com.Object, desc *layout.Resource, subresource uint32) error) error {
	const createSource, multisampled = d3d.SlotID3D11Device_CreateShaderResourceView, uint32(d3d.D3D11_SRV_DIMENSION_TEXTURE2DMS)
	s := newSampler(context, desc)
	defer s.release()
	var sources [2]com.Object
	code := readDepthShader
	if s.family == nil {
		sources[0], code = s.view(createSource, s.layer, 0, 0), readColourShader
	} else if sources[0] = s.view(createSource, s.layer, s.family.depth, multisampled); s.family.stencil != 0 {
		sources[1] = s.view(createSource, s.layer, s.family.stencil, multisampled)
	}
	target, pixelShader := s.view(d3d.SlotID3D11Device_CreateRenderTargetView, s.plane, 0, 0), s.shader(d3d.SlotID3D11Device_CreatePixelShader, code)
	for i := uint32(0); i < desc.Layers()*desc.Samples && s.err == nil; i++ {
		if i%desc.Samples == 0 {
			context.Call(d3d.SlotID3D11DeviceContext_CopySubresourceRegion, uintptr(s.layer), 0, 0, 0, 0, uintptr(texture), uintptr(i/desc.Samples), 0)
		}
		s.bind(sources, target, 0)
		if s.draw(pixelShader, i%desc.Samples); s.execute(s.recorder, context) == nil {
			s.err = read(s.plane, &s.planeDesc, 0)
		}
	}
	return s.err
}

// writeSamples has fill put each sample in turn in a plain texture.
func writeSamples(context, texture com.Object, desc layout.Resource, fill func(plane com.Object, desc *layout.Resource) error) error {
	s := newSampler(context, desc)
	defer s.release()
	source := s.view(d3d.SlotID3D11Device_CreateShaderResourceView, s.plane, 0, 0)
	var target, depthTarget, depthState, stencilShader com.Object
	var stencilStates []com.Object
	code := writeDepthShader
	if s.family == nil {
		target, code = s.view(d3d.SlotID3D11Device_CreateRenderTargetView, s.layer, 0, 0), writeColourShader
	} else {
		depthTarget = s.view(d3d.SlotID3D11Device_CreateDepthStencilView, s.layer, s.family.target, uint32(d3d.D3D11_DSV_DIMENSION_TEXTURE2DMS))
		depthState, stencilShader = s.writingState(true, 0xff), s.shader(d3d.SlotID3D11Device_CreatePixelShader, writeStencilShader)
		for bit := 0; bit < 8 && s.family.stencil != 0; bit++ {
			stencilStates = append(stencilStates, s.writingState(false, 1<<bit))
		}
	}
	pixelShader := s.shader(d3d.SlotID3D11Device_CreatePixelShader, code)
	for i := uint32(0); i < desc.Layers()*desc.Samples && s.err == nil; i++ {
		if s.err = fill(s.plane, &s.planeDesc); s.err != nil {
			break
		}
		s.bind([2]com.Object{source}, target, depthTarget)
		s.recorder.Call(d3d.SlotID3D11DeviceContext_OMSetBlendState, 0, 0, 1<<(i%desc.Samples))
		s.recorder.Call(d3d.SlotID3D11DeviceContext_OMSetDepthStencilState, uintptr(depthState), 0)
		s.draw(pixelShader, 0)
		for bit, state := range stencilStates {
			s.recorder.Call(d3d.SlotID3D11DeviceContext_OMSetDepthStencilState, uintptr(state), 0xff)
			s.draw(stencilShader, 1<<bit)
		}
		if s.execute(s.recorder, context) == nil && (i+1)%desc.Samples == 0 {
			context.Call(d3d.SlotID3D11DeviceContext_CopySubresourceRegion, uintptr(texture), uintptr(i/desc.Samples), 0, 0, 0, uintptr(s.layer), 0, 0)
		}
	}
	return s.err
}

// writingState always passes. It writes the reference to some bits of the stencil, and perhaps the depth.
func (s *sampler) writingState(depth bool, stencilBits uint32) com.Object {
	const always, replace = d3d.D3D11_COMPARISON_ALWAYS, d3d.D3D11_STENCIL_OP_REPLACE
	desc := [13]uint32{0, 0, always, 1, stencilBits << 8, replace, replace, replace, always, replace, replace, replace, always}
	if depth {
		desc[0], desc[1] = 1, d3d.D3D11_DEPTH_WRITE_MASK_ALL
	}
	return s.create(s.device, d3d.SlotID3D11Device_CreateDepthStencilState, uintptr(unsafe.Pointer(&desc)))
}
