package dxvk

import (
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/nereid-gpu/nereid/internal/sys/spin"
)

// timelineWithSpinLimit makes a device whose threads spin for so long.
func timelineWithSpinLimit(t *testing.T, limit time.Duration) *Timeline {
	t.Helper()
	library(t)
	letThreadsSpin(limit)
	t.Cleanup(func() { letThreadsSpin(0) })
	timeline, err := NewTimeline(newDevice(t).Object)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(timeline.Close)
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

func TestDXVKsThreadsSleepOnlyAfterLongWaits(t *testing.T) {
	const submissions = 200
	for _, c := range []struct {
		name  string
		limit time.Duration
		sleep bool
	}{{"no spinning", 0, true}, {"long waits", time.Microsecond, true}, {"short waits", time.Minute, false}} {
		t.Run(c.name, func(t *testing.T) {
			timeline := timelineWithSpinLimit(t, c.limit)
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
	timeline, random := timelineWithSpinLimit(t, limit), rand.New(rand.NewPCG(7, 8))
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
	timeline := timelineWithSpinLimit(t, 0)
	if n := testing.AllocsPerRun(100, func() { timeline.Completed() }); n != 0 {
		t.Errorf("a look makes %v allocations, and a spinning thread looks a million times a second", n)
	}
}
