package ring

import (
	"container/heap"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// MaxReleaseWaits bounds the wait lists of all deferred releases together.
const MaxReleaseWaits = 1 << 20

// release is a COM_RELEASE that waits for rings to pass their uses of an object.
type release struct {
	object uint64
	// waits starts with one that was unmet when it was last looked at.
	waits []transport.Seqno
	// weight is the length of the whole list.
	weight int64
}

// releaseQueue is a heap of the releases that wait for one ring, earliest first.
// Their seqnos are all within 2^31 ahead of its head, so they compare across a wrap.
type releaseQueue []*release

func (q releaseQueue) Len() int      { return len(q) }
func (q releaseQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q releaseQueue) Less(i, j int) bool {
	return !transport.Reached(q[i].waits[0].Seqno, q[j].waits[0].Seqno)
}
func (q *releaseQueue) Push(r any) { *q = append(*q, r.(*release)) }
func (q *releaseQueue) Pop() any {
	last := len(*q) - 1
	r := (*q)[last]
	*q = slices.Delete(*q, last, last+1)
	return r
}

// releases files each deferred release under the ring that it waits for, so that a
// ring which moves its head looks only at those which that can make due.
type releases struct {
	// weight is the sum of the weights of those that TakeDue has not yet given.
	weight atomic.Int64

	// These are guarded by Set.mu.
	byRing map[uint64]*releaseQueue
	due    []*release
}

// DeferRelease holds an object's id until each listed ring has reached its seqno or
// has been destroyed. TakeDue then gives it, and the caller must ask once itself.
func (s *Set) DeferRelease(object uint64, waits []transport.Seqno) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The weight rises before any head is read. A ring stores its head before it
	// reads the weight, so one of the two sees the other.
	r := &release{object, slices.Clone(waits), int64(max(len(waits), 1))}
	if s.releases.weight.Add(r.weight) > MaxReleaseWaits {
		s.releases.weight.Add(-r.weight)
		return fmt.Errorf("over %d waits of earlier releases are still unmet", MaxReleaseWaits)
	}
	s.fileRelease(r)
	return nil
}

// fileRelease queues r for the first of its waits that is unmet, or makes it due.
func (s *Set) fileRelease(r *release) {
	all := &s.releases
	if r.waits = s.unmetLocked(r.waits); len(r.waits) == 0 {
		all.due = append(all.due, r)
		return
	}
	id := r.waits[0].RingID
	if all.byRing[id] == nil {
		all.byRing[id] = new(releaseQueue)
	}
	heap.Push(all.byRing[id], r)
}

// recheckReleases files again the releases whose wait for a ring has ended.
func (s *Set) recheckReleases(id uint64) {
	q := s.releases.byRing[id]
	if q == nil {
		return
	}
	for q.Len() > 0 && s.reachedLocked((*q)[0].waits[0]) {
		s.fileRelease(heap.Pop(q).(*release))
	}
	if q.Len() == 0 {
		delete(s.releases.byRing, id)
	}
}

// TakeDue gives the objects whose deferred release may now take effect. A ring's
// consumer calls it with its ring after each Advance and after Remove. moved is nil
// for any other caller.
func (s *Set) TakeDue(moved *Ring) (objects []uint64) {
	if s.releases.weight.Load() == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if moved != nil {
		s.recheckReleases(moved.id)
	}
	for _, r := range s.releases.due {
		objects = append(objects, r.object)
		s.releases.weight.Add(-r.weight)
	}
	s.releases.due = nil
	return objects
}
