// Package awake measures time during which the process could run. A deadline
// on this clock does not pass while the process is stopped by a signal, frozen
// with its cgroup or paused by its owner, so a peer is not blamed for that time.
//
// Linux does not tell a process for how long it was stopped. So while a timer is
// pending the clock is read ten times a second, and a much longer gap between
// two readings is left out. With no timer pending the clock causes no wake-ups,
// and leaves out only the time between Pause and Resume.
package awake

import (
	"sync"
	"time"
)

const (
	// step is the longest that a pending timer sleeps.
	step = 100 * time.Millisecond
	// A gap between two readings of over longestGap counts as gapCredit. The
	// credit lets a timer fire in the end on a host that is always that late.
	longestGap = 2 * step
	gapCredit  = step / 10
)

// A Clock runs while its process does. The zero Clock is ready for use, and its
// methods may be called from any goroutine.
type Clock struct {
	mu      sync.Mutex
	read    time.Time     // the real time of the last reading
	omitted time.Duration // how far the clock is behind real time
	timers  int           // that are pending
	paused  bool
}

// Now returns the clock's time, which never goes back. It is comparable only
// with other times of the same clock.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now()
}

func (c *Clock) now() time.Time {
	now := time.Now()
	switch gap := now.Sub(c.read); {
	case c.paused:
		c.omitted += gap
	case c.timers > 0 && gap > longestGap:
		c.omitted += gap - gapCredit
	}
	c.read = now
	return now.Add(-c.omitted)
}

// Pause stops the clock and its timers until Resume.
func (c *Clock) Pause() { c.setPaused(true) }

// Resume undoes Pause.
func (c *Clock) Resume() { c.setPaused(false) }

func (c *Clock) setPaused(paused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now()
	c.paused = paused
}

// A Timer calls a function once its Clock has reached a deadline.
type Timer struct {
	clock *Clock
	f     func()

	// Guarded by clock.mu.
	deadline time.Time
	pending  bool
	sleep    *time.Timer
}

// AfterFunc calls f on a goroutine of its own once d has passed on the clock.
func (c *Clock) AfterFunc(d time.Duration, f func()) *Timer {
	t := &Timer{clock: c, f: f}
	t.Reset(d)
	return t
}

// After returns a channel that is closed once d has passed on the clock. The
// caller stops the timer when it no longer waits.
func (c *Clock) After(d time.Duration) (<-chan struct{}, *Timer) {
	passed := make(chan struct{})
	return passed, c.AfterFunc(d, sync.OnceFunc(func() { close(passed) }))
}

// Reset makes the timer fire once d has passed from now, whether or not it has
// fired or been stopped before.
func (t *Timer) Reset(d time.Duration) {
	c := t.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	t.deadline = c.now().Add(d)
	if !t.pending {
		t.pending = true
		c.timers++
	}
	if t.sleep == nil {
		t.sleep = time.AfterFunc(min(d, step), t.wake)
	} else {
		t.sleep.Reset(min(d, step))
	}
}

// Stop keeps the timer from firing, and reports whether it was pending. It does
// not wait for a call that has begun. It ignores a nil t.
func (t *Timer) Stop() bool {
	if t == nil {
		return false
	}
	c := t.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	if !t.pending {
		return false
	}
	c.now() // a gap that has just ended is seen only while a timer is pending
	t.pending = false
	c.timers--
	t.sleep.Stop()
	return true
}

func (t *Timer) wake() {
	if t.due() {
		t.f()
	}
}

// due reports whether the timer is to fire now. If it is early, it sleeps again.
func (t *Timer) due() bool {
	c := t.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	if !t.pending {
		return false
	}
	switch left := t.deadline.Sub(c.now()); {
	case c.paused:
		t.sleep.Reset(step)
	case left > 0:
		t.sleep.Reset(min(left, step))
	default:
		t.pending = false
		c.timers--
		return true
	}
	return false
}
