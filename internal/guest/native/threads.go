package native

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// threadLock is ID3D11Multithread's critical section, which a thread may enter
// again. A call from C stays on its caller's thread, so the thread's id names it.
type threadLock struct {
	// protected makes every call of the immediate context enter the lock.
	protected atomic.Bool

	mu    sync.Mutex
	owner atomic.Int64
	depth int
}

func (l *threadLock) enter() {
	if self := int64(unix.Gettid()); l.owner.Load() != self {
		l.mu.Lock()
		l.owner.Store(self)
	}
	l.depth++
}

func (l *threadLock) leave() {
	if l.owner.Load() != int64(unix.Gettid()) {
		return
	}
	if l.depth--; l.depth == 0 {
		l.owner.Store(0)
		l.mu.Unlock()
	}
}

// threads is the immediate context's lock, which its device gives too.
func (c *call) threads() *threadLock { return &c.object.owner().held.threads }

func (c *call) enter() {
	if l := c.threads(); l.protected.Load() {
		l.enter()
	}
}

func (c *call) leave() { c.threads().leave() }

func (c *call) setMultithreadProtected(on int32) int32 {
	return cBool(c.threads().protected.Swap(on != 0))
}

func (c *call) getMultithreadProtected() int32 { return cBool(c.threads().protected.Load()) }

func cBool(b bool) int32 {
	if b {
		return 1
	}
	return 0
}
