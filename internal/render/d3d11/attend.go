package d3d11

import (
	"time"

	"github.com/nereid-gpu/nereid/internal/sys/spin"
)

// Reading the results of queries needs the immediate context. Another thread that takes it puts the
// ring to sleep, and must fetch every query from the ring's cache. So a ring that is awake publishes
// the results itself, between its runs of calls and while it has none.

const (
	// attentionSpan is longer than a ring takes for one chunk of draws.
	attentionSpan = 120 * time.Microsecond
	// earlyPolls is how many results an idle ring reads before it looks for commands again.
	earlyPolls = 32
)

var processStart = time.Now()

// attend publishes the results that the GPU has finished. It returns the device that awaits some, or nil.
func (s *session) attend() *gpuDevice {
	d := s.querying.Load()
	if d == nil || d.queries.count.Load() == 0 {
		return nil
	}
	d.queries.attended.Store(int64(time.Since(processStart)))
	if d.queries.published.Load() < d.queries.finished.Load() {
		d.ifFree(d.publishFinished)
	}
	return d
}

// ifFree calls f with the immediate context, unless another has it or the device has gone.
func (d *gpuDevice) ifFree(f func()) {
	if d.lock.TryLock() {
		defer d.lock.Unlock()
		if !d.gone {
			f()
		}
	}
}

// Idle publishes results as the GPU gives them, if no draw has come since the last flush. The guest
// is then probably waiting for them, and the library has no work that a miss could make it submit.
func (ch *channel) Idle() bool {
	d := ch.s.attend()
	if d == nil || !d.queries.quiet.Load() {
		return false
	}
	d.ifFree(func() {
		left := earlyPolls
		d.publish(1, func(q *query) bool {
			left--
			return left >= 0 && q.point != 0
		})
	})
	return true
}

// publishAt has the results up to a point published, before that point's fence if it can: a program
// that has waited for a fence expects its queries to be ready. But a ring may hold the context
// through a long call, and the fence must not wait for that.
func (d *gpuDevice) publishAt(point uint64) {
	qs := &d.queries
	qs.finished.Store(point)
	done := func() bool { return qs.count.Load() == 0 || qs.published.Load() >= point }
	unattended := func() bool { return time.Since(processStart)-time.Duration(qs.attended.Load()) > attentionSpan }
	if !spin.Until(func() bool {
		if !done() && (!spin.Spare || unattended()) {
			d.ifFree(d.publishFinished)
		}
		return done()
	}) {
		nudge(qs.due)
	}
}
