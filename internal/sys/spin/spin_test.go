package spin

import (
	"testing"
	"time"
)

func setSpare(t *testing.T, spare bool) {
	was := Spare
	t.Cleanup(func() { Spare = was })
	Spare = spare
}

// spins reports whether a wait, which is then long, looks before it sleeps.
func spins(h *Habit) (looked bool) {
	h.Wait(func() bool { looked = true; return false }, func() { time.Sleep(Limit) })
	return looked
}

func waitBriefly(h *Habit) { h.Wait(func() bool { return true }, func() {}) }

func TestAHabitSpinsOnlyWhileWaitsAreShort(t *testing.T) {
	setSpare(t, true)
	var h Habit
	for range 20 {
		waitBriefly(&h)
		waitBriefly(&h)
		if spins(&h) {
			t.Fatal("two messages between pauses make it spin")
		}
	}
	for h.score < highestScore {
		waitBriefly(&h)
	}
	wasted := 0
	for ; wasted <= highestScore && spins(&h); wasted++ {
		continue
	}
	if wasted == 0 || wasted > highestScore/2 {
		t.Errorf("it spins %d times once the work has ended", wasted)
	}
}

func TestASmallHostAndAFullProcessLookOnce(t *testing.T) {
	looks := 0
	never := func() bool { looks++; return false }
	setSpare(t, false)
	if Until(never) || spins(&Habit{highestScore}) || looks != 1 {
		t.Errorf("a small host spins, or looks %d times", looks)
	}
	setSpare(t, true)
	spinners.Add(mostSpinners)
	if Until(never) || looks != 2 || spinners.Add(-mostSpinners) != 0 {
		t.Errorf("beside as many spinners as there may be, it looks %d times", looks-1)
	}
}
