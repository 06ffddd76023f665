package client

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// Query is the guest's side of a query's feedback slot. The guest library's C code sends Begin
// and End by itself, and changes the exported fields as those methods do.
type Query struct {
	Size uint32
	// Version counts End calls, as the host's does.
	Version atomic.Uint32
	// Ended is 1 while the last Begin or End was an End. At other times the slot cannot tell a
	// result that is on its way from one that Direct3D refuses.
	Ended atomic.Uint32
	// Recorded is 1 once a deferred context has named the query. Any ExecuteCommandList may then
	// begin or end it again, so only the host knows its result.
	Recorded atomic.Uint32
	// Flushes is the immediate context's count at the last End.
	Flushes atomic.Uint32
	// provoked is the last version for which the host was asked to flush.
	provoked atomic.Uint32
}

// QuerySize is the size of a query's result, or 0 for an unknown kind.
func QuerySize(kind d3d.D3D11_QUERY) uint32 {
	switch kind {
	case d3d.D3D11_QUERY_EVENT, d3d.D3D11_QUERY_OCCLUSION_PREDICATE, d3d.D3D11_QUERY_SO_OVERFLOW_PREDICATE,
		d3d.D3D11_QUERY_SO_OVERFLOW_PREDICATE_STREAM0, d3d.D3D11_QUERY_SO_OVERFLOW_PREDICATE_STREAM1,
		d3d.D3D11_QUERY_SO_OVERFLOW_PREDICATE_STREAM2, d3d.D3D11_QUERY_SO_OVERFLOW_PREDICATE_STREAM3:
		return 4
	case d3d.D3D11_QUERY_OCCLUSION, d3d.D3D11_QUERY_TIMESTAMP:
		return 8
	case d3d.D3D11_QUERY_TIMESTAMP_DISJOINT, d3d.D3D11_QUERY_SO_STATISTICS,
		d3d.D3D11_QUERY_SO_STATISTICS_STREAM0, d3d.D3D11_QUERY_SO_STATISTICS_STREAM1,
		d3d.D3D11_QUERY_SO_STATISTICS_STREAM2, d3d.D3D11_QUERY_SO_STATISTICS_STREAM3:
		return 16
	case d3d.D3D11_QUERY_PIPELINE_STATISTICS:
		return 88
	}
	return 0
}

// NewQuery is CreateQuery.
func (d *Device) NewQuery(kind d3d.D3D11_QUERY) (d3d.ID, error) {
	var id d3d.ID
	if err := d.Client.Check(d.CreateQuery(&d3d.D3D11_QUERY_DESC{Query: kind}, &id)); err != nil {
		return 0, fmt.Errorf("create a query: %w", err)
	}
	d.Client.AdoptQuery(id, kind)
	return id, nil
}

// AdoptQuery gives a new query or predicate a feedback slot, and returns that. One that cannot
// have a slot gets nil and still works, with a round trip for each GetData.
func (c *Client) AdoptQuery(id d3d.ID, kind d3d.D3D11_QUERY) (*Query, []byte) {
	q := &Query{Size: QuerySize(kind)}
	if q.Size == 0 {
		return nil, nil
	}
	slot, err := c.link.Feedback.Get(c.primary.ring, transport.QuerySlotSize)
	if err != nil {
		return nil, nil
	}
	clear(slot.Bytes)
	c.track(id, &object{query: q, feedback: slot})
	link.Send(c.primary.ring, uint64(id), transport.RegisterQuery{ResourceID: slot.Blob, Offset: slot.Offset, DataSize: q.Size})
	c.publish()
	return q, slot.Bytes
}

// followed returns a query's object if the context's Begin and End are to keep its slot up.
func (c *Context) followed(id d3d.ID) *object {
	o := c.client.object(id)
	if o == nil || o.query == nil {
		return nil
	}
	if c.deferred {
		o.query.Recorded.Store(1)
		return nil
	}
	return o
}

// Begin begins a query.
func (c *Context) Begin(id d3d.ID) {
	if o := c.followed(id); o != nil {
		o.query.Ended.Store(0)
	}
	c.ID3D11DeviceContext.Begin(id)
}

// End ends a query, and makes the previous result in its slot stale.
func (c *Context) End(id d3d.ID) {
	if o := c.followed(id); o != nil {
		transport.Word64(o.feedback.Bytes, 0).Store(transport.QueryState(o.query.Version.Add(1), false))
		o.query.Flushes.Store(c.Flushes.Load())
		o.query.Ended.Store(1)
	}
	c.ID3D11DeviceContext.End(id)
}

// inSlot reports whether the slot will hold the answer to a GetData of so many bytes.
func (q *Query) inSlot(size int) bool {
	return q != nil && q.Ended.Load() != 0 && q.Recorded.Load() == 0 && (size == 0 || size == int(q.Size))
}

// GetData reads a query's result from its slot, without a round trip if only the immediate
// context uses the query. data may be empty.
func (c *Context) GetData(id d3d.ID, data []byte, flags uint32) d3d.HRESULT {
	o := c.client.object(id)
	// The host answers whatever Direct3D might refuse.
	if o == nil || c.deferred || !o.query.inSlot(len(data)) {
		// The reply always has data, but Direct3D writes none unless it succeeds.
		reply := make([]byte, len(data))
		hr := c.ID3D11DeviceContext.GetData(id, reply, uint32(len(data)), flags)
		if hr == d3d.S_OK {
			copy(data, reply)
		}
		return hr
	}
	q, version := o.query, o.query.Version.Load()
	if transport.Word64(o.feedback.Bytes, 0).Load() == transport.QueryState(version, true) {
		copy(data, o.feedback.Bytes[transport.QueryResultOffset:])
		return d3d.S_OK
	}
	if c.lane.ring.Check() != nil {
		return d3d.DXGI_ERROR_DEVICE_REMOVED
	}
	unflushed := q.Flushes.Load() == c.Flushes.Load()
	if flags&d3d.D3D11_ASYNC_GETDATA_DONOTFLUSH == 0 && unflushed && q.provoked.Swap(version) != version {
		c.provokeFlush(id)
	}
	return d3d.S_FALSE
}

// provokeFlush sends GetData with no reply, which the generated call cannot do.
func (c *Context) provokeFlush(id d3d.ID) {
	var storage [transport.HeaderSize + 16]byte
	header := transport.Header{Type: (*msg.ID3D11DeviceContext_GetData).Op(nil), ObjectID: uint64(c.ID), Size: uint32(len(storage))}
	// The data size and the flags that follow the query are both 0.
	binary.LittleEndian.AppendUint64(header.Append(storage[:0]), uint64(id))
	c.lane.Ring().Write(storage[:])
}

// WaitData polls GetData until the result is there.
func (c *Context) WaitData(id d3d.ID, data []byte) error {
	var hr d3d.HRESULT
	err := c.lane.ring.Poll(func() bool {
		hr = c.GetData(id, data, 0)
		return hr != d3d.S_FALSE
	})
	if err != nil {
		return err
	}
	return hr.Err()
}
