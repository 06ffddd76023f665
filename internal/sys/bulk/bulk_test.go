package bulk

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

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
	defer func(all, two *team) { shared, pair = all, two }(shared, pair)
	shared, pair = &team{helpers: make([]helper, 2)}, &team{helpers: make([]helper, 1)}
	src := bytes.Repeat([]byte{1, 2, 3}, coreCache)
	for name, move := range map[string]func(dst, src []byte){"Copy": Copy, "CopyRefilled": CopyRefilled} {
		for _, from := range [][]byte{src[:2*least], src} {
			for _, size := range []int{0, 5, least, least + 1, len(from) + 9} {
				got, want := make([]byte, size), make([]byte, size)
				move(got, from)
				if copy(want, from); !bytes.Equal(got, want) {
					t.Errorf("%s of %d bytes into %d is wrong", name, len(from), size)
				}
			}
		}
	}
}

// A collection stops the helper inside its part, and then waits for the caller, who waits for that part.
func TestACallerThatNoSignalCanStopLetsACollectionRun(t *testing.T) {
	const noSignals = "asyncpreemptoff=1"
	if os.Getenv("GODEBUG") != noSignals {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		again := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "GODEBUG="+noSignals, "GOMAXPROCS=4")
		if printed, err := again.CombinedOutput(); err != nil {
			t.Fatalf("the copy failed or hung: %v\n%s", err, printed)
		}
		return
	}
	crew := &team{helpers: make([]helper, 1)}
	// Each side takes one part, and the slow one changes from round to round.
	for round := range 4 {
		var both sync.WaitGroup
		both.Add(2)
		crew.do(2, func(part int) {
			both.Done()
			if both.Wait(); part == round%2 {
				time.Sleep(10 * time.Millisecond)
				runtime.GC()
			}
		})
	}
}
