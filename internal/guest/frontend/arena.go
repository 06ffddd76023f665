package frontend

import (
	"cmp"
	"slices"
	"sync"
)

// span is a range of bytes.
type span struct{ offset, size uint64 }

func (s span) end() uint64 { return s.offset + s.size }

// arena hands out parts of a range, lowest first, so a freed part is reused at once.
type arena struct {
	mu   sync.Mutex
	free []span // sorted, and never adjacent
}

func newArena(size uint64) *arena { return &arena{free: []span{{0, size}}} }

func (a *arena) take(size uint64) (span, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, f := range a.free {
		if f.size < size {
			continue
		}
		if a.free[i] = (span{f.offset + size, f.size - size}); f.size == size {
			a.free = slices.Delete(a.free, i, i+1)
		}
		return span{f.offset, size}, true
	}
	return span{}, false
}

func (a *arena) give(s span) {
	if s.size == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	i, _ := slices.BinarySearchFunc(a.free, s, func(x, y span) int { return cmp.Compare(x.offset, y.offset) })
	end := i
	if end < len(a.free) && a.free[end].offset == s.end() {
		s.size += a.free[end].size
		end++
	}
	if i > 0 && a.free[i-1].end() == s.offset {
		i--
		s = span{a.free[i].offset, a.free[i].size + s.size}
	}
	a.free = slices.Replace(a.free, i, end, s)
}
