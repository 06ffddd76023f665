// Package ring is the host's end of Neptune's command rings: consuming,
// sleeping and waking, the heartbeat, and the waits between rings.
//
// A ring lives in memory that a hostile guest can write at any time. The host
// keeps its own copy of every word that it owns and only ever stores to the
// shared one; tail is loaded once for each use and then checked.
//
// Set.mu is the package's only lock. Nothing is called under it but the function
// that is given to NeedsPeer.
package ring

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/sys/bell"
	"github.com/nereid-gpu/nereid/internal/sys/spin"
	"github.com/nereid-gpu/nereid/internal/sys/threads"
)

// ErrStopped ends a wait whose ring was destroyed or whose Set was closed.
var ErrStopped = errors.New("ring was stopped")

// Ring is one command ring. Next, Advance and Answered belong to the one goroutine that
// consumes it; the rest is for any goroutine.
type Ring struct {
	// Idle, if the consumer sets it, is work for Next while it finds no command. Next goes on
	// spinning for as long as that reports true, up to spin.Limit. A small host never calls it.
	Idle func() bool

	id          uint64
	created     transport.RingCreate
	set         *Set
	buffer      []byte
	extra       []byte
	idleTimeout time.Duration
	period      time.Duration

	sharedHead, sharedTail, status *atomic.Uint32

	head atomic.Uint32
	// gather is how long the consumer lets commands collect before its next look.
	gather time.Duration
	// madeWay is set.handOvers as it was at the consumer's last nap.
	madeWay uint32
	bell    bell.Bell
	// stopAt is 1<<32 plus the tail as it was when the ring was destroyed.
	stopAt atomic.Uint64

	// These are guarded by set.mu.
	vqSeqno uint32
	// needsPeer is set while the consumer waits for another ring, and reports
	// whether it still has to.
	needsPeer func() bool
}

func newRing(set *Set, c transport.RingCreate, mem []byte, from *Position) (*Ring, error) {
	if err := c.Validate(len(mem)); err != nil {
		return nil, err
	}
	r := &Ring{
		id:          c.RingID,
		created:     c,
		set:         set,
		buffer:      mem[c.BufferOffset:][:c.BufferSize],
		extra:       mem[c.ExtraOffset:][:c.ExtraSize],
		idleTimeout: time.Duration(min(c.IdleTimeout, uint64(time.Hour))),
		period:      time.Duration(c.HeartbeatPeriod) * time.Microsecond,
		sharedHead:  transport.Word32(mem, c.HeadOffset),
		sharedTail:  transport.Word32(mem, c.TailOffset),
		status:      transport.Word32(mem, c.StatusOffset),
	}
	if c.ExtraOffset%4 != 0 {
		r.extra = nil
	}
	if from != nil {
		r.resume(from)
		return r, nil
	}
	if head, status := r.sharedHead.Load(), r.status.Load(); head != 0 || status != 0 {
		return nil, fmt.Errorf("ring starts with head %#x and status %#x, and both must be zero", head, status)
	}
	if c.WantsWorkarounds(len(mem)) {
		transport.Word32(mem, c.WorkaroundOffset).Store(transport.WorkaroundsValid | transport.WorkaroundTypedVertexInputs)
	}
	return r, nil
}

// ID gives the guest's name for the ring.
func (r *Ring) ID() uint64 { return r.id }

// Head gives the count of bytes fully executed.
func (r *Ring) Head() uint32 { return r.head.Load() }

// Advance moves head past n more bytes. The guest takes that to mean that
// their replies are written and the memory they name is free.
func (r *Ring) Advance(n int) {
	r.sharedHead.Store(r.head.Add(uint32(n)))
	if r.set.watchers.Load() != 0 {
		r.set.progress()
	}
}

// Answered says that the guest has been waiting for a reply, and so that its
// next command may be as urgent.
func (r *Ring) Answered() { r.gather = 0 }

// Polling, which goes on for the ring's idle timeout after the last work.
const (
	// Each look at tail takes its cache line from the guest, so looking less
	// often speeds the guest up and makes batches longer.
	lookEvery = 500 * time.Nanosecond
	// While a guest sends without a pause and waits for nothing, looks get rarer
	// until they find enough bytes or are maxGather apart.
	maxGather = 8 * time.Microsecond
	enough    = 16 << 10
	shortSpin = 20 * time.Microsecond
	minNap    = 20 * time.Microsecond
	maxNap    = time.Millisecond
	// A guest that decides by its own clock not to notify can be preempted or
	// paused before it stores tail, so even an idle ring is looked at, less
	// and less often. A heartbeat that comes this often takes that over, and
	// spares an idle process half its wake-ups.
	maxSleep = 3 * time.Second
)

