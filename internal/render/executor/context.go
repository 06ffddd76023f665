package executor

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
	"github.com/nereid-gpu/nereid/internal/sys/awake"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

// Context is one Neptune context. The exported fields never change.
type Context struct {
	id     uint32
	name   string
	opts   Options
	conn   *renderer.Conn
	apis   []API
	routes Routes
	// complaints limits what a guest can make the renderer log.
	complaints *rate.Limiter

	Status   *renderer.Status
	Table    *dispatch.Table
	Rings    *ring.Set
	Events   *Events
	Watchdog Watchdog

	blobs    blobs
	exports  exports
	limits   limits
	account  account
	recounts recounts
	turns    turns
	gate     gate
	// clock times the waits that a stopped process must not be blamed for.
	clock   awake.Clock
	control control
	saves   saves
	// process is nil for a renderer that shares its process.
	process *process
	// recorder is set before the first command, or never.
	recorder *recorder
	// replay is set in a context that plays a trace instead of serving a guest.
	replay *replay

	// workers counts the goroutines that use Table.
	workers sync.WaitGroup
	// ended is set, and done closed, when the context fails or is destroyed.
	ended atomic.Bool
	// hasOneRing is set once a wait for a second one has been in vain.
	hasOneRing atomic.Bool
	done       chan struct{}
}

func newContext(conn *renderer.Conn, m *renderer.CreateContext, opts Options) (*Context, error) {
	defer unixfd.Close(m.Status)
	status, err := renderer.MapStatus(m.Status)
	if err != nil {
		return nil, err
	}
	s := &Context{
		id: m.Context, name: m.Name, opts: opts, conn: conn, Status: status,
		complaints: rate.NewLimiter(1, 20),
		Rings:      ring.NewSet(),
		done:       make(chan struct{}),
	}
	if !opts.Linger {
		if s.process, err = openProcess(); err != nil {
			status.Unmap()
			return nil, err
		}
	}
	s.account.measures.Interval = measurePeriod
	s.gate.done, s.gate.emptied = s.done, make(chan struct{}, 1)
	s.blobs = blobs{queued: &status.Changes, done: s.done, device: &s.Watchdog.device, byID: map[uint32]*Blob{}, mapped: map[*Blob]struct{}{}}
	s.Events = newEvents(func(timeline uint32, seq uint64) {
		s.send(&renderer.Retire{Context: s.id, Timeline: timeline, Seq: seq})
	})
	s.limits.reports = rate.NewLimiter(2, 4)
	s.Watchdog.init(s)
	for _, b := range opts.Backends {
		api := b.Open(s)
		api.Register(&s.routes)
		s.apis = append(s.apis, api)
	}
	s.control.channel, s.control.marks = s.newChannel(nil), map[uint64]ringMark{}
	s.Watchdog.Watch(&s.control.channel.activity, "the context channel")
	s.Table = dispatch.NewTable(dispatch.Config{
		Version: wire.Version(opts.WireVersion), Run: com.Run, Hooks: &s.routes.Hooks, Log: opts.Log,
		Families: s.routes.Families, MoreStreams: true,
		Describe: s.describe, Released: s.released, LastCall: &status.LastCall,
		OverLimit: func(wanted int) { s.limitReached(renderer.LimitObjects, uint64(wanted)) },
	})
	s.setLimits(m.Limits)
	return s, nil
}

// ID gives the device's number for the context.
func (s *Context) ID() uint32 { return s.id }

// Name gives the guest's name for the context, which may be any text.
func (s *Context) Name() string { return s.name }

// WireVersion gives the version of Neptune that the guest speaks.
func (s *Context) WireVersion() int { return s.opts.WireVersion }

// Done is closed when the context fails or is destroyed.
func (s *Context) Done() <-chan struct{} { return s.done }

func (s *Context) describe(*dispatch.Object) { s.Status.Objects.Add(1) }

func (s *Context) released(o *dispatch.Object) {
	s.Status.Objects.Add(^uint64(0))
	s.withdraw(o.ID)
}

// handle acts on a message from the device. It never waits for a ring or the
// library, so attaches and pings are served whatever those are doing.
func (s *Context) handle(m renderer.Message) {
	switch m := m.(type) {
	case *renderer.Submit:
		s.submit(m.Data)
	case *renderer.Fence:
		s.Events.fence(m.Timeline, m.Seq)
	case *renderer.Attach:
		b, err := s.blobs.newBlob(m)
		s.blobs.set(m.Resource, b)
		if err != nil {
			s.Fail(renderer.FaultFailed, err)
		}
	case *renderer.Detach:
		s.blobs.set(m.Resource, nil)
	case *renderer.Exported:
		s.exports.answered(m)
	case *renderer.SetLimits:
		s.setLimits(m.Limits)
	case *renderer.Recounted:
		s.recounted()
	case *renderer.Turn:
		s.turns.answered(m)
	case *renderer.Settle:
		s.settle(m)
	case *renderer.Freeze, *renderer.Save, *renderer.Restore, *renderer.Thaw:
		s.queueSaveMessage(m)
	case *renderer.StartTrace:
		if s.opts.Replay {
			s.startReplay(m.File)
		} else {
			s.startRecording(m.File)
		}
	case *renderer.StopTrace:
		s.recorder.stop(nil)
	default:
		renderer.CloseFiles(m)
	}
}

// send writes to the device. A failure means that the device has gone, which
// the goroutine that reads from it finds out too.
func (s *Context) send(m renderer.Message) {
	s.Watchdog.device.begin()
	defer s.Watchdog.device.end()
	_ = s.conn.Send(m)
}

// complain logs something that the guest did wrong and survived.
func (s *Context) complain(t transport.Type, err error) {
	if s.complaints.Allow() {
		s.opts.Log.Warn("command refused", slog.Any("command", t), slog.Any("error", err))
	}
}

// Fail ends the context for good and tells both the guest and the device.
func (s *Context) Fail(kind renderer.FaultKind, err error) {
	if errors.Is(err, ring.ErrStopped) || !s.ended.CompareAndSwap(false, true) {
		return
	}
	s.recorder.stop(nil)
	s.Rings.Fail()
	close(s.done)
	fault := &renderer.Fault{Context: s.id, Kind: kind, Reason: err.Error()}
	if s.recorder == nil {
		s.send(fault)
		return
	}
	// The device may end the process as soon as it hears of the fault, and the caller may be the
	// goroutine that must not wait for the disk.
	go func() {
		s.recorder.awaitClosed()
		s.send(fault)
	}()
}

// stop ends every wait and completes the trace. It does not wait for the goroutines, since one
// may be inside the library for good.
func (s *Context) stop() {
	if s.ended.CompareAndSwap(false, true) {
		close(s.done)
	}
	s.recorder.stop(nil)
	s.Rings.Close()
	s.Watchdog.close()
	s.recorder.awaitClosed()
}

// close frees all that a stopped context holds.
func (s *Context) close() {
	s.workers.Wait()
	s.control.channel.reply.set(nil, nil)
	s.Table.Close()
	for _, api := range s.apis {
		api.Close()
	}
	s.blobs.close()
	s.Status.Unmap()
}
