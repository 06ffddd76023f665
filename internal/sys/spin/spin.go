// Package spin waits without sleeping, where that has been paying. Waking a thread on an idle
// processor takes from 10 us to over 70 us, depending on the host, and the way from a guest's
// submission to its fence leads through several threads.
//
// A host with few processors has none to spare, and never spins here.
package spin

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/threads"
)

// Limit is the longest that one wait spins.
const Limit = 500 * time.Microsecond

// Spare says that the host has processors to spin on.
var Spare = threads.Processors >= 8

// A process has at most so many goroutines spinning, however many guests' programs it serves.
const mostSpinners = 3

var spinners atomic.Int32

// Yield offers the processor to any thread that the kernel has queued behind this one.
func Yield() {
	// Not a raw system call: the Go scheduler must be able to take the processor away.
	_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
}

// Until calls ready at least once and for at most Limit, and reports whether it came true.
func Until(ready func() bool) bool {
	if done := ready(); done || !Spare {
		return done
	}
	defer spinners.Add(-1)
	if spinners.Add(1) > mostSpinners {
		return false
	}
	for start := time.Now(); time.Since(start) < Limit; Yield() {
		if ready() {
			return true
		}
	}
	return false
}

// A short wait adds one to a Habit's score and a long one takes two, so a few messages in a row
// between long pauses never reach spinsFrom.
const spinsFrom, highestScore = 8, 16

// A Habit remembers whether one goroutine's waits for one thing have been short. The zero Habit is
// ready for use.
type Habit struct{ score int }

// Wait spins until ready if recent waits have ended within Limit. If that does not end the wait, it
// calls sleep.
func (h *Habit) Wait(ready func() bool, sleep func()) {
	if !Spare {
		sleep()
		return
	}
	start := time.Now()
	if h.score < spinsFrom || !Until(ready) {
		sleep()
	}
	if time.Since(start) < Limit {
		h.score = min(h.score+1, highestScore)
	} else {
		h.score = max(h.score-2, 0)
	}
}
