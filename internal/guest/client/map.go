package client

import (
	"slices"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// pitchSlack is the row alignment that a slot leaves room for, since the host's pitch is not
// known until it has mapped the texture.
const pitchSlack = 256

// shadow is the guest's copy of a subresource, as one context maps it.
type shadow struct {
	context     d3d.ID // 0 for the immediate context.
	subresource uint32

	slot link.Slot
	// ring is the one on which commands have named the slot, if any have.
	ring *link.Ring

	// The pitches and size that the host last reported; size is 0 until it has.
	rowPitch, depthPitch, size uint32

	// list numbers, from 1, the last command list in which a deferred context mapped it.
	list uint64

	mapped bool
	// replay is the access of a map that the host has not been told about, and is to make at
	// Unmap. It is 0 for a real one.
	replay transport.Access
}

// giveBack returns the slot, for reuse once the host has executed what its ring holds now.
func (s *shadow) giveBack(pool *link.Pool) {
	var position uint32
	if s.ring != nil {
		position = s.ring.Position()
	}
	pool.Put(s.slot, s.ring, position)
	s.slot, s.ring = link.Slot{}, nil
}

func (c *Context) shadow(r *resource, subresource uint32) *shadow {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.shadows {
		if s.context == c.deferredID() && s.subresource == subresource {
			return s
		}
	}
	s := &shadow{context: c.deferredID(), subresource: subresource}
	r.shadows = append(r.shadows, s)
	if c.deferred {
		r.deferredMap.Store(true)
		c.shadowed = append(slices.DeleteFunc(c.shadowed, func(r *resource) bool { return r.released.Load() }), r)
	}
	return s
}

// FreeMaps returns the memory that a deferred context has mapped. It is part of Close, and
// is for a caller that releases the context by itself.
func (c *Context) FreeMaps() {
	for _, r := range c.shadowed {
		for _, s := range r.takeShadows(func(s *shadow) bool { return s.context == c.ID }) {
			s.giveBack(c.client.link.Maps)
		}
	}
	c.shadowed = nil
	clear(c.recent[:])
}

func (r *resource) takeShadows(wanted func(*shadow) bool) (taken []*shadow) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shadows = slices.DeleteFunc(r.shadows, func(s *shadow) bool {
		if wanted(s) {
			taken = append(taken, s)
		}
		return wanted(s)
	})
	return taken
}

// mappable is a subresource that a context has looked up.
type mappable struct {
	id       d3d.ID
	resource *resource
	shadow   *shadow
	extent   layout.Extent
}

// mappable returns nil if there is no such subresource. The last few are kept, since
// the locks of a look-up would be most of what a map between two draws costs.
func (c *Context) mappable(id d3d.ID, subresource uint32) *mappable {
	m := &c.recent[id%d3d.ID(len(c.recent))]
	if m.resource != nil && m.id == id && m.shadow.subresource == subresource && !m.resource.released.Load() {
		return m
	}
	r := c.client.resource(id)
	if r == nil || r.layout.CPUAccessFlags == 0 {
		return nil
	}
	extent, ok := r.layout.Subresource(subresource)
	if !ok {
		return nil
	}
	*m = mappable{id, r, c.shadow(r, subresource), extent}
	return m
}

// access gives the wire's flags for a D3D11_MAP, or 0 if the resource does not allow it.
func access(r *layout.Resource, mapType d3d.D3D11_MAP) transport.Access {
	readable, writable := r.CPUAccessFlags&d3d.D3D11_CPU_ACCESS_READ != 0, r.CPUAccessFlags&d3d.D3D11_CPU_ACCESS_WRITE != 0
	switch {
	case mapType == d3d.D3D11_MAP_READ && readable:
		return transport.AccessRead
	case !writable:
		return 0
	case (mapType == d3d.D3D11_MAP_READ_WRITE || mapType == d3d.D3D11_MAP_WRITE) && readable:
		// Unmap copies everything back, so the bytes that the program leaves must be fetched.
		// Nereid fetches them for a plain write too, but upstream's host does not.
		return transport.AccessRead | transport.AccessWrite
	case mapType == d3d.D3D11_MAP_WRITE:
		return transport.AccessWrite
	case mapType == d3d.D3D11_MAP_WRITE_DISCARD:
		return transport.AccessWrite | transport.AccessDiscard
	case mapType == d3d.D3D11_MAP_WRITE_NO_OVERWRITE:
		return transport.AccessWrite | transport.AccessNoOverwrite
	}
	return 0
}

