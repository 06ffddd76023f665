package d3d11

import (
	"errors"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/internal/sys/prefetch"
)

// target is a resource together with the device context that works on it.
type target struct {
	desc              *layout.Resource
	resource, context com.Object
	lock              *dispatch.Lock
}

// knownContext is the last context that a channel looked up. Like the lookup,
// it is good until the next FlushAndAdvance or release.
type knownContext struct {
	id     uint64
	device uintptr
	object com.Object
	lock   *dispatch.Lock
}

// target looks both up. Context 0 is the immediate one of the resource's device.
func (ch *channel) target(resourceID, contextID uint64) (target, error) {
	calls := ch.Stream()
	resource, ptr, err := calls.Lookup(d3d.ID(resourceID), d3d.ID3D11Resource)
	if err != nil {
		return target{}, err
	}
	t := target{desc: &resource.Info.Resource, resource: com.Object(ptr)}
	if contextID == 0 {
		d, err := ch.s.deviceOf(resource)
		if err != nil {
			return target{}, err
		}
		t.context, t.lock = d.immediate, d.lock
		return t, nil
	}
	c := &ch.context
	if c.id != contextID {
		context, ptr, err := calls.Lookup(d3d.ID(contextID), d3d.ID3D11DeviceContext1)
		if err != nil {
			return target{}, err
		}
		*c = knownContext{contextID, context.Info.Device, com.Object(ptr), context.ContextLock()}
		if c.lock == nil { // filed under an ancestor
			c.lock = ch.s.Table.ContextLock(ptr)
		}
	}
	if c.device != resource.Info.Device {
		return target{}, fmt.Errorf("resource %d and context %d belong to different devices", resourceID, contextID)
	}
	t.context, t.lock = c.object, c.lock
	return t, nil
}

// update is UpdateSubresource. head is a private copy of the start of whole.
func (ch *channel) update(h transport.Header, head, whole []byte) error {
	u, offset, err := transport.DecodeUpdate(head, h.Size)
	if err != nil {
		return err
	}
	data := whole[offset:][:u.ByteSize]
	t, err := ch.target(h.ObjectID, u.ContextID)
	if err != nil {
		return ch.Refuse(h, err)
	}
	ch.Stream().SetOp(uint32(h.Type))
	var box *layout.Box
	if u.HasBox != 0 {
		box = (*layout.Box)(&u.Box)
	}
	checked, err := check.Update(t.desc, u.Subresource, box, u.RowPitch, u.DepthPitch, uint64(len(data)))
	if err != nil {
		return ch.Refuse(h, err)
	}
	if !checked.Box.Empty() {
		var boxAddress uint64
		if !checked.Whole {
			boxAddress = ch.Stream().Stash(boxBytes(&checked.Box))
		}
		ch.Stream().Queue(t.lock, uintptr(t.context), d3d.SlotID3D11DeviceContext1_UpdateSubresource1, uint64(t.resource),
			uint64(u.Subresource), boxAddress, addressOf(data), uint64(u.RowPitch), uint64(u.DepthPitch), uint64(checked.Flags))
	}
	return ch.Result(h, d3d.S_OK)
}

// queueUpdate is the short way for an update of a whole buffer. For any other it does nothing and
// reports false.
func (ch *channel) queueUpdate(h transport.Header, cmd []byte) bool {
	u, offset, err := transport.DecodeUpdate(cmd, h.Size)
	if err != nil {
		return false
	}
	t, err := ch.target(h.ObjectID, u.ContextID)
	if err != nil || !isWholeBufferUpdate(t.desc, &u) {
		return false
	}
	calls := ch.Stream()
	calls.SetOp(uint32(h.Type))
	calls.Queue(t.lock, uintptr(t.context), d3d.SlotID3D11DeviceContext_UpdateSubresource, uint64(t.resource), 0, 0, addressOf(cmd[offset:]), 0, 0)
	return true
}

// isWholeBufferUpdate picks out the update of constants that comes between any
// two draws, and that has no box or pitch to check.
func isWholeBufferUpdate(desc *layout.Resource, u *transport.Update) bool {
	return desc.Kind == layout.Buffer && desc.MiscFlags == 0 && u.Subresource|u.HasBox == 0 && u.ByteSize >= desc.Width
}

// enterLibrary takes t's context for a call that is not batched.
func (ch *channel) enterLibrary(h transport.Header, t target) {
	ch.Stream().Sync()
	ch.s.Status.LastCall.Store(uint32(h.Type))
	t.lock.Lock()
}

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
}

