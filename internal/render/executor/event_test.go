package executor

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// In a bubble time is only what the runtime's monotonic timers make of it, so a
// deadline that was taken from the system's clock would never come.
func TestTimedWaitsIgnoreTheWallClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		retired := make(chan uint64, 3)
		e := newEvents(fenceDeadline, func(_ uint32, seq uint64) { retired <- seq })
		defer e.close()
		start := time.Now()
		for seq := range uint64(2) {
			e.arm(transport.EventArm{Token: 1, Timeline: 32})
			e.fence(32, seq)
			time.Sleep(time.Second)
		}
		e.fence(32, 2)
		for seq := range uint64(2) {
			if got, want := <-retired, fenceDeadline+time.Duration(seq)*time.Second; got != seq || time.Since(start) != want {
				t.Errorf("fence %d retired after %v, want %d after %v", got, time.Since(start), seq, want)
			}
		}
		if time.Sleep(time.Hour); len(retired) > 0 {
			t.Error("a fence was retired for lack of an arm")
		}
	})

	// Outside it, a deadline must carry the monotonic reading that a step of
	// the wall clock leaves alone. Round(0) strips that.
	e := newEvents(fenceDeadline, nil)
	defer e.close()
	e.arm(transport.EventArm{Token: 1, Timeline: 32})
	e.fence(32, 1)
	if deadline := e.timelines[32].arms[0].deadline; deadline.String() == deadline.Round(0).String() {
		t.Errorf("the deadline %v is wall time", deadline)
	}
}
