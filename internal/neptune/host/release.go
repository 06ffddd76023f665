package host

import (
	"encoding/binary"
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

func (ch *channel) release(h transport.Header, cmd []byte) error {
	var err error
	if ch.waits, err = transport.DecodeRelease(ch.waits[:0], cmd); err != nil {
		return err
	}
	if len(ch.waits) == 0 || ch.s.rings.Reached(ch.waits) {
		ch.releaseNow(d3d.ID(h.ObjectID))
		return nil
	}
	// The settle that passes this command looks at the list again, so a head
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

func (ch *channel) releaseNow(id d3d.ID) {
	ch.s.recorder.release(id)
	ch.context.id = 0
	ch.stream().Release(id)
}

func (ch *channel) releaseDue() {
	r := &ch.s.releases
	var due []d3d.ID
	r.mu.Lock()
	r.waiting = slices.DeleteFunc(r.waiting, func(d deferredRelease) bool {
		if !ch.s.rings.Reached(d.waits) {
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

func (ch *channel) queryInterface(h transport.Header, c transport.QueryInterface) error {
	iid := d3d.GUID{
		Data1: binary.LittleEndian.Uint32(c.IID[:]),
		Data2: binary.LittleEndian.Uint16(c.IID[4:]),
		Data3: binary.LittleEndian.Uint16(c.IID[6:]),
		Data4: [8]byte(c.IID[8:]),
	}
	ref, hr, err := ch.stream().QueryInterface(d3d.ID(h.ObjectID), &iid, d3d.ID(c.GuestID))
	if err == nil && hr == d3d.E_NOINTERFACE && iid == *d3d.IDXGIKeyedMutex.IID() {
		ref, hr, err = ch.queryKeyedMutex(d3d.ID(h.ObjectID), d3d.ID(c.GuestID))
	}
	if err != nil {
		return err
	}
	// Only the window tells which dialect's reply the guest has made room for.
	long := transport.ReplySize[transport.ObjectRef]()
	if len(ch.reply.room) < long || ch.s.opts.WireVersion == 1 && int(ch.reply.size) != long {
		return ch.result(h, hr)
	}
	var body transport.ObjectRef
	if hr == d3d.S_OK {
		body = transport.ObjectRef{ID: uint64(ref.ID), PrimaryID: uint64(ref.Primary), Interface: uint32(ref.Type)}
	}
	return answer(&ch.reply, h, uint32(hr), body)
}
