package d3d11

import (
	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/sys/bulk"
	"github.com/nereid-gpu/nereid/internal/sys/prefetch"
)

// Direct3D does not tell a driver which bytes of a mapped buffer were written, so each UNMAP of a
// dynamic buffer names all of it. But a copy that is taken after a span of commands was published
// already holds what was appended for each UNMAP in that span. The later ones are skipped.

// smallBuffer is the size up to which a copy costs no more than remembering it.
const smallBuffer = 1 << 10

// bufferCopy identifies a copy from a guest's slot into a dynamic buffer.
type bufferCopy struct {
	span, context, buffer uint64
	blob, offset          uint32
	size                  int
}

// recentCopies has the last copy into each of a few buffers.
type recentCopies [8]bufferCopy

func (r *recentCopies) of(buffer uint64) *bufferCopy { return &r[buffer%uint64(len(r))] }

// forget is for a buffer that is written in some other way.
func (r *recentCopies) forget(buffer uint64) {
	if last := r.of(buffer); last.buffer == buffer {
		*last = bufferCopy{}
	}
}

// isDynamicWrite picks out the maps that never wait for the GPU.
func isDynamicWrite(desc *layout.Resource, subresource uint32, how d3d.D3D11_MAP) bool {
	return desc.Kind == layout.Buffer && desc.Usage == d3d.D3D11_USAGE_DYNAMIC && subresource == 0 &&
		desc.CPUAccessFlags&d3d.D3D11_CPU_ACCESS_WRITE != 0 && (how == d3d.D3D11_MAP_WRITE_DISCARD || how == d3d.D3D11_MAP_WRITE_NO_OVERWRITE)
}

type unmapOutcome uint8

const (
	unmapLeft unmapOutcome = iota
	unmapQueued
	// unmapInRun is queued on a deferred context, with its data in channel.written. The caller must go
	// on with queueDeferred, which tells the journal.
	unmapInRun
)

// queueUnmap is the short way for the UNMAP of a dynamic buffer, which may come between any two
// draws. For any other, and for nil, it does nothing.
func (ch *channel) queueUnmap(c *transport.Unmap) unmapOutcome {
	if c == nil || c.ContextID == 0 || c.ContextID != ch.context.id && ch.lookUpContext(c.ContextID) != nil {
		return unmapLeft
	}
	context, how := &ch.context, d3d.D3D11_MAP(c.Access.MapType())
	b, o := ch.KnownBlob(c.BlobID), ch.Stream().Find(d3d.ID(c.ResourceID), d3d.ID3D11Buffer)
	if b == nil || o == nil || o.Info.Device != context.device || !isDynamicWrite(&o.Info.Resource, c.Subresource, how) {
		return unmapLeft
	}
	room, _ := b.From(c.BlobOffset)
	size := min(c.ByteSize, uint64(o.Info.Resource.Width))
	if size == 0 || size > uint64(len(room)) {
		return unmapLeft
	}
	if o.Info.Resource.Width > smallBuffer || size < uint64(o.Info.Resource.Width) {
		if len(ch.written) > 0 { // it would reach the journal before the run that it is in
			return unmapLeft
		}
		ch.writeDynamic(target{&o.Info.Resource, com.Object(o.Ptr()), context.object, context.lock, context.recorder, o}, c, how, room[:size])
		return unmapQueued
	}
	prefetch.ForWrite(room) // it is in the cache of the guest's core
	outcome := unmapQueued
	if context.recorder != nil {
		outcome, c.ByteSize, ch.written = unmapInRun, size, append(ch.written, room[:size]...)
	}
	ch.Stream().SetOp(uint32(transport.TypeUnmap))
	ch.Stream().QueueWrite(context.lock, uintptr(context.object), o.Ptr(), 0, uint32(how), room[:size])
	return outcome
}

// writeDynamic carries out an UNMAP that isDynamicWrite, and that nobody waits for.
func (ch *channel) writeDynamic(t target, c *transport.Unmap, how d3d.D3D11_MAP, data []byte) {
	// While a trace is written, Queue does not see the commands that make a copy stale.
	this, last := bufferCopy{ch.Span(), c.ContextID, c.ResourceID, c.BlobID, c.BlobOffset, len(data)}, ch.copies.of(c.ResourceID)
	if how == d3d.D3D11_MAP_WRITE_NO_OVERWRITE && this == *last && !ch.s.Recording() {
		return
	}
	if *last = this; t.recorder != nil {
		ch.s.history.recordWrite(t, 0, how, data)
	}
	if !bulk.Pays(len(data)) && !dxvk.Bindable(t.desc) {
		ch.Stream().SetOp(uint32(transport.TypeUnmap))
		ch.Stream().QueueWrite(t.lock, uintptr(t.context), uintptr(t.resource), 0, uint32(how), data)
		return
	}
	ch.enterLibrary(transport.TypeUnmap, t)
	defer t.lock.Unlock()
	if m, hr := dxvk.Map(t.context, t.resource, t.desc, 0, how, 0); !hr.Failed() {
		if how == d3d.D3D11_MAP_WRITE_DISCARD {
			bulk.CopyRefilled(m.Data, data)
			// A discard gives memory that may hold what another program left in it.
			clear(m.Data[len(data):])
		} else {
			bulk.Copy(m.Data, data)
		}
		dxvk.Unmap(t.context, t.resource, 0)
	}
}
