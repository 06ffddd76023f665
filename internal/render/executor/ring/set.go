package ring

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

const (
	// minPeriod keeps a guest from turning the heartbeat into a busy loop.
	minPeriod = time.Millisecond
	// rememberGone bounds the ids of destroyed rings that are kept one by one.
	rememberGone = 4096
)

// Set is the rings of one context.
type Set struct {
	closed atomic.Bool
	// watchers counts those who want to hear of every move of a head, so that
	// Advance costs nothing more while there are none.
	watchers atomic.Int32
	// handOvers counts the calls of HandOver.
	handOvers atomic.Uint32

	mu      sync.Mutex
	changed sync.Cond
	rings   map[uint64]*Ring
	// A ring that is not in rings was destroyed if it is in gone or at most
	// goneUpTo. Otherwise its creation has yet to arrive.
	gone      map[uint64]struct{}
	goneUpTo  uint64
	failed    bool
	heartbeat *time.Timer
	// draining counts the rings that have been destroyed and not yet removed.
	draining int

	releases releases
}

// NewSet makes an empty set.
func NewSet() *Set {
	s := &Set{rings: map[uint64]*Ring{}, gone: map[uint64]struct{}{}}
	s.releases.byRing = map[uint64]*releaseQueue{}
	s.changed.L = &s.mu
	return s
}

// Create adds a ring in mem, which must stay mapped until Remove.
func (s *Set) Create(c transport.RingCreate, mem []byte) (*Ring, error) { return s.Resume(c, mem, nil) }

// Resume is Create for a ring that was saved at a position, unless that is nil.
func (s *Set) Resume(c transport.RingCreate, mem []byte, from *Position) (*Ring, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rings[c.RingID] != nil {
		return nil, fmt.Errorf("ring %d exists already", c.RingID)
	}
	r, err := newRing(s, c, mem, from)
	if err != nil {
		return nil, fmt.Errorf("ring %d: %w", c.RingID, err)
	}
	if s.failed {
		r.status.Or(transport.StatusFatal)
	}
	if s.closed.Load() {
		return nil, ErrStopped
	}
	delete(s.gone, r.id)
	s.rings[r.id] = r
	if r.stopping() {
		s.draining++
	}
	if r.period != 0 {
		s.beatLocked()
	}
	s.changed.Broadcast()
	return r, nil
}

// Len gives the number of rings, counting those that are still draining.
func (s *Set) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.rings)
}

// Live gives the number of rings that the guest has not destroyed.
func (s *Set) Live() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.rings) - s.draining
}

// Notify wakes a ring. An unknown id is ignored.
func (s *Set) Notify(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.rings[id]; r != nil {
		r.bell.Ring()
	}
}

// WriteExtra stores a word in a ring's extra region. An unknown id is ignored.
func (s *Set) WriteExtra(c transport.RingWriteExtra) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.rings[c.RingID]
	if r == nil {
		return nil
	}
	if c.Offset%4 != 0 || uint64(c.Offset)+4 > uint64(len(r.extra)) {
		return fmt.Errorf("ring %d has no aligned word at offset %d of its %d extra bytes", r.id, c.Offset, len(r.extra))
	}
	transport.Word32(r.extra, c.Offset).Store(c.Value)
	return nil
}

// Destroy tells a ring to finish what is published and stop. It does not wait.
func (s *Set) Destroy(id uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.rings[id]
	if r == nil || r.stopping() {
		return unknown(id)
	}
	s.draining++
	r.stopAt.Store(1<<32 | uint64(r.sharedTail.Load()))
	r.bell.Ring()
	s.changed.Broadcast()
	return nil
}

// Remove forgets a ring whose consumer has ended. The set does not touch the
// ring's memory afterwards.
func (s *Set) Remove(r *Ring) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.rings, r.id)
	if r.stopping() {
		s.draining--
	}
	if len(s.gone) >= rememberGone {
		for id := range s.gone {
			s.goneUpTo = max(s.goneUpTo, id)
		}
		clear(s.gone)
		for id := range s.releases.byRing {
			s.recheckReleases(id)
		}
	}
	s.gone[r.id] = struct{}{}
	s.recheckReleases(r.id)
	s.changed.Broadcast()
}

// Fail marks every ring fatal, those created later too, and closes the set.
func (s *Set) Fail() {
	s.mu.Lock()
	s.failed = true
	for _, r := range s.rings {
		r.status.Or(transport.StatusFatal)
	}
	s.mu.Unlock()
	s.Close()
}

// Close ends the heartbeat and every wait, now and from now on.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed.Store(true)
	if s.heartbeat != nil {
		s.heartbeat.Stop()
	}
	for _, r := range s.rings {
		r.bell.Ring()
	}
	s.changed.Broadcast()
}

func (s *Set) beat() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed.Load() {
		s.beatLocked()
	}
}

// beatLocked ticks every ring that asked for it, and plans the next tick. A
// timer does this because a ring's own thread may sit in one call for seconds.
func (s *Set) beatLocked() {
	var period time.Duration
	for _, r := range s.rings {
		if r.period != 0 {
			r.tick()
			if period == 0 || r.period < period {
				period = r.period
			}
		}
	}
	switch {
	case period == 0:
	case s.heartbeat == nil:
		s.heartbeat = time.AfterFunc(max(period, minPeriod), s.beat)
	default:
		s.heartbeat.Reset(max(period, minPeriod))
	}
}

func unknown(id uint64) error { return fmt.Errorf("there is no ring %d", id) }

// HandOver says that a consumer has woken threads that the guest is waiting for,
// such as the GPU driver's. The rings then soon let go of their processors.
func (s *Set) HandOver() { s.handOvers.Add(1) }
