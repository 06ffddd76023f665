package bulk

import (
	"bytes"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

func TestEveryPartIsDoneOnceAndHelpersEnd(t *testing.T) {
	defer goleak.VerifyNone(t)
	crew := &team{helpers: make([]helper, 3)}
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() {
			for parts := range 100 {
				done := make([]int, parts)
				crew.do(parts, func(part int) { done[part]++ })
				if slices.ContainsFunc(done, func(n int) bool { return n != 1 }) {
					t.Errorf("the parts were done %v times", done)
				}
			}
		})
	}
	callers.Wait()
}

func TestCopyStopsAtTheShorterSlice(t *testing.T) {
	defer func(old *team) { shared = old }(shared)
	shared = &team{helpers: make([]helper, 1)}
	src := bytes.Repeat([]byte{1, 2, 3}, 2*least)
	for _, size := range []int{0, 5, least, least + 1, len(src) + 9} {
		got, want := make([]byte, size), make([]byte, size)
		Copy(got, src)
		if copy(want, src); !bytes.Equal(got, want) {
			t.Errorf("a copy into %d bytes is wrong", size)
		}
	}
}
