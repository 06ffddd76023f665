package device

import (
	stdcontext "context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/internal/text/safetext"
	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// ticksPerTimeout is how often in Limits.HangTimeout a link is looked at.
	// Looks are counted, not timed, so that a host that slept blames nobody.
	ticksPerTimeout = 4
	// ticksPerPing spares an idle renderer every other wake-up.
	ticksPerPing = 2
	// startupFactor lengthens the timeout until the plugin has said hello.
	startupFactor = 3

	// exitWait is how long the report of a crash waits for the exit status.
	exitWait = time.Second
)

// A link is the device's end of one plugin process. The device only ever adds to
// its queue: the link's own goroutines start the process, write and read.
type link struct {
	d      *Device
	plugin *plugin
	role   renderer.Role
	owner  *context // the one that it serves, or nil
	life   stdcontext.Context
	kill   stdcontext.CancelFunc
	wake   chan struct{}
	exited chan struct{} // closed once there is no process
	// credit has one for each message sent, which an unasked one from the plugin
	// uses up. So a guest cannot provoke a plugin into what looks like a flood.
	credit atomic.Int32
	// starting is set once the link has its turn to start a process. The wait for
	// that turn is no fault of the renderer's.
	starting atomic.Bool

	// Guarded by Device.mu.
	ended    bool
	greeted  bool
	pid      int
	keeper   keeperState
	lastID   uint32
	calls    map[uint64]*pluginCall
	keeps    map[uint32]map[uint64]*hostMemory // by wire id and key, while Keep messages are wanted
	watchdog *time.Timer
	ping     uint64 // the unanswered one, or 0
	ticks    int    // since the last ping

	mu       sync.Mutex
	contexts map[uint32]*context // by wire id; changed under both locks
	conn     *renderer.Conn      // once the writer has started
	queue    []outgoing
	limits   map[uint32]*renderer.SetLimits // those in the queue, by wire id
	upkeep   int                            // messages in the queue for which isUpkeep holds
	bytes    int                            // of the queue and the message being written
	dropped  bool                           // and they no longer count
}

func (d *Device) newLink(p *plugin, role renderer.Role, owner *context) *link {
	l := &link{
		d: d, plugin: p, role: role, owner: owner, wake: make(chan struct{}, 1), exited: make(chan struct{}),
		contexts: map[uint32]*context{}, calls: map[uint64]*pluginCall{}, limits: map[uint32]*renderer.SetLimits{},
	}
	l.life, l.kill = stdcontext.WithCancel(stdcontext.Background())
	d.running[l] = struct{}{}
	l.watchdog = time.AfterFunc(d.untilTick(), l.check)
	l.send(&renderer.Setup{Version: max(p.Hello.Version, 1), Role: role})
	before := p.ending
	d.links.Go(func() {
		before.await() // so that this process's answers also vouch for the last one
		l.run()
	})
	return l
}

func (d *Device) sharedLink(p *plugin) *link {
	if p.shared == nil {
		p.shared = d.newLink(p, renderer.RoleContexts, nil)
	}
	return p.shared
}

func (d *Device) copierLink(p *plugin) *link {
	if p.copier == nil && p.has(renderer.Copier) {
		p.copier = d.newLink(p, renderer.RoleCopier, nil)
	}
	return p.copier
}

func (l *link) freshID() uint32 {
	for l.lastID++; l.lastID == 0 || l.contexts[l.lastID] != nil; {
		l.lastID++
	}
	return l.lastID
}

func (l *link) add(c *context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.contexts[c.wireID] = c
}

// remove takes a context from the link, and ends a process that served only it.
func (l *link) remove(c *context) {
	l.mu.Lock()
	delete(l.contexts, c.wireID)
	l.mu.Unlock()
	tracing := l.d.stopTraceOf(c)
	if l.ended {
		return
	}
	l.send(&renderer.DestroyContext{Context: c.wireID})
	if l != l.plugin.shared && !tracing {
		l.fail(ContextKilled, errors.New("its context is gone"))
	}
}

