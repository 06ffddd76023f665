package ring

import (
	"fmt"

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

func (s *Set) allReachedLocked(waits []transport.Seqno) bool {
	for _, w := range waits {
		if !s.reachedLocked(w) {
			return false
		}
	}
	return true
}

// Reached reports whether every listed ring has reached its seqno or has been
// destroyed.
func (s *Set) Reached(waits []transport.Seqno) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.allReachedLocked(waits)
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
	return r.set.await(r, func() (bool, error) { return r.set.reachedLocked(transport.Seqno(c)), nil })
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
