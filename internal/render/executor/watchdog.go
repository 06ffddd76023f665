package executor

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// busyPatience is how many times longer a stall may last while the process is computing. A
	// driver that compiles a shader can take minutes and uses the processor all along; one that has
	// hung does not.
	busyPatience = 5
	// The watchdog looks four times in a hang timeout, but within these bounds.
	minLookPeriod, maxLookPeriod = 10 * time.Millisecond, 500 * time.Millisecond
	// quietLooks is how many looks in a row must find a process idle before the watchdog sleeps. On
	// a crowded host a compiler thread can go a whole period without running.
	quietLooks = 4
)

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
	// total is how long step has stood, and quiet the part of that since the process last computed.
	total, quiet time.Duration
}

// job is background work of which one run at a time is enough.
type job struct{ running atomic.Bool }

// start runs f on a new goroutine, unless the job's last run has not ended. The caller is one of
// the context's workers, or holds the lock of its watchdog while that is open.
func (s *Context) start(j *job, f func()) {
	if j.running.CompareAndSwap(false, true) {
		s.workers.Go(func() {
			defer j.running.Store(false)
			f()
		})
	}
}

// deviceWaits counts the waits for the device. If one lasts while none ends, the device has been
// stopped, and any thread may be waiting behind it.
type deviceWaits struct{ begun, ended atomic.Uint64 }

func (d *deviceWaits) begin() { d.begun.Add(1) }
func (d *deviceWaits) end()   { d.ended.Add(1) }

// Watchdog reports a thread that stays in the library for too long, and starts the audits. It runs
// while any thread works, the library's own included, so an idle context causes no wake-ups.
//
// It counts its looks and reads no clock, so time for which the process was stopped or the host
// suspended is no part of a stall. Nor is time spent waiting for a processor, the device or the
// disk that holds a trace.
type Watchdog struct {
	s                     *Context
	running               atomic.Bool
	device                deviceWaits
	memoryAudit, apiAudit job

	mu      sync.Mutex
	watched map[*Activity]*stall
	timer   *time.Timer
	period  time.Duration
	// cpu and answered are the processor time and device.ended at the last look.
	cpu      time.Duration
	answered uint64
	// idle counts the looks since the last that found work.
	idle   int
	closed bool
}

func (w *Watchdog) init(s *Context) { w.s, w.watched = s, map[*Activity]*stall{} }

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
	if !w.running.Load() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.planLook()
	}
}

// planLook starts the timer, unless it runs. The caller holds the lock.
func (w *Watchdog) planLook() {
	if !w.closed && w.running.CompareAndSwap(false, true) {
		w.period = min(max(w.s.hangTimeout()/4, minLookPeriod), maxLookPeriod)
		w.timer = time.AfterFunc(w.period, w.tick)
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
	var starved float64
	if p := w.s.process; p != nil {
		starved = p.starved()
	}
	if err := w.look(processorTime(), starved); err != nil {
		w.s.Fail(renderer.FaultHung, err)
	}
}

// look takes the process's processor time so far, and the fraction of the last period for which it
// was kept from running. It returns an error for a thread that has hung.
func (w *Watchdog) look(cpu time.Duration, starved float64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil
	}
	elapsed := time.Duration(float64(w.period) * (1 - starved))
	computing := cpu-w.cpu >= elapsed/20
	answered := w.device.ended.Load()
	if answered == w.answered && w.device.begun.Load() != answered || w.s.recorder.writing() {
		elapsed = 0
	}
	w.cpu, w.answered = cpu, answered

	// Clearing running first means that an Enter which this look misses starts the timer itself.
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
		seen.total += elapsed
		if seen.quiet += elapsed; computing {
			seen.quiet = 0
		}
		if timeout := w.s.hangTimeout(); seen.quiet >= timeout || seen.total/busyPatience >= timeout {
			return fmt.Errorf("%s has made no progress for %v; if the work is only slow, raise --hang-timeout", seen.name, seen.total.Round(w.period))
		}
	}

	// An audit can wait for a thread that has hung, so it runs apart.
	w.s.start(&w.memoryAudit, w.s.auditMemory)
	w.s.start(&w.apiAudit, w.s.auditAPIs)
	if w.idle++; active || computing {
		w.idle = 0
	}
	if active || w.s.process != nil && w.idle < quietLooks {
		w.planLook()
	}
	return nil
}

func (s *Context) auditAPIs() {
	for _, api := range s.apis {
		api.Audit()
	}
}
