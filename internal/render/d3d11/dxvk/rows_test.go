package dxvk

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

func TestCopyInPartsEqualsACopyAtOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		format := rapid.SampledFrom([]layout.Format{d3d.DXGI_FORMAT_R8G8B8A8_UNORM, d3d.DXGI_FORMAT_BC1_UNORM, d3d.DXGI_FORMAT_NV12}).Draw(t, "format")
		size := func(name string, most uint32) uint32 { return rapid.Uint32Range(1, most).Draw(t, name) }
		extent := layout.Extent{Width: size("width", 700), Height: size("height", 90), Depth: size("depth", 2), Block: format.Block()}
		memory := func() layout.Memory {
			pitch := uint32(extent.RowBytes()) + size("padding", 3) - 1
			return layout.Memory{Data: make([]byte, size("bytes", 600<<10)), RowPitch: pitch, DepthPitch: pitch * uint32(extent.Rows())}
		}
		src, got := memory(), memory()
		copy(src.Data, bytes.Repeat([]byte("seventeen letters"), len(src.Data)/17))
		want := got
		want.Data = bytes.Clone(got.Data)
		extent.Copy(want, src)
		if copyInParts(extent, got, src); !bytes.Equal(got.Data, want.Data) {
			t.Fatal("the copies differ")
		}
	})
}
