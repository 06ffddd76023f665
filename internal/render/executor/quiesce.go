package executor

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
)

// gate lets Quiesce stop all of a context's channels between commands. A channel
// is inside the gate while it executes commands. It is outside while it is idle,
// and while it waits in a command that has had no effect yet.
type gate struct {
	// done is the context's.
	done <-chan struct{}
	// A channel raises inside and then reads shut. Quiesce does the opposite, so
	// one of the two sees the other.
	inside atomic.Int32
	shut   atomic.Bool
	// emptied is signalled when the last channel leaves a shut gate.
	emptied chan struct{}

	mu sync.Mutex
	// opened is set while the gate is shut, and closed when it opens.
	opened chan struct{}
}

func (g *gate) tryEnter() bool {
	if g.inside.Add(1); g.shut.Load() {
		g.leave()
		return false
	}
	return true
}

// enter waits until the gate is open or the context has ended.
func (g *gate) enter() {
	for !g.tryEnter() {
		g.mu.Lock()
		opened := g.opened
		g.mu.Unlock()
		if opened == nil {
			continue
		}
		select {
		case <-opened:
		case <-g.done:
			g.inside.Add(1)
			return
		}
	}
}

func (g *gate) leave() {
	if g.inside.Add(-1) == 0 && g.shut.Load() {
		select {
		case g.emptied <- struct{}{}:
		default:
		}
	}
}

// setShut reports whether that changed anything.
func (g *gate) setShut(shut bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.shut.Swap(shut) == shut {
		return false
	}
	if shut {
		g.opened = make(chan struct{})
	} else {
		close(g.opened)
		g.opened = nil
	}
	return true
}

// Quiesce stops every ring and the context channel between commands, and waits
// until the GPU has done their work. Until resume is called, no command has any
// effect, and each ring's head is just before the first command that has had none.
// A command that is waiting for a ring, a fence, a keyed mutex or an attach is such
// a command, so Quiesce does not wait for it. Heartbeats go on.
//
// A call in the library, or the commands of one EXECUTE_CMD_STREAM, cannot be
// stopped part of the way. If ctx ends before they do, the context runs on.
func (s *Context) Quiesce(ctx context.Context) (resume func(), err error) {
	g := &s.gate
	if !g.setShut(true) {
		return nil, errors.New("the context is being quiesced already")
	}
	resume = sync.OnceFunc(func() { g.setShut(false) })
	for g.inside.Load() != 0 && err == nil {
		select {
		case <-g.emptied:
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-s.done:
			err = ring.ErrStopped
		}
	}
	if err != nil {
		resume()
		return nil, err
	}
	for _, api := range s.apis {
		api.Finish()
	}
	return resume, nil
}

// Park runs the wait of a call in Routes.Blocking, which must have had no effect so
// far that a guest can see, and must have none in wait. It returns when wait has
// returned and the context is not quiesced.
func (s *Context) Park(wait func()) {
	s.gate.leave()
	defer s.gate.enter()
	wait()
}
