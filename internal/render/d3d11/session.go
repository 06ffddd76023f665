package d3d11

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

// session is one Neptune context.
type session struct {
	id      uint32
	opts    Options
	conn    *renderer.Conn
	status  *renderer.Status
	library libraryFunc
	// complaints limits what a guest can make the renderer log.
	complaints *rate.Limiter

	table    *dispatch.Table
	rings    *ring.Set
	blobs    blobs
	events   *events
	objects  objects
	releases releases
	exports  exports
	limits   limits
	watchdog watchdog
	control  control
	watched  watched
	mutexes  keyedMutexes
	// recorder is set before the first command, or never.
	recorder *recorder
	// replay is set in a session that plays a trace instead of serving a guest.
	replay *replay

	// workers counts the goroutines that use table.
	workers sync.WaitGroup
	// ended is set, and done closed, when the context fails or is destroyed.
	ended atomic.Bool
	done  chan struct{}
}

func newSession(conn *renderer.Conn, m *renderer.CreateContext, opts Options, library libraryFunc) (*session, error) {
	defer unixfd.Close(m.Status)
	status, err := renderer.MapStatus(m.Status)
	if err != nil {
		return nil, err
	}
	s := &session{
		id: m.Context, opts: opts, conn: conn, status: status, library: library,
		complaints: rate.NewLimiter(1, 20),
		rings:      ring.NewSet(),
		done:       make(chan struct{}),
	}
	s.blobs = blobs{queued: &status.Changes, done: s.done, byID: map[uint32]*blob{}}
	s.events = newEvents(fenceDeadline, func(timeline uint32, seq uint64) {
		s.send(&renderer.Retire{Context: s.id, Timeline: timeline, Seq: seq})
	})
	s.objects.init()
	s.limits.init()
	s.watchdog.init(s)
	s.control.channel.s = s
	s.watchdog.watch(&s.control.channel.activity, "the context channel")
	s.table = dispatch.NewTable(dispatch.Config{
		Version: wire.Version(opts.WireVersion), Run: com.Run, Hooks: s.hooks(), Log: opts.Log,
		Describe: s.describe, Released: s.released, LastCall: &status.LastCall,
		OverLimit: func(wanted int) { s.limitReached(renderer.LimitObjects, uint64(wanted)) },
	})
	s.setLimits(m.Limits)
	return s, nil
}

// handle acts on a message from the device. It never waits for a ring or the
// library, so attaches and pings are served whatever those are doing.
func (s *session) handle(m renderer.Message) {
	switch m := m.(type) {
	case *renderer.Submit:
		s.submit(m.Data)
	case *renderer.Fence:
		s.events.fence(m.Timeline, m.Seq)
	case *renderer.Attach:
		b, err := newBlob(m.Resource, m.Memory)
		s.blobs.set(m.Resource, b)
		if err != nil {
			s.fail(renderer.FaultFailed, err)
		}
	case *renderer.Detach:
		s.blobs.set(m.Resource, nil)
	case *renderer.Exported:
		s.exports.answered(m)
	case *renderer.SetLimits:
		s.setLimits(m.Limits)
	case *renderer.StartTrace:
		s.startTrace(m.File)
	case *renderer.StopTrace:
		s.recorder.stop(nil)
	default:
		renderer.CloseFiles(m)
	}
}

// send writes to the device. A failure means that the device has gone, which
// the goroutine that reads from it finds out too.
func (s *session) send(m renderer.Message) { _ = s.conn.Send(m) }

// complain logs something that the guest did wrong and survived.
func (s *session) complain(t transport.Type, err error) {
	if s.complaints.Allow() {
		s.opts.Log.Warn("command refused", slog.Any("command", t), slog.Any("error", err))
	}
}

// fail ends the context for good and tells both the guest and the device.
func (s *session) fail(kind renderer.FaultKind, err error) {
	if errors.Is(err, ring.ErrStopped) || !s.ended.CompareAndSwap(false, true) {
		return
	}
	// The device may end the process as soon as it hears of the fault.
	s.recorder.stop(nil)
	s.rings.Fail()
	close(s.done)
	s.send(&renderer.Fault{Context: s.id, Kind: kind, Reason: err.Error()})
}

// stop ends every wait without waiting for the goroutines, since one may be
// inside the library for good.
func (s *session) stop() {
	if s.ended.CompareAndSwap(false, true) {
		close(s.done)
	}
	s.recorder.stop(nil)
	s.rings.Close()
	s.events.close()
	s.watchdog.close()
}

// close frees all that a stopped session holds.
func (s *session) close() {
	s.workers.Wait()
	s.control.channel.reply.set(nil, nil)
	s.table.Close()
	s.objects.threads.Wait()
	s.blobs.close()
	s.status.Unmap()
}

func (s *session) createRing(ch *channel, c transport.RingCreate) error {
	if n, limit := uint64(s.rings.Len()+1), s.limits.rings.Load(); n > limit {
		s.limitReached(renderer.LimitRings, n)
		return fmt.Errorf("%d rings are over the limit of %d; raise --context-rings", n, limit)
	}
	b, err := ch.blob(c.ResourceID)
	if err != nil {
		return err
	}
	mark := renderer.Mark{Context: s.id, Resource: b.id, Offset: uint64(c.StatusOffset), Bits: transport.StatusFatal}
	if c.Validate(len(b.mem)) == nil {
		s.send(&mark)
	}
	r, err := s.rings.Create(c, b.mem)
	if err != nil {
		return err
	}
	// A ring that spins holds a P, and without spare ones the goroutines that
	// serve the socket and the GPU would wait for the scheduler to preempt it.
	if need := s.rings.Len() + 3; runtime.GOMAXPROCS(0) < need {
		runtime.GOMAXPROCS(need + need/2)
	}
	b.hold()
	// Other rings wait for the ids that this one creates once it has a stream.
	consumer := &channel{s: s, ring: r, calls: s.table.NewStream()}
	s.workers.Go(func() {
		defer b.drop()
		s.consume(consumer)
		if !s.ended.Load() && s.blobs.has(b) {
			mark.Bits = 0
			s.send(&mark)
		}
	})
	return nil
}

// consume is a ring's thread.
func (s *session) consume(ch *channel) {
	// The thread ends with the goroutine, and takes its setting with it. The
	// default slack of 50 us is longer than the ring's first naps.
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 5000, 0, 0, 0)

	r := ch.ring
	name := fmt.Sprintf("ring %d", r.ID())
	defer s.watchdog.watch(&ch.activity, name)()
	span, err := r.Next()
	for err == nil {
		if err = ch.run(span); err == nil {
			ch.activity.leave()
			span, err = r.Next()
		}
	}
	s.fail(renderer.FaultGuest, fmt.Errorf("%s: %w", name, err))
	s.rings.Remove(r)
	if !s.ended.Load() {
		ch.releaseDue()
	}
	ch.rest()
	ch.reply.set(nil, nil)
}
