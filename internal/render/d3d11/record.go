package d3d11

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/renderer"
)

var (
	opSignal               = new(msg.ID3D11DeviceContext4_Signal).Op()
	opFlush1               = new(msg.ID3D11DeviceContext3_Flush1).Op()
	opEnqueueSetEvent      = new(msg.IDXGIDevice2_EnqueueSetEvent).Op()
	opSetEventOnCompletion = new(msg.ID3D11Fence_SetEventOnCompletion).Op()
	opAcquireSync          = new(msg.IDXGIKeyedMutex_AcquireSync).Op()
)

// recorder writes a context's commands to a trace, in an order in which one
// thread can execute them. Its methods do nothing on nil or once it has stopped.
type recorder struct {
	s       *session
	running atomic.Bool
	// order is held from the execution of a call until it has been written.
	order sync.Mutex

	mu   sync.Mutex
	file *os.File
	w    *trace.Writer
	// unfinished says that commands have come since the last Finished record.
	unfinished bool
}

func (s *session) startTrace(file *os.File) {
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
func (ch *channel) recordTransport(h transport.Header, cmd []byte) {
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
func (ch *channel) recordCalls(buf []byte) (int, error) {
	r := ch.s.recorder
	if ch.ring == nil || ch.s.rings.Len() > 1 {
		// A call may have to wait for another ring's, so its place in the trace
		// is known only when it has run.
		h, cmd, _, err := transport.Next(buf)
		if err != nil {
			return 0, err
		}
		if !blocksOnPeers(h.Type) {
			r.order.Lock()
			defer r.order.Unlock()
		}
		n, err := ch.stream().Execute(cmd, &ch.reply)
		if n > 0 {
			r.commands(cmd, nil)
		}
		return n, err
	}
	run := callRun(buf)
	r.command(run, nil)
	r.flush()
	for done := 0; done < len(run); {
		n, err := ch.stream().Execute(run[done:], &ch.reply)
		if errors.Is(err, dispatch.ErrMustWait) {
			err = ch.awaitObject()
		}
		if done += n; err != nil {
			return done, err
		}
	}
	return len(run), nil
}

func endsFrame(t transport.Type) bool {
	return t == opSignal || t == opFlush1 || t == opEnqueueSetEvent
}

// blocksOnPeers picks out the calls that may wait for another ring's, and so
// must not hold it up.
func blocksOnPeers(t transport.Type) bool {
	return t == opSetEventOnCompletion || t == opAcquireSync
}

// callRun gives the calls at the start of buf, up to one that is answered or
// that ends a frame.
func callRun(buf []byte) []byte {
	rest := buf
	for {
		h, _, next, err := transport.Next(rest)
		if err != nil || h.Type.IsTransport() {
			break
		}
		if rest = next; h.WantsReply() || endsFrame(h.Type) {
			break
		}
	}
	return buf[:len(buf)-len(rest)]
}

func (ch *channel) watchImport(id d3d.ID) {
	if o, ptr, err := ch.calls.Lookup(id, d3d.ID3D11Texture2D); err == nil {
		if d, err := ch.s.deviceOf(o); err == nil {
			ch.s.watched.add(id, d, com.Object(ptr))
		}
	}
}

// recordImports records the textures that other contexts have drawn into. It
// runs at the end of a frame, when the guest still holds their producers off.
func (s *session) recordImports() {
	if !s.recorder.active() || s.watched.count.Load() == 0 {
		return
	}
	s.watched.changed(func(id d3d.ID, p picture) {
		s.recorder.write(func(w *trace.Writer) error { return w.Texture(uint64(id), p.stride, p.pixels) })
	})
	s.recorder.write(func(w *trace.Writer) error { return w.Mark(trace.Boundary) })
}

// frameEnded comes after each signal that a guest can wait for.
func (s *session) frameEnded() {
	s.recordImports()
	s.replay.frameEnded()
}
