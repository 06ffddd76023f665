package frontend

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

var _ vgpu.Device = (*Driver)(nil)

// Capsets lists the device's capability sets.
func (d *Driver) Capsets(ctx context.Context) ([]virtiogpu.CapsetInfo, error) {
	config, err := d.Config()
	if err != nil {
		return nil, err
	}
	var infos []virtiogpu.CapsetInfo
	for i := range config.NumCapsets {
		info, err := Query[virtiogpu.CapsetInfo](ctx, d,
			Request(virtiogpu.Header{Type: virtiogpu.CmdGetCapsetInfo}, virtiogpu.GetCapsetInfo{CapsetIndex: i}))
		if err != nil {
			return nil, err
		}
		infos = append(infos, info)
	}
	return infos, nil
}

// Capset implements vgpu.Device.
func (d *Driver) Capset(id uint32) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	infos, err := d.Capsets(ctx)
	if err != nil {
		return nil, err
	}
	for _, info := range infos {
		if info.CapsetID == id {
			request := Request(virtiogpu.Header{Type: virtiogpu.CmdGetCapset}, virtiogpu.GetCapset{CapsetID: id})
			return d.Send(ControlQueue, request, virtiogpu.HeaderSize+int(info.MaxSize)).Result(ctx)
		}
	}
	return nil, fmt.Errorf("the device lacks capset %d", id)
}

// Context is one rendering context. It implements vgpu.Context.
type Context struct {
	driver    *Driver
	epoch     *epoch
	id        uint32
	timelines int
}

// NewContext implements vgpu.Device. The result is a *Context.
func (d *Driver) NewContext(capset uint32, timelines int, name string) (vgpu.Context, error) {
	if timelines > virtiogpu.MaxTimelines {
		return nil, fmt.Errorf("a context has %d timelines at most, not %d", virtiogpu.MaxTimelines, timelines)
	}
	c := &Context{driver: d, epoch: d.epoch.Load(), id: d.NewContextID(), timelines: timelines}
	create := virtiogpu.CtxCreate{ContextInit: capset}
	create.NameLen = uint32(copy(create.Name[:], name))
	if err := c.do(Request(c.header(virtiogpu.CmdCtxCreate), create)); err != nil {
		return nil, err
	}
	return c, nil
}

// ID returns the virtio context id.
func (c *Context) ID() uint32 { return c.id }

func (c *Context) header(t virtiogpu.Type) virtiogpu.Header {
	return virtiogpu.Header{Type: t, CtxID: c.id}
}

// send uses the context's own epoch, so that after a reset it fails rather than
// hit another context that has its id.
func (c *Context) send(request []byte) *Call {
	return c.epoch.queues[ControlQueue].send(request, virtiogpu.HeaderSize+virtiogpu.Size[virtiogpu.MapInfo](), nil)
}

// do sends the requests together and waits for them all.
func (c *Context) do(requests ...[]byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	calls := make([]*Call, len(requests))
	for i, r := range requests {
		calls[i] = c.send(r)
	}
	var first error
	for _, call := range calls {
		if _, err := call.Result(ctx); first == nil {
			first = err
		}
	}
	return first
}

func (c *Context) submit(h virtiogpu.Header, payload []byte) (*Call, error) {
	call := c.send(Request(h, virtiogpu.Submit3D{Size: uint32(len(payload))}, payload...))
	select {
	case <-call.done:
		return call, call.err
	default:
		return call, nil
	}
}

// Submit implements vgpu.Context.
func (c *Context) Submit(payload []byte) error {
	_, err := c.submit(c.header(virtiogpu.CmdSubmit3D), payload)
	return err
}

// SubmitFenced implements vgpu.Context.
func (c *Context) SubmitFenced(timeline int, payload []byte) (vgpu.Fence, error) {
	if timeline < 0 || timeline >= max(c.timelines, 1) {
		return nil, fmt.Errorf("context %d has no timeline %d", c.id, timeline)
	}
	h := c.driver.Fenced(c.header(virtiogpu.CmdSubmit3D))
	h.Flags |= virtiogpu.FlagInfoRingIdx
	h.RingIdx = uint8(timeline)
	call, err := c.submit(h, payload)
	if err != nil {
		return nil, err
	}
	return fence{call}, nil
}

type fence struct{ call *Call }

// Wait implements vgpu.Fence. As in a guest, an error reply signals a fence too.
func (f fence) Wait(ctx context.Context) error {
	_, err := f.call.Wait(ctx)
	return err
}

// Scanout implements vgpu.Context.
func (c *Context) Scanout(b vgpu.Blob, fb vgpu.Framebuffer) error {
	rect := virtiogpu.Rect{Width: fb.Width, Height: fb.Height}
	return c.do(
		Request(virtiogpu.Header{Type: virtiogpu.CmdSetScanoutBlob}, virtiogpu.SetScanoutBlob{
			Rect: rect, ResourceID: b.ID(), Width: fb.Width, Height: fb.Height, Format: uint32(fb.Format),
			Strides: [4]uint32{fb.Stride}, Offsets: [4]uint32{fb.Offset},
		}),
		Request(virtiogpu.Header{Type: virtiogpu.CmdResourceFlush}, virtiogpu.ResourceFlush{Rect: rect, ResourceID: b.ID()}))
}