// Map maps a subresource into a slot of shared memory. DISCARD and NO_OVERWRITE maps of a
// dynamic resource do not wait for the host, apart from a texture's first and those in bound.go.
func (c *Context) Map(id d3d.ID, subresource uint32, mapType d3d.D3D11_MAP, flags uint32) (Data, d3d.HRESULT) {
	m := c.mappable(id, subresource)
	if m == nil || access(&m.resource.layout, mapType) == 0 {
		return Data{}, d3d.E_INVALIDARG
	}
	if r := &m.resource.layout; c.predicated != nil && r.Width >= minBatchedBuffer && IsDynamicBuffer(r) {
		if memory := c.mapBatch(m, mapType, flags); memory != nil {
			return Data{Bytes: memory, RowPitch: r.Width, DepthPitch: r.Width}, d3d.S_OK
		}
	}
	return c.mapShared(m, mapType, flags)
}

// mapShared is a map into a slot or a bound blob.
func (c *Context) mapShared(m *mappable, mapType d3d.D3D11_MAP, flags uint32) (Data, d3d.HRESULT) {
	id, r, s, extent := m.id, m.resource, m.shadow, &m.extent
	// What Direct3D might refuse is left to a real map, so that the program sees the refusal.
	replay := r.layout.Usage == d3d.D3D11_USAGE_DYNAMIC && flags == 0 &&
		(mapType == d3d.D3D11_MAP_WRITE_DISCARD || mapType == d3d.D3D11_MAP_WRITE_NO_OVERWRITE && r.layout.Kind == layout.Buffer && (!c.deferred || s.list > c.finished))
	room := uint64(r.layout.Width)
	if r.layout.Kind != layout.Buffer {
		replay = replay && s.size != 0
		room = (extent.RowBytes() + pitchSlack - 1) / pitchSlack * pitchSlack * extent.Rows() * uint64(extent.Depth)
	} else if replay {
		s.rowPitch, s.depthPitch, s.size = r.layout.Width, r.layout.Width, r.layout.Width
	}

	if replay && !c.deferred {
		if mapType == d3d.D3D11_MAP_WRITE_NO_OVERWRITE {
			if c.enterBound(id, m); r.bound.current != nil {
				return s.data(r.bound.current), d3d.S_OK
			}
		} else {
			replay = !r.discardsOnHost()
		}
	}
	// A discard that the host has yet to hear of takes a fresh slot, so that the host can still
	// read the previous one. All other maps need the previous contents, or wait for the host.
	ring, pool := c.lane.Ring(), c.client.link.Maps
	if s.slot.Bytes == nil || replay && mapType == d3d.D3D11_MAP_WRITE_DISCARD {
		s.giveBack(pool)
		var err error
		if s.slot, err = pool.Get(ring, int(room)); err != nil {
			return Data{}, d3d.E_OUTOFMEMORY
		}
		// Any other map has its slot filled by the host, or has no defined contents.
		if mapType == d3d.D3D11_MAP_WRITE_NO_OVERWRITE {
			clear(s.slot.Bytes)
		}
	}
	s.ring, s.replay = ring, access(&r.layout, mapType)
	memory := s.slot.Bytes
	if !replay {
		var hr d3d.HRESULT
		if memory, hr = c.mapOnNewBlob(id, m, flags); hr != d3d.S_OK {
			return Data{}, hr
		}
	}
	s.mapped, s.list = true, c.finished+1
	return s.data(memory), d3d.S_OK
}

func (s *shadow) data(memory []byte) Data {
	return Data{Bytes: memory[:s.size], RowPitch: s.rowPitch, DepthPitch: s.depthPitch}
}

