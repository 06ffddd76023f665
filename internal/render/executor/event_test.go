package executor

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// A paused game's worker waits for a frame that is not drawn until the game goes on.
func TestAnEventIsNeverSetBeforeItsWorkIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		retired := make(chan uint64, 2)
		e := newEvents(func(_ uint32, seq uint64) { retired <- seq })
		for seq := range uint64(2) {
			e.arm(transport.EventArm{Token: seq + 1, Timeline: 32 + uint32(seq)})
			e.fence(32+uint32(seq), seq)
		}
		frame := e.Claim(1) // the call for the second event has not come yet
		if time.Sleep(24 * time.Hour); len(retired) > 0 {
			t.Fatalf("fence %d retired with its event unfired", <-retired)
		}
		if e.Fire(frame); len(retired) != 1 || <-retired != 0 {
			t.Error("the fence of the fired event is not the one that retired")
		}
	})
}
