package native

import (
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// A dynamic buffer has a shadow for each context that maps it, from which C serves the usual maps.
// This file makes the shadows, and keeps them right across the maps that Go serves.

// addShadow is the C half's call at a context's first map of a dynamic buffer.
func (c *call) addShadow() word { return c.object.recorder.addShadow(address(c.args[0])).word() }

func (r *recorder) addShadow(buffer address) *shadow {
	h := buffer.header()
	var s *shadow
	switch {
	case h.size <= smallBuffer:
		s = newShadow(h.size)
		s.kind = shadowPrivate
	case h.size <= sparseBuffer && r.deferred == 0:
		s = newShadow(h.size + sparseBlock)
		s.kind = shadowSparse
	default:
		s = newShadow(0)
	}
	// Only a deferred context must discard a buffer before it appends to it.
	if s.context = r.number; r.deferred == 0 {
		s.list = r.list
	}
	graph.Lock()
	defer graph.unlock()
	s.next = h.shadows.Load()
	h.shadows.Store(s)
	return s
}

// shadowOf returns nil for anything but a dynamic buffer that the context has mapped.
func (r *recorder) shadowOf(resource address, subresource uint32) *shadow {
	if resource == 0 || subresource != 0 {
		return nil
	}
	s := resource.header().shadows.Load()
	for s != nil && s.context != r.number {
		s = s.next
	}
	return s
}

// afterMap follows the client's Map. data is empty if that failed.
func (r *recorder) afterMap(resource address, subresource uint32, how d3d.D3D11_MAP, data client.Data) {
	switch s := r.shadowOf(resource, subresource); {
	case s == nil, s.kind == shadowSparse && data.Bytes == nil:
	case s.kind != shadowPrivate:
		if s.kind == shadowSparse && s.used != 0 && how == d3d.D3D11_MAP_WRITE_NO_OVERWRITE {
			copy(data.Bytes, wire.Elements(s.data, uint64(resource.header().size)))
		}
		r.handOver(resource, s)
	case data.Bytes != nil:
		if how == d3d.D3D11_MAP_WRITE_NO_OVERWRITE {
			copy(data.Bytes, wire.Elements(s.data, uint64(resource.header().size)))
		}
		s.access, r.lent[s] = 0, data.Bytes
	}
}

// afterUnmap follows the client's Unmap.
func (r *recorder) afterUnmap(resource address, subresource uint32) {
	switch s := r.shadowOf(resource, subresource); {
	case s == nil, s.kind == shadowSparse: // which was not mapped
	case s.kind != shadowPrivate:
		r.handOver(resource, s)
	case r.lent[s] != nil:
		copy(wire.Elements(s.data, uint64(resource.header().size)), r.lent[s])
		delete(r.lent, s)
		s.list = r.list
	}
}

// handOver leaves the next appends to a large buffer to C, if the client can.
func (r *recorder) handOver(buffer address, s *shadow) {
	a := r.context.Appender(buffer.header().id)
	switch {
	case a.Slot.Bytes == nil:
		s.kind = shadowNone
	case a.Direct:
		s.kind = shadowDirect
	case a.OnlyOpen:
		s.kind = shadowSlotOnce
	default:
		s.kind = shadowSlot
	}
	storeData(&s.data, a.Slot.Bytes)
	s.blob, s.offset, s.access, s.list = a.Slot.Blob, a.Slot.Offset, uint32(a.Open), r.list
}
