package executor

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// maxDeferredWaits bounds the wait lists of all deferred releases together.
const maxDeferredWaits = 1 << 20

type deferredRelease struct {
	id    d3d.ID
	waits []transport.Seqno
}

// releases is the COM_RELEASEs that wait for rings to pass their earlier uses
// of an object. Whichever ring moves a head looks for those that are due.
type releases struct {
	// count is the total length of the wait lists.
	count atomic.Int64

	mu      sync.Mutex
	waiting []deferredRelease
}

func (ch *Channel) release(h transport.Header, cmd []byte) error {
	var err error
	if ch.waits, err = transport.DecodeRelease(ch.waits[:0], cmd); err != nil {
		return err
	}
	if len(ch.waits) == 0 || ch.s.Rings.Reached(ch.waits) {
		ch.releaseNow(d3d.ID(h.ObjectID))
		return nil
	}
	// The FlushAndAdvance that passes this command looks at the list again, so a head
	// that has moved since the test above is not missed.
	r := &ch.s.releases
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.count.Add(int64(len(ch.waits))) > maxDeferredWaits {
		return fmt.Errorf("over %d waits of earlier releases are still unmet", maxDeferredWaits)
	}
	r.waiting = append(r.waiting, deferredRelease{d3d.ID(h.ObjectID), slices.Clone(ch.waits)})
	return nil
}

func (ch *Channel) releaseNow(id d3d.ID) {
	ch.s.recorder.release(id)
	ch.forget()
	ch.Stream().Release(id)
}

func (ch *Channel) releaseDue() {
	r := &ch.s.releases
	var due []d3d.ID
	r.mu.Lock()
	r.waiting = slices.DeleteFunc(r.waiting, func(d deferredRelease) bool {
		if !ch.s.Rings.Reached(d.waits) {
			return false
		}
		r.count.Add(-int64(len(d.waits)))
		due = append(due, d.id)
		return true
	})
	r.mu.Unlock()
	for _, id := range due {
		ch.releaseNow(id)
	}
	if len(due) > 0 {
		ch.calls.Flush()
	}
}