func (ch *channel) mapResource(h transport.Header, c transport.Map) error {
	if c.ContextID == 0 { // Direct3D 12 maps with no context
		return executor.ErrOtherAPI
	}
	// The map may wait for the GPU, and the guest may be waiting for room.
	ch.FlushAndAdvance()
	if c.Access&transport.AccessRead != 0 {
		ch.s.recordImports()
	}
	reply, err := ch.tryMap(h, c)
	reply.Cookie = transport.NoCookie
	hr := d3d.S_OK
	if err != nil {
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
	if err != nil {
		return transport.MapReply{}, err
	}
	how := d3d.D3D11_MAP(c.Access.MapType())
	ch.enterLibrary(h, t)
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
	if c.Access&transport.AccessRead != 0 {
		extent.Copy(rows, m)
		ch.s.showReadBack(t.desc, c.Subresource, m)
	}
	dxvk.Unmap(t.context, t.resource, c.Subresource)
	t.lock.Unlock()
	ch.s.objects.with(uintptr(t.resource), func(st *state) {
		if st.mappings == nil {
			st.mappings = map[mappingKey]mapping{}
		}
		st.mappings[mappingKey{t.context, c.Subresource}] = mapping{how, uint32(size)}
	})
	return transport.MapReply{RowPitch: rows.RowPitch, DepthPitch: rows.DepthPitch, MappedSize: uint32(size)}, nil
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

// queueUnmap is the short way for the UNMAP that comes between any two draws: that
// of a dynamic buffer, on the context and from the blob of the one before. For
// any other, and for nil, it does nothing and reports false.
func (ch *channel) queueUnmap(c *transport.Unmap) bool {
	context := &ch.context
	if c == nil || c.ContextID != context.id || context.id == 0 {
		return false
	}
	b, how := ch.KnownBlob(c.BlobID), d3d.D3D11_MAP(c.Access.MapType())
	o := ch.Stream().Find(d3d.ID(c.ResourceID), d3d.ID3D11Buffer)
	if b == nil || o == nil || o.Info.Device != context.device || !isDynamicWrite(&o.Info.Resource, c.Subresource, how) {
		return false
	}
	room, _ := b.From(c.BlobOffset)
	size := min(c.ByteSize, uint64(o.Info.Resource.Width))
	if size == 0 || size > uint64(len(room)) {
		return false
	}
	prefetch.ForWrite(room) // it is in the cache of the guest's core
	ch.Stream().SetOp(uint32(transport.TypeUnmap))
	ch.Stream().QueueWrite(context.lock, uintptr(context.object), o.Ptr(), 0, uint32(how), room[:size])
	return true
}

func (ch *channel) unmap(h transport.Header, c transport.Unmap) error {
	if c.ContextID == 0 { // Direct3D 12 maps with no context
		return executor.ErrOtherAPI
	}
	t, room, err := ch.mapWindow(c.ResourceID, c.ContextID, c.BlobID, c.BlobOffset)
	if err != nil {
		return ch.Refuse(h, err)
	}
	how, size := d3d.D3D11_MAP(c.Access.MapType()), c.ByteSize
	if c.Access == 0 {
		open, ok := ch.s.takeMapping(t, c.Subresource)
		if !ok {
			return ch.Refuse(h, fmt.Errorf("subresource %d of object %d is not mapped: %w", c.Subresource, c.ResourceID, d3d.E_FAIL.Err()))
		}
		if how = open.how; how == d3d.D3D11_MAP_READ {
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
		ch.Stream().SetOp(uint32(h.Type))
		ch.Stream().QueueWrite(t.lock, uintptr(t.context), uintptr(t.resource), 0, uint32(how), data)
		return nil
	}
	ch.enterLibrary(h, t)
	hr := dxvk.Write(t.context, t.resource, t.desc, c.Subresource, how, data)
	t.lock.Unlock()
	if hr.Failed() {
		return ch.Refuse(h, hr.Err())
	}
	return ch.Result(h, d3d.S_OK)
}

// isDynamicWrite picks out the maps that never wait for the GPU.
func isDynamicWrite(desc *layout.Resource, subresource uint32, how d3d.D3D11_MAP) bool {
	return desc.Kind == layout.Buffer && desc.Usage == d3d.D3D11_USAGE_DYNAMIC && subresource == 0 &&
		desc.CPUAccessFlags&d3d.D3D11_CPU_ACCESS_WRITE != 0 && (how == d3d.D3D11_MAP_WRITE_DISCARD || how == d3d.D3D11_MAP_WRITE_NO_OVERWRITE)
}

func (s *session) takeMapping(t target, subresource uint32) (m mapping, ok bool) {
	s.objects.with(uintptr(t.resource), func(st *state) {
		key := mappingKey{t.context, subresource}
		m, ok = st.mappings[key]
		delete(st.mappings, key)
	})
	return m, ok
}
