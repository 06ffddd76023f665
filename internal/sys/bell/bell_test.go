package bell

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Each side sleeps with no time limit, so one lost ring would hang both.
func TestNoRingIsLost(t *testing.T) {
	const turns = 20000
	var (
		bells   [2]Bell
		turn    atomic.Int32
		players sync.WaitGroup
	)
	for side := range int32(2) {
		players.Go(func() {
			for rung := bells[side].Count(); turn.Load() < turns; rung = bells[side].Count() {
				if now := turn.Load(); now%2 == side && now < turns {
					turn.Add(1)
					bells[1-side].Ring()
				} else if now < turns {
					bells[side].Wait(rung, Forever)
				}
			}
		})
	}
	players.Wait()
	if rings := bells[0].Count() + bells[1].Count(); rings != turns {
		t.Errorf("the bells rang %d times in %d turns", rings, turns)
	}
}

func TestWaitEndsAtItsLimit(t *testing.T) {
	var b Bell
	b.Wait(b.Count(), time.Millisecond)
	if b.Count() != 0 {
		t.Error("a wait counted as a ring")
	}
}
