package native

import (
	"fmt"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// A Create call must report its failure, but a round trip for each object would make loading slow.
// Whether the GPU has a format or a feature is for the host to say, so the first creation of each
// kind waits. A later one does not if it differs only in numbers that the functions here have found
// to be in range, such as a texture's size. They never refuse a call: what they are not sure of
// waits for the host, whose status the program gets.

const (
	// largestUnasked is the size of the largest resource that is created without waiting.
	largestUnasked = 64 << 20
	// Every GPU has textures of up to these sizes, in each format that it has at all.
	commonSide, commonSide3D = 4096, 256
)

// resourceBytes is the size of the process's live resources, as the host counts it against its limit.
var resourceBytes atomic.Uint64

// memoryOf returns how much memory the host lets the process use, or 0 if it does not say.
func (h *host) memoryOf(device d3d.ID) uint64 {
	dxgi, hr := h.QueryInterface(device, d3d.IDXGIDevice.IID())
	var adapter d3d.ID
	var desc d3d.DXGI_ADAPTER_DESC
	if !hr.Failed() && !proxy.AsIDXGIDevice(h.Conn(), dxgi.ID).GetAdapter(&adapter).Failed() {
		proxy.AsIDXGIAdapter(h.Conn(), adapter).GetDesc(&desc)
	}
	h.Release(adapter, dxgi.ID)
	return max(desc.DedicatedVideoMemory, desc.SharedSystemMemory)
}

// plain reports whether a resource has none of the flags whose rules only the host knows.
func plain(r *layout.Resource) bool {
	return r.MiscFlags&^(d3d.D3D11_RESOURCE_MISC_GENERATE_MIPS|d3d.D3D11_RESOURCE_MISC_TEXTURECUBE|d3d.D3D11_RESOURCE_MISC_DRAWINDIRECT_ARGS|
		d3d.D3D11_RESOURCE_MISC_BUFFER_ALLOW_RAW_VIEWS|d3d.D3D11_RESOURCE_MISC_BUFFER_STRUCTURED|d3d.D3D11_RESOURCE_MISC_RESOURCE_CLAMP) == 0
}

func (c *call) judgeResource(r layout.Resource) {
	// A quarter of the memory is left for swap chains, and for what the GPU still reads after its release.
	if size := r.Size(); !plain(&r) || size > largestUnasked || resourceBytes.Load()+size > c.object.memory/4*3 {
		c.like.none = true
	}
	c.like.resource, c.like.rest = withoutSize(r), "resource"
}

// withoutSize replaces the sizes of a resource by the smallest that are valid in the same cases.
func withoutSize(r layout.Resource) layout.Resource {
	if r.Kind == layout.Buffer {
		const constantSize = 16
		if r.Width%constantSize != 0 {
			r.Width = 1
		}
		r.Width = min(r.Width, constantSize)
		return r
	}
	side := uint32(commonSide)
	if r.Kind == layout.Texture3D {
		side = commonSide3D
	}
	block, cube := r.Format.Block(), r.MiscFlags&d3d.D3D11_RESOURCE_MISC_TEXTURECUBE != 0
	if max(r.Width-1, r.Height-1, r.Depth-1) >= side || block.Bytes == 0 || block.Planar() || cube && r.Width != r.Height {
		return r
	}
	r.MipLevels = min(r.Mips(), 2)
	r.Width, r.Height, r.Depth = (r.Width-1)%block.Width+1, (r.Height-1)%block.Height+1, 1
	if cube && r.Width != r.Height {
		r.Height = r.Width
	}
	return r
}

// judgeTextureView leaves out the size of the texture, since a view names only its mips and slices.
func (c *call) judgeTextureView(resource address, whole bool) {
	r, ok := resource.object().layout()
	c.whole = whole && ok && r.Kind == layout.Texture2D && r.Mips() == 1 && r.Layers() == 1
	r.MipLevels = r.Mips()
	if r.Kind != layout.Buffer {
		r.Width, r.Height = 0, 0
	}
	c.like = likeness{none: !ok || resource.object().device != c.object, resource: r, view: true}
}

func (c *call) judgeDepthView(resource address, desc *d3d.D3D11_DEPTH_STENCIL_VIEW_DESC) {
	c.judgeTextureView(resource, desc == nil || desc.ViewDimension == d3d.D3D11_DSV_DIMENSION_TEXTURE2D || desc.ViewDimension == d3d.D3D11_DSV_DIMENSION_TEXTURE2DMS)
}

func judgeView[Desc viewDesc](c *call, resource address, desc *Desc) {
	view := wire.At(bufferViewOf(desc))
	// Only a render target's being whole is ever asked.
	c.judgeTextureView(resource, desc == nil || view.dimension == d3d.D3D11_RTV_DIMENSION_TEXTURE2D || view.dimension == d3d.D3D11_RTV_DIMENSION_TEXTURE2DMS)
	r := c.like.resource
	if r.Kind != layout.Buffer {
		return
	}
	size, most := layout.Format(view.format).Block().Bytes, uint32(1<<d3d.D3D11_REQ_BUFFER_RESOURCE_TEXEL_COUNT_2_TO_EXP)
	if view.format == d3d.DXGI_FORMAT_UNKNOWN {
		size = r.StructureByteStride
	}
	switch any(desc).(type) {
	case *d3d.D3D11_RENDER_TARGET_VIEW_DESC, *d3d.D3D11_RENDER_TARGET_VIEW_DESC1:
		return
	case *d3d.D3D11_SHADER_RESOURCE_VIEW_DESC, *d3d.D3D11_SHADER_RESOURCE_VIEW_DESC1:
		if view.dimension != d3d.D3D11_SRV_DIMENSION_BUFFEREX {
			view.flags = 0
		}
	}
	if desc == nil {
		view.count = 1
	}
	// A raw view has words, whatever its format.
	if view.flags&d3d.D3D11_BUFFER_UAV_FLAG_RAW != 0 {
		size = max(size, 4)
	}
	if size != 0 && view.count-1 < most && (uint64(view.first)+uint64(view.count))*uint64(size) <= uint64(r.Width) {
		c.like.resource.Width, c.like.rest = 0, fmt.Sprint(desc == nil, view.format, view.dimension, view.flags)
	}
}

// bufferView is how the description of a view of a buffer starts.
type bufferView struct {
	format                         d3d.DXGI_FORMAT
	dimension, first, count, flags uint32
}

// judgeState leaves out the numbers of a state that may have any value.
func judgeState[Desc comparable](c *call, desc Desc) {
	switch d := any(&desc).(type) {
	case *d3d.D3D11_SAMPLER_DESC:
		d.MipLODBias, d.MinLOD, d.MaxLOD, d.BorderColor = 0, 0, 0, [4]float32{}
	case *d3d.D3D11_DEPTH_STENCIL_DESC:
		d.StencilReadMask, d.StencilWriteMask = 0, 0
	case *d3d.D3D11_RASTERIZER_DESC:
		d.DepthBias, d.DepthBiasClamp, d.SlopeScaledDepthBias = 0, 0, 0
	case *d3d.D3D11_RASTERIZER_DESC1:
		d.DepthBias, d.DepthBiasClamp, d.SlopeScaledDepthBias = 0, 0, 0
	case *d3d.D3D11_RASTERIZER_DESC2:
		d.DepthBias, d.DepthBiasClamp, d.SlopeScaledDepthBias = 0, 0, 0
	default:
		return
	}
	c.like.rest = fmt.Sprint(desc)
}

// judgeShader takes code with a right checksum to be as its compiler wrote it. What can then fail
// is the stage, the shader model, or an optional feature, all of which the code declares.
func (c *call) judgeShader(code []byte, linkage address) {
	chunks := dxbcChunks(code)
	program := chunks["SHEX"]
	if program == nil {
		program = chunks["SHDR"]
	}
	// The version and the length come first, and then the global flags if there are any.
	const opcodeAt, opGlobalFlags = 8, 106
	if len(program) < opcodeAt+4 || linkage != 0 {
		c.like.none = true
		return
	}
	c.like.rest = string(program[:4]) + string(chunks["SFI0"])
	if program[opcodeAt] == opGlobalFlags {
		c.like.rest += string(program[opcodeAt:][:4])
	}
}

// judgeInputLayout leaves out all of the shader but its input signature.
func (c *call) judgeInputLayout(inputs []d3d.D3D11_INPUT_ELEMENT_DESC, code []byte) {
	chunks := dxbcChunks(code)
	c.like.none = chunks == nil || len(inputs) == 0 || len(inputs) > d3d.D3D11_IA_VERTEX_INPUT_STRUCTURE_ELEMENT_COUNT
	if c.like.none {
		return
	}
	rest := fmt.Appendf(nil, "%q%q", chunks["ISGN"], chunks["ISG1"])
	for _, e := range inputs {
		name := cString(e.SemanticName)
		c.like.none = c.like.none || name == ""
		e.SemanticName = nil
		rest = fmt.Appendf(rest, "%q%v", name, e)
	}
	c.like.rest = string(rest)
}
