package layout

import (
	"math"
	"testing"
)

const (
	rgba8 Format = 28
	bc1   Format = 71
	bc7   Format = 98
	nv12  Format = 103
	p010  Format = 104
	yuy2  Format = 107
)

func TestSubresource(t *testing.T) {
	for _, c := range []struct {
		name                 string
		resource             Resource
		index                uint32
		rowBytes, rows, size uint64
	}{
		{"buffer", Resource{Kind: Buffer, Width: 100}, 0, 100, 1, 100},
		{"1D", Resource{Kind: Texture1D, Format: rgba8, Width: 9}, 1, 16, 1, 16},
		{"mip of the second layer", Resource{Kind: Texture2D, Format: rgba8, Width: 16, Height: 6, MipLevels: 3, ArraySize: 2}, 5, 16, 1, 16},
		{"BC1", Resource{Kind: Texture2D, Format: bc1, Width: 20, Height: 12}, 0, 40, 3, 120},
		{"BC1 mip with part blocks", Resource{Kind: Texture2D, Format: bc1, Width: 20, Height: 12}, 1, 24, 2, 48},
		{"BC7 mip under a block", Resource{Kind: Texture2D, Format: bc7, Width: 8, Height: 8}, 3, 16, 1, 16},
		{"NV12", Resource{Kind: Texture2D, Format: nv12, Width: 6, Height: 4}, 0, 6, 6, 36},
		{"P010", Resource{Kind: Texture2D, Format: p010, Width: 6, Height: 4}, 0, 12, 6, 72},
		{"YUY2", Resource{Kind: Texture2D, Format: yuy2, Width: 6, Height: 3}, 0, 12, 3, 36},
		{"3D mip", Resource{Kind: Texture3D, Format: rgba8, Width: 8, Height: 4, Depth: 6}, 1, 16, 2, 96},
	} {
		t.Run(c.name, func(t *testing.T) {
			e, ok := c.resource.Subresource(c.index)
			if !ok || e.RowBytes() != c.rowBytes || e.Rows() != c.rows || e.Size() != c.size {
				t.Errorf("got %v, %d bytes a row, %d rows, %d bytes; want %d, %d, %d",
					ok, e.RowBytes(), e.Rows(), e.Size(), c.rowBytes, c.rows, c.size)
			}
			if _, ok := c.resource.Subresource(c.resource.Mips() * c.resource.Layers()); ok {
				t.Error("there is a subresource after the last")
			}
		})
	}
}

func TestCrop(t *testing.T) {
	blocks := Extent{10, 6, 1, bc1.Block()}
	video := Extent{8, 8, 1, nv12.Block()}
	volume := Extent{8, 4, 6, rgba8.Block()}
	for _, c := range []struct {
		name   string
		extent Extent
		box    Box
		span   uint64 // at pitches 100 and 1000; 0 if refused
	}{
		{"whole blocks", blocks, Box{4, 0, 0, 8, 4, 1}, 8},
		{"to the edge", blocks, Box{4, 0, 0, 10, 6, 1}, 116},
		{"to the end of the edge's block", blocks, Box{4, 0, 0, 12, 8, 1}, 116},
		{"past the edge's block", blocks, Box{4, 0, 0, 16, 8, 1}, 0},
		{"starts inside a block", blocks, Box{2, 0, 0, 8, 4, 1}, 0},
		{"ends inside a block", blocks, Box{0, 0, 0, 6, 4, 1}, 0},
		{"luma and chroma", video, Box{2, 2, 0, 6, 6, 1}, 504},
		{"splits chroma", video, Box{1, 0, 0, 3, 2, 1}, 0},
		{"slices", volume, Box{1, 1, 1, 3, 4, 4}, 2208},
		{"too deep", volume, Box{0, 0, 0, 1, 1, 7}, 0},
		{"inside out", volume, Box{3, 0, 0, 2, 1, 1}, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			var span uint64
			if e, ok := c.extent.Crop(c.box); ok {
				span = e.Span(100, 1000)
			}
			if span != c.span {
				t.Errorf("span is %d, want %d", span, c.span)
			}
		})
	}
}

func TestSize(t *testing.T) {
	cube := Resource{Kind: Texture2D, Format: rgba8, Width: 4, Height: 4, ArraySize: 6}
	if got, want := cube.Size(), uint64(6*(64+16+4)); got != want {
		t.Errorf("a cube takes %d bytes, want %d", got, want)
	}
	const most = math.MaxUint32
	huge := Resource{Kind: Texture3D, Format: rgba8, Width: most, Height: most, Depth: most}
	if got := huge.Size(); got != math.MaxUint64 {
		t.Errorf("a huge size wrapped to %d", got)
	}
}

func FuzzCrop(f *testing.F) {
	f.Add(uint32(bc1), uint32(20), uint32(12), uint32(1), uint32(4), uint32(0), uint32(12), uint32(8))
	f.Add(uint32(nv12), uint32(math.MaxUint32), uint32(2), uint32(0), uint32(0), uint32(0), uint32(2), uint32(2))
	f.Fuzz(func(t *testing.T, format, width, height, index, left, top, right, bottom uint32) {
		r := Resource{Kind: Texture2D, Format: Format(format), Width: width, Height: height}
		whole, _ := r.Subresource(index)
		if part, ok := whole.Crop(Box{left, top, 0, right, bottom, 1}); ok && (part.Size() == 0 || part.Size() > whole.Size()) {
			t.Errorf("a box of %d bytes in a subresource of %d", part.Size(), whole.Size())
		}
	})
}

func TestCopyKeepsPaddingAndStopsAtEitherEnd(t *testing.T) {
	const r8 = 61
	extent := Extent{Width: 2, Height: 2, Depth: 2, Block: Format(r8).Block()}
	for name, c := range map[string]struct {
		dst, src Memory
		want     string
	}{
		"tight":        {extent.Tight([]byte("..........")), extent.Tight([]byte("abcdefghij")), "abcdefgh.."},
		"into padding": {Memory{[]byte("............."), 3, 7}, extent.Tight([]byte("abcdefgh")), "ab.cd..ef.gh."},
		"from padding": {extent.Tight([]byte("........")), Memory{[]byte("ab-cd--ef-gh"), 3, 7}, "abcdefgh"},
		"short source": {Memory{[]byte("............"), 3, 7}, extent.Tight([]byte("abcde")), "ab.cd..e...."},
		"short room":   {extent.Tight([]byte("...")), Memory{[]byte("ab-cd--ef-gh"), 3, 7}, "abc"},
	} {
		if extent.Copy(c.dst, c.src); string(c.dst.Data) != c.want {
			t.Errorf("%s: got %s, want %s", name, c.dst.Data, c.want)
		}
	}
}
