package blob

import (
	"cmp"
	"fmt"
	"os"
	"slices"
)

// Window records which ranges of the host-visible region are taken. The guest
// chooses them. A Window is not safe for concurrent use.
type Window struct {
	size, used uint64
	spans      []span // by offset
}

type span struct{ offset, size uint64 }

// NewWindow returns an empty window of size bytes.
func NewWindow(size uint64) *Window { return &Window{size: size} }

// PageAlign rounds size up to whole pages of the host. It returns 0 on overflow.
func PageAlign(size uint64) uint64 {
	mask := uint64(os.Getpagesize() - 1)
	return (size + mask) &^ mask
}

func (w *Window) search(offset uint64) (int, bool) {
	return slices.BinarySearchFunc(w.spans, offset, func(s span, offset uint64) int { return cmp.Compare(s.offset, offset) })
}

// Take claims a range, which must be whole pages, inside the window and free.
func (w *Window) Take(offset, size uint64) error {
	if size == 0 || PageAlign(offset) != offset || PageAlign(size) != size {
		return fmt.Errorf("%d bytes at %#x are not whole pages", size, offset)
	}
	if size > w.size || offset > w.size-size {
		return fmt.Errorf("%d bytes at %#x are outside the window of %d bytes", size, offset, w.size)
	}
	i, _ := w.search(offset)
	for _, s := range w.spans[max(i-1, 0):min(i+1, len(w.spans))] {
		if s.offset < offset+size && offset < s.offset+s.size {
			return fmt.Errorf("%d bytes at %#x overlap the blob at %#x", size, offset, s.offset)
		}
	}
	w.spans = slices.Insert(w.spans, i, span{offset, size})
	w.used += size
	return nil
}

// Free gives back the range that starts at offset, if there is one.
func (w *Window) Free(offset uint64) {
	if i, ok := w.search(offset); ok {
		w.used -= w.spans[i].size
		w.spans = slices.Delete(w.spans, i, i+1)
	}
}

// Used returns the number of bytes taken.
func (w *Window) Used() uint64 { return w.used }
