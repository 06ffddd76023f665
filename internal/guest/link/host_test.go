package link

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// fakeHost is a device with one context and one ring. It executes only when it is notified, and
// is IDLE otherwise, so a lost notification hangs the link.
type fakeHost struct {
	vgpu.Context
	t       *testing.T
	version uint32

	mu     sync.Mutex
	asleep bool // It ignores notifications.
	blobs  [][]byte
	open   int
	ring   []byte
	size   uint32
	reply  []byte
	// steps names every virtio and transport command, and received holds all other commands.
	steps    []string
	received [][]byte
}

type fakeBlob struct {
	vgpu.Blob
	host *fakeHost
	id   uint32
	mem  []byte
}

func (b fakeBlob) ID() uint32    { return b.id }
func (b fakeBlob) Bytes() []byte { return b.mem }

func (b fakeBlob) Close() error {
	b.host.mu.Lock()
	defer b.host.mu.Unlock()
	b.host.blobs[b.id] = nil
	b.host.open--
	return nil
}

type doneFence struct{}

func (doneFence) Wait(context.Context) error { return nil }

func (h *fakeHost) Capset(uint32) ([]byte, error) {
	return capset.NeptuneCaps{WireVersion: h.version}.Set().Data, nil
}

func (h *fakeHost) NewContext(uint32, int, string) (vgpu.Context, error) { return h, nil }
func (h *fakeHost) Close() error                                         { return nil }

func (h *fakeHost) CreateShared(size uint64) (vgpu.Blob, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.steps, h.blobs = append(h.steps, "blob"), append(h.blobs, make([]byte, size))
	h.open++
	return fakeBlob{host: h, id: uint32(len(h.blobs) - 1), mem: h.blobs[len(h.blobs)-1]}, nil
}

func (h *fakeHost) SubmitFenced(_ int, payload []byte) (vgpu.Fence, error) {
	return doneFence{}, h.Submit(payload)
}

func (h *fakeHost) Submit(payload []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.execute(payload)
	return nil
}

func decode[B transport.Body](h *fakeHost, cmd []byte) B {
	body, err := transport.Decode[B](cmd)
	if err != nil {
		h.t.Error(err)
	}
	return body
}

func (h *fakeHost) window(w transport.Window) []byte {
	return h.blobs[w.ResourceID][w.Offset:][:w.Size]
}

func (h *fakeHost) execute(stream []byte) {
	for len(stream) > 0 {
		header, cmd, rest, err := transport.Next(stream)
		if err != nil {
			h.t.Error(err)
			return
		}
		if stream = rest; header.Type.IsTransport() && header.Type != transport.TypeRingNotify {
			h.steps = append(h.steps, header.Type.String())
		}
		switch header.Type {
		case transport.TypeRingCreate:
			create := decode[transport.RingCreate](h, cmd)
			h.ring, h.size = h.blobs[create.ResourceID], create.BufferSize
			transport.Word32(h.ring, transport.RingStatusOffset).Store(transport.StatusIdle)
		case transport.TypeRingNotify:
			h.consume()
		case transport.TypeSetReplyStream:
			h.reply = h.window(transport.Window(decode[transport.SetReplyStream](h, cmd)))
		case transport.TypeExecuteStream:
			h.execute(h.window(transport.Window(decode[transport.ExecuteStream](h, cmd))))
		default:
			if !header.Type.IsTransport() {
				h.received = append(h.received, bytes.Clone(cmd))
			}
			if header.WantsReply() {
				// The result echoes the object.
				transport.AppendReply(h.reply[:0], header.Type, uint32(header.ObjectID), transport.Result{})
			}
		}
	}
}

func (h *fakeHost) consume() {
	if h.asleep {
		return
	}
	head, tail := transport.Word32(h.ring, transport.RingHeadOffset), transport.Word32(h.ring, transport.RingTailOffset).Load()
	buffer, at, pending := h.ring[transport.RingBufferOffset:][:h.size], head.Load()%h.size, tail-head.Load()
	if pending > h.size {
		h.t.Errorf("tail is %d bytes ahead of head", pending)
		return
	}
	first := min(pending, h.size-at)
	h.execute(slices.Concat(buffer[at:at+first], buffer[:pending-first]))
	head.Store(tail)
}

func (h *fakeHost) sleep(asleep bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.asleep = asleep
	h.consume()
}
