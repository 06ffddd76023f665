package executor

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/renderer"
)

func (s *Context) createRing(ch *Channel, c transport.RingCreate) error {
	if n, limit := uint64(s.Rings.Len()+1), s.limits.rings.Load(); n > limit {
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
	if err != nil {
		return err
	}
	// A ring that spins holds a P, and without spare ones the goroutines that
	// serve the socket and the GPU would wait for the scheduler to preempt it.
	if need := s.Rings.Len() + 3; runtime.GOMAXPROCS(0) < need {
		runtime.GOMAXPROCS(need + need/2)
	}
	b.Hold()
	// Other rings wait for the ids that this one creates once it has a stream.
	consumer := s.newChannel(r)
	consumer.calls = s.Table.NewStream()
	s.workers.Go(func() {
		defer b.Drop()
		s.consume(consumer)
		if !s.ended.Load() && s.blobs.has(b) {
			mark.Bits = 0
			s.send(&mark)
		}
	})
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
	span, err := r.Next()
	for err == nil {
		ch.Stream().BeginSpan()
		if err = ch.run(span); err == nil {
			ch.activity.Leave()
			span, err = r.Next()
		}
	}
	s.Fail(renderer.FaultGuest, fmt.Errorf("%s: %w", name, err))
	s.Rings.Remove(r)
	if !s.ended.Load() {
		ch.releaseDue()
	}
	ch.rest()
	ch.reply.set(nil, nil)
}
