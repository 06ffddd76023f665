package link

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/sys/spin"
)

const (
	// spins is about as long as a host that is awake takes to answer a cheap call.
	spins = 2000
	// yieldFor is how long a waiter offers its CPU to others before it starts to sleep.
	yieldFor = 200 * time.Microsecond
	// silentChecks is how many looks in a row without a heartbeat lose the device.
	silentChecks = 3
)

// await waits for head to pass a position, and reports whether the link still works.
func (r *Ring) await(position uint32) bool {
	for range spins {
		if transport.Reached(r.head.Load(), position) {
			return r.link.Err() == nil
		}
	}
	return r.Poll(func() bool { return r.Passed(position) }) == nil
}

// Poll waits until done reports true or the link fails. The host announces progress only in
// shared memory, so there is nothing to block on.
func (r *Ring) Poll(done func() bool) error {
	dog := r.watch()
	for !done() && r.link.Err() == nil {
		waited := time.Since(dog.start)
		dog.check(waited)
		if waited < yieldFor {
			spin.Yield()
			continue
		}
		// Go's own timers are too coarse here. Waking early is harmless.
		nap := unix.NsecToTimespec(int64(min(waited/64, time.Millisecond)))
		_ = unix.Nanosleep(&nap, nil)
	}
	return r.link.Err()
}

// watchdog fails the link when a ring turns fatal or its heartbeat stops.
type watchdog struct {
	ring   *Ring
	start  time.Time
	next   time.Duration
	status uint32
	missed int
}

func (r *Ring) watch() watchdog {
	return watchdog{ring: r, start: time.Now(), next: r.link.checkPeriod(), status: r.status.Load()}
}

// checkPeriod is a little longer than the heartbeat's, so that each look should see a tick.
func (l *Link) checkPeriod() time.Duration { return l.options.Heartbeat * 7 / 6 }

func (w *watchdog) check(waited time.Duration) {
	r, status := w.ring, w.ring.status.Load()
	if r.Check() != nil || waited < w.next {
		return
	}
	alive := status/transport.StatusTick != w.status/transport.StatusTick
	if r.link.Version() == 1 {
		// Version 1 hosts have only the ALIVE bit, which the guest clears. Another waiter may
		// have done so just now, hence the counter too.
		alive = r.status.And(^uint32(transport.StatusAlive))&transport.StatusAlive != 0 || alive
	}
	w.status, w.next = status, waited+r.link.checkPeriod()
	if alive {
		w.missed = 0
	} else if w.missed++; w.missed >= silentChecks {
		r.link.Fail(ErrSilent)
	}
}
