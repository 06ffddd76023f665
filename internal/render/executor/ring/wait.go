package ring

import (
	"fmt"
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

func (s *Set) progress() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.Broadcast()
}

// await blocks until done, which runs under the lock, says so. It ends with
// ErrStopped if the set closes or the waiting ring, which may be nil, stops.
func (s *Set) await(waiter *Ring, done func() (bool, error)) error {
	s.watchers.Add(1)
	defer s.watchers.Add(-1)
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if s.closed.Load() || waiter != nil && waiter.stopping() {
			return ErrStopped
		}
		s.changed.Wait()
	}
}

func (s *Set) destroyedLocked(id uint64) bool {
	_, gone := s.gone[id]
	return gone || id <= s.goneUpTo
}

func (s *Set) reachedLocked(w transport.Seqno) bool {
	if r := s.rings[w.RingID]; r != nil {
		return transport.Reached(r.Head(), w.Seqno)
	}
	return s.destroyedLocked(w.RingID)
}

// unmetLocked gives waits from the first that has not been reached.
func (s *Set) unmetLocked(waits []transport.Seqno) []transport.Seqno {
	for len(waits) > 0 && s.reachedLocked(waits[0]) {
		waits = waits[1:]
	}
	return waits
}

// Reached reports whether every listed ring has reached its seqno or has been
// destroyed.
func (s *Set) Reached(waits []transport.Seqno) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.unmetLocked(waits)) == 0
}

// SubmitVQ raises a ring's virtqueue counter.
func (s *Set) SubmitVQ(c transport.SubmitVQSeqno) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.rings[c.RingID]
	if r == nil {
		return unknown(c.RingID)
	}
	if transport.Reached(c.Seqno, r.vqSeqno) {
		r.vqSeqno = c.Seqno
	}
	s.changed.Broadcast()
	return nil
}

// WaitVQ blocks r's consumer until the named ring's virtqueue counter reaches
// the seqno.
func (r *Ring) WaitVQ(c transport.WaitVQSeqno) error {
	return r.set.await(r, func() (bool, error) {
		if named := r.set.rings[c.RingID]; named != nil {
			return transport.Reached(named.vqSeqno, c.Seqno), nil
		}
		return r.set.destroyedLocked(c.RingID), nil
	})
}

// WaitPeer blocks r's consumer until another ring's head reaches the seqno.
func (r *Ring) WaitPeer(c transport.WaitPeer) error {
	if c.RingID == r.id {
		return fmt.Errorf("ring %d waits for itself", r.id)
	}
	reached := func() bool { return r.set.reachedLocked(transport.Seqno(c)) }
	defer r.NeedsPeer(func() bool { return !reached() })()
	return r.set.await(r, func() (bool, error) { return reached(), nil })
}

// NeedsPeer says that r's consumer waits for something that only another ring can
// do, until the returned function is called. still reports whether that is undone.
func (r *Ring) NeedsPeer(still func() bool) (done func()) {
	set := func(f func() bool) {
		r.set.mu.Lock()
		defer r.set.mu.Unlock()
		r.needsPeer = f
	}
	set(still)
	return func() { set(nil) }
}

// Deadlocked reports whether every ring is either empty or waiting for another,
// so that none of the commands that are published now can be executed.
func (s *Set) Deadlocked() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Emptiness is read first. A ring that runs empty during the second loop may
	// have ended a wait that the loop has already passed.
	var busy []*Ring
	for _, r := range s.rings {
		if r.Head() != r.sharedTail.Load() {
			busy = append(busy, r)
		}
	}
	return !slices.ContainsFunc(busy, func(r *Ring) bool { return r.needsPeer == nil || !r.needsPeer() })
}

// Tails gives how far the guest has published on each ring but one, which may be nil.
func (s *Set) Tails(except *Ring) []transport.Seqno {
	s.mu.Lock()
	defer s.mu.Unlock()
	var tails []transport.Seqno
	for _, r := range s.rings {
		if r != except {
			tails = append(tails, transport.Seqno{RingID: r.id, Seqno: r.sharedTail.Load()})
		}
	}
	return tails
}

// AwaitHeads wakes the listed rings that are behind, and blocks until Reached or the set closes.
func (s *Set) AwaitHeads(waits []transport.Seqno) {
	for _, w := range waits {
		if !s.Reached([]transport.Seqno{w}) {
			s.Notify(w.RingID)
		}
	}
	_ = s.await(nil, func() (bool, error) { return len(s.unmetLocked(waits)) == 0, nil }) // a closed set has no more work
}

// WaitHead wakes a ring and blocks until its head reaches the seqno. It fails
// if the ring runs empty short of that.
func (s *Set) WaitHead(c transport.RingWaitSeqno) error {
	s.Notify(c.RingID)
	first := true
	return s.await(nil, func() (bool, error) {
		r := s.rings[c.RingID]
		if r == nil {
			if first {
				return false, unknown(c.RingID)
			}
			return true, nil
		}
		first = false
		head := r.Head()
		if transport.Reached(head, c.Seqno) {
			return true, nil
		}
		if head == r.sharedTail.Load() {
			return false, fmt.Errorf("ring %d ran empty at %#x, short of the awaited %#x", r.id, head, c.Seqno)
		}
		return false, nil
	})
}
