package dispatch

import (
	"errors"
	"iter"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// This file lets a back end see each use of a texture that other contexts share, at no cost to the
// calls that use none. A call that names such a texture, or a view of one, never takes the direct
// path. A draw names nothing, so the back end watches a device context while one is bound to it.

// ErrServed is an observer's way to say that it has carried a call out itself.
var ErrServed = errors.New("the call has been served")

// Observe makes before see each call on the general path that has passed its checks, once earlier
// calls have been made and with no lock held. It returns nil, ErrServed or the result of Postpone.
func Observe(h *Hooks, before func(*Call) error) { h.before = before }

// After runs then once M's method has been served, by the hook that it has so far or by the library.
func After[M wire.Message](h *Hooks, then func(c *Call, m M)) {
	Handle(h, func(c *Call, m M) {
		c.Forward()
		then(c, m)
	})
}

// observe reports whether the call is still to be made.
func (c *Call) observe() (bool, error) {
	before := c.Stream.table.cfg.Hooks.before
	if before == nil {
		return true, nil
	}
	c.Stream.targetID = 0 // this call may start a watch of its context
	err := before(c)
	if errors.Is(err, ErrServed) {
		return false, nil
	}
	return err == nil, err
}

// Op returns the call's cmd_type.
func (c *Call) Op() transport.Type { return c.method.Op }

// Message returns the decoded call.
func (c *Call) Message() wire.Message { return c.message }

// Inputs yields the objects that the call's arguments name, in their order, leaving out NULL.
func (c *Call) Inputs() iter.Seq2[int, *Object] {
	return func(yield func(int, *Object) bool) {
		for i, in := range c.inputs {
			if !yield(i, in.object) {
				return
			}
		}
	}
}

// watchState is a stream's part in all this.
type watchState struct {
	// span and exempt are 0 at the start of each span.
	span, exempt uint64
	postponed    func()
}

// serials numbers the spans and watches of the whole process, from 1.
var serials atomic.Uint64

// Postpone returns ErrMustWait, and has the channel call wait. The command is then tried again.
func (s *Stream) Postpone(wait func()) error {
	s.watch.postponed = wait
	return ErrMustWait
}

// TakePostponed follows ErrMustWait. It returns the wait of Postpone, or nil if an id is awaited.
func (s *Stream) TakePostponed() func() {
	wait := s.watch.postponed
	s.watch.postponed = nil
	return wait
}

// BeginSpan says that the following commands may have been published later than those so far.
func (s *Stream) BeginSpan() { s.watch = watchState{} }

// Span returns a number that is not 0, and that only the commands of the present span share.
func (s *Stream) Span() uint64 {
	if s.watch.span == 0 {
		s.watch.span = serials.Add(1)
	}
	return s.watch.span
}

// Watch sends all calls on the lock's device context down the general path, and ends any exemption.
func (l *Lock) Watch() { l.watch.Store(serials.Add(1)) }

// Unwatch undoes Watch.
func (l *Lock) Unwatch() { l.watch.Store(0) }

// Exempt lets the stream take the direct path on a watched context until the end of the span.
func (s *Stream) Exempt(l *Lock) { s.watch.exempt = l.watch.Load() }

// Watches reports whether this stream's calls on the lock's device context are being watched.
func (s *Stream) Watches(l *Lock) bool {
	watch := l.watch.Load()
	return watch != 0 && watch != s.watch.exempt
}
