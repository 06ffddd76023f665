package d3d11

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// When the guest flushes, the GPU wakes the renderer to publish results. The
// timer is for work that the library submits by itself.
const (
	minPoll = time.Millisecond
	maxPoll = 50 * time.Millisecond
)

// queries is the queries of one device whose results are awaited.
type queries struct {
	count atomic.Int32
	// unflushed says that one has ended since the device's last milestone.
	unflushed atomic.Bool
	// ended wakes the poller for the first query to be awaited, and due for ones that the GPU has finished.
	ended, due chan struct{}
	// finished is the last point that the GPU has reached, and published the last whose results are out.
	finished, published atomic.Uint64
	// attended is when a ring last looked for results, and quiet says that no draw has come since
	// the last milestone; see attend.go.
	attended atomic.Int64
	quiet    atomic.Bool

	mu      sync.Mutex
	pending []*query
	// polls are the questions of one pass, and polled their queries.
	polls  []poll
	polled []*query
}

// flushed notes the point that covers every End so far. The caller holds the immediate context.
func (qs *queries) flushed(point uint64) {
	if !qs.unflushed.Swap(false) {
		return
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, q := range qs.pending {
		q.point = cmp.Or(q.point, point)
	}
}

// publishFinished publishes the queries that the GPU is known to have finished. Asking for any
// other would cost a call, and could make the library submit work early.
func (d *gpuDevice) publishFinished() {
	finished := d.queries.finished.Load()
	d.publish(math.MaxUint32, func(q *query) bool { return q.point != 0 && q.point <= finished })
	d.queries.published.Store(finished)
}

// publishQueries publishes the results that are ready, and reports whether there was one. Results
// come roughly in order, so unless all is set it stops after a few that are not.
func (d *gpuDevice) publishQueries(all bool) (published bool) {
	var patience uint32 = 8
	if all {
		patience = math.MaxUint32
	}
	return d.publish(patience, func(*query) bool { return true })
}

// publish polls the wanted queries, and writes the results that are ready to their slots. The caller
// holds the immediate context.
func (d *gpuDevice) publish(patience uint32, wanted func(*query) bool) (published bool) {
	qs := &d.queries
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.polls, qs.polled = qs.polls[:0], qs.polled[:0]
	for _, q := range qs.pending {
		if q.slot != nil && wanted(q) {
			qs.polls, qs.polled = append(qs.polls, poll{query: q.object, size: q.size, status: d3d.S_FALSE}), append(qs.polled, q)
		}
	}
	pollQueries(d.immediate, qs.polls, patience)
	// The slots are in the guest's cache. Plain stores fetch many at once, which the atomic ones below cannot.
	for i, q := range qs.polled {
		if p := &qs.polls[i]; p.status == d3d.S_OK {
			q.state.adjust(p.result[:q.size], d)
			copy(q.slot[transport.QueryResultOffset:], p.result[:q.wanted])
			published = true
		}
	}
	if published {
		d.s.RecordFinished()
	}
	for i, q := range qs.polled {
		// An error means that the query was begun again, and its next End will bring it back.
		status := qs.polls[i].status
		if q.pending = status == d3d.S_FALSE; status == d3d.S_OK {
			transport.Word64(q.slot, 0).Store(transport.QueryState(q.stamp, true))
		}
	}
	clear(qs.polled)
	qs.pending = slices.DeleteFunc(qs.pending, func(q *query) bool {
		q.pending = q.pending && q.slot != nil
		return !q.pending
	})
	qs.count.Store(int32(len(qs.pending)))
	return published
}

func (d *gpuDevice) pollQueries() {
	timer := time.NewTimer(maxPoll)
	timer.Stop()
	defer timer.Stop()
	period := minPoll
	var seen uint64
	for {
		select {
		case <-d.closed:
			return
		case <-d.queries.ended:
			period = minPoll
		case <-d.queries.due:
			d.lock.Lock()
			d.publishFinished()
			d.lock.Unlock()
			continue
		case <-timer.C:
			// While milestones bring results, a poll would only keep the context from its ring.
			if point := d.queries.published.Load(); point != seen {
				seen, period = point, minPoll
				break
			}
			d.lock.Lock()
			published := d.publishQueries(false)
			d.lock.Unlock()
			if period = min(period+period/16, maxPoll); published {
				period = minPoll
			}
		}
		if d.queries.count.Load() != 0 {
			timer.Reset(period)
		}
	}
}
