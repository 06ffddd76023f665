package client

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// object is what the client keeps for an id that needs more than the generated calls.
type object struct {
	// registrations counts the releases that the host expects for the id.
	registrations atomic.Int32

	resource *resource
	query    *Query
	// feedback is the slot of a query or a fence.
	feedback link.Slot
	// blob is the memory of an exported or opened texture.
	blob vgpu.Blob
}

func (c *Client) object(id d3d.ID) *object {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.objects[id]
}

func (c *Client) track(id d3d.ID, o *object) {
	o.registrations.Store(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.objects[id] = o
}

// Release drops one registration of each id. Every object that a call returns is one
// registration. An id of 0 is ignored.
func (c *Client) Release(ids ...d3d.ID) {
	for _, id := range ids {
		if id != 0 {
			c.release(id)
		}
	}
}

func (c *Client) release(id d3d.ID) {
	ring := c.primary.ring
	o := c.object(id)
	if o == nil || o.registrations.Add(-1) > 0 {
		ring.Release(uint64(id))
		return
	}
	c.mu.Lock()
	delete(c.objects, id)
	c.mu.Unlock()
	// A deferred release does not hold the ring, and so would not show when the host has stopped
	// writing to the object's slot. Waiting for the other rings does. A query needs no wait if
	// only the primary ring carries immediate contexts.
	if o.feedback.Bytes != nil && (o.query == nil || c.options.MultiRing) {
		ring.AfterPeers()
	}
	if o.query != nil {
		link.Send(ring, uint64(id), transport.UnregisterQuery{})
	}
	ring.Release(uint64(id))
	c.link.Feedback.Put(o.feedback, ring, ring.Position())
	if o.resource != nil {
		o.resource.released.Store(true)
		for _, s := range o.resource.takeShadows(func(*shadow) bool { return true }) {
			s.giveBack(c.link.Maps)
		}
		c.link.Fail(o.resource.bound.close())
		c.Release(o.resource.batches.carrier)
		c.freeBatches(&o.resource.batches)
	}
	if o.blob != nil {
		c.link.Fail(o.blob.Close())
	}
}

// QueryInterface asks the host for another interface of an object. In wire version 1 the
// answer is always a new id; in version 2 it may be one that the object has already.
func (c *Client) QueryInterface(id d3d.ID, iid *d3d.GUID) (wire.Ref, d3d.HRESULT) {
	return c.primary.QueryInterface(id, iid)
}

// QueryInterface is Client.QueryInterface on this lane.
func (l *Lane) QueryInterface(id d3d.ID, iid *d3d.GUID) (wire.Ref, d3d.HRESULT) {
	c := l.client
	cmd := transport.QueryInterface{GuestID: c.link.NewID()}
	if _, err := binary.Encode(cmd.IID[:], binary.LittleEndian, iid); err != nil {
		return wire.Ref{}, d3d.E_INVALIDARG
	}
	var (
		result uint32
		ref    transport.ObjectRef
		err    error
	)
	if c.link.Version() == 1 {
		result, _, err = link.Call[transport.Result](l.Ring(), uint64(id), cmd)
		known := d3d.InterfaceOf(iid)
		ref = transport.ObjectRef{ID: cmd.GuestID, PrimaryID: cmd.GuestID, Interface: uint32(known)}
	} else {
		result, ref, err = link.Call[transport.ObjectRef](l.Ring(), uint64(id), cmd)
	}
	if hr := hresult(result, err); hr.Failed() {
		return wire.Ref{}, hr
	}
	found := wire.Ref{ID: d3d.ID(ref.ID), Primary: d3d.ID(ref.PrimaryID), Type: d3d.Interface(ref.Interface)}
	l.Bound(found)
	return found, d3d.S_OK
}

// hresult is the result of a transport call, whose error means a lost device.
func hresult(result uint32, err error) d3d.HRESULT {
	if err != nil {
		return d3d.DXGI_ERROR_DEVICE_REMOVED
	}
	return d3d.HRESULT(result)
}
