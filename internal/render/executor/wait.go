package executor

import (
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
)

const (
	// publishGrace is how long the guest has to publish an object's creation on
	// another ring after a command that names the object.
	publishGrace = time.Second
	// recheckPeriod is how often a wait for an object asks whether it can still end well.
	recheckPeriod = 100 * time.Millisecond
)

// Block runs a wait for something other than the library, which is no hang. The
// command in hand must have had no effect yet, and wait must have none.
func (ch *Channel) Block(wait func() error) (err error) {
	ch.FlushAndAdvance()
	ch.activity.Leave()
	defer ch.s.Watchdog.Enter(&ch.activity)
	if ch.depth > 0 {
		return wait() // head cannot stop inside an executed stream
	}
	ch.s.Park(func() { err = wait() })
	return err
}

// blockingCall executes a call of Routes.Blocking. With no other ring to end its
// wait, only the GPU can, so then the watchdog goes on timing it.
func (ch *Channel) blockingCall(buf []byte) (int, error) {
	ch.FlushAndAdvance()
	if ch.s.Rings.Len() > 1 {
		ch.activity.Leave()
		defer ch.s.Watchdog.Enter(&ch.activity)
	}
	return ch.call(buf)
}

// awaitObject follows dispatch.ErrMustWait.
func (ch *Channel) awaitObject() error {
	return ch.Block(func() error {
		if wait := ch.calls.TakePostponed(); wait != nil {
			wait()
		} else if ch.restoring || !ch.awaitCreation() {
			ch.calls.GiveUp()
		}
		if ch.s.ended.Load() {
			return ring.ErrStopped
		}
		return nil
	})
}

// awaitCreation waits for another ring to create the object that a command names,
// however slow that ring is. It reports false once no ring can: all have passed
// what the guest had published, or those that have not are waiting for each other.
func (ch *Channel) awaitCreation() bool {
	s := ch.s
	if s.Table.Streams() == 1 && !ch.awaitSecondRing() {
		return false
	}
	if ch.ring != nil {
		defer ch.ring.NeedsPeer(func() bool { return ch.calls.Awaited() != nil })()
	}
	var tails []transport.Seqno
	recheck, timer := s.clock.After(publishGrace)
	defer func() { timer.Stop() }()
	for changed := ch.calls.Awaited(); changed != nil; changed = ch.calls.Awaited() {
		select {
		case <-changed:
		case <-s.done:
			return false
		case <-recheck:
			if tails == nil {
				tails = s.Rings.Tails(ch.ring)
			}
			if s.Rings.Reached(tails) || s.Rings.Deadlocked() {
				return false
			}
			recheck, timer = s.clock.After(recheckPeriod)
		}
	}
	return true
}

// awaitSecondRing reports whether there is one now. Guests do not wait for a RING_CREATE, so the device
// may have yet to see it. Only the first wait that is in vain takes time, since a guest with one ring
// may name many objects that it has released.
func (ch *Channel) awaitSecondRing() bool {
	s := ch.s
	if changed := ch.calls.Awaited(); changed != nil && !s.hasOneRing.Load() {
		late, timer := s.clock.After(publishGrace)
		defer timer.Stop()
		select {
		case <-changed:
		case <-s.done:
		case <-late:
		}
	}
	s.awaitRecount() // whose answer comes behind all that the device has taken
	alone := s.Table.Streams() == 1
	s.hasOneRing.Store(alone)
	return !alone
}
