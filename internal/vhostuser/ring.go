package vhostuser

import (
	"errors"
	"log/slog"
	"sync"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/eventfd"
	"github.com/nereid-gpu/nereid/internal/vhostuser/message"
	"github.com/nereid-gpu/nereid/virtqueue"
)

// ring is what the front end has said about one virtqueue, and the goroutine
// that serves it.
type ring struct {
	name   string
	handle func(device.Command)

	size    uint16
	addr    message.VringAddr
	base    uint16
	kick    *eventfd.Event
	enabled bool

	queue  *virtqueue.Queue // outlives a pause, but not a reset
	cfg    virtqueue.Config
	used   bool // queue has carried a command; the worker's while there is one
	worker *worker

	mu       sync.Mutex
	call     *eventfd.Event
	signaled bool // call has been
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
		}
	}()
}

// serve looks at the ring before it first waits, so no early kick is lost.
func (r *ring) serve(w *worker) error {
	for {
		c, err := r.queue.Pop()
		if err != nil {
			return err
		}
		if c != nil {
			r.used = true
			r.handle(c)
			continue
		}
		empty, err := r.queue.Arm()
		if err != nil || empty && !w.waiter.Wait() {
			return err
		}
	}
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
	// An index that has wrapped to 0 would make the next reset look like a
	// pause. The front end only hands the base back, so any other number will do.
	if r.base == 0 && r.used {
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
	r.call.Signal()
	r.signaled = true
}

func (r *ring) close() {
	r.setKick(nil)
	r.setCall(nil)
}
