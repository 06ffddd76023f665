package d3d11

import (
	"encoding/binary"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

// query is a query with a feedback slot.
type query struct {
	device *gpuDevice
	id     d3d.ID
	object com.Object
	state  *queryState
	// size is that of the library's result, and wanted what the guest reads.
	size, wanted uint32
	// event is set for the kind that a guest may hand a frame over with.
	event bool

	// The rest is guarded by device.queries.mu. slot is nil once the
	// registration has ended, and then object may be gone.
	blob *executor.Blob
	slot []byte
	// version counts Ends, and stamp is the version whose result is awaited.
	version, stamp uint32
	pending        bool
	// point is the first on the device's timeline that comes after the End, or 0 while none does.
	point uint64
}

func (q *query) unregister() {
	q.device.queries.mu.Lock()
	defer q.device.queries.mu.Unlock()
	q.blob.Drop()
	q.blob, q.slot = nil, nil
	if q.state != nil {
		q.state.registered.CompareAndSwap(q, nil)
	}
}

// end counts an End in the version, awaits the result, or both.
func (q *query) end(count, await bool) {
	qs := &q.device.queries
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q.endLocked(count, await)
}

func (q *query) endLocked(count, await bool) {
	qs := &q.device.queries
	if count {
		q.version++
	}
	if !await {
		return
	}
	q.stamp, q.point = q.version, 0
	if !qs.unflushed.Load() {
		qs.unflushed.Store(true)
	}
	if !q.pending {
		q.pending = true
		qs.pending = append(qs.pending, q)
		if qs.count.Add(1) == 1 {
			nudge(qs.ended)
		}
	}
}

func (ch *channel) registerQuery(h transport.Header, c transport.RegisterQuery) error {
	o, ptr, err := ch.Stream().Lookup(d3d.ID(h.ObjectID), d3d.ID3D11Query)
	if err != nil {
		return ch.Refuse(h, err)
	}
	d, err := ch.s.deviceOf(o)
	if err != nil {
		return ch.Refuse(h, err)
	}
	q, err := newQuerySlot(d, o, ptr, c.DataSize)
	if err != nil {
		return ch.Refuse(h, err)
	}
	b, slot, err := ch.Slot(c.ResourceID, c.Offset, transport.QuerySlotSize)
	if err != nil {
		return err
	}
	ch.s.setQuerySlot(q, b, slot)
	return ch.Result(h, d3d.S_OK)
}

func newQuerySlot(d *gpuDevice, o *dispatch.Object, ptr uintptr, wanted uint32) (*query, error) {
	size := uint32(com.Object(ptr).Call(d3d.SlotID3D11Asynchronous_GetDataSize))
	if max(size, wanted) > transport.MaxQueryResult {
		return nil, fmt.Errorf("a result of %d bytes does not fit a slot", max(size, wanted))
	}
	return &query{
		device: d, id: o.ID, object: com.Object(ptr), state: nodeOf(o).query,
		size: size, wanted: min(size, wanted), event: isEventQuery(com.Object(ptr)),
	}, nil
}

func (s *session) setQuerySlot(q *query, b *executor.Blob, slot []byte) {
	s.objects.with(uintptr(q.object), func(st *state) {
		if st.query != nil {
			st.query.unregister()
		}
		st.query, q.blob, q.slot = q, b.Hold(), slot
		if q.state != nil {
			q.state.registered.Store(q)
		}
	})
}

func (ch *channel) unregisterQuery(h transport.Header, _ transport.UnregisterQuery) error {
	_, ptr, err := ch.Stream().Lookup(d3d.ID(h.ObjectID), d3d.ID3D11Query)
	if err != nil {
		return ch.Refuse(h, err)
	}
	ch.s.objects.with(ptr, func(st *state) {
		if st.query != nil {
			st.query.unregister()
			st.query = nil
		}
	})
	return ch.Result(h, d3d.S_OK)
}

// queueQuery is the short way for a Begin on an immediate context, and for the End there of a query
// that has a slot. For any other it does nothing and reports false.
func (ch *channel) queueQuery(h transport.Header, body []byte) bool {
	if len(body) != 8 || ch.lookUpContext(h.ObjectID) != nil || ch.context.recorder != nil {
		return false
	}
	calls := ch.Stream()
	o, ptr, err := calls.Lookup(d3d.ID(binary.LittleEndian.Uint64(body)), d3d.ID3D11Asynchronous)
	if err != nil || o.Info.Device != ch.context.device {
		return false
	}
	issued, slot := nodeOf(o).query, d3d.SlotID3D11DeviceContext_Begin
	if h.Type == opBegin {
		issued.begin()
	} else {
		q := issued.withSlot()
		if q == nil || q.event {
			return false
		}
		issued.end()
		ch.ended, slot = append(ch.ended, q), d3d.SlotID3D11DeviceContext_End
	}
	calls.SetOp(uint32(h.Type))
	calls.Queue(ch.context.lock, uintptr(ch.context.object), slot, uint64(ptr))
	return true
}

func (s *session) beginQuery(c *dispatch.Call, a *msg.ID3D11DeviceContext_Begin) {
	c.Forward()
	noteQuery(c, a.Async, (*queryState).begin)
}

// noteQuery follows a Begin or an End on the general path.
func noteQuery(c *dispatch.Call, id d3d.ID, onImmediate func(*queryState)) {
	switch o := c.Object(id); {
	case o == nil || nodeOf(o).query == nil:
	case c.Target.Info.Deferred:
		recordQueries(nodeOf(c.Target), nodeOf(o).query)
	default:
		onImmediate(nodeOf(o).query)
	}
}

// awaitEnded makes the queued Ends first, since until then the library would give old results.
func (ch *channel) awaitEnded() {
	ch.Stream().Sync()
	for rest := ch.ended; len(rest) > 0; {
		d := rest[0].device
		d.queries.mu.Lock()
		for ; len(rest) > 0 && rest[0].device == d; rest = rest[1:] {
			rest[0].endLocked(true, true)
		}
		d.queries.mu.Unlock()
	}
	clear(ch.ended)
	ch.ended = ch.ended[:0]
}

// endQuery awaits the result of a query that ends on a deferred context only
// once its command list has been executed. Until then the library would give
// the result of its previous use.
func (s *session) endQuery(c *dispatch.Call, a *msg.ID3D11DeviceContext_End) {
	var q *query
	s.objects.with(c.Ptr(a.Async), func(st *state) { q = st.query })
	if q != nil && q.event && !c.Target.Info.Deferred {
		if pending, staged := q.device.sharing.Pending(); staged {
			q.device.finish(true)
		} else if pending {
			q.device.signal(milestone{})
		}
	}
	c.Forward()
	if noteQuery(c, a.Async, (*queryState).end); q == nil {
		return
	}
	q.end(true, !c.Target.Info.Deferred)
	if c.Target.Info.Deferred {
		s.objects.with(c.This, func(st *state) { st.ended = append(st.ended, q) })
	}
}

func (s *session) finishCommandList(c *dispatch.Call, a *msg.ID3D11DeviceContext_FinishCommandList) {
	c.Forward()
	var ended []*query
	var used uses
	s.objects.with(c.This, func(st *state) {
		ended, used, st.ended, st.uses = st.ended, st.uses, nil, nil
		if a.RestoreDeferredContextState != 0 { // what is bound stays so
			st.uses = st.uses.add(used)
		}
	})
	if list := c.Result(a.CommandList); list != 0 && len(ended)+len(used) > 0 {
		// The list is filed after this hook, and describe then finds its state.
		s.objects.mu.Lock()
		defer s.objects.mu.Unlock()
		s.objects.byPtr[list] = &state{ended: ended, uses: used}
	}
}

func (s *session) executeCommandList(c *dispatch.Call, a *msg.ID3D11DeviceContext_ExecuteCommandList) {
	c.Forward()
	var ended []*query
	s.objects.with(c.Ptr(a.CommandList), func(st *state) { ended = st.ended })
	var issued []*queryState
	if list := c.Object(a.CommandList); list != nil {
		if j := nodeOf(list).journal.Load(); j != nil {
			issued = j.queries
		}
	}
	if c.Target.Info.Deferred {
		s.objects.with(c.This, func(st *state) { st.ended = append(st.ended, ended...) })
		recordQueries(nodeOf(c.Target), issued...)
		return
	}
	for _, q := range issued {
		q.begun.Store(false)
		q.forget()
	}
	for _, q := range ended {
		q.end(false, true)
	}
}

func (s *session) getData(c *dispatch.Call, a *msg.ID3D11DeviceContext_GetData) {
	c.Forward()
	d, err := s.deviceOf(c.Target)
	switch {
	case err != nil || c.Target.Info.Deferred:
	case a.Ret == d3d.S_OK:
		if o := c.Object(a.Async); o != nil {
			nodeOf(o).query.adjust(a.Data, d)
		}
		s.RecordFinished()
		d.lock.Lock()
		defer d.lock.Unlock()
		// A guest that is given one result expects those before it in their slots. One that wants no
		// reply is only in a hurry, and a poll of all the later queries would hold its result up.
		d.publishQueries(c.ReplyRoom() > 0)
	case a.GetDataFlags&d3d.D3D11_ASYNC_GETDATA_DONOTFLUSH == 0 && d.queries.unflushed.Load():
		d.signal(milestone{})
	}
}

// flush submits with a milestone if there are results or shared textures to publish.
func (s *session) flush(c *dispatch.Call) {
	if d, err := s.deviceOf(c.Target); err == nil && !c.Target.Info.Deferred {
		if pending, _ := d.sharing.Pending(); pending || d.queries.unflushed.Load() {
			d.signal(milestone{})
			return
		}
	}
	c.Forward()
}
