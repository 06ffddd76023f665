package d3d12

import (
	"hash/maphash"

	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/exported"
	"github.com/nereid-gpu/nereid/renderer"
)

// A guest writes a shared heap with no command. So before the GPU may read one, a trace gets each
// piece that has changed, as the data of an UNMAP that names no resource. Its subresource is the
// heap's number, and the start of its written range is the piece's offset.

const tracedPiece = 16 << 10

var (
	pieceSeed = maphash.MakeSeed()
	zeroPiece = maphash.Bytes(pieceSeed, make([]byte, tracedPiece))
)

func (s *session) recordHeaps() {
	g := s.opened.Load()
	if g == nil {
		return
	}
	for _, h := range g.shared.all() {
		if h.tryHold() {
			h.record()
			h.drop()
		}
	}
}

func (h *heap) record() {
	h.tracing.Lock()
	defer h.tracing.Unlock()
	piece := make([]byte, tracedPiece)
	for i, at := 0, 0; at < len(h.pages); i, at = i+1, at+tracedPiece {
		if i == len(h.traced) {
			h.traced = append(h.traced, zeroPiece)
		}
		data := piece[:copy(piece, h.pages[at:])] // the guest may be writing it now
		if sum := maphash.Bytes(pieceSeed, data); sum != h.traced[i] {
			h.traced[i] = sum
			h.gpu.s.RecordMemory(transport.Append(nil, 0, 0, transport.Unmap{Subresource: h.number, WrittenBegin: uint64(at), WrittenEnd: uint64(at + len(data))}), data)
		}
	}
}

func (ch *channel) replayHeap(c transport.Unmap) error {
	_, data, err := ch.Window(c.BlobID, c.BlobOffset, c.ByteSize)
	if err != nil {
		return err
	}
	h, ok := ch.s.opened.Load().shared.find(c.Subresource)
	if !ok || c.WrittenBegin > uint64(len(h.pages)) || !h.tryHold() {
		return invalid("heap %d has no offset %d", c.Subresource, c.WrittenBegin)
	}
	defer h.drop()
	copy(h.pages[c.WrittenBegin:], data)
	return nil
}

// FrameEnded shows a replay the exported textures that have changed.
func (s *session) FrameEnded() {
	g := s.opened.Load()
	if g == nil || !s.Replaying() {
		return
	}
	g.finish()
	g.twins.mu.Lock()
	defer g.twins.mu.Unlock()
	for t := range g.twins.exported {
		if format := exported.DisplayFormat(t.shape.Format); t.changed && format != 0 {
			texture := renderer.Texture{Width: t.shape.Width, Height: t.shape.Height, Format: format, Stride: t.rows.Stride}
			s.ShowPicture(trace.PictureFrame, texture, t.mapped[:t.rows.CountOffset()])
		}
		t.changed = false
	}
}
