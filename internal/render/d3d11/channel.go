package d3d11

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
	"github.com/nereid-gpu/nereid/renderer"
)

// chunkSize is how much is copied out of shared memory at a time. It is a few
// hundred calls, which is enough to hide a cgo crossing and little enough to
// stay in the first-level cache.
const chunkSize = 16 << 10

// channel executes the commands of one ring, or of the context channel. One
// goroutine at a time uses it.
type channel struct {
	s *session
	// ring is nil for the context channel.
	ring  *ring.Ring
	calls *dispatch.Stream
	reply replyWindow
	// inline is set while the goroutine that handles attaches is the one here.
	inline bool

	// chunks has one buffer for the channel and one for a stream it executes.
	chunks [2][]byte
	depth  int
	// consumed is the bytes of the ring that are decoded but that head has not
	// passed, because their calls may still be queued.
	consumed int
	// pinned are the blobs that queued calls may name, and pinnedAt is the
	// count of attaches and detaches that they were resolved at.
	pinned   []*blob
	pinnedAt uint64
	context  knownContext
	waits    []transport.Seqno
	counted  uint64
	// written is what the last UNMAP copied, for a trace.
	written []byte

	activity activity
}

func (ch *channel) kind() transport.Channel {
	if ch.ring != nil {
		return transport.RingChannel
	}
	return transport.ContextChannel
}

// run executes all the commands in span.
func (ch *channel) run(span ring.Span) error {
	if ch.chunks[ch.depth] == nil {
		ch.chunks[ch.depth] = make([]byte, chunkSize)
	}
	for span.Len() > 0 && !ch.s.ended.Load() {
		ch.s.watchdog.enter(&ch.activity)
		n, err := ch.runChunk(span)
		if err != nil {
			return err
		}
		ch.settle()
		span = span.Skip(n)
	}
	return nil
}

// runChunk executes at least one command from the start of span.
func (ch *channel) runChunk(span ring.Span) (int, error) {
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
		ch.stream().Expect(next)
	}
	rest, err := ch.execute(chunk[:n])
	if size > chunkSize {
		// Queued calls point into the chunk, which nothing else keeps alive.
		ch.settle()
		runtime.KeepAlive(chunk)
	}
	return n - len(rest), err
}

// startsWhole reports whether b starts with a complete and well-framed command.
func startsWhole(b []byte) bool {
	if len(b) < transport.HeaderSize {
		return false
	}
	size := uint64(binary.LittleEndian.Uint32(b[16:]))
	return size >= transport.HeaderSize && size%4 == 0 && size <= uint64(len(b))
}

// execute runs commands in private memory, up to the first that is not whole.
func (ch *channel) execute(buf []byte) (rest []byte, err error) {
	for startsWhole(buf) {
		var n int
		switch t := transport.Type(binary.LittleEndian.Uint32(buf)); {
		case t.IsTransport():
			n, err = ch.transport(buf)
		case blocksOnPeers(t) && ch.s.rings.Len() > 1:
			err = ch.block(func() (err error) {
				n, err = ch.call(buf)
				return err
			})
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
			ch.settle()
		}
	}
	return buf, nil
}

// call executes one or more Direct3D calls from the start of buf.
func (ch *channel) call(buf []byte) (int, error) {
	if ch.s.recorder.active() {
		return ch.recordCalls(buf)
	}
	return ch.stream().Execute(buf, &ch.reply)
}

func (ch *channel) stream() *dispatch.Stream {
	if ch.calls == nil {
		ch.calls = ch.s.table.NewStream()
	}
	return ch.calls
}

func (ch *channel) pass(n int) {
	if ch.depth == 0 {
		ch.consumed += n
	}
}

