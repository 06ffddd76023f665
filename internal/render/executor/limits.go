package executor

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// noLimit is above any real size, and small enough for a few to be added.
	noLimit = math.MaxInt64 / 4
	// defaultHangTimeout is for a device that sets none.
	defaultHangTimeout = time.Minute
)

// limits holds a context's limits, which the device may change at any time.
type limits struct {
	memory, commandSize, rings, budget, traceSize atomic.Uint64
	hangTimeout                                   atomic.Int64
	// entitled is the memory that the audit lets the context hold. It is above the limit while the
	// context holds what a higher limit gave it.
	entitled atomic.Uint64
	reports  *rate.Limiter
}

func (s *Context) setLimits(l renderer.Limits) {
	memory := min(cmp.Or(l.Memory, noLimit), noLimit)
	s.limits.memory.Store(memory)
	// What is held already stays, but a change of limit earns no new room.
	s.limits.entitled.Store(max(memory, min(s.limits.entitled.Load(), s.used())))
	s.limits.budget.Store(l.Budget)
	s.limits.commandSize.Store(min(cmp.Or(l.CommandSize, noLimit), noLimit))
	s.limits.traceSize.Store(cmp.Or(l.TraceSize, noLimit))
	s.limits.rings.Store(cmp.Or(uint64(l.Rings), noLimit))
	s.limits.hangTimeout.Store(int64(cmp.Or(l.HangTimeout, defaultHangTimeout)))
	s.Table.SetMaxObjects(int(cmp.Or(l.Objects, math.MaxInt32)))
}

func (s *Context) hangTimeout() time.Duration { return time.Duration(s.limits.hangTimeout.Load()) }

// Budget gives the memory that a program may be told it has, or 0 if there is no limit.
func (s *Context) Budget() uint64 { return s.limits.budget.Load() }

func (s *Context) limitReached(kind renderer.LimitKind, wanted uint64) {
	if s.limits.reports.Allow() {
		s.send(&renderer.LimitReached{Context: s.id, Limit: kind, Wanted: wanted})
	}
}

// room gives what is left of limit.
func room(limit, used uint64) uint64 { return limit - min(limit, used) }
