package dispatch

import (
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

const (
	// batchWords is where a batch is full: a few hundred calls, which fit
	// in the first-level cache. It is a power of two.
	batchWords = 2048
	// maxRecord has room for two arrays of objects.
	maxRecord = batch.Slack + 2*wire.MaxSlots
	// aheadWords is the length of a batch.Ahead record.
	aheadWords = batch.Prefix + 1
	// MaxStash is the most that one Stash takes.
	MaxStash = 64
)

// Reply is the unused part of a reply window.
type Reply interface {
	// Room returns it, or nil if there is no window.
	Room() []byte
	// Advance marks n bytes as used.
	Advance(n int)
}

// Stream executes one channel's commands. It is for one goroutine at a time.
type Stream struct {
	table   *Table
	family  *family      // the one whose calls are queued
	direct  directRoutes // a copy of the family's
	buckets buckets      // a copy of the table's, while entered

	// The context that draw calls go to. A targetID of 0 means none.
	targetID d3d.ID
	target   *view
	device   kind // the target's, with a rank of 0
	// metDeferred and retargeted say what the targets have been since reportDeferred last ran.
	metDeferred, retargeted bool
	// only, if it is not 0, is the one recorder that the draw path may serve.
	only d3d.ID

	lock *Lock // the context's that the queued calls are on
	used int
	// The batch has room for an Ahead in front of the used words.
	batch [aheadWords + batchWords + maxRecord]uint64
	ahead []byte
	// pinned keeps alive the buffers that queued calls point into.
	pinned  [][]byte
	stash   [64 * MaxStash]byte
	stashed int
	op      uint32
	calls   uint64

	// epoch is odd while the stream may hold objects that it looked up.
	epoch   atomic.Uint64
	entered bool
	awaited d3d.ID
	watch   watchState

	lib  *library
	call Call
}

// NewStream returns a stream, which must be closed.
func (t *Table) NewStream() *Stream {
	s := &Stream{table: t, family: t.families[0], direct: t.families[0].direct, lib: t.newLibrary()}
	s.call = Call{Stream: s, coder: wire.Coder{Version: t.cfg.Version, Host: true}}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.streams = append(t.streams, s)
	return s
}

// Close flushes the stream and ends it.
func (s *Stream) Close() {
	s.Flush()
	t := s.table
	t.mu.Lock()
	defer t.mu.Unlock()
	t.streams = slices.DeleteFunc(t.streams, func(other *Stream) bool { return other == s })
}

func (s *Stream) enter() {
	if !s.entered {
		s.entered = true
		s.epoch.Add(1)
		s.refresh()
	}
}

func (s *Stream) refresh() { s.buckets = *s.table.buckets.Load() }

// Execute consumes whole commands from the start of buf and returns how many
// bytes they took. That is either a run of draw calls, which it queues, or one
// other call, such as any that has a reply. It takes no transport command.
//
// buf must be private, and stay as it is until Sync or Flush. An error other
// than ErrMustWait is fatal for the context.
func (s *Stream) Execute(buf []byte, reply Reply) (int, error) {
	s.enter()
	n := s.queueDirect(buf)
	if n > 0 {
		s.queued(buf[:n])
		return n, nil
	}
	if len(buf) == 0 || len(buf) >= 4 && transport.Type(le.Uint32(buf)).IsTransport() {
		return 0, nil
	}
	header, command, _, err := transport.Next(buf)
	if err == nil {
		err = s.call.execute(header, command, reply)
	}
	if err != nil {
		return 0, err
	}
	s.calls++
	return len(command), nil
}

func (s *Stream) pin(b []byte) { s.pinned = append(s.pinned, b) }

// Sync makes the queued calls, under their context's lock.
func (s *Stream) Sync() {
	if s.used == 0 {
		return
	}
	s.run()
	clear(s.pinned)
	s.pinned = s.pinned[:0]
}

func (s *Stream) run() {
	s.lock.Lock()
	defer s.lock.Unlock()
	words := s.batch[:aheadWords+s.used]
	if s.lock.SkipPredicated.Load() {
		s.used, s.ahead = 0, nil
		s.runUnpredicated(words[aheadWords:])
		return
	}
	if len(s.ahead) == 0 {
		words = words[aheadWords:]
	} else {
		words[0], words[1], words[2] = batch.Header(0, batch.Ahead, 0, aheadWords), first(s.ahead), uint64(len(s.ahead))
	}
	s.used, s.ahead = 0, nil
	s.table.cfg.Run(words, s.table.cfg.LastCall)
	runtime.KeepAlive(s)
}

// runUnpredicated makes the calls that a predicate does not skip. Records point
// into themselves, so they are run where they are.
func (s *Stream) runUnpredicated(words []uint64) {
	for len(words) > 0 {
		op, _, _, length := batch.Parse(words[0])
		if !s.family.Routes[transport.Type(op)].predicated {
			s.table.cfg.Run(words[:length], s.table.cfg.LastCall)
		}
		words = words[length:]
	}
}

// Flush makes the queued calls and lets go of the objects that were looked up.
// When it returns, head may pass all that has been consumed. A stream that is
// about to block or idle must flush, or other streams' releases wait for it.
func (s *Stream) Flush() {
	s.Sync()
	if s.entered {
		s.entered, s.targetID, s.target = false, 0, nil
		s.epoch.Add(1)
	}
	if s.table.retiring.Load() {
		for _, r := range s.table.reap() {
			s.lib.destroy(r.object)
		}
	}
}

// TakeCalls returns the number of commands consumed since it was last called.
func (s *Stream) TakeCalls() uint64 {
	n := s.calls
	s.calls = 0
	return n
}

// SetOp says which command the following Queue and QueueWrite serve.
func (s *Stream) SetOp(op uint32) { s.op = op }

// Queue adds a call of integers and pointers on a device context to the batch.
// What it names must stay valid until Sync or Flush.
func (s *Stream) Queue(lock *Lock, context uintptr, slot int, args ...uint64) {
	if lock != s.lock || s.used >= batchWords {
		s.switchTo(lock)
	}
	r, words := s.record(), batch.Prefix+len(args)
	r[0], r[1] = batch.Header(s.op, batch.ShapeFor(len(args)), slot, words), uint64(context)
	for i, arg := range args {
		r[batch.Prefix+i] = arg
	}
	s.used += words
}

// QueueWrite queues a Map of a subresource, a copy of data to its start, and
// an Unmap. The caller has made sure that the data fits.
func (s *Stream) QueueWrite(lock *Lock, context, resource uintptr, subresource, mapType uint32, data []byte) {
	if lock != s.lock || s.used >= batchWords {
		s.switchTo(lock)
	}
	const words = batch.Prefix + 5
	r := s.record()
	r[0], r[1] = batch.Header(s.op, batch.Write, d3d.SlotID3D11DeviceContext_Map, words), uint64(context)
	r[2], r[3], r[4], r[5], r[6] = uint64(resource), uint64(subresource), uint64(mapType), first(data), uint64(len(data))
	s.used += words
	s.pin(data)
}

// Expect has the next batch fetch b from another core's cache while its calls run.
// That is only a hint, so b need not stay mapped.
func (s *Stream) Expect(b []byte) { s.ahead = b }

// switchTo starts a new batch, on the context that has this lock.
func (s *Stream) switchTo(lock *Lock) {
	s.Sync()
	s.lock, s.targetID = lock, 0
}

// record returns the room for the next record. The batch must not be full.
func (s *Stream) record() *[maxRecord]uint64 {
	return (*[maxRecord]uint64)(s.batch[aheadWords+s.used&(batchWords-1):])
}

// Stash copies up to MaxStash bytes for the next Queue, and returns their address.
func (s *Stream) Stash(b []byte) uint64 {
	if s.stashed == len(s.stash) {
		s.Sync()
		s.stashed = 0
	}
	room := s.stash[s.stashed:][:MaxStash]
	s.stashed += MaxStash
	copy(room, b)
	return first(room)
}