// Close implements vgpu.Context.
func (c *Context) Close() error {
	return c.do(virtiogpu.Append(nil, c.header(virtiogpu.CmdCtxDestroy)))
}

// resource is a blob resource and the holders that keep it alive.
type resource struct {
	id      uint32
	mapped  span
	holders map[uint32]int // by context
}

type resourceTable struct {
	mu   sync.Mutex
	byID map[uint32]*resource
}

// blob is one holder's reference. It implements vgpu.Blob.
type blob struct {
	context  *Context
	resource *resource
	closed   bool // guarded by the table's lock
}

func (c *Context) about(t virtiogpu.Type, id uint32) []byte {
	return Request(c.header(t), virtiogpu.Resource{ResourceID: id})
}

// CreateShared implements vgpu.Context.
func (c *Context) CreateShared(size uint64) (vgpu.Blob, error) {
	mapped, ok := c.epoch.window.take(roundUp(size, PageSize))
	if !ok {
		return nil, fmt.Errorf("the host-visible window has no room for %d bytes", size)
	}
	b, err := c.create(virtiogpu.ResourceCreateBlob{BlobFlags: virtiogpu.BlobFlagMappable, Size: size}, mapped)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// ClaimExport implements vgpu.Context.
func (c *Context) ClaimExport(blobID, size uint64) (vgpu.Blob, error) {
	size = roundUp(size, PageSize)
	flags := virtiogpu.BlobFlagMappable | virtiogpu.BlobFlagShareable
	b, err := c.create(virtiogpu.ResourceCreateBlob{BlobFlags: flags, BlobID: blobID, Size: size}, span{})
	if err != nil {
		return nil, err
	}
	// A texture in GPU memory cannot be mapped, and is of use even so.
	if mapped, ok := c.epoch.window.take(size); ok {
		if c.do(mapRequest(b.resource.id, mapped)) == nil {
			b.resource.mapped = mapped
		} else {
			c.epoch.window.give(mapped)
		}
	}
	return b, nil
}

func mapRequest(id uint32, at span) []byte {
	return Request(virtiogpu.Header{Type: virtiogpu.CmdResourceMapBlob}, virtiogpu.ResourceMapBlob{ResourceID: id, Offset: at.offset})
}

// create sends the commands in Linux's order: create, map, attach.
func (c *Context) create(create virtiogpu.ResourceCreateBlob, mapped span) (*blob, error) {
	r := &resource{id: c.epoch.resourceID.Add(1), mapped: mapped, holders: map[uint32]int{c.id: 1}}
	create.ResourceID, create.BlobMem = r.id, virtiogpu.BlobMemHost3D
	requests := [][]byte{Request(c.header(virtiogpu.CmdResourceCreateBlob), create)}
	if mapped.size > 0 {
		requests = append(requests, mapRequest(r.id, mapped))
	}
	if err := c.do(append(requests, c.about(virtiogpu.CmdCtxAttachResource, r.id))...); err != nil {
		_ = c.do(c.about(virtiogpu.CmdResourceUnref, r.id)) // fails if it was never made
		c.epoch.window.give(mapped)
		return nil, err
	}
	table := &c.epoch.resources
	table.mu.Lock()
	defer table.mu.Unlock()
	if table.byID == nil {
		table.byID = map[uint32]*resource{}
	}
	table.byID[r.id] = r
	return &blob{context: c, resource: r}, nil
}

// Import implements vgpu.Context.
func (c *Context) Import(h vgpu.Handle) (vgpu.Blob, error) {
	table := &c.epoch.resources
	table.mu.Lock()
	defer table.mu.Unlock()
	r := table.byID[h.ID]
	if r == nil {
		return nil, fmt.Errorf("there is no blob %d", h.ID)
	}
	if r.holders[c.id] == 0 {
		if err := c.do(c.about(virtiogpu.CmdCtxAttachResource, r.id)); err != nil {
			return nil, err
		}
	}
	r.holders[c.id]++
	return &blob{context: c, resource: r}, nil
}

func (b *blob) ID() uint32 { return b.resource.id }

func (b *blob) Share() (vgpu.Handle, error) { return vgpu.Handle{ID: b.resource.id}, nil }

func (b *blob) Bytes() []byte {
	m := b.resource.mapped
	if m.size == 0 {
		return nil
	}
	return b.context.driver.Window()[m.offset:m.end():m.end()]
}

func (b *blob) Close() error {
	c, r := b.context, b.resource
	table := &c.epoch.resources
	table.mu.Lock()
	defer table.mu.Unlock()
	if b.closed {
		return errors.New("the blob is closed already")
	}
	b.closed = true
	if r.holders[c.id]--; r.holders[c.id] > 0 {
		return nil
	}
	delete(r.holders, c.id)
	requests := [][]byte{c.about(virtiogpu.CmdCtxDetachResource, r.id)}
	if len(r.holders) == 0 {
		delete(table.byID, r.id)
		if r.mapped.size > 0 {
			defer c.epoch.window.give(r.mapped)
			requests = append(requests, c.about(virtiogpu.CmdResourceUnmapBlob, r.id))
		}
		requests = append(requests, c.about(virtiogpu.CmdResourceUnref, r.id))
	}
	return c.do(requests...)
}
