package triton

import (
	"context"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// This file carries the Neptune client in the Windows driver's order: sequences
// D (open), E (flip) and F (close).

const (
	capsetVirgl   = 2
	capsetNeptune = 7
)

// Capset implements vgpu.Device.
func (k *kernel) Capset(id uint32) ([]byte, error) {
	request := frontend.Request(plain(gpu.CmdGetCapset, 0), gpu.GetCapset{CapsetID: id})
	k.wait(request) // the probe
	return k.wait(request), k.failure()
}

// A program is one Direct3D device. It has two guest devices, each of which
// reserves the ids of a Neptune context and of its virgl twin.
type program struct {
	*kernel
	transport, sharing [2]uint32
	shares             bool // the second pair was created
}

// NewContext implements vgpu.Device.
func (k *kernel) NewContext(uint32, int, string) (vgpu.Context, error) {
	p := &program{kernel: k}
	p.transport = [2]uint32{k.take(k.contexts), k.take(k.contexts)}
	p.sharing = [2]uint32{k.take(k.contexts), k.take(k.contexts)}
	p.createPair(p.transport, "neptune-win32")
	return p, k.failure()
}

func (p *program) createPair(pair [2]uint32, name string) {
	p.createContext(pair[0], capsetNeptune, name)
	p.createContext(pair[1], capsetVirgl, "virgl-shadow-win32")
}

func (p *program) startSharing() {
	if !p.shares {
		p.shares = true
		p.createPair(p.sharing, "")
	}
}

// A blob is one program's hold on a resource.
type blob struct {
	*kernel
	id       uint32
	attached []uint32
	offset   uint64
	bytes    []byte // nil unless it is mapped
}

func (p *program) hold(id uint32, contexts ...uint32) *blob {
	for _, ctx := range contexts {
		p.post(p.about(gpu.CmdCtxAttachResource, ctx, id))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holders[id]++
	return &blob{kernel: p.kernel, id: id, attached: contexts}
}

func (p *program) createBlob(flags uint32, blobID, size uint64, attachTo uint32) *blob {
	id := p.take(p.resources)
	p.wait(frontend.Request(p.fenced(gpu.CmdResourceCreateBlob, p.transport[0]), gpu.ResourceCreateBlob{
		ResourceID: id, BlobMem: gpu.BlobMemHost3D, BlobFlags: flags, BlobID: blobID, Size: size,
	}))
	return p.hold(id, attachTo)
}

// CreateShared implements vgpu.Context.
func (p *program) CreateShared(size uint64) (vgpu.Blob, error) {
	b := p.createBlob(gpu.BlobFlagMappable, 0, size, p.transport[0])
	b.offset = p.place(size)
	p.wait(frontend.Request(p.fenced(gpu.CmdResourceMapBlob, p.transport[0]), gpu.ResourceMapBlob{ResourceID: b.id, Offset: b.offset}))
	b.bytes = p.driver.Window()[b.offset:][:size:size]
	return b, p.failure()
}

// ClaimExport implements vgpu.Context.
func (p *program) ClaimExport(blobID, size uint64) (vgpu.Blob, error) {
	p.startSharing()
	return p.createBlob(gpu.BlobFlagShareable, blobID, size, p.sharing[0]), p.failure()
}

// Import implements vgpu.Context. It does not wait for the attachments.
func (p *program) Import(h vgpu.Handle) (vgpu.Blob, error) {
	p.startSharing()
	return p.hold(h.ID, p.sharing[0], p.transport[0]), p.failure()
}

// Submit implements vgpu.Context.
func (p *program) Submit(payload []byte) error {
	return p.submit(0, payload).Wait(p.ctx)
}

// SubmitFenced implements vgpu.Context.
func (p *program) SubmitFenced(timeline int, payload []byte) (vgpu.Fence, error) {
	return p.submit(timeline, payload), nil
}

func (p *program) submit(timeline int, payload []byte) fence {
	h := p.fenced(gpu.CmdSubmit3D, p.transport[0])
	h.Flags, h.RingIdx = h.Flags|gpu.FlagInfoRingIdx, uint8(timeline)
	return fence{p.send(frontend.Request(h, gpu.Submit3D{Size: uint32(len(payload))}, payload...))}
}

type fence struct{ call *frontend.Call }

// Wait implements vgpu.Fence.
func (f fence) Wait(ctx context.Context) error {
	_, err := f.call.Result(ctx)
	return err
}

// Scanout implements vgpu.Context. It waits for neither of its commands.
func (p *program) Scanout(b vgpu.Blob, fb vgpu.Framebuffer) error {
	all := gpu.Rect{Width: fb.Width, Height: fb.Height}
	p.post(frontend.Request(plain(gpu.CmdSetScanoutBlob, 0), gpu.SetScanoutBlob{
		Rect: all, ResourceID: b.ID(), Width: fb.Width, Height: fb.Height, Format: uint32(fb.Format),
		Strides: [4]uint32{fb.Stride}, Offsets: [4]uint32{fb.Offset},
	}), flush(b.ID(), all))
	return p.failure()
}

// Close implements vgpu.Context. It destroys all four contexts, created or not.
func (p *program) Close() error {
	p.destroyContexts(p.sharing)
	p.destroyContexts(p.transport)
	return p.failure()
}

// ID implements vgpu.Blob.
func (b *blob) ID() uint32 { return b.id }

// Bytes implements vgpu.Blob.
func (b *blob) Bytes() []byte { return b.bytes }

// Share implements vgpu.Blob.
func (b *blob) Share() (vgpu.Handle, error) { return vgpu.Handle{ID: b.id}, nil }

// Close implements vgpu.Blob. Every other blob is freed while still mapped.
func (b *blob) Close() error {
	if b.bytes != nil && b.id%2 == 0 {
		b.post(b.about(gpu.CmdResourceUnmapBlob, 0, b.id))
	}
	for _, ctx := range b.attached {
		b.post(b.about(gpu.CmdCtxDetachResource, ctx, b.id))
	}
	b.mu.Lock()
	b.holders[b.id]--
	last := b.holders[b.id] == 0
	b.mu.Unlock()
	if !last {
		return b.failure()
	}
	// The place is free as soon as the command is sent, and the id once it is answered.
	unref := b.send(b.about(gpu.CmdResourceUnref, 0, b.id))
	if b.bytes != nil {
		b.mu.Lock()
		delete(b.places, b.offset)
		b.mu.Unlock()
	}
	b.fail(fence{unref}.Wait(b.ctx))
	b.give(b.resources, b.id)
	return b.failure()
}
