package check

import (
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// Map checks a Map, and returns the subresource. Its Span at the pitches that
// the library gives is all that may be read or written.
func Map(r *layout.Resource, subresource uint32, how d3d.D3D11_MAP) (layout.Extent, d3d.HRESULT) {
	var needs uint32
	switch how {
	case d3d.D3D11_MAP_READ:
		needs = d3d.D3D11_CPU_ACCESS_READ
	case d3d.D3D11_MAP_READ_WRITE:
		needs = d3d.D3D11_CPU_ACCESS_READ | d3d.D3D11_CPU_ACCESS_WRITE
	case d3d.D3D11_MAP_WRITE, d3d.D3D11_MAP_WRITE_DISCARD, d3d.D3D11_MAP_WRITE_NO_OVERWRITE:
		needs = d3d.D3D11_CPU_ACCESS_WRITE
	}
	extent, ok := r.Subresource(subresource)
	return extent, valid(ok && needs != 0 && r.CPUAccessFlags&needs == needs)
}

// Updating holds the box and the copy flags to give UpdateSubresource1, which
// unlike UpdateSubresource never moves the source pointer on a deferred context.
type Updating struct {
	// Box is empty if there is nothing to do.
	Box layout.Box
	// Whole is set if Box is all of the subresource, and so may be left out.
	Whole bool
	Flags uint32
}

// Update checks that a box, or with nil the whole subresource, lies within a
// resource of any usage, and that size bytes cover it at the given pitches.
func Update(r *layout.Resource, subresource uint32, box *layout.Box, rowPitch, depthPitch uint32, size uint64) (Updating, error) {
	whole, ok := r.Subresource(subresource)
	if !ok || r.Samples > 1 || isTilePool(r) {
		return Updating{}, fmt.Errorf("there is no subresource %d that can be updated", subresource)
	}
	extent := whole
	var u Updating
	if box != nil {
		u.Box = *box
		if r.Kind == layout.Buffer {
			u.Box.Top, u.Box.Front, u.Box.Bottom, u.Box.Back = 0, 0, 1, 1
		}
		if u.Box.Empty() {
			return Updating{}, nil
		}
		if extent, ok = whole.Crop(u.Box); !ok {
			return Updating{}, fmt.Errorf("box %v is not whole blocks within %dx%dx%d", *box, whole.Width, whole.Height, whole.Depth)
		}
	}
	if need := extent.Span(rowPitch, depthPitch); need > size {
		return Updating{}, fmt.Errorf("the box needs %d bytes of data and has %d", need, size)
	}
	u.Box.Right, u.Box.Bottom, u.Box.Back = u.Box.Left+extent.Width, u.Box.Top+extent.Height, u.Box.Front+extent.Depth
	u.Whole = extent.Width == whole.Width && extent.Height == whole.Height && extent.Depth == whole.Depth
	// Only initial data reaches a dynamic buffer this way. Queued as a copy, a
	// part of it would land on top of a later map with NO_OVERWRITE.
	if r.Kind == layout.Buffer && r.Usage == d3d.D3D11_USAGE_DYNAMIC && !u.Whole {
		u.Flags = d3d.D3D11_COPY_NO_OVERWRITE
	}
	return u, nil
}

// LumaUpdate picks out the update of a planar texture whose data covers the luma of its box and not
// the chroma. Triton sends that for a box that is less than the texture's height.
func LumaUpdate(r *layout.Resource, subresource uint32, box *layout.Box, rowPitch uint32, size uint64) (layout.Box, bool) {
	whole, ok := r.Subresource(subresource)
	if !ok || box == nil || r.Kind != layout.Texture2D || !whole.Block.Planar() {
		return layout.Box{}, false
	}
	both, ok := whole.Crop(*box)
	luma := both
	luma.Block = layout.Block{Width: 1, Height: 1, Bytes: whole.Block.Bytes}
	cropped := layout.Box{Left: box.Left, Top: box.Top, Right: box.Left + both.Width, Bottom: box.Top + both.Height, Back: 1}
	return cropped, ok && luma.Span(rowPitch, 0) <= size && size < both.Span(rowPitch, 0)
}

// isTilePool reports a buffer that in DXVK has no memory of its own.
func isTilePool(r *layout.Resource) bool { return r.MiscFlags&d3d.D3D11_RESOURCE_MISC_TILE_POOL != 0 }

func valid(ok bool) d3d.HRESULT {
	if ok {
		return d3d.S_OK
	}
	return d3d.E_INVALIDARG
}
