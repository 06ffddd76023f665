package client

import (
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// Data is the contents of a subresource or of a box in one. A pitch of 0 means tightly packed.
type Data struct {
	Bytes                []byte
	RowPitch, DepthPitch uint32
	// Literal makes a pitch of 0 repeat the row or the slice, as it does in Direct3D.
	Literal bool
}

// resource is what Update and Map need to know about a buffer or texture.
type resource struct {
	layout   layout.Resource
	released atomic.Bool

	mu      sync.Mutex
	shadows []*shadow
}

func (r *resource) hasSlots() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.shadows) > 0
}

func (c *Client) resource(id d3d.ID) *resource {
	if o := c.object(id); o != nil {
		return o.resource
	}
	return nil
}

// Layout returns what Adopt was told about a resource.
func (c *Client) Layout(id d3d.ID) (layout.Resource, bool) {
	if r := c.resource(id); r != nil {
		return r.layout, true
	}
	return layout.Resource{}, false
}

// Adopt makes a resource that a generated Create call has just returned usable with Update
// and Map, and sends its initial data: none, or one entry for each subresource.
func (c *Client) Adopt(id d3d.ID, description layout.Resource, initial []Data) d3d.HRESULT {
	r := &resource{layout: description}
	c.track(id, &object{resource: r})
	if len(initial) == 0 {
		return d3d.S_OK
	}
	if uint64(len(initial)) != uint64(description.Mips())*uint64(description.Layers()) {
		return d3d.E_INVALIDARG
	}
	defer c.publish()
	for i, data := range initial {
		if hr := c.primary.update(0, id, r, uint32(i), nil, data); hr.Failed() {
			return hr
		}
	}
	// A write-only map of a buffer sends all of it, so the guest's copy must start out right.
	if description.Kind == layout.Buffer && description.CPUAccessFlags == d3d.D3D11_CPU_ACCESS_WRITE {
		slot, err := c.link.Maps.Get(c.primary.ring, int(description.Width))
		if err != nil {
			return d3d.E_OUTOFMEMORY
		}
		copy(slot.Bytes, initial[0].Bytes)
		r.shadows = append(r.shadows, &shadow{slot: slot, ring: c.primary.ring})
	}
	return d3d.S_OK
}

// Update is UpdateSubresource. Wire version 1 cannot name a deferred context, and its host
// applies such an update at once.
func (c *Context) Update(id d3d.ID, subresource uint32, box *d3d.D3D11_BOX, data Data) d3d.HRESULT {
	r := c.client.resource(id)
	if r == nil {
		return d3d.E_INVALIDARG
	}
	return c.conn.update(c.deferredID(), id, r, subresource, box, data)
}

func (c *conn) update(context, id d3d.ID, r *resource, subresource uint32, box *d3d.D3D11_BOX, data Data) d3d.HRESULT {
	extent, ok := r.layout.Subresource(subresource)
	cmd := transport.Update{Subresource: subresource, RowPitch: data.RowPitch, DepthPitch: data.DepthPitch, ContextID: uint64(context)}
	if ok && box != nil {
		if layout.Box(*box).Empty() {
			return d3d.S_OK
		}
		extent, ok = extent.Crop(layout.Box(*box))
		cmd.HasBox, cmd.Box = 1, transport.Box(*box)
	}
	if cmd.RowPitch == 0 && !data.Literal {
		cmd.RowPitch = uint32(extent.RowBytes())
	}
	if cmd.DepthPitch == 0 && !data.Literal {
		cmd.DepthPitch = cmd.RowPitch * uint32(extent.Rows())
	}
	size := extent.Span(cmd.RowPitch, cmd.DepthPitch)
	if !ok || size > uint64(len(data.Bytes)) {
		return d3d.E_INVALIDARG
	}
	if size > maxUpdate {
		return d3d.E_OUTOFMEMORY
	}
	cmd.ByteSize = uint32(size)
	var storage [transport.UpdateSizeV2]byte
	head, padding := transport.AppendUpdateHead(storage[:0], int(c.version), uint64(id), cmd)
	ring := c.ordered()
	buffer := ring.Begin(len(head)+int(size)+padding, 0)
	copy(buffer[copy(buffer, head):], data.Bytes[:size])
	ring.End()
	return d3d.S_OK
}

// maxUpdate is the most data that every known host takes in one UPDATE.
const maxUpdate = 256 << 20
