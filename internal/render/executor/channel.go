package executor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
	"github.com/nereid-gpu/nereid/renderer"
)

// chunkSize is how much is copied out of shared memory at a time. It is a few
// hundred calls, which is enough to hide a cgo crossing and little enough to
// stay in the first-level cache.
const chunkSize = 16 << 10

// Channel executes the commands of one ring, or of the context channel. One
// goroutine at a time uses it.
type Channel struct {
	s *Context
	// ring is nil for the context channel.
	ring  *ring.Ring
	calls *dispatch.Stream
	reply replyWindow
	// workers has one for each API.
	workers []Worker
	// inline is set while the goroutine that handles attaches is the one here.
	inline bool

	// chunks has one buffer for the channel and one for a stream it executes.
	chunks [2][]byte
	depth  int
	// consumed is the bytes of the ring that are decoded but that head has not
	// passed, because their calls may still be queued.
	consumed int
	// passed is the bytes of the context channel's submit in hand that have been executed.
	passed int
	// restoring is set for the channel that rebuilds a saved context, which waits for no other.
	restoring bool
	// pinned are the blobs that queued calls may name, and pinnedAt is the
	// count of attaches and detaches that they were resolved at.
	pinned   []*Blob
	pinnedAt uint64
	waits    []transport.Seqno
	counted  uint64
	spans    uint64
	// written is what the last UNMAP copied, for a trace.
	written []byte
	// recorded is the bytes of the coming calls that are in the trace already.
	recorded int

	activity Activity
}

func (s *Context) newChannel(r *ring.Ring) *Channel {
	ch := &Channel{s: s, ring: r}
	for _, api := range s.apis {
		ch.workers = append(ch.workers, api.NewWorker(ch))
	}
	return ch
}

func (ch *Channel) forget() {
	for _, w := range ch.workers {
		w.Forget()
	}
}

func (ch *Channel) idle() bool { return slices.ContainsFunc(ch.workers, Worker.Idle) }

// queue offers the start of buf to each API's short way, which a trace would not see.
func (ch *Channel) queue(buf []byte) int {
	if ch.s.recorder.active() {
		return 0
	}
	for _, w := range ch.workers {
		if n := w.Queue(buf); n > 0 {
			return n
		}
	}
	return 0
}

// Count adds transport commands that a worker has queued to the context's count of calls.
func (ch *Channel) Count(commands int) { ch.counted += uint64(commands) }

// Wrote tells a trace which bytes the UNMAP in hand has copied.
func (ch *Channel) Wrote(data []byte) { ch.written = data }

func (ch *Channel) kind() transport.Channel {
	if ch.ring != nil {
		return transport.RingChannel
	}
	return transport.ContextChannel
}

// Span numbers, from 1, the run of commands in hand. The guest had published all of them before the
// first was executed.
func (ch *Channel) Span() uint64 { return ch.spans }

// CaughtUp reports whether the guest has published little more than the commands in hand.
func (ch *Channel) CaughtUp() bool { return ch.ring == nil || ch.ring.Backlog() <= 2*chunkSize }

// run executes all the commands in span.
func (ch *Channel) run(span ring.Span) error {
	if ch.spans++; ch.calls != nil && ch.depth == 0 {
		ch.calls.BeginSpan()
	}
	if ch.chunks[ch.depth] == nil {
		ch.chunks[ch.depth] = make([]byte, chunkSize)
	}
	for span.Len() > 0 {
		n, err := ch.step(span)
		if err != nil || n == 0 {
			return err
		}
		span = span.Skip(n)
	}
	return nil
}

// step executes and completes one chunk of span, or nothing if the context has ended.
func (ch *Channel) step(span ring.Span) (int, error) {
	g := &ch.s.gate
	if ch.depth > 0 {
		// Head cannot stop inside an executed stream. Being inside the gate twice
		// keeps the channel there while it waits, too.
		g.inside.Add(1)
	} else if !g.tryEnter() {
		ch.activity.Leave()
		g.enter()
	}
	defer g.leave()
	if ch.s.ended.Load() {
		return 0, nil
	}
	ch.s.Watchdog.Enter(&ch.activity)
	n, err := ch.runChunk(span)
	if err == nil {
		ch.FlushAndAdvance()
	}
	return n, err
}

