package layout

import (
	"math"
	"math/bits"
)

// Kind is a D3D11_RESOURCE_DIMENSION.
type Kind uint32

// The kinds of resource.
const (
	Buffer Kind = 1 + iota
	Texture1D
	Texture2D
	Texture3D
)

// Resource describes a buffer or a texture. A dimension that its kind lacks
// may be 0 or 1.
type Resource struct {
	Kind   Kind
	Format Format
	// Width is in texels, or in bytes for a buffer.
	Width, Height, Depth uint32
	// MipLevels of 0 asks for the full chain, as in Direct3D.
	MipLevels, ArraySize, Samples uint32
	// The rest are the description's fields of the same names.
	Usage, BindFlags, CPUAccessFlags, MiscFlags, StructureByteStride uint32
}

// Box is a D3D11_BOX.
type Box struct{ Left, Top, Front, Right, Bottom, Back uint32 }

// Empty reports whether the box holds no texel, which makes a call do nothing.
func (b Box) Empty() bool { return b.Left >= b.Right || b.Top >= b.Bottom || b.Front >= b.Back }

// Mips returns the number of mip levels that the resource has.
func (r *Resource) Mips() uint32 {
	if r.Kind == Buffer || r.Samples > 1 {
		return 1
	}
	full := uint32(bits.Len32(max(r.Width, r.Height, r.Depth, 1)))
	if r.MipLevels == 0 {
		return full
	}
	return min(r.MipLevels, full)
}

// Layers returns the number of array slices.
func (r *Resource) Layers() uint32 { return max(r.ArraySize, 1) }

// Subresource returns the extent of the subresource with the given index, and
// false if there is none or its format has no layout.
func (r *Resource) Subresource(index uint32) (Extent, bool) {
	if r.Kind == Buffer {
		return Extent{r.Width, 1, 1, texel(1)}, index == 0
	}
	mips, block := r.Mips(), r.Format.Block()
	if index/mips >= r.Layers() || block.Bytes == 0 {
		return Extent{}, false
	}
	mip := index % mips
	return Extent{max(r.Width>>mip, 1), max(r.Height>>mip, 1), max(r.Depth>>mip, 1), block}, true
}

// Size returns the bytes of all subresources and samples, tightly packed. It
// saturates at the largest uint64.
func (r *Resource) Size() uint64 {
	var layer uint64
	for mip := range r.Mips() {
		if e, ok := r.Subresource(mip); ok {
			layer = mulAdd(1, e.Size(), layer)
		}
	}
	return mulAdd(layer, uint64(r.Layers())*uint64(max(r.Samples, 1)), 0)
}

// Extent is a subresource, or a box within one, measured in texels.
type Extent struct {
	Width, Height, Depth uint32
	Block                Block
}

// RowBytes returns the size of one row of blocks.
func (e Extent) RowBytes() uint64 {
	return blocksIn(e.Width, e.Block.Width) * uint64(e.Block.Bytes)
}

// Rows returns the rows of memory in one depth slice: block rows when
// compressed, luma and chroma rows when planar.
func (e Extent) Rows() uint64 {
	rows := blocksIn(e.Height, e.Block.Height)
	return rows + (rows*uint64(e.Block.chromaRows)+1)/2
}

// Size returns the bytes of the extent, tightly packed.
func (e Extent) Size() uint64 { return mulAdd(e.RowBytes(), mulAdd(e.Rows(), uint64(e.Depth), 0), 0) }

// Span returns the bytes from the first texel to the end of the last, at the
// given pitches. A pitch that the extent never steps by does not count.
func (e Extent) Span(rowPitch, depthPitch uint32) uint64 {
	rows := e.Rows()
	if rows == 0 || e.Width == 0 || e.Depth == 0 {
		return 0
	}
	slice := mulAdd(rows-1, uint64(rowPitch), e.RowBytes())
	return mulAdd(uint64(e.Depth-1), uint64(depthPitch), slice)
}

// Crop returns the extent of a box within e. It returns false if the box is
// empty, leaves e, or splits a block or a chroma sample. A box may end at the
// edge of e or at the end of the block that holds that edge: Direct3D asks for
// whole blocks even in a mip level that is smaller than one.
func (e Extent) Crop(b Box) (Extent, bool) {
	width, okX := crop(b.Left, b.Right, e.Width, max(e.Block.Width, e.Block.ChromaWidth))
	height, okY := crop(b.Top, b.Bottom, e.Height, max(e.Block.Height, e.Block.ChromaHeight))
	depth, okZ := crop(b.Front, b.Back, e.Depth, 1)
	return Extent{width, height, depth, e.Block}, okX && okY && okZ
}

func crop(from, to, size, step uint32) (uint32, bool) {
	if step == 0 || from >= to || from >= size || from%step != 0 {
		return 0, false
	}
	if to >= size {
		return size - from, uint64(to) <= blocksIn(size, step)*uint64(step)
	}
	return to - from, to%step == 0
}

func blocksIn(texels, block uint32) uint64 {
	if block <= 1 {
		return uint64(texels * block)
	}
	return (uint64(texels) + uint64(block) - 1) / uint64(block)
}

// mulAdd returns a*b + c, saturated.
func mulAdd(a, b, c uint64) uint64 {
	high, low := bits.Mul64(a, b)
	sum, carry := bits.Add64(low, c, 0)
	if high|carry != 0 {
		return math.MaxUint64
	}
	return sum
}
