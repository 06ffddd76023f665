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

// query is the guest's side of a query's feedback slot.
type query struct {
	size uint32
	// version counts End calls, as the host's does; flushed is the last that was flushed for.
	version, flushed atomic.Uint32
	// ended is set while the last Begin or End was an End on the immediate context. At other
	// times the slot cannot tell a result that is on its way from one that Direct3D refuses.
	ended atomic.Bool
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

// AdoptQuery gives a new query or predicate a feedback slot. One that cannot have a slot still
// works, with a round trip for each GetData.
func (c *Client) AdoptQuery(id d3d.ID, kind d3d.D3D11_QUERY) {
	size := QuerySize(kind)
	if size == 0 {
		return
	}
	slot, err := c.link.Feedback.Get(c.primary.ring, transport.QuerySlotSize)
	if err != nil {
		return
	}
	clear(slot.Bytes)
	c.track(id, &object{query: &query{size: size}, feedback: slot})
	link.Send(c.primary.ring, uint64(id), transport.RegisterQuery{ResourceID: slot.Blob, Offset: slot.Offset, DataSize: size})
	c.publish()
}

// Begin begins a query.
func (c *Context) Begin(id d3d.ID) {
	if o := c.client.object(id); o != nil && o.query != nil {
		o.query.ended.Store(false)
	}
	c.ID3D11DeviceContext.Begin(id)
}

// End ends a query, and makes the previous result in its slot stale.
func (c *Context) End(id d3d.ID) {
	if o := c.client.object(id); o != nil && o.query != nil {
		transport.Word64(o.feedback.Bytes, 0).Store(transport.QueryState(o.query.version.Add(1), false))
		o.query.ended.Store(!c.deferred)
	}
	c.ID3D11DeviceContext.End(id)
}

// GetData reads a query's result from its slot, without a round trip if it last ended on this
// context. data may be empty.
func (c *Context) GetData(id d3d.ID, data []byte, flags uint32) d3d.HRESULT {
	o := c.client.object(id)
	// The host answers whatever Direct3D might refuse.
	if o == nil || o.query == nil || c.deferred || !o.query.ended.Load() || len(data) != 0 && len(data) != int(o.query.size) {
		// The reply always has data, but Direct3D writes none unless it succeeds.
		reply := make([]byte, len(data))
		hr := c.ID3D11DeviceContext.GetData(id, reply, uint32(len(data)), flags)
		if hr == d3d.S_OK {
			copy(data, reply)
		}
		return hr
	}
	version := o.query.version.Load()
	if transport.Word64(o.feedback.Bytes, 0).Load() == transport.QueryState(version, true) {
		copy(data, o.feedback.Bytes[transport.QueryResultOffset:])
		return d3d.S_OK
	}
	if c.client.Err() != nil {
		return d3d.DXGI_ERROR_DEVICE_REMOVED
	}
	if flags&d3d.D3D11_ASYNC_GETDATA_DONOTFLUSH == 0 && o.query.flushed.Swap(version) != version {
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
	c.conn.ordered().Write(storage[:])
}

// WaitData polls GetData until the result is there.
func (c *Context) WaitData(id d3d.ID, data []byte) error {
	var hr d3d.HRESULT
	err := c.conn.ring.Poll(func() bool {
		hr = c.GetData(id, data, 0)
		return hr != d3d.S_FALSE
	})
	if err != nil {
		return err
	}
	return hr.Err()
}
