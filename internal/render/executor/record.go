package executor

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/renderer"
)

// recorder writes a context's commands to a trace, in an order in which one
// thread can execute them. Its methods do nothing on nil or once it has stopped.
type recorder struct {
	s       *Context
	running atomic.Bool
	// order is held from the execution of a call until it has been written.
	order sync.Mutex

	mu   sync.Mutex
	file *os.File
	w    *trace.Writer
	// unfinished says that commands have come since the last Finished record.
	unfinished bool
}

func (s *Context) startTrace(file *os.File) {
	if s.opts.Replay {
		s.startReplay(file)
		return
	}
	s.recorder = &recorder{s: s, file: file, w: trace.NewWriter(file, s.opts.WireVersion)}
	s.recorder.running.Store(true)
}

func (r *recorder) active() bool { return r != nil && r.running.Load() }

func (r *recorder) write(f func(w *trace.Writer) error) {
	r.mu.Lock()
	var err error
	if r.running.Load() {
		err = f(r.w)
	}
	r.mu.Unlock()
	if err != nil {
		r.stop(err)
	}
}

// stop completes the trace or, given a cause, abandons it.
func (r *recorder) stop(cause error) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.running.Swap(false) {
		return
	}
	if cause == nil {
		cause = r.w.Close()
	}
	ended := renderer.TraceEnded{Context: r.s.id}
	if err := errors.Join(cause, r.file.Close()); err != nil {
		ended.Error = err.Error()
	}
	r.s.send(&ended)
}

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
		r.order.Lock()
		defer r.order.Unlock()
		r.write(func(w *trace.Writer) error { return w.Memory(ch.written) })
		r.commands(cmd, nil)
		ch.written = nil
	default:
		if ch.inline {
			// This goroutine must not wait for a ring's call to end.
			r.commands(cmd, nil)
		} else {
			r.command(cmd, nil)
		}
	}
}

// recordCalls executes and records calls from the start of buf.
func (ch *Channel) recordCalls(buf []byte) (int, error) {
	r := ch.s.recorder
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
		if err != nil || h.Type.IsTransport() {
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
