package dxvk

import (
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/nereid-gpu/nereid/internal/sys/spin"
)

func newTimeline(t *testing.T) *Timeline {
	t.Helper()
	timeline, err := NewTimeline(newDevice(t).Object)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(timeline.Close)
	t.Cleanup(func() { LetThreadsSpin(0, 0) })
	return timeline
}

// sleeps counts how often the threads of one name have slept.
func sleeps(t *testing.T, name string) (count uint64) {
	t.Helper()
	threads, err := procfs.AllThreads(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	for _, thread := range threads {
		// A thread may have ended since it was listed.
		if status, err := thread.NewStatus(); err == nil && status.Name == name {
			count += status.VoluntaryCtxtSwitches
		}
	}
	return count
}

func TestDXVKsThreadsSpinOnlyInShortWaitsOfTheirPeriod(t *testing.T) {
	const submissions = 200
	for _, c := range []struct {
		name          string
		limit, period time.Duration
		sleep         bool
	}{
		{"after the period", time.Minute, 0, true},
		{"long waits", time.Microsecond, time.Minute, true},
		{"short waits", time.Minute, time.Minute, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			timeline := newTimeline(t)
			LetThreadsSpin(c.limit, c.period)
			before := sleeps(t, "dxvk-cs")
			for range submissions {
				timeline.Wait(timeline.Signal())
			}
			if n := sleeps(t, "dxvk-cs") - before; (n > submissions/2) != c.sleep {
				t.Errorf("the thread slept %d times in %d submissions", n, submissions)
			}
		})
	}
}

// Submissions come just as spins end. A signal that was lost would hang the wait.
func TestNoSubmissionIsLostAtTheEndOfASpin(t *testing.T) {
	const limit = 200 * time.Microsecond
	timeline, random := newTimeline(t), rand.New(rand.NewPCG(7, 8))
	LetThreadsSpin(limit, time.Minute)
	for range 3000 {
		next := time.Now().Add(time.Duration(random.Int64N(int64(limit * 5 / 4))))
		point := timeline.Signal()
		if timeline.Wait(point); timeline.Completed() != point {
			t.Fatalf("the GPU is at %d after a wait for %d", timeline.Completed(), point)
		}
		for time.Now().Before(next) {
			spin.Yield()
		}
	}
}

func TestLookingAtTheGPUAllocatesNothing(t *testing.T) {
	timeline := newTimeline(t)
	if n := testing.AllocsPerRun(100, func() { timeline.Completed() }); n != 0 {
		t.Errorf("a look makes %v allocations, and a spinning thread looks a million times a second", n)
	}
}