// open waits for the link's turn, and starts its process.
func (l *link) open() (renderer.Process, error) {
	p := l.plugin
	select {
	case p.opening <- struct{}{}:
		defer func() { <-p.opening }()
	case <-l.life.Done():
	}
	if err := l.life.Err(); err != nil {
		return nil, err
	}
	l.starting.Store(true)
	if source, ok := p.Source.(renderer.ProgramSource); ok && l.owner != nil {
		return source.OpenFor(l.life, l.owner.name)
	}
	return p.Source.Open(l.life)
}

// run lives as long as the process.
func (l *link) run() {
	process, err := l.open()
	if err != nil {
		close(l.exited)
		l.report(ContextCrashed, fmt.Errorf("cannot start the renderer: %w", err))
		return
	}
	stdcontext.AfterFunc(l.life, process.Kill)
	exit := make(chan error, 1)
	l.d.links.Go(func() {
		exit <- process.Wait()
		close(l.exited)
	})
	l.d.links.Go(func() { l.write(process.Conn()) })
	l.d.mu.Lock()
	l.pid = process.PID()
	l.d.mu.Unlock()

	err = l.read(process.Conn())
	state := ContextCrashed
	if fault, ok := errors.AsType[*renderer.Fault](err); ok {
		state = faultState(fault)
	} else if !errors.Is(err, renderer.ErrProtocol) {
		err = errors.New("the renderer closed its connection")
		select {
		case how := <-exit:
			if how != nil {
				err = fmt.Errorf("the renderer ended: %w", how)
			}
		case <-time.After(exitWait):
		case <-l.life.Done():
		}
	}
	l.report(state, err)
}

// report is fail for those who do not hold Device.mu.
func (l *link) report(state ContextState, why error) {
	l.d.mu.Lock()
	defer l.d.mu.Unlock()
	l.fail(state, why)
}

// fail ends the process, and all that depends on it.
func (l *link) fail(state ContextState, why error) {
	if l.ended {
		return
	}
	l.ended = true
	l.watchdog.Stop()
	l.kill()
	l.dropQueue()
	delete(l.d.running, l)
	if l == l.plugin.copier || l == l.plugin.shared {
		if state != ContextKilled {
			l.d.log.Error("renderer "+string(state)+"; it will be started again when needed", "plugin", l.plugin.name, "cause", safetext.Escape(why.Error()))
		}
		if l.role == renderer.RoleCopier {
			l.plugin.copier = nil
		} else {
			l.plugin.shared = nil
		}
	}
	l.d.traceEnded(l, why)
	for _, c := range l.contexts {
		l.d.failContext(c, state, why)
	}
	l.releaseHandled()
	for seq := range l.calls {
		l.answer(seq, why)
	}
}

func (d *Device) tick() time.Duration {
	return max(d.limits.HangTimeout/ticksPerTimeout, time.Millisecond)
}

// untilTick is about one tick. Every link ticks at the same moments, so that an idle device wakes once for all.
func (d *Device) untilTick() time.Duration {
	now := time.Now()
	return now.Add(d.tick()).Round(d.tick()).Sub(now)
}

// check is the watchdog's tick.
func (l *link) check() {
	d := l.d
	d.mu.Lock()
	defer d.mu.Unlock()
	if l.ended {
		return
	}
	patience := ticksPerTimeout
	if !l.greeted {
		patience *= startupFactor
	}
	switch l.ticks++; {
	case !l.starting.Load():
		l.ticks = 0
	case l.ping == 0 && l.ticks >= ticksPerPing:
		l.ping, l.ticks = d.nextSerial(), 0
		l.send(&renderer.Ping{Seq: l.ping})
	case l.ping != 0 && l.ticks >= patience:
		l.fail(ContextHung, fmt.Errorf("the renderer has shown no sign of life for %v", time.Duration(patience)*d.tick()))
		return
	}
	total := d.usage()
	for _, c := range l.contexts {
		d.sendLimits(c, total) // its share of the VM's limits moves with what others hold
	}
	l.watchdog.Reset(d.untilTick())
	d.enforceQueueLimits()
}
