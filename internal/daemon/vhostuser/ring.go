package vhostuser

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/sys/eventfd"
	"github.com/nereid-gpu/nereid/internal/sys/spin"
	"github.com/nereid-gpu/nereid/virtqueue"
)

// ring is what the front end has said about one virtqueue, and the goroutine
// that serves it.
type ring struct {
	name   string
	handle func(device.Command)
	// diagnose is called whenever the worker has run out of commands.
	diagnose func()

	size    uint16
	addr    vhostmsg.VringAddr
	base    uint16
	kick    *eventfd.Event
	enabled bool
	// resetsAnnounced is set for a GPU device of QEMU's, and not for its test device.
	resetsAnnounced bool

	queue  *virtqueue.Queue // outlives a pause, but not a reset
	cfg    virtqueue.Config
	used   bool // queue has carried a command; the worker's while there is one
	worker *worker

	mu       sync.Mutex
	fault    *eventfd.Event
	call     *eventfd.Event
	signaled bool // call has been
	// While holding, an interrupt is only noted as owed.
	holding, owed bool
}

type worker struct {
	waiter   *eventfd.Waiter
	log      *slog.Logger
	released bool
	done     chan struct{}
}

// prepare makes the ring's worker, which takes no command until release.
func (r *ring) prepare(log *slog.Logger) error {
	waiter, err := eventfd.NewWaiter(r.kick)
	if err == nil {
		r.worker = &worker{waiter: waiter, log: log, done: make(chan struct{})}
	}
	return err
}

// release lets a prepared worker run.
func (r *ring) release() {
	w := r.worker
	if w == nil || w.released {
		return
	}
	w.released = true
	r.queue.Resume()
	go func() {
		defer close(w.done)
		if err := r.serve(w); err != nil && !errors.Is(err, virtqueue.ErrStopped) {
			w.log.Error("the guest broke a queue, which stays stopped until the device is reset", "queue", r.name, "error", err)
			r.reportFault()
		}
	}()
}

// serve looks at the ring before it first waits, so no early kick is lost.
func (r *ring) serve(w *worker) (err error) {
	var habit spin.Habit
	for open := true; open && err == nil; {
		err = r.drain()
		if r.diagnose(); err != nil {
			break
		}
		// While the worker spins, the guest is spared its kicks too.
		habit.Wait(func() bool { return !r.queue.Empty() }, func() {
			var empty bool
			empty, err = r.queue.Arm()
			open = !empty || err == nil && w.waiter.Wait()
		})
	}
	return err
}

// An interrupt costs more than a small command does. So once the ring has held
// floodAfter commands in a row, up to floodShare replies share one, which is
// late by at most floodPeriod and one command.
const (
	floodAfter  = 8
	floodShare  = 32
	floodPeriod = 40 * time.Microsecond
)

// drain handles commands until there are none.
func (r *ring) drain() error {
	var start time.Time
	var due time.Duration
	for n := 1; ; n++ {
		c, err := r.queue.Pop()
		if c == nil {
			if n > floodAfter {
				r.moderate(false)
			}
			return err
		}
		if n == floodAfter {
			start = time.Now()
		}
		if n >= floodAfter {
			if now := time.Since(start); now >= due || n%floodShare == 0 {
				r.moderate(true)
				due = now + floodPeriod
			}
		}
		r.used = true
		r.handle(c)
	}
}

// moderate sends the interrupt that is owed, and says whether later ones are to
// wait for the next call.
func (r *ring) moderate(hold bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.owed {
		r.call.Signal()
		r.signaled = true
	}
	r.holding, r.owed = hold, false
}

// halt stops the queue and its worker, if it has one. That takes one command at
// most, and no command waits for QEMU.
func (r *ring) halt() {
	w := r.worker
	if w == nil {
		return
	}
	r.base = r.queue.Stop()
	w.waiter.Cancel()
	<-w.done
	w.waiter.Close()
	r.worker = nil
	// An index that has wrapped to 0 would make the test device's next reset look like
	// a pause. That device only hands the base back, so any other number will do.
	if r.base == 0 && r.used && !r.resetsAnnounced {
		r.base = 1
	}
}

func (r *ring) setKick(e *eventfd.Event) {
	r.halt()
	r.kick.Close()
	r.kick = e
}

// setCall repeats the last interrupt on the new descriptor, because QEMU swaps
// them while the ring runs and does not look at the old one again.
func (r *ring) setCall(e *eventfd.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.call.Close()
	r.call = e
	if r.signaled && r.worker != nil {
		r.call.Signal()
		r.signaled = false
	}
}

func (r *ring) interrupt() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.owed = r.holding; !r.owed {
		r.call.Signal()
		r.signaled = true
	}
}

func (r *ring) setFault(e *eventfd.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault.Close()
	r.fault = e
}

// reportFault tells the front end that the queue does not run. That is all that
// vhost-user allows: the device status is the front end's, and QEMU 11.1 takes
// no DEVICE_NEEDS_RESET from a back end.
func (r *ring) reportFault() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault.Signal()
}

func (r *ring) close() {
	r.setFault(nil)
	r.setKick(nil)
	r.setCall(nil)
}
