package dxvk

import (
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/sys/bulk"
)

// CopyRows is like extent.Copy, but shares a large copy among processors.
func CopyRows(extent layout.Extent, dst, src layout.Memory) {
	if !bulk.Pays(min(len(dst.Data), len(src.Data))) {
		extent.Copy(dst, src)
		return
	}
	copyInParts(extent, dst, src)
}

func copyInParts(extent layout.Extent, dst, src layout.Memory) {
	if extent.Rows() == 1 && extent.Depth == 1 {
		bulk.Copy(dst.Data, src.Data[:min(uint64(len(src.Data)), extent.RowBytes())])
		return
	}
	// Each part is a band of rows in one slice, copied as a texture of single bytes.
	rows, step := extent.Rows(), max(bulk.Piece/extent.RowBytes(), 1)
	bands := (rows + step - 1) / step
	bulk.Do(int(bands)*int(extent.Depth), func(part int) {
		y, z := uint64(part)%bands*step, uint64(part)/bands
		from := func(m layout.Memory) layout.Memory {
			m.Data = m.Data[min(z*uint64(m.DepthPitch)+y*uint64(m.RowPitch), uint64(len(m.Data))):]
			return m
		}
		band := layout.Extent{Width: uint32(extent.RowBytes()), Height: uint32(min(step, rows-y)), Depth: 1, Block: layout.Block{Width: 1, Height: 1, Bytes: 1}}
		band.Copy(from(dst), from(src))
	})
}