// settle makes the effects of all that was consumed visible, and then lets
// head pass it. It comes before anything that can block.
func (ch *channel) settle() {
	ch.s.recorder.flush()
	if ch.calls != nil {
		ch.calls.Flush()
		ch.counted += ch.calls.TakeCalls()
	}
	ch.unpin()
	ch.context.id = 0
	if ch.counted != 0 {
		ch.s.status.Calls.Add(ch.counted)
		ch.counted = 0
	}
	// A call that the end of the context cut short has not been executed.
	if ch.ring != nil && ch.consumed != 0 && !ch.s.ended.Load() {
		ch.ring.Advance(ch.consumed)
		if ch.reply.written {
			ch.ring.Answered()
		}
	}
	ch.consumed, ch.reply.written = 0, false
	if ch.s.releases.count.Load() != 0 && !ch.inline {
		ch.releaseDue()
	}
}

// block runs a wait for something other than the library, which is no hang.
func (ch *channel) block(wait func() error) error {
	ch.settle()
	ch.activity.leave()
	defer ch.s.watchdog.enter(&ch.activity)
	return wait()
}

// awaitObject waits for another ring to create the object that a command names.
func (ch *channel) awaitObject() error {
	return ch.block(func() error {
		ch.calls.Await(ch.s.done)
		if ch.s.ended.Load() {
			return ring.ErrStopped
		}
		return nil
	})
}

// blob resolves a resource id. The result is valid until the next settle.
func (ch *channel) blob(id uint32) (*blob, error) {
	var changes uint64
	if !ch.inline {
		changes = ch.s.blobs.queued.Load()
	}
	if b := ch.pinnedBlob(id, changes); b != nil {
		return b, nil
	}
	if changes != ch.pinnedAt && len(ch.pinned) > 0 {
		ch.stream().Sync()
		ch.unpin()
	}
	b, err := ch.s.blobs.get(id, changes, nil)
	if err != nil {
		return nil, err
	}
	ch.pinned, ch.pinnedAt = append(ch.pinned, b), changes
	return b, nil
}

// pinnedBlob returns a blob that was resolved at this count of changes, or nil.
func (ch *channel) pinnedBlob(id uint32, changes uint64) *blob {
	for _, b := range ch.pinned {
		if b.id == id && changes == ch.pinnedAt {
			return b
		}
	}
	return nil
}

func (ch *channel) window(id, offset uint32, size uint64) (*blob, []byte, error) {
	b, err := ch.blob(id)
	if err != nil {
		return nil, nil, err
	}
	mem, err := b.window(offset, size)
	return b, mem, err
}

func (ch *channel) unpin() {
	for _, b := range ch.pinned {
		b.drop()
	}
	ch.pinned = ch.pinned[:0]
}

// rest ends a run of work. After an error head must not move, so this is not
// settle.
func (ch *channel) rest() {
	if ch.calls != nil {
		ch.calls.Flush()
		ch.calls.Close()
		ch.calls = nil
	}
	ch.unpin()
	ch.context.id = 0
	ch.activity.leave()
}

// replyWindow is where a channel's next reply goes.
type replyWindow struct {
	blob *blob
	room []byte
	size uint32
	// written says that the guest may be waiting for head.
	written bool
}

// Room gives what is left of the window.
func (w *replyWindow) Room() []byte { return w.room }

// Advance moves past a reply of n bytes.
func (w *replyWindow) Advance(n int) {
	w.room = w.room[n:]
	w.written = true
}

// set selects a window of b, which it holds until the next set.
func (w *replyWindow) set(b *blob, room []byte) {
	if b != w.blob {
		w.blob.drop()
		if w.blob = b; b != nil {
			b.hold()
		}
	}
	w.room, w.size = room, uint32(len(room))
}

// answer writes a transport command's reply, if the guest asked for one.
func answer[R transport.Reply](w *replyWindow, h transport.Header, result uint32, body R) error {
	if !h.WantsReply() {
		return nil
	}
	if need := transport.ReplySize[R](); len(w.room) < need {
		return fmt.Errorf("its reply takes %d bytes and the reply window has %d left", need, len(w.room))
	}
	w.Advance(len(transport.AppendReply(w.room[:0], h.Type, result, body)))
	return nil
}
