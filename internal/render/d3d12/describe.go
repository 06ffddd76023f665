package d3d12

import (
	"math"
	"math/bits"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

const (
	allowTarget = d3d.D3D12_RESOURCE_FLAG_ALLOW_RENDER_TARGET
	allowDepth  = d3d.D3D12_RESOURCE_FLAG_ALLOW_DEPTH_STENCIL
	allowUAV    = d3d.D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS
	denyShaders = d3d.D3D12_RESOURCE_FLAG_DENY_SHADER_RESOURCE
	knownFlags  = allowTarget | allowDepth | allowUAV | denyShaders |
		d3d.D3D12_RESOURCE_FLAG_ALLOW_CROSS_ADAPTER | d3d.D3D12_RESOURCE_FLAG_ALLOW_SIMULTANEOUS_ACCESS
)

func newer(d *d3d.D3D12_RESOURCE_DESC) d3d.D3D12_RESOURCE_DESC1 {
	return d3d.D3D12_RESOURCE_DESC1{
		Dimension: d.Dimension, Alignment: d.Alignment, Width: d.Width, Height: d.Height, DepthOrArraySize: d.DepthOrArraySize,
		MipLevels: d.MipLevels, Format: d.Format, SampleDesc: d.SampleDesc, Layout: d.Layout, Flags: d.Flags,
	}
}

// checkResource refuses a description that the GPU cannot have. Windows allows more mip levels than
// a texture has room for. Those are cut off, where that changes no subresource's number.
func (g *gpu) checkResource(d *d3d.D3D12_RESOURCE_DESC) error {
	switch {
	case d.Flags&^knownFlags != 0:
		return invalid("the flags %#x are for features that are not served", d.Flags)
	case d.Dimension != d3d.D3D12_RESOURCE_DIMENSION_BUFFER:
		return g.checkTexture(d)
	case d.Width > math.MaxUint32:
		return refused(d3d.E_OUTOFMEMORY, "a buffer must be smaller than 4 GiB")
	}
	plain := d3d.Buffer12(d.Width)
	if plain.Flags, plain.Alignment = d.Flags&^allowDepth, d.Alignment&placement; *d != plain || d.Width == 0 {
		return invalid("no buffer is like %+v", *d)
	}
	return nil
}

func (g *gpu) checkTexture(d *d3d.D3D12_RESOURCE_DESC) error {
	const side, layers = d3d.D3D12_REQ_TEXTURE2D_U_OR_V_DIMENSION, d3d.D3D12_REQ_TEXTURE2D_ARRAY_AXIS_DIMENSION
	const side3D = d3d.D3D12_REQ_TEXTURE3D_U_V_OR_W_DIMENSION
	limits := map[d3d.D3D12_RESOURCE_DIMENSION]struct{ width, height, use uint32 }{
		d3d.D3D12_RESOURCE_DIMENSION_TEXTURE1D: {side, 1, d3d.D3D12_FORMAT_SUPPORT1_TEXTURE1D},
		d3d.D3D12_RESOURCE_DIMENSION_TEXTURE2D: {side, side, d3d.D3D12_FORMAT_SUPPORT1_TEXTURE2D},
		d3d.D3D12_RESOURCE_DIMENSION_TEXTURE3D: {side3D, side3D, d3d.D3D12_FORMAT_SUPPORT1_TEXTURE3D},
	}[d.Dimension]
	if d.Width-1 >= uint64(limits.width) || d.Height-1 >= limits.height || d.DepthOrArraySize-1 >= layers {
		return invalid("no texture is %d by %d by %d in dimension %d", d.Width, d.Height, d.DepthOrArraySize, d.Dimension)
	}
	shape, format, block := layout.OfResource12(d), g.formats.of(d.Format), blockOf(d.Format)
	mips := uint16(bits.Len32(shape.Width | shape.Height | shape.Depth))
	if shape.ArraySize == 1 && !hasStencil(d.Format) {
		d.MipLevels = min(d.MipLevels, mips)
	}
	needs := limits.use
	for flag, use := range map[d3d.D3D12_RESOURCE_FLAGS]uint32{allowTarget: useTarget, allowDepth: useDepth, allowUAV: useUAV} {
		if d.Flags&flag != 0 {
			needs |= use
		}
	}
	depth, multisampled := d.Flags&allowDepth != 0 || isDepthFormat(d.Format), shape.Samples != 1
	if multisampled {
		d.MipLevels = max(d.MipLevels, 1)
	}
	switch {
	case format.familyUses&needs != needs || !isTypeless(d.Format) && needs&useUAV&^format.uses != 0 ||
		block.Bytes == 0 || block.Compressed() && (shape.Kind == layout.Texture1D || d.Flags&(allowTarget|allowUAV) != 0):
		return invalid("the format %d does not suit dimension %d with the flags %#x", d.Format, d.Dimension, d.Flags)
	case depth && (d.Flags&(allowTarget|allowUAV) != 0 || shape.Kind == layout.Texture3D),
		d.Flags&allowDepth != 0 && !isDepthFormat(d.Format) && !isTypeless(d.Format):
		return invalid("a texture of format %d cannot hold depth with the flags %#x", d.Format, d.Flags)
	case d.MipLevels > mips:
		return invalid("the texture is too small for %d mip levels", d.MipLevels)
	case multisampled && (!format.hasSamples(shape.Samples) || shape.Kind != layout.Texture2D || d.MipLevels > 1 || d.Flags&allowUAV != 0):
		return invalid("the texture cannot have %d samples", shape.Samples)
	// Windows takes a GPU that can have such a texture for one with the processor's memory.
	case d.Layout != d3d.D3D12_TEXTURE_LAYOUT_UNKNOWN:
		return invalid("the layout %d is not served for textures", d.Layout)
	}
	return nil
}

// validState reports whether a resource can be in a state: one that writes, or any that read.
func validState(state d3d.D3D12_RESOURCE_STATES) bool {
	const writes = d3d.D3D12_RESOURCE_STATE_RENDER_TARGET | d3d.D3D12_RESOURCE_STATE_UNORDERED_ACCESS | d3d.D3D12_RESOURCE_STATE_DEPTH_WRITE |
		d3d.D3D12_RESOURCE_STATE_STREAM_OUT | d3d.D3D12_RESOURCE_STATE_COPY_DEST | d3d.D3D12_RESOURCE_STATE_RESOLVE_DEST
	return state < 2*d3d.D3D12_RESOURCE_STATE_RESOLVE_SOURCE && (state&writes == 0 || state&(state-1) == 0)
}
