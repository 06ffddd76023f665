package layout

import "iter"

// Pieces divides e into boxes of whole blocks, each with its extent, that take at most so many
// bytes when tightly packed. It divides between slices if it can, and otherwise between rows. It
// divides a row only where there is just one, so a piece is never less than one row of a
// picture, or two of a planar one.
func (e Extent) Pieces(most uint64) iter.Seq2[Box, Extent] {
	fit := func(unit Extent, step, whole uint32) uint32 {
		return uint32(min(max(most/max(unit.Size(), 1), 1)*uint64(step), uint64(whole)))
	}
	blockWidth, blockHeight := max(e.Block.Width, e.Block.ChromaWidth, 1), max(e.Block.Height, e.Block.ChromaHeight, 1)
	step := e
	step.Depth = fit(Extent{e.Width, e.Height, 1, e.Block}, 1, e.Depth)
	if step.Size() > most {
		step.Height = fit(Extent{e.Width, blockHeight, 1, e.Block}, blockHeight, e.Height)
	}
	if step.Size() > most && e.Height == 1 {
		step.Width = fit(Extent{blockWidth, 1, 1, e.Block}, blockWidth, e.Width)
	}
	return func(yield func(Box, Extent) bool) {
		for front, back := range spans(e.Depth, step.Depth) {
			for top, bottom := range spans(e.Height, step.Height) {
				for left, right := range spans(e.Width, step.Width) {
					if !yield(Box{left, top, front, right, bottom, back}, Extent{right - left, bottom - top, back - front, e.Block}) {
						return
					}
				}
			}
		}
	}
}

// spans yields the start and end of each step from 0 to size.
func spans(size, step uint32) iter.Seq2[uint32, uint32] {
	return func(yield func(uint32, uint32) bool) {
		for from := uint32(0); from < size; {
			to := from + min(step, size-from)
			if !yield(from, to) {
				return
			}
			from = to
		}
	}
}

// Pack copies a box that Pieces gave from src, which holds all of e, to dst with no padding.
// A planar box gets its luma rows and then its own chroma rows.
func (e Extent) Pack(dst []byte, src Memory, b Box) {
	piece := Extent{b.Right - b.Left, b.Bottom - b.Top, b.Back - b.Front, e.Block}
	tight, size := piece.Tight(dst), piece.RowBytes()
	lumaRows, above := blocksIn(piece.Height, e.Block.Height), Extent{b.Left, b.Top, 1, e.Block}
	lumaStart := blocksIn(b.Top, e.Block.Height)
	chromaStart := blocksIn(e.Height, e.Block.Height) + above.Rows() - lumaStart
	src.Data = src.Data[min(above.RowBytes(), uint64(len(src.Data))):]
	for z := range uint64(piece.Depth) {
		for y := range piece.Rows() {
			from := lumaStart + y
			if y >= lumaRows {
				from = chromaStart + y - lumaRows
			}
			copy(tight.row(y, z, size), src.row(from, uint64(b.Front)+z, size))
		}
	}
}
