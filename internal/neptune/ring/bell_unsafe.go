package ring

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	futexWaitPrivate = 128
	futexWakePrivate = 129
)

// bell wakes one sleeping thread. It is a futex because Go's timers are too
// coarse for naps of microseconds, and a channel would wake a second thread
// just to hand the goroutine to its own.
type bell struct {
	rung    atomic.Uint32
	waiting atomic.Bool
}

func (b *bell) count() uint32 { return b.rung.Load() }

func (b *bell) ring() {
	b.rung.Add(1)
	if b.waiting.Load() {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.rung)), futexWakePrivate, 1)
	}
}

// wait sleeps while count is still seen, for at most d of monotonic time. It
// may return early.
func (b *bell) wait(seen uint32, d time.Duration) {
	timeout := unix.NsecToTimespec(int64(d))
	b.waiting.Store(true)
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.rung)), futexWaitPrivate,
		uintptr(seen), uintptr(unsafe.Pointer(&timeout)), 0, 0)
	b.waiting.Store(false)
}
