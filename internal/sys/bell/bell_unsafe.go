// Package bell wakes a thread without the Go scheduler's help.
//
// A channel queues the woken goroutine behind its waker. When the waker runs on,
// another thread takes it over only after a nap, which the kernel's timer slack
// stretches to over 50 us. Go's timers are also too coarse for naps of microseconds.
package bell

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	futexWaitPrivate = 128
	futexWakePrivate = 129
)

// Forever is a time limit that never comes.
const Forever time.Duration = math.MaxInt64

// Bell is a futex that any goroutine may ring and one may wait on. That one takes
// Count, looks for work, and then waits with the count that it took.
type Bell struct {
	rung    atomic.Uint32
	waiting atomic.Bool
}

// Count tells how often the bell has rung.
func (b *Bell) Count() uint32 { return b.rung.Load() }

// Ring wakes the waiter.
func (b *Bell) Ring() {
	b.rung.Add(1)
	if b.waiting.Load() {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.rung)), futexWakePrivate, 1)
	}
}

// Wait sleeps while Count is still seen, for at most d of monotonic time. It
// may return early.
func (b *Bell) Wait(seen uint32, d time.Duration) {
	timeout := unix.Timespec{Sec: int64(d / time.Second), Nsec: int64(d % time.Second)}
	b.waiting.Store(true)
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.rung)), futexWaitPrivate,
		uintptr(seen), uintptr(unsafe.Pointer(&timeout)), 0, 0)
	b.waiting.Store(false)
}