// spinFor is how long polling holds on to the processor before it turns to
// naps. On a small host the guest and the GPU driver need that processor.
var spinFor = func() time.Duration {
	if threads.Processors <= 4 {
		return shortSpin
	}
	return 250 * time.Microsecond
}()

// spinLimit is short after a hand-over on any host: the kernel may have queued
// the woken threads behind this one, though other processors are idle.
func (r *Ring) spinLimit() time.Duration {
	if r.madeWay != r.set.handOvers.Load() {
		return shortSpin
	}
	return spinFor
}

// Next waits until the guest has published commands, and returns all that head
// has not passed. After Destroy it returns what was published by then, and
// then ErrStopped.
func (r *Ring) Next() (Span, error) {
	if r.gather != 0 {
		pause(time.Now(), r.gather)
	}
	s, err := r.pending()
	if n := s.Len(); n == 0 || n >= enough {
		r.gather = 0
	} else {
		r.gather = min(2*r.gather+lookEvery, maxGather)
	}
	if s.Len() != 0 || err != nil {
		return s, err
	}
	return r.poll()
}

func pause(since time.Time, d time.Duration) {
	for time.Since(since) < d {
		continue
	}
}

// poll is Next for a ring that has been found empty.
func (r *Ring) poll() (Span, error) {
	idle := false
	defer func() {
		if idle {
			r.status.And(^uint32(transport.StatusIdle))
		}
	}()
	since, rung, limit := time.Now(), r.bell.Count(), r.spinLimit()
	for {
		waited := time.Since(since)
		switch {
		case idle:
			sleep := max(waited, maxNap)
			if r.period == 0 || r.period > maxSleep {
				sleep = min(sleep, maxSleep)
			}
			r.bell.Wait(rung, sleep)
		case waited >= r.idleTimeout:
			// The guest stores tail and then reads status. Setting IDLE and
			// then reading tail means that one side sees the other.
			idle = true
			r.status.Or(transport.StatusIdle)
		case spin.Spare && waited < spin.Limit && r.Idle != nil && r.Idle():
			spin.Yield()
		case waited < limit:
			pause(since, waited+lookEvery)
		default:
			r.madeWay = r.set.handOvers.Load()
			r.bell.Wait(rung, min(max(waited/4, minNap), maxNap))
		}
		if now := r.bell.Count(); now != rung {
			since, rung = time.Now(), now
			if idle {
				idle = false
				r.status.And(^uint32(transport.StatusIdle))
			}
		}
		if s, err := r.pending(); s.Len() != 0 || err != nil {
			return s, err
		}
		if r.set.watchers.Load() != 0 {
			r.set.progress()
		}
	}
}

func (r *Ring) pending() (Span, error) {
	head, tail := r.head.Load(), r.sharedTail.Load()
	if r.set.closed.Load() {
		return Span{}, ErrStopped
	}
	if stop := r.stopAt.Load(); stop != 0 {
		if tail = uint32(stop); transport.Reached(head, tail) {
			return Span{}, ErrStopped
		}
	}
	n, size := tail-head, uint32(len(r.buffer))
	if n > size {
		return Span{}, fmt.Errorf("tail %#x is %d bytes past head, and the buffer holds %d", tail, n, size)
	}
	start := head & (size - 1)
	if n <= size-start {
		return Span{first: r.buffer[start : start+n]}, nil
	}
	return Span{r.buffer[start:], r.buffer[:n-(size-start)]}, nil
}

// Backlog is the number of published bytes that head has not passed, by the guest's word.
func (r *Ring) Backlog() uint32 { return r.sharedTail.Load() - r.head.Load() }

func (r *Ring) stopping() bool { return r.stopAt.Load() != 0 }

// tick shows both kinds of guest that the host is alive. The counter wraps off
// the top of the word and leaves the flags alone. It also wakes a ring that has
// slept through a command.
func (r *Ring) tick() {
	r.status.Add(transport.StatusTick)
	r.status.Or(transport.StatusAlive)
	if r.sharedTail.Load() != r.head.Load() {
		r.bell.Ring()
	}
}
