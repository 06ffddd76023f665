package scene

import (
	"embed"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

//go:embed shaders/*.dxbc
var shaders embed.FS

// stage creates a scene's objects and releases them at its end. It keeps the first failure,
// so a scene reads as the Direct3D program that it is.
type stage struct {
	*client.Device
	ctx   *client.Context
	owned []d3d.ID
	err   error
}

func newStage(device *client.Device) *stage { return &stage{Device: device, ctx: device.Immediate} }

func (s *stage) close() {
	s.ctx.ClearState()
	slices.Reverse(s.owned)
	s.Client.Release(s.owned...)
	s.owned = nil
}

// failure prefers a lost device to whatever went wrong because of it.
func (s *stage) failure() error {
	if err := s.Client.Err(); err != nil {
		return err
	}
	return s.err
}

// check records a failure, and reports whether there has been none.
func (s *stage) check(what string, err error) bool {
	if s.err == nil && err != nil {
		s.err = fmt.Errorf("%s: %w", what, err)
	}
	return s.failure() == nil
}

func expect[T comparable](s *stage, what string, got, want T) bool {
	if got != want {
		return s.check(what, fmt.Errorf("got %v, want %v", got, want))
	}
	return s.failure() == nil
}

func (s *stage) own(id d3d.ID, err error) d3d.ID {
	s.check("create an object", err)
	s.owned = append(s.owned, id)
	return id
}

func (s *stage) create(call func(*d3d.ID) d3d.HRESULT) d3d.ID {
	var id d3d.ID
	err := call(&id).Err()
	return s.own(id, err)
}

// pack lays fixed-size values out as Direct3D reads them.
func pack[T any](values ...T) []byte {
	data, err := binary.Append(nil, binary.LittleEndian, values)
	if err != nil {
		panic(err) // The type has no fixed size.
	}
	return data
}

func unpack[T any](s *stage, data []byte) T {
	var value T
	_, err := binary.Decode(data, binary.LittleEndian, &value)
	s.check("read a result", err)
	return value
}

func (s *stage) bytecode(name string) []byte {
	code, err := shaders.ReadFile("shaders/" + name + ".dxbc")
	s.check("load a shader", err)
	return code
}

// shader creates FILE.FUNCTION, whose stage is the function's prefix.
func (s *stage) shader(name string) d3d.ID {
	code := s.bytecode(name)
	_, function, _ := strings.Cut(name, ".")
	create := map[byte]func([]byte, uint64, d3d.ID, *d3d.ID) d3d.HRESULT{
		'v': s.CreateVertexShader, 'h': s.CreateHullShader, 'd': s.CreateDomainShader,
		'g': s.CreateGeometryShader, 'p': s.CreatePixelShader, 'c': s.CreateComputeShader,
	}[function[0]]
	return s.create(func(id *d3d.ID) d3d.HRESULT { return create(code, uint64(len(code)), 0, id) })
}

// element is an input that follows the previous one in its slot. Slot 1 holds instance data.
func element(semantic string, format d3d.DXGI_FORMAT, slot uint32) d3d.D3D11_INPUT_ELEMENT_DESC {
	const appendAligned = ^uint32(0)
	return d3d.D3D11_INPUT_ELEMENT_DESC{
		SemanticName: d3d.CString(semantic), Format: format, InputSlot: slot, AlignedByteOffset: appendAligned,
		InputSlotClass: d3d.D3D11_INPUT_CLASSIFICATION(slot), InstanceDataStepRate: slot,
	}
}

func (s *stage) inputLayout(shader string, elements ...d3d.D3D11_INPUT_ELEMENT_DESC) d3d.ID {
	code := s.bytecode(shader)
	return s.create(func(id *d3d.ID) d3d.HRESULT {
		return s.CreateInputLayout(elements, uint32(len(elements)), code, uint64(len(code)), id)
	})
}

func (s *stage) immutableBuffer(bind uint32, data []byte) d3d.ID {
	return s.own(s.NewBuffer(&d3d.D3D11_BUFFER_DESC{ByteWidth: uint32(len(data)), Usage: d3d.D3D11_USAGE_IMMUTABLE, BindFlags: bind}, data))
}

func (s *stage) dynamicBuffer(bind uint32, size int) d3d.ID {
	return s.own(s.NewBuffer(&d3d.D3D11_BUFFER_DESC{
		ByteWidth: uint32(size), Usage: d3d.D3D11_USAGE_DYNAMIC, BindFlags: bind, CPUAccessFlags: d3d.D3D11_CPU_ACCESS_WRITE,
	}, nil))
}

// discard replaces a dynamic buffer's contents.
func discard(ctx *client.Context, buffer d3d.ID, data []byte) error {
	mapped, hr := ctx.Map(buffer, 0, d3d.D3D11_MAP_WRITE_DISCARD, 0)
	copy(mapped.Bytes, data)
	ctx.Unmap(buffer, 0)
	return hr.Err()
}

const (
	rgba8  = d3d.DXGI_FORMAT_R8G8B8A8_UNORM
	bgra8  = d3d.DXGI_FORMAT_B8G8R8A8_UNORM
	float2 = d3d.DXGI_FORMAT_R32G32_FLOAT
	float3 = d3d.DXGI_FORMAT_R32G32B32_FLOAT
	float4 = d3d.DXGI_FORMAT_R32G32B32A32_FLOAT

	renderTarget   = d3d.D3D11_BIND_RENDER_TARGET
	shaderResource = d3d.D3D11_BIND_SHADER_RESOURCE
)

// texture describes a 2D texture with one subresource and one sample.
func texture(width, height int, format d3d.DXGI_FORMAT, bind uint32) *d3d.D3D11_TEXTURE2D_DESC {
	return &d3d.D3D11_TEXTURE2D_DESC{
		Width: uint32(width), Height: uint32(height), MipLevels: 1, ArraySize: 1, Format: format,
		SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: 1}, BindFlags: bind,
	}
}

