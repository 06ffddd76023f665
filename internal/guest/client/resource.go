package client

import (
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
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

	// bound and batches belong to the immediate context.
	bound   boundBlobs
	batches batches
	// deferredMap is set once a deferred context has mapped the resource.
	deferredMap atomic.Bool

	mu      sync.Mutex
	shadows []*shadow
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
	if hr := c.primary.Adopt(id, description, initial); hr.Failed() || len(initial) == 0 {
		return hr
	}
	return c.primary.KeepContents(id, initial[0].Bytes)
}

// Adopt is Client.Adopt on this lane, without KeepContents.
func (l *Lane) Adopt(id d3d.ID, description layout.Resource, initial []Data) d3d.HRESULT {
	r := &resource{layout: description}
	l.client.track(id, &object{resource: r})
	if len(initial) == 0 {
		return d3d.S_OK
	}
	if uint64(len(initial)) != uint64(description.Mips())*uint64(description.Layers()) {
		return d3d.E_INVALIDARG
	}
	defer l.client.publish()
	for i, data := range initial {
		if hr := l.update(0, id, &r.layout, uint32(i), nil, data); hr.Failed() {
			return hr
		}
	}
	return d3d.S_OK
}

// KeepContents starts the guest's copy of a new dynamic buffer with its initial data, since a
// NO_OVERWRITE map sends all of that copy. It does nothing for any other resource.
func (l *Lane) KeepContents(id d3d.ID, initial []byte) d3d.HRESULT {
	r := l.client.resource(id)
	if !IsDynamicBuffer(&r.layout) {
		return d3d.S_OK
	}
	slot, err := l.client.link.Maps.Get(l.ring, int(r.layout.Width))
	if err != nil {
		return d3d.E_OUTOFMEMORY
	}
	copy(slot.Bytes, initial)
	r.shadows = append(r.shadows, &shadow{slot: slot})
	return d3d.S_OK
}

// IsDynamicBuffer reports whether a resource is a buffer that a program writes through maps
// that never wait for the GPU.
func IsDynamicBuffer(r *layout.Resource) bool {
	return r.Kind == layout.Buffer && r.Usage == d3d.D3D11_USAGE_DYNAMIC && r.CPUAccessFlags == d3d.D3D11_CPU_ACCESS_WRITE
}