// runChunk executes at least one command from the start of span.
func (ch *Channel) runChunk(span ring.Span) (int, error) {
	chunk := ch.chunks[ch.depth]
	head := chunk[:span.CopyTo(chunk[:transport.UpdateSizeV2])]
	h, err := transport.ParseHeader(head, span.Len())
	if err != nil {
		return 0, err
	}
	size, limit := int(h.Size), ch.s.limits.commandSize.Load()
	if h.Type == transport.TypeUpdate && uint64(size) <= limit+transport.UpdateSizeV2 {
		// The drivers' hosts bound an update's data, and textures come in powers of two.
		limit = max(limit, uint64(size))
	}
	if uint64(size) > limit {
		ch.s.limitReached(renderer.LimitCommandSize, uint64(size))
		return 0, fmt.Errorf("a command of %d bytes is over the limit of %d; raise --command-size", size, limit)
	}
	if whole, ok := span.Whole(size); ok && h.Type == transport.TypeUpdate && size > chunkSize/4 {
		// Nothing is decided by an update's data, so the library can read it
		// where the guest put it.
		err := ch.largeUpdate(h, head, whole)
		ch.pass(size)
		return size, err
	}
	if size > chunkSize {
		chunk = make([]byte, size)
		copy(chunk, head)
	}
	// A chunk that is no longer than the limit can hold no command that is over it.
	chunk = chunk[:min(uint64(len(chunk)), limit)]
	n := min(len(head), len(chunk))
	n += span.Skip(n).CopyTo(chunk[n:])
	if next, ok := span.Skip(n).Whole(chunkSize); ok {
		ch.Stream().Expect(next)
	}
	rest, err := ch.execute(chunk[:n])
	if size > chunkSize {
		// Queued calls point into the chunk, which nothing else keeps alive.
		ch.FlushAndAdvance()
		runtime.KeepAlive(chunk)
	}
	return n - len(rest), err
}

// StartsWhole reports whether b starts with a complete and well-framed command.
func StartsWhole(b []byte) bool {
	if len(b) < transport.HeaderSize {
		return false
	}
	size := uint64(binary.LittleEndian.Uint32(b[16:]))
	return size >= transport.HeaderSize && size%4 == 0 && size <= uint64(len(b))
}

// execute runs commands in private memory, up to the first that is not whole.
func (ch *Channel) execute(buf []byte) (rest []byte, err error) {
	for StartsWhole(buf) {
		n := ch.queue(buf)
		switch t := transport.Type(binary.LittleEndian.Uint32(buf)); {
		case n > 0:
		case t.IsTransport():
			n, err = ch.transport(buf)
		case ch.s.blocksOnPeers(t):
			n, err = ch.blockingCall(buf)
		default:
			n, err = ch.call(buf)
		}
		ch.pass(n)
		buf = buf[n:]
		if err != nil {
			if !errors.Is(err, dispatch.ErrMustWait) {
				return buf, err
			}
			if err := ch.awaitObject(); err != nil {
				return buf, err
			}
		}
		if ch.reply.written {
			ch.FlushAndAdvance()
		}
	}
	return buf, nil
}

// call executes one or more Direct3D calls from the start of buf.
func (ch *Channel) call(buf []byte) (int, error) {
	if ch.s.recorder.active() {
		return ch.recordCalls(buf)
	}
	return ch.Stream().Execute(buf, &ch.reply)
}

// Stream returns what queues and executes the channel's calls.
func (ch *Channel) Stream() *dispatch.Stream {
	if ch.calls == nil {
		ch.calls = ch.s.Table.NewStream()
	}
	return ch.calls
}

func (ch *Channel) pass(n int) {
	if ch.depth == 0 {
		ch.consumed += n
	}
}

// FlushAndAdvance runs the queued calls, then tells the guest that they are done.
// It comes before anything that can block.
func (ch *Channel) FlushAndAdvance() {
	if !ch.inline {
		ch.s.recorder.flush()
	}
	if ch.calls != nil {
		ch.calls.Flush()
		ch.counted += ch.calls.TakeCalls()
	}
	ch.unpin()
	ch.forget()
	if ch.counted != 0 {
		ch.s.Status.Calls.Add(ch.counted)
		ch.counted = 0
	}
	// Any call can drop the last reference to a resource, and the guest may spend the refund as soon
	// as head has moved.
	ch.s.ReportMemory()
	// A call that the end of the context cut short has not been executed.
	if ch.ring != nil && ch.consumed != 0 && !ch.s.ended.Load() {
		ch.ring.Advance(ch.consumed)
		if ch.reply.written {
			ch.ring.Answered()
		}
	}
	ch.passed += ch.consumed
	ch.consumed, ch.reply.written = 0, false
	if !ch.inline {
		ch.releaseDue()
	}
}

// rest ends a run of work. After an error head must not move, so this is not
// FlushAndAdvance.
func (ch *Channel) rest() {
	if ch.calls != nil {
		ch.calls.Flush()
		ch.calls.Close()
		ch.calls = nil
	}
	ch.unpin()
	ch.forget()
	ch.activity.Leave()
}

// largeUpdate executes an update whose data stays in shared memory.
func (ch *Channel) largeUpdate(h transport.Header, head, whole []byte) error {
	err := ch.offer(h, head, whole)
	for errors.Is(err, dispatch.ErrMustWait) {
		if err = ch.awaitObject(); err == nil {
			err = ch.offer(h, head, whole)
		}
	}
	if err != nil {
		return fmt.Errorf("%v: %w", h.Type, err)
	}
	ch.counted++
	ch.s.recorder.command(head, whole[len(head):])
	return nil
}
