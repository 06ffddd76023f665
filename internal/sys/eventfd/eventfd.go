// Package eventfd signals and awaits the event descriptors that stand for a
// virtqueue's kicks and interrupts.
//
// It keeps them out of Go's network poller, which would wake a thread for each
// signal that this process sends, and add a hand-over to each one it receives.
package eventfd

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Event is one event descriptor.
type Event struct{ fd int }

// New makes an event.
func New() (*Event, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	return &Event{fd}, nil
}

// Adopt turns a received descriptor into an event. It closes f, also when it fails.
func Adopt(f *os.File) (*Event, error) {
	defer unixfd.Close(f)
	fd, err := unixfd.Number(f)
	if err != nil {
		return nil, err
	}
	// QEMU's are non-blocking already. Any other must not be able to stall Signal.
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	if fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	return &Event{fd}, nil
}

// File returns a new descriptor of the event, to send to a peer.
func (e *Event) File() (*os.File, error) {
	fd, err := unix.FcntlInt(uintptr(e.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	return os.NewFile(uintptr(fd), "eventfd"), nil
}

var one = []byte{1, 0, 0, 0, 0, 0, 0, 0}

// Signal wakes whoever waits for the event. It does nothing for nil.
func (e *Event) Signal() {
	if e != nil {
		_, _ = unix.Write(e.fd, one) // fails only when a signal is pending anyway
	}
}

// Close frees the descriptor. It does nothing for nil.
func (e *Event) Close() {
	if e != nil {
		_ = unix.Close(e.fd)
	}
}

// Waiter waits for the signals of one event, on one goroutine.
type Waiter struct {
	epoll  int
	cancel *Event
	ready  [2]unix.EpollEvent
}

// NewWaiter returns a waiter for e, which must stay open as long as it does.
func NewWaiter(e *Event) (*Waiter, error) {
	cancel, err := New()
	if err != nil {
		return nil, err
	}
	w := &Waiter{cancel: cancel}
	if w.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		cancel.Close()
		return nil, os.NewSyscallError("epoll_create", err)
	}
	// Each signal is an edge, so the counter is never read: one call per wake-up.
	err = errors.Join(w.watch(e, unix.EPOLLIN|unix.EPOLLET), w.watch(cancel, unix.EPOLLIN))
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *Waiter) watch(e *Event, events uint32) error {
	err := unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, e.fd, &unix.EpollEvent{Events: events, Fd: int32(e.fd)})
	return os.NewSyscallError("epoll_ctl", err)
}

// Wait blocks until the event is signalled, and may return early. It reports
// false once Cancel has been called.
func (w *Waiter) Wait() bool {
	n, err := unix.EpollWait(w.epoll, w.ready[:], -1)
	if err != nil {
		return errors.Is(err, unix.EINTR)
	}
	for _, e := range w.ready[:n] {
		if int(e.Fd) == w.cancel.fd {
			return false
		}
	}
	return true
}

// Cancel unblocks Wait, from any goroutine.
func (w *Waiter) Cancel() { w.cancel.Signal() }

// Close frees the waiter, which nobody may be using.
func (w *Waiter) Close() {
	_ = unix.Close(w.epoll)
	w.cancel.Close()
}
