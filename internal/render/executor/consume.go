package executor

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/renderer"
)

// maxDraining bounds the rings that have been destroyed and are still executing
// what was published on them. They count against no limit, but each has a thread.
const maxDraining = 1024

// ringMark is the mark that the device sets in a ring if the renderer dies.
type ringMark struct {
	renderer.Mark
	blob *Blob
}

func (s *Context) createRing(ch *Channel, c transport.RingCreate) error {
	live := s.Rings.Live()
	if s.Rings.Len()-live >= maxDraining {
		return fmt.Errorf("%d destroyed rings have yet to finish their commands", maxDraining)
	}
	if n, limit := uint64(live+1), s.limits.rings.Load(); n > limit {
		s.limitReached(renderer.LimitRings, n)
		return fmt.Errorf("%d rings are over the limit of %d; raise --context-rings", n, limit)
	}
	b, err := ch.Blob(c.ResourceID)
	if err != nil {
		return err
	}
	mark := renderer.Mark{Context: s.id, Resource: b.id, Offset: uint64(c.StatusOffset), Bits: transport.StatusFatal}
	if c.Validate(len(b.mem)) == nil {
		s.send(&mark)
	}
	r, err := s.Rings.Create(c, b.mem)
	if err == nil {
		s.control.marks[c.RingID] = ringMark{mark, b}
		s.startRing(s.newChannel(r), b)
	}
	return err
}

// startRing gives a ring's channel its thread.
func (s *Context) startRing(consumer *Channel, b *Blob) {
	// A ring that spins holds a P, and without spare ones the goroutines that
	// serve the socket and the GPU would wait for the scheduler to preempt it.
	if need := s.Rings.Live() + 3; runtime.GOMAXPROCS(0) < need {
		runtime.GOMAXPROCS(need + need/2)
	}
	s.saves.addRing(consumer, b.Hold())
	// Other rings wait for the ids that this one creates once it has a stream.
	consumer.calls = s.Table.NewStream()
	s.workers.Go(func() {
		defer b.Drop()
		s.consume(consumer)
	})
}

// destroyRing takes the ring's mark away at once, because the device counts marks
// as rings and the guest waits for this one no more.
func (s *Context) destroyRing(id uint64) error {
	if err := s.Rings.Destroy(id); err != nil {
		return err
	}
	mark := s.control.marks[id]
	delete(s.control.marks, id)
	if s.blobs.has(mark.blob) {
		mark.Bits = 0
		s.send(&mark.Mark)
	}
	return nil
}

// consume is a ring's thread.
func (s *Context) consume(ch *Channel) {
	// The thread ends with the goroutine, and takes its setting with it. The
	// default slack of 50 us is longer than the ring's first naps.
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 5000, 0, 0, 0)

	r := ch.ring
	name := fmt.Sprintf("ring %d", r.ID())
	defer s.Watchdog.Watch(&ch.activity, name)()
	r.Idle = ch.idle
	span, err := r.Next()
	for err == nil {
		if err = ch.run(span); err == nil {
			ch.activity.Leave()
			span, err = r.Next()
		}
	}
	s.Fail(renderer.FaultGuest, fmt.Errorf("%s: %w", name, err))
	s.gate.enter()
	defer s.gate.leave()
	s.saves.removeRing(ch)
	if s.Rings.Remove(r); !s.ended.Load() {
		ch.releaseDue()
	}
	ch.rest()
	ch.reply.set(nil, nil)
}
