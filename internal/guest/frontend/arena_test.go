package frontend

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// TestArenaIsFirstFit compares the arena with a map of its bytes.
func TestArenaIsFirstFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, inUse := newArena(64), make([]byte, 64)
		var held []span
		t.Repeat(map[string]func(*rapid.T){
			"take": func(t *rapid.T) {
				size := rapid.IntRange(1, 20).Draw(t, "size")
				want := bytes.Index(inUse, make([]byte, size))
				s, ok := a.take(uint64(size))
				if ok != (want >= 0) || ok && s != (span{uint64(want), uint64(size)}) {
					t.Fatalf("got %v, %v; want offset %d", s, ok, want)
				}
				if ok {
					held = append(held, s)
					copy(inUse[want:], bytes.Repeat([]byte{1}, size))
				}
			},
			"give": func(t *rapid.T) {
				if len(held) == 0 {
					t.Skip("nothing is held")
				}
				i := rapid.IntRange(0, len(held)-1).Draw(t, "which")
				a.give(held[i])
				clear(inUse[held[i].offset:held[i].end()])
				held = slices.Delete(held, i, i+1)
			},
		})
	})
}