func (s *stage) shaderView(resource d3d.ID) d3d.ID {
	return s.create(func(id *d3d.ID) d3d.HRESULT { return s.CreateShaderResourceView(resource, nil, id) })
}

func (s *stage) targetView(resource d3d.ID) d3d.ID {
	return s.create(func(id *d3d.ID) d3d.HRESULT { return s.CreateRenderTargetView(resource, nil, id) })
}

func (s *stage) depthView(desc *d3d.D3D11_TEXTURE2D_DESC) d3d.ID {
	depth := s.own(s.NewTexture2D(desc))
	return s.create(func(id *d3d.ID) d3d.HRESULT { return s.CreateDepthStencilView(depth, nil, id) })
}

// sampler repeats a texture across and clamps it down.
func (s *stage) sampler(filter d3d.D3D11_FILTER) d3d.ID {
	desc := d3d.D3D11_SAMPLER_DESC{
		Filter: filter, ComparisonFunc: d3d.D3D11_COMPARISON_NEVER, MaxLOD: 16,
		AddressU: d3d.D3D11_TEXTURE_ADDRESS_WRAP, AddressV: d3d.D3D11_TEXTURE_ADDRESS_CLAMP, AddressW: d3d.D3D11_TEXTURE_ADDRESS_CLAMP,
	}
	return s.create(func(id *d3d.ID) d3d.HRESULT { return s.CreateSamplerState(&desc, id) })
}

func (s *stage) twoSided() d3d.ID {
	desc := d3d.D3D11_RASTERIZER_DESC{FillMode: d3d.D3D11_FILL_SOLID, CullMode: d3d.D3D11_CULL_NONE, DepthClipEnable: 1}
	return s.create(func(id *d3d.ID) d3d.HRESULT { return s.CreateRasterizerState(&desc, id) })
}

// blend combines colours as told, and keeps the target's alpha.
func (s *stage) blend(source, target d3d.D3D11_BLEND, op d3d.D3D11_BLEND_OP, writeMask uint8) d3d.ID {
	var desc d3d.D3D11_BLEND_DESC
	desc.RenderTarget[0] = d3d.D3D11_RENDER_TARGET_BLEND_DESC{
		BlendEnable: 1, SrcBlend: source, DestBlend: target, BlendOp: op, RenderTargetWriteMask: writeMask,
		SrcBlendAlpha: d3d.D3D11_BLEND_ZERO, DestBlendAlpha: d3d.D3D11_BLEND_ONE, BlendOpAlpha: d3d.D3D11_BLEND_OP_ADD,
	}
	return s.create(func(id *d3d.ID) d3d.HRESULT { return s.CreateBlendState(&desc, id) })
}

func (s *stage) depthState(desc d3d.D3D11_DEPTH_STENCIL_DESC) d3d.ID {
	return s.create(func(id *d3d.ID) d3d.HRESULT { return s.CreateDepthStencilState(&desc, id) })
}

func setTarget(ctx *client.Context, view, depth d3d.ID, width, height int) {
	ctx.OMSetRenderTargets(1, []d3d.ID{view}, depth)
	ctx.RSSetViewports(1, []d3d.D3D11_VIEWPORT{{Width: float32(width), Height: float32(height), MaxDepth: 1}})
}

const allSamples = ^uint32(0)
