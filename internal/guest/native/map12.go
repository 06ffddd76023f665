package native

import (
	"cmp"
	"sync"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// mirror is a copy in shared memory of a buffer whose heap is not there. mirrors.mu guards it.
type mirror struct {
	id   d3d.ID
	slot link.Slot
	maps int
}

// mirrors has the buffers that are mapped by copy.
var mirrors struct {
	mu     sync.Mutex
	mapped map[*mirror]struct{}
}

func (m *mirror) mapping(access transport.Access) transport.Map {
	return transport.Map{ResourceID: uint64(m.id), Access: access, BlobID: m.slot.Blob, BlobOffset: m.slot.Offset, ByteSize: uint64(len(m.slot.Bytes))}
}

func (m *mirror) unmapping() transport.Unmap {
	size := uint64(len(m.slot.Bytes))
	return transport.Unmap{ResourceID: uint64(m.id), BlobID: m.slot.Blob, BlobOffset: m.slot.Offset, ByteSize: size, WrittenEnd: size}
}

// sendMirrors comes before each submission, since a program need not unmap what the GPU is to read.
func sendMirrors(ring *link.Ring) {
	mirrors.mu.Lock()
	defer mirrors.mu.Unlock()
	for m := range mirrors.mapped {
		link.Send(ring, 0, m.unmapping())
		link.Send(ring, 0, m.mapping(transport.AccessWrite))
	}
}

// mapBuffer is Map(subresource, range, data).
func (c *call) mapBuffer() word {
	s, data := c.object.storage, pointer[*byte](c.args[2])
	switch {
	case s == nil:
		return word(d3d.E_INVALIDARG)
	case s.resource.Dimension != d3d.D3D12_RESOURCE_DIMENSION_BUFFER:
		// A texture's layout is the GPU's secret. It is mapped with no pointer, for WriteToSubresource.
		if data != nil {
			return word(d3d.E_INVALIDARG)
		}
		return word(d3d.S_OK)
	case uint32(c.args[0]) != 0:
		return word(d3d.E_INVALIDARG)
	}
	memory := s.shared
	if memory == nil {
		var err error
		if memory, err = s.open(c.id, s.resource.Width); err != nil {
			return word(c.ok(err))
		}
	}
	if data != nil {
		storeData(data, memory)
	}
	return word(d3d.S_OK)
}

// open keeps the slot for the buffer's life, since programs expect the same pointer from each Map.
func (m *mirror) open(id d3d.ID, size uint64) (_ []byte, err error) {
	mirrors.mu.Lock()
	defer mirrors.mu.Unlock()
	l := connection().Link()
	if m.slot.Bytes == nil {
		if m.slot, err = l.Maps.Get(l.Primary(), int(size)); err != nil {
			return nil, err
		}
	}
	if m.id = id; m.maps == 0 {
		result, _, err := link.Call[transport.MapReply](l.Primary(), 0, m.mapping(transport.AccessRead|transport.AccessWrite))
		if err = cmp.Or(err, d3d.HRESULT(result).Err()); err != nil {
			return nil, err
		}
		if mirrors.mapped == nil {
			mirrors.mapped = map[*mirror]struct{}{}
		}
		mirrors.mapped[m] = struct{}{}
	}
	m.maps++
	return m.slot.Bytes, nil
}

func (c *call) unmapBuffer() word {
	s := c.object.storage
	if s == nil || s.shared != nil {
		return 0
	}
	mirrors.mu.Lock()
	defer mirrors.mu.Unlock()
	if s.maps--; s.maps == 0 {
		delete(mirrors.mapped, &s.mirror)
		_, _, err := link.Call[transport.Result](c.host.Link().Primary(), 0, s.unmapping())
		c.ok(err)
	}
	s.maps = max(s.maps, 0)
	return 0
}

// unlist comes before the release of the resource, after which no submission may name it. It ignores nil.
func (s *storage) unlist() {
	if s != nil {
		mirrors.mu.Lock()
		defer mirrors.mu.Unlock()
		delete(mirrors.mapped, &s.mirror)
	}
}

func (s *storage) free() {
	if l := connection().Link(); s != nil {
		l.Maps.Put(s.slot, l.Primary(), l.Primary().Position())
	}
}

// writeTexture is WriteToSubresource(subresource, box, data, row pitch, depth pitch).
func (c *call) writeTexture() word {
	s, box := c.object.storage, pointer[layout.Box](c.args[1])
	if s == nil || s.resource.Dimension == d3d.D3D12_RESOURCE_DIMENSION_BUFFER || c.args[2] == 0 {
		return word(d3d.E_INVALIDARG)
	}
	shape := layout.OfResource12(&s.resource)
	update := transport.Update{Subresource: uint32(c.args[0]), RowPitch: uint32(c.args[3]), DepthPitch: uint32(c.args[4])}
	extent, ok := shape.Subresource(update.Subresource)
	if ok && box != nil {
		if box.Empty() {
			return word(d3d.S_OK)
		}
		update.HasBox, update.Box = 1, transport.Box(*box)
		extent, ok = extent.Crop(*box)
	}
	if !ok {
		return word(d3d.E_INVALIDARG)
	}
	data := array[byte](c.args[2], extent.Span(update.RowPitch, update.DepthPitch))
	c.lane.Ring().Write(transport.AppendUpdate(nil, int(c.Version()), uint64(c.id), update, data))
	return word(d3d.S_OK)
}
