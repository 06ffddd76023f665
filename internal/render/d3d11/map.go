package d3d11

import (
	"errors"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

type mappingKey struct {
	context     com.Object
	subresource uint32
}

// mapping is a MAP that waits for its UNMAP. The library's own map is not held
// between the two: a guest could make the library free that memory meanwhile,
// by a discard or by finishing a command list.
type mapping struct {
	how  d3d.D3D11_MAP
	size uint32
	// inPlace says that the guest writes to the buffer's own memory.
	inPlace bool
}

func (ch *channel) mapResource(h transport.Header, c transport.Map) error {
	if c.ContextID == 0 { // Direct3D 12 maps with no context
		return executor.ErrOtherAPI
	}
	// The map may wait for the GPU, and the guest may be waiting for room.
	ch.FlushAndAdvance()
	if c.Access&transport.AccessRead != 0 {
		ch.s.recordImports()
		ch.flushForReadBack(d3d.ID(c.ContextID))
	}
	reply, err := ch.tryMap(h, c)
	hr := d3d.S_OK
	if err != nil {
		reply.Cookie = transport.NoCookie
		if hr = executor.StatusOf(err); hr != d3d.DXGI_ERROR_WAS_STILL_DRAWING {
			if err := ch.Refusal(h, err); err != nil {
				return err
			}
		}
	}
	return executor.Answer(ch.Channel, h, uint32(hr), reply)
}

// mapWindow resolves what MAP and UNMAP both name.
func (ch *channel) mapWindow(resourceID, contextID uint64, blobID, offset uint32) (target, []byte, error) {
	t, err := ch.target(resourceID, contextID)
	if err != nil {
		return target{}, nil, err
	}
	b, err := ch.Blob(blobID)
	if err != nil {
		return target{}, nil, err
	}
	room, ok := b.From(offset)
	if !ok {
		return target{}, nil, fmt.Errorf("offset %d is outside resource %d", offset, blobID)
	}
	return t, room, nil
}

func (ch *channel) tryMap(h transport.Header, c transport.Map) (transport.MapReply, error) {
	t, room, err := ch.mapWindow(c.ResourceID, c.ContextID, c.BlobID, c.BlobOffset)
	if err == nil {
		err = ch.useTarget(t, false)
	}
	if err != nil {
		return transport.MapReply{}, err
	}
	how := d3d.D3D11_MAP(c.Access.MapType())
	ch.copies.forget(c.ResourceID)
	if how == d3d.D3D11_MAP_WRITE_DISCARD && t.recorder == nil && c.Subresource|c.MapFlags == 0 && dxvk.Bindable(t.desc) {
		if reply, ok := ch.tryMapBlob(h, t); ok {
			ch.s.keepMapping(t, 0, mapping{inPlace: true})
			return reply, nil
		}
	}
	ch.enterLibrary(h.Type, t)
	m, hr := dxvk.Map(t.context, t.resource, t.desc, c.Subresource, how, c.MapFlags)
	if hr.Failed() {
		t.lock.Unlock()
		return transport.MapReply{}, hr.Err()
	}
	// The guest gets tight rows whatever the library's pitches. It has reserved
	// the room without knowing them, and a trace may be played on another GPU.
	extent, _ := t.desc.Subresource(c.Subresource)
	size := min(mappedSize(ch.s.WireVersion(), c, extent), uint64(len(room)), 1<<32-1)
	rows := extent.Tight(room[:size])
	// The guest sends its whole slot back, so a plain write needs the old contents as a read does.
	if how == d3d.D3D11_MAP_WRITE_DISCARD {
		clear(m.Data) // the guest could copy the new memory elsewhere before it sends UNMAP
	} else if how != d3d.D3D11_MAP_WRITE_NO_OVERWRITE {
		dxvk.CopyRows(extent, rows, m)
	}
	if c.Access&transport.AccessRead != 0 {
		ch.s.showReadBack(t.desc, c.Subresource, m)
	}
	dxvk.Unmap(t.context, t.resource, c.Subresource)
	t.lock.Unlock()
	ch.s.keepMapping(t, c.Subresource, mapping{how: how, size: uint32(size)})
	return transport.MapReply{RowPitch: rows.RowPitch, DepthPitch: rows.DepthPitch, MappedSize: uint32(size), Cookie: transport.NoCookie}, nil
}

// mappedSize gives the size that the guest asks for, at most the subresource's.
func mappedSize(wireVersion int, c transport.Map, extent layout.Extent) uint64 {
	m, whole := extent.Tight(nil), extent.Size()
	limit := whole
	if c.ByteSize != 0 {
		limit = min(whole, c.ByteSize)
	}
	if c.MipRows == 0 || c.MipDepth == 0 {
		return limit
	}
	slice := min(uint64(m.RowPitch)*uint64(c.MipRows), 1<<32)
	if wireVersion == 1 {
		return min(slice*uint64(c.MipDepth), whole)
	}
	return min(uint64(m.DepthPitch)*uint64(c.MipDepth-1)+slice, limit)
}

func (ch *channel) unmap(h transport.Header, c transport.Unmap) error {
	if c.ContextID == 0 { // Direct3D 12 maps with no context
		return executor.ErrOtherAPI
	}
	t, room, err := ch.mapWindow(c.ResourceID, c.ContextID, c.BlobID, c.BlobOffset)
	if err == nil {
		err = ch.useTarget(t, t.desc.CPUAccessFlags&d3d.D3D11_CPU_ACCESS_WRITE != 0)
	}
	if err != nil {
		return ch.Refuse(h, err)
	}
	how, size := d3d.D3D11_MAP(c.Access.MapType()), c.ByteSize
	if c.Access == 0 {
		open, ok := ch.s.takeMapping(t, c.Subresource)
		if !ok {
			return ch.Refuse(h, fmt.Errorf("subresource %d of object %d is not mapped: %w", c.Subresource, c.ResourceID, d3d.E_FAIL.Err()))
		}
		if how = open.how; how == d3d.D3D11_MAP_READ || open.inPlace {
			return ch.Result(h, d3d.S_OK)
		}
		if size == 0 || size > uint64(open.size) {
			size = uint64(open.size)
		}
	}
	if how == d3d.D3D11_MAP_READ {
		return ch.Refuse(h, errors.New("it writes through a map for reading"))
	}
	data := room[:min(size, uint64(len(room)))]
	if t.desc.Kind == layout.Buffer {
		data = data[:min(len(data), int(t.desc.Width))]
	}
	ch.Wrote(data)
	if !h.WantsReply() && isDynamicWrite(t.desc, c.Subresource, how) {
		ch.writeDynamic(t, &c, how, data)
		return nil
	}
	ch.copies.forget(c.ResourceID)
	if err := ch.write(h.Type, t, c.Subresource, how, data); err != nil {
		return ch.Refuse(h, err)
	}
	return ch.Result(h, d3d.S_OK)
}

// write maps a subresource, copies tight rows to it and unmaps it.
func (ch *channel) write(command transport.Type, t target, subresource uint32, how d3d.D3D11_MAP, data []byte) error {
	ch.enterLibrary(command, t)
	err := dxvk.Write(t.context, t.resource, t.desc, subresource, how, data).Err()
	if t.lock.Unlock(); err == nil && t.recorder != nil {
		ch.s.history.recordWrite(t, subresource, how, data)
	}
	return err
}

func (s *session) keepMapping(t target, subresource uint32, m mapping) {
	s.objects.with(uintptr(t.resource), func(st *state) {
		if st.mappings == nil {
			st.mappings = map[mappingKey]mapping{}
		}
		st.mappings[mappingKey{t.context, subresource}] = m
	})
}

func (s *session) takeMapping(t target, subresource uint32) (m mapping, ok bool) {
	s.objects.with(uintptr(t.resource), func(st *state) {
		key := mappingKey{t.context, subresource}
		m, ok = st.mappings[key]
		delete(st.mappings, key)
	})
	return m, ok
}
