package executor

import (
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// flush comes before the library is called, so that the trace of a crash holds
// the call that caused it.
func (r *recorder) flush() {
	if r.active() {
		r.write((*trace.Writer).Flush)
	}
}

// command records one command that has been executed, given in two pieces.
func (r *recorder) command(head, rest []byte) {
	if r.active() {
		r.order.Lock()
		defer r.order.Unlock()
		r.commands(head, rest)
	}
}

func (r *recorder) commands(head, rest []byte) {
	r.write(func(w *trace.Writer) error {
		r.unfinished = true
		return w.Commands(head, rest)
	})
}

// release records a COM_RELEASE when it takes effect, without its wait list.
func (r *recorder) release(id d3d.ID) {
	if r.active() {
		r.command(transport.AppendRelease(nil, uint64(id)), nil)
	}
}

// finished records that the guest is about to hear of the GPU's progress.
func (r *recorder) finished() {
	if r.active() {
		r.write(func(w *trace.Writer) error {
			if !r.unfinished {
				return nil
			}
			r.unfinished = false
			return w.Mark(trace.Finished)
		})
	}
}

// recordTransport records a transport command that has been executed.
func (ch *Channel) recordTransport(h transport.Header, cmd []byte) {
	r := ch.s.recorder
	switch h.Type {
	case transport.TypeRelease, transport.TypeExecuteStream, transport.TypeRingNotify:
		// The first two are recorded by what they do, and the last does nothing.
	case transport.TypeUnmap:
		ch.s.RecordMemory(cmd, ch.written)
		ch.written = nil
	default:
		if ch.inline {
			r.post(cmd)
		} else {
			r.command(cmd, nil)
		}
	}
}

// recordCalls executes and records calls from the start of buf.
func (ch *Channel) recordCalls(buf []byte) (int, error) {
	r := ch.s.recorder
	if before := ch.s.routes.BeforeRecording[transport.HeaderOf(buf).Type]; before != nil && ch.recorded == 0 {
		before()
	}
	if ch.recorded == 0 && (ch.ring == nil || ch.s.Rings.Len() > 1) {
		// A call may have to wait for another ring's, so its place in the trace
		// is known only when it has run.
		h, cmd, _, err := transport.Next(buf)
		if err != nil {
			return 0, err
		}
		if !ch.s.blocksOnPeers(h.Type) {
			r.order.Lock()
			defer r.order.Unlock()
		}
		n, err := ch.Stream().Execute(cmd, &ch.reply)
		if n > 0 {
			r.commands(cmd, nil)
		}
		return n, err
	}
	if ch.recorded == 0 {
		run := ch.s.callRun(buf)
		r.command(run, nil)
		r.flush()
		ch.recorded = len(run)
	}
	n, err := ch.Stream().Execute(buf[:ch.recorded], &ch.reply)
	ch.recorded -= n
	return n, err
}

func (s *Context) blocksOnPeers(t transport.Type) bool { return slices.Contains(s.routes.Blocking, t) }

// callRun gives the calls at the start of buf, up to one that is answered or
// that ends a frame.
func (s *Context) callRun(buf []byte) []byte {
	rest := buf
	for {
		h, _, next, err := transport.Next(rest)
		if err != nil || h.Type.IsTransport() || len(rest) < len(buf) && s.routes.BeforeRecording[h.Type] != nil {
			break
		}
		if rest = next; h.WantsReply() || slices.Contains(s.routes.FrameEnds, h.Type) {
			break
		}
	}
	return buf[:len(buf)-len(rest)]
}

// Recording reports whether the context's commands are being written to a trace.
func (s *Context) Recording() bool { return s.recorder.active() }

// RecordMemory writes an UNMAP and the bytes that it copies.
func (s *Context) RecordMemory(unmap, data []byte) {
	r := s.recorder
	r.order.Lock()
	defer r.order.Unlock()
	r.write(func(w *trace.Writer) error { return w.Memory(data) })
	r.commands(unmap, nil)
}

// RecordFinished notes in a trace that the guest is about to hear of the GPU's progress.
func (s *Context) RecordFinished() { s.recorder.finished() }

// RecordTexture writes what another context has drawn into a texture that this one has opened.
func (s *Context) RecordTexture(id d3d.ID, stride uint32, pixels []byte) {
	s.recorder.write(func(w *trace.Writer) error { return w.Texture(uint64(id), stride, pixels) })
}

// RecordBoundary ends the textures of one frame.
func (s *Context) RecordBoundary() {
	s.recorder.write(func(w *trace.Writer) error { return w.Mark(trace.Boundary) })
}