// mapOnHost sends MAP, and returns the memory that the program is to use.
func (c *Context) mapOnHost(id d3d.ID, m *mappable, flags uint32) ([]byte, d3d.HRESULT) {
	r, s := m.resource, m.shadow
	cmd := transport.Map{
		ContextID: uint64(c.ID), ResourceID: uint64(id), Subresource: s.subresource, Access: s.replay, MapFlags: flags,
		BlobID: s.slot.Blob, BlobOffset: s.slot.Offset, ByteSize: uint64(len(s.slot.Bytes)),
	}
	if r.layout.Kind != layout.Buffer {
		cmd.MipRows, cmd.MipDepth = uint32(m.extent.Rows()), m.extent.Depth
	}
	s.replay = 0
	result, reply, err := link.Call[transport.MapReply](c.lane.ring, 0, cmd)
	if hr := hresult(result, err); hr != d3d.S_OK {
		return nil, hr
	}
	if !c.deferred && c.landOnBlob(id, r, cmd.Access, reply.Cookie) {
		s.rowPitch, s.depthPitch, s.size = r.layout.Width, r.layout.Width, r.layout.Width
		return r.bound.current, d3d.S_OK
	}
	size := min(reply.MappedSize, uint32(len(s.slot.Bytes)))
	if m.extent.Span(reply.RowPitch, reply.DepthPitch) > uint64(size) {
		c.sendUnmap(id, s, 1)
		return nil, d3d.E_OUTOFMEMORY
	}
	s.rowPitch, s.depthPitch, s.size = reply.RowPitch, reply.DepthPitch, size
	return s.slot.Bytes, d3d.S_OK
}

// Unmap ends a Map, without waiting for the host.
func (c *Context) Unmap(id d3d.ID, subresource uint32) {
	m := c.mappable(id, subresource)
	if m != nil && !c.deferred && m.resource.batches.open {
		c.unmapBatch(m)
	}
	if m == nil || !m.shadow.mapped {
		return
	}
	s := m.shadow
	c.sendUnmap(id, s, s.size)
	// The next map of any other resource fetches its contents anyway.
	if m.resource.layout.Usage != d3d.D3D11_USAGE_DYNAMIC {
		s.giveBack(c.client.link.Maps)
	}
}

func (c *Context) sendUnmap(id d3d.ID, s *shadow, size uint32) {
	s.mapped = false
	link.Send(c.lane.Ring(), 0, transport.Unmap{
		ContextID: uint64(c.ID), ResourceID: uint64(id), Subresource: s.subresource, Access: s.replay,
		BlobID: s.slot.Blob, BlobOffset: s.slot.Offset, ByteSize: uint64(size),
	})
}

// Appender is how a caller that encodes its own commands can serve a dynamic buffer's
// NO_OVERWRITE maps on one context. It holds until that context's next Map of the buffer, or its
// next command list. The caller's commands must be in the ring before either, and before a release.
type Appender struct {
	// Slot is the memory to give the program. Each Unmap sends an UNMAP that names it, unless it
	// is Direct: the host's own storage.
	Slot   link.Slot
	Direct bool
	// Open, if it is not 0, is the access of a map whose UNMAP the caller has taken over.
	Open transport.Access
	// OnlyOpen says that the next NO_OVERWRITE map must still go through Map.
	OnlyOpen bool
}

// Appender returns the zero value for a resource whose maps all need the client just now.
func (c *Context) Appender(id d3d.ID) Appender {
	m := c.mappable(id, 0)
	if m == nil || !IsDynamicBuffer(&m.resource.layout) {
		return Appender{}
	}
	r, s := m.resource, m.shadow
	switch {
	case s.mapped && s.replay == 0, s.slot.Bytes == nil, s.list <= c.finished, !c.deferred && r.batches.current:
		return Appender{}
	case !c.deferred && r.bound.current != nil:
		return Appender{Slot: link.Slot{Bytes: r.bound.current}, Direct: true}
	}
	a := Appender{Slot: s.slot, OnlyOpen: !c.deferred && c.mayEnterBound(r)}
	if s.mapped {
		a.Open, s.mapped = s.replay, false
	}
	return a
}
