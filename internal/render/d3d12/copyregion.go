package d3d12

import (
	"cmp"
	"math"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
)

// location is one end of CopyTextureRegion.
type location struct {
	*resource
	extent layout.Extent
	// plane is that of a texture's subresource.
	plane uint32
}

// locate checks one end by itself.
func locate(in inputs, given *d3d.D3D12_TEXTURE_COPY_LOCATION) (location, error) {
	at := location{resource: input[*resource](in, given.Resource)}
	if given.Type == d3d.D3D12_TEXTURE_COPY_TYPE_SUBRESOURCE_INDEX && !at.isBuffer() {
		index := *given.SubresourceIndex()
		at.extent, _ = at.shape.Subresource(index % at.subresources())
		if at.plane = index / at.subresources(); at.plane >= at.planes() {
			return at, invalid("the texture has no subresource %d", index)
		}
		return at, nil
	}
	const side = d3d.D3D12_REQ_TEXTURE2D_U_OR_V_DIMENSION
	placed := given.PlacedFootprint()
	f := placed.Footprint
	at.extent = layout.Extent{Width: f.Width, Height: f.Height, Depth: f.Depth, Block: blockOf(f.Format)}
	block, slice := at.extent.Block, uint64(f.RowPitch)*at.extent.Rows()
	if given.Type != d3d.D3D12_TEXTURE_COPY_TYPE_PLACED_FOOTPRINT || block.Bytes == 0 || block.Planar() || max(f.Width-1, f.Height-1, f.Depth-1) >= side ||
		placed.Offset%uint64(block.Bytes) != 0 && block.Bytes&(block.Bytes-1) == 0 ||
		f.Height%block.Height != 0 && f.Depth > 1 || uint64(f.RowPitch) < at.extent.RowBytes() || slice > math.MaxUint32 ||
		!at.holds(placed.Offset, at.extent.Span(f.RowPitch, uint32(slice))) {
		return at, invalid("the footprint %+v is not in a buffer", *placed)
	}
	return at, nil
}

// fitsFootprint reports whether a buffer's format is that of a texture's plane.
func (at location) fitsFootprint(format d3d.DXGI_FORMAT) bool {
	own := at.desc.Format
	switch {
	case at.shape.Samples > 1:
		return false
	case at.plane == 1:
		return familyOf(format) == d3d.DXGI_FORMAT_R8_TYPELESS
	case hasStencil(own):
		return familyOf(format) == familyOf(own) || familyOf(format) == d3d.DXGI_FORMAT_R32_TYPELESS
	case at.isDepth():
		return familyOf(format) == familyOf(own)
	}
	return blockOf(format) == blockOf(own) && !isDepthFormat(format)
}

// takesFootprint is fitsFootprint, and also names depth in the way that vkd3d needs. That takes the
// part of the image from the footprint's format, and so might pick colour, or depth and stencil at once.
func (at location) takesFootprint(placed *d3d.D3D12_PLACED_SUBRESOURCE_FOOTPRINT) bool {
	format := &placed.Footprint.Format
	if !at.fitsFootprint(*format) || at.isDepth() && placed.Offset%4 != 0 {
		return false
	}
	if at.isDepth() && at.plane == 0 && !at.gpu.library.Proton {
		if *format = d3d.DXGI_FORMAT_D32_FLOAT; blockOf(at.desc.Format).Bytes == 2 {
			*format = d3d.DXGI_FORMAT_D16_UNORM
		}
	}
	return true
}

func (l *list) copyTextureRegion(in inputs, m *msg12.ID3D12GraphicsCommandList_CopyTextureRegion) error {
	to, errTo := locate(in, m.Dst)
	from, errFrom := locate(in, m.Src)
	if err := cmp.Or(errTo, errFrom); err != nil {
		return err
	}
	box := layout.Box{Right: from.extent.Width, Bottom: from.extent.Height, Back: from.extent.Depth}
	if m.SrcBox != nil {
		box = layout.Box(*m.SrcBox)
	}
	if box.Empty() {
		return nil
	}
	size, ok := from.extent.Crop(box)
	a, b := from.extent.Block, to.extent.Block
	if ok && a != b { // blocks become texels, or texels blocks
		size.Width, size.Height = (size.Width+a.Width-1)/a.Width*b.Width, (size.Height+a.Height-1)/a.Height*b.Height
	}
	if from.isBuffer() && m.DstX < to.extent.Width && m.DstY < to.extent.Height && m.DstZ < to.extent.Depth {
		// Programs describe a buffer's rows generously, and both libraries copy only what fits.
		size.Width, size.Height, size.Depth = min(size.Width, to.extent.Width-m.DstX), min(size.Height, to.extent.Height-m.DstY), min(size.Depth, to.extent.Depth-m.DstZ)
	}
	written := layout.Box{Left: m.DstX, Top: m.DstY, Front: m.DstZ, Right: m.DstX + size.Width, Bottom: m.DstY + size.Height, Back: m.DstZ + size.Depth}
	if b.Width > 1 && to.isBuffer() { // a small level is one whole block there
		written.Right, written.Bottom = uint32(alignUp(uint64(written.Right), uint64(b.Width))), uint32(alignUp(uint64(written.Bottom), uint64(b.Height)))
	}
	if _, fits := to.extent.Crop(written); !ok || !fits {
		return invalid("the box %+v is not in the source, or does not fit at %d, %d, %d", box, m.DstX, m.DstY, m.DstZ)
	}
	switch {
	case to.isBuffer():
		ok = !from.isBuffer() && from.takesFootprint(m.Dst.PlacedFootprint())
	case from.isBuffer():
		ok = to.takesFootprint(m.Src.PlacedFootprint())
	default:
		// The library takes no notice of the box between depth and colour.
		ok = copyable(to.resource, from.resource) && to.plane == from.plane && *m.Dst != *m.Src &&
			(to.isDepth() == from.isDepth() || size == from.extent && from.extent == to.extent)
	}
	if !ok {
		return invalid("%+v cannot be copied to %+v in that way", from.desc, to.desc)
	}
	l.writes(to.resource, d3d.D3D12_RESOURCE_STATE_COPY_DEST)
	m.Dst.Resource, m.Src.Resource = d3d.ID(to.host), d3d.ID(from.host)
	f := &l.commands.frame
	l.commands.call(d3d.SlotID3D12GraphicsCommandList_CopyTextureRegion,
		vkd3d.Address(f, m.Dst), uint64(m.DstX), uint64(m.DstY), uint64(m.DstZ), vkd3d.Address(f, m.Src), vkd3d.Address(f, m.SrcBox))
	return nil
}
