package executor

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/renderer"
)

// busyPatience is how many times longer a stall may last while the process is
// computing. A driver that compiles a shader can take minutes and uses the
// processor all along; one that has hung does not.
const busyPatience = 5

// Activity shows the watchdog that one thread is making progress.
type Activity struct {
	// step is odd while the thread is in the library, and never repeats.
	step atomic.Uint64
}

// Leave marks that the thread is out of the library.
func (a *Activity) Leave() {
	if step := a.step.Load(); step&1 != 0 {
		a.step.Store(step + 1)
	}
}

// stall is what the watchdog has seen of one activity.
type stall struct {
	name string
	step uint64
	// total is how long step has stood, and quiet the part of that since the
	// process last used the processor.
	total, quiet time.Duration
}

// Watchdog reports a thread that stays in the library for too long. It runs
// only while there is work, so an idle context causes no wake-ups.
type Watchdog struct {
	s       *Context
	period  time.Duration
	running atomic.Bool

	mu      sync.Mutex
	watched map[*Activity]*stall
	timer   *time.Timer
	cpu     time.Duration
	closed  bool
}

func (w *Watchdog) init(s *Context) {
	w.s, w.period = s, min(time.Second, s.opts.HangTimeout/4)
	w.watched = map[*Activity]*stall{}
}

// Running reports whether any thread may be in the library.
func (w *Watchdog) Running() bool { return w.running.Load() }

// Watch follows a thread, which reports call by name, until forget is called.
func (w *Watchdog) Watch(a *Activity, name string) (forget func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watched[a] = &stall{name: name}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.watched, a)
	}
}

// Enter marks progress, and that a's thread may now be in the library.
func (w *Watchdog) Enter(a *Activity) {
	a.step.Store((a.step.Load() + 1) | 1)
	if !w.running.Load() && w.running.CompareAndSwap(false, true) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if !w.closed {
			w.timer = time.AfterFunc(w.period, w.tick)
		}
	}
}

func (w *Watchdog) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	if w.timer != nil {
		w.timer.Stop()
	}
}

func (w *Watchdog) tick() {
	var cpu unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &cpu)
	w.look(time.Duration(cpu.Nano()))
}

// look counts periods rather than reading a clock, so that time for which the
// process was stopped or the host suspended is no part of a stall.
func (w *Watchdog) look(cpu time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	computing := cpu-w.cpu > w.period/20
	w.cpu = cpu

	// Clearing running first means that an enter which this look misses starts
	// the timer itself.
	w.running.Store(false)
	active := false
	for a, seen := range w.watched {
		step := a.step.Load()
		if step != seen.step || step&1 == 0 {
			active = active || step != seen.step
			*seen = stall{name: seen.name, step: step}
			continue
		}
		active = true
		seen.total += w.period
		if seen.quiet += w.period; computing {
			seen.quiet = 0
		}
		if timeout := w.s.opts.HangTimeout; seen.quiet >= timeout || seen.total >= busyPatience*timeout {
			w.s.Fail(renderer.FaultHung, fmt.Errorf("%s has made no progress for %v; if the work is only slow, raise --hang-timeout", seen.name, seen.total))
			return
		}
	}
	w.s.audit()
	if active && w.running.CompareAndSwap(false, true) {
		w.timer.Reset(w.period)
	}
}
