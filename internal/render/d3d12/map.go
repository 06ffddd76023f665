package d3d12

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

// mapping is a buffer that the guest has mapped by copy, because its heap is not in shared memory.
type mapping struct {
	// blob is held while the buffer is mapped. guest is its part that mirrors host.
	blob        *executor.Blob
	guest, host []byte
	writes      bool
}

func (ch *channel) mapResource(h transport.Header, c transport.Map) error {
	if c.ContextID != 0 {
		return executor.ErrOtherAPI
	}
	size, err := ch.tryMap(c)
	hr := d3d.S_OK
	if err != nil {
		if err := ch.Refusal(h, err); err != nil {
			return err
		}
		hr = executor.StatusOf(err)
	}
	return executor.Answer(ch.Channel, h, uint32(hr), transport.MapReply{MappedSize: size, Cookie: transport.NoCookie})
}

func (ch *channel) tryMap(c transport.Map) (size uint32, err error) {
	r, err := lookUp[*resource](ch, c.ResourceID, d3d.ID3D12Resource)
	if err != nil {
		return 0, err
	}
	if !r.isBuffer() || c.Subresource != 0 || !r.mappable() {
		return 0, invalid("only a buffer on a heap that the processor can reach is mapped")
	}
	b, guest, err := ch.Window(c.BlobID, c.BlobOffset, min(c.ByteSize, r.desc.Width))
	if err != nil {
		return 0, err
	}
	r.mapMu.Lock()
	defer r.mapMu.Unlock()
	m := &r.mapping
	if m.host == nil {
		if m.host, err = mapHost(r.host, r.desc.Width); err != nil {
			return 0, err
		}
	}
	m.blob.Drop()
	if m.blob, m.guest, m.writes = b.Hold(), guest, c.Access&transport.AccessWrite != 0; c.Access&transport.AccessRead != 0 {
		copy(m.guest, m.host)
	}
	return uint32(len(guest)), nil
}

func (r *resource) mappable() bool {
	host, _ := hostProperties(r.properties)
	return host.Type != d3d.D3D12_HEAP_TYPE_DEFAULT
}

func (ch *channel) unmap(h transport.Header, c transport.Unmap) error {
	switch {
	case c.ContextID != 0:
		return executor.ErrOtherAPI
	case c.ResourceID == 0 && ch.s.Replaying():
		return ch.conclude(h, ch.replayHeap(c))
	case c.Access != 0:
		return ch.Refuse(h, refused(d3d.E_FAIL, "Direct3D 12 has no UNMAP that also maps"))
	}
	r, err := lookUp[*resource](ch, c.ResourceID, d3d.ID3D12Resource)
	if err != nil {
		return ch.Refuse(h, err)
	}
	r.mapMu.Lock()
	defer r.mapMu.Unlock()
	m := &r.mapping
	if m.blob == nil {
		return ch.Refuse(h, invalid("the resource is not mapped"))
	}
	// Stale bytes must not replace what the GPU has written since.
	if m.writes && r.properties.Type != d3d.D3D12_HEAP_TYPE_READBACK {
		ch.Wrote(m.host[:copy(m.host, m.guest)])
	}
	m.blob.Drop()
	m.blob, m.guest = nil, nil
	return ch.Result(h, d3d.S_OK)
}

// update is WriteToSubresource. head is a private copy of the start of whole.
func (ch *channel) update(h transport.Header, r *resource, head, whole []byte) error {
	u, offset, err := transport.DecodeUpdate(head, h.Size)
	if err != nil {
		return err
	}
	data := whole[offset:][:u.ByteSize]
	extent, ok := r.shape.Subresource(u.Subresource)
	box := layout.Box{Right: extent.Width, Bottom: extent.Height, Back: extent.Depth}
	if u.HasBox != 0 {
		box = layout.Box(u.Box)
	}
	if !ok || r.isBuffer() || !r.mappable() || r.twin != nil {
		return ch.Refuse(h, invalid("only a texture on a heap that the processor can reach is written so"))
	}
	if box.Empty() {
		return ch.Result(h, d3d.S_OK)
	}
	if extent, ok = extent.Crop(box); !ok || extent.Span(u.RowPitch, u.DepthPitch) > uint64(len(data)) {
		return ch.Refuse(h, invalid("the box %+v is not in the texture, or is more than %d bytes", box, len(data)))
	}
	var f vkd3d.Frame
	defer f.Done()
	return ch.conclude(h, r.host.Try(d3d.SlotID3D12Resource_WriteToSubresource,
		uint64(u.Subresource), vkd3d.Address(&f, &box), vkd3d.First(&f, data), uint64(u.RowPitch), uint64(u.DepthPitch)).Err())
}
