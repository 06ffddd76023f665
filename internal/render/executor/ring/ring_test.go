package ring

import (
	"bytes"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

const patience = 30 * time.Second

// fixture is a ring together with the guest's end of it.
type fixture struct {
	*Ring
	mem []byte
}

func create(t testing.TB, s *Set, id uint64, change func(*transport.RingCreate)) fixture {
	t.Helper()
	c := transport.StandardRing(id, 1, 256)
	if change != nil {
		change(&c)
	}
	mem := make([]byte, 4096)
	r, err := s.Create(c, mem)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return fixture{r, mem}
}

func (f fixture) word(offset uint32) uint32 { return transport.Word32(f.mem, offset).Load() }
func (f fixture) idle() bool                { return f.word(128)&transport.StatusIdle != 0 }

func (f fixture) publish(b []byte) {
	tail := f.word(64)
	for i, v := range b {
		f.mem[192+(tail+uint32(i))&255] = v
	}
	transport.Word32(f.mem, 64).Store(tail + uint32(len(b)))
}

// jump stands for a long run that has left the ring empty at a position.
func (f fixture) jump(to uint32) {
	transport.Word32(f.mem, 64).Store(to)
	f.Advance(int(to - f.Head()))
}

// blocked starts a wait, and returns once it has gone to sleep.
func blocked(t *testing.T, s *Set, wait func() error) <-chan error {
	t.Helper()
	done := make(chan error, 1)
	before := s.watchers.Load()
	go func() { done <- wait() }()
	testenv.Eventually(t, "the wait starts", func() bool { return s.watchers.Load() > before || len(done) > 0 })
	time.Sleep(2 * time.Millisecond)
	if len(done) > 0 {
		t.Fatalf("the wait ended early: %v", <-done)
	}
	return done
}

func result(t *testing.T, done <-chan error) error {
	t.Helper()
	testenv.Eventually(t, "the wait ends", func() bool { return len(done) > 0 })
	return <-done
}

// Head and tail are 32-bit counters, which a long run takes past 2^31 and 2^32.
func TestCountersSurviveWrapping(t *testing.T) {
	s := NewSet()
	a, b := create(t, s, 1, nil), create(t, s, 2, nil)
	for _, edge := range []uint32{1 << 31, 0} {
		a.jump(edge - 10)
		for _, seqno := range []uint32{edge - 1<<30, edge - 10} {
			if err := s.SubmitVQ(transport.SubmitVQSeqno{RingID: 1, Seqno: seqno}); err != nil {
				t.Fatal(err)
			}
		}
		peer := blocked(t, s, func() error { return b.WaitPeer(transport.WaitPeer{RingID: 1, Seqno: edge + 10}) })
		vq := blocked(t, s, func() error { return a.WaitVQ(transport.WaitVQSeqno{RingID: 1, Seqno: edge + 10}) })

		want := []byte("across the very edge")
		a.publish(want)
		span, err := a.Next()
		got := make([]byte, span.Len())
		if span.CopyTo(got); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("at %#x: read %q, %v", edge, got, err)
		}
		a.Advance(len(got))
		if head := a.word(0); head != edge+10 {
			t.Errorf("head is %#x", head)
		}
		err = s.SubmitVQ(transport.SubmitVQSeqno{RingID: 1, Seqno: edge + 10})
		if err := errors.Join(err, result(t, peer), result(t, vq)); err != nil {
			t.Fatal(err)
		}
	}
}

// If the guest and the host miss each other as the ring goes idle, the ring hangs.
func TestSubmitThatRacesIdleIsExecuted(t *testing.T) {
	s := NewSet()
	f := create(t, s, 1, func(c *transport.RingCreate) { c.IdleTimeout = 0 })
	go func() {
		for span, err := f.Next(); err == nil; span, err = f.Next() {
			f.Advance(span.Len())
		}
	}()
	for range 2000 {
		f.publish([]byte{1, 2, 3, 4})
		if f.idle() {
			s.Notify(1)
		}
		for deadline := time.Now().Add(patience); f.word(0) != f.word(64); runtime.Gosched() {
			if time.Now().After(deadline) {
				t.Fatal("a submit was lost")
			}
		}
	}
	// A guest that loses the race by its own clock sends no notification.
	testenv.Eventually(t, "the ring is idle", f.idle)
	f.publish([]byte{1, 2, 3, 4})
	testenv.Eventually(t, "an unannounced submit is executed", func() bool { return f.word(0) == f.word(64) })
}

// A guest that notifies by its own clock sends nothing before the idle timeout has passed.
func TestAwakeForTheWholeIdleTimeout(t *testing.T) {
	const timeout = 150 * time.Millisecond
	s := NewSet()
	f := create(t, s, 1, func(c *transport.RingCreate) { c.IdleTimeout = uint64(timeout) })
	start := time.Now()
	go func() { _, _ = f.Next() }()
	testenv.Eventually(t, "the ring is idle", f.idle)
	if d := time.Since(start); d < timeout {
		t.Errorf("idle after %v of %v", d, timeout)
	}
}

func TestHeartbeatWakesARingThatWasNotNotified(t *testing.T) {
	s := NewSet()
	f := create(t, s, 1, nil)
	for _, pending := range []bool{false, true} {
		if pending {
			f.publish([]byte{1, 2, 3, 4})
		}
		before := f.bell.Count()
		if s.beat(); (f.bell.Count() != before) != pending {
			t.Errorf("with a command pending (%v), the bell rang %d times", pending, f.bell.Count()-before)
		}
	}
}

func TestHeartbeatKeepsBothSignsOfLife(t *testing.T) {
	f := create(t, NewSet(), 1, func(c *transport.RingCreate) { c.HeartbeatPeriod = 1000 })
	if status := f.word(128); status&transport.StatusAlive == 0 || status>>8 == 0 {
		t.Fatalf("status at creation is %#x", status)
	}
	before := transport.Word32(f.mem, 128).And(^uint32(transport.StatusAlive))
	testenv.Eventually(t, "the next tick", func() bool { return f.word(128)&transport.StatusAlive != 0 && f.word(128)>>8 > before>>8 })
	if got := f.word(160); got != 0x80000002 {
		t.Errorf("workaround word is %#x", got)
	}
}

func TestDestroyDrainsAndSatisfiesPeers(t *testing.T) {
	s := NewSet()
	a := create(t, s, 1, nil)
	peer := blocked(t, s, func() error { return a.WaitPeer(transport.WaitPeer{RingID: 2, Seqno: 1000}) })
	b := create(t, s, 2, nil)
	b.publish(make([]byte, 256))
	if err := s.Destroy(2); err != nil {
		t.Fatal(err)
	}
	if span, err := b.Next(); span.Len() != 256 || err != nil {
		t.Fatalf("a full, destroyed ring gave %d bytes, %v", span.Len(), err)
	}
	b.Advance(256)
	b.publish(make([]byte, 8))
	if _, err := b.Next(); !errors.Is(err, ErrStopped) {
		t.Fatalf("after draining: %v", err)
	}
	s.Remove(b.Ring)
	if err := result(t, peer); err != nil {
		t.Fatal(err)
	}
	if s.Destroy(2) == nil {
		t.Error("a ring was destroyed twice")
	}
}

func TestFailMarksEveryRingAndEndsWaits(t *testing.T) {
	s := NewSet()
	a, b := create(t, s, 1, nil), create(t, s, 2, nil)
	wait := blocked(t, s, func() error { return a.WaitVQ(transport.WaitVQSeqno{RingID: 1, Seqno: 1}) })
	s.Fail()
	if err := result(t, wait); !errors.Is(err, ErrStopped) {
		t.Errorf("the wait ended with %v", err)
	}
	if a.word(128)&b.word(128)&transport.StatusFatal == 0 {
		t.Errorf("statuses are %#x and %#x", a.word(128), b.word(128))
	}
}

func TestBreaches(t *testing.T) {
	s := NewSet()
	f := create(t, s, 1, nil)
	dirty := make([]byte, 4096)
	dirty[0] = 1
	_, dirtyErr := s.Create(transport.StandardRing(2, 1, 256), dirty)
	_, twinErr := s.Create(transport.StandardRing(1, 1, 256), make([]byte, 4096))
	errs := map[string]error{
		"non-zero head":       dirtyErr,
		"id in use":           twinErr,
		"waiting for itself":  f.WaitPeer(transport.WaitPeer{RingID: 1}),
		"wait past the tail":  s.WaitHead(transport.RingWaitSeqno{RingID: 1, Seqno: 4}),
		"seqno for no ring":   s.SubmitVQ(transport.SubmitVQSeqno{RingID: 9}),
		"write outside extra": s.WriteExtra(transport.RingWriteExtra{RingID: 1, Offset: 4}),
	}
	transport.Word32(f.mem, 64).Store(257)
	_, errs["tail too far ahead"] = f.Next()
	for name, err := range errs {
		if err == nil || errors.Is(err, ErrStopped) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzRing(f *testing.F) {
	f.Add(transport.Append(nil, 0, 0, transport.StandardRing(1, 1, 256)), uint32(250), uint32(300), uint32(0))
	f.Add(transport.Append(nil, 0, 0, transport.StandardRing(1, 1, 2048)), uint32(1<<31), uint32(7), uint32(4))
	f.Fuzz(func(t *testing.T, cmd []byte, head, tail, extra uint32) {
		c, err := transport.Decode[transport.RingCreate](cmd)
		if err != nil {
			return
		}
		s, mem := NewSet(), make([]byte, 4096)
		defer s.Close()
		r, err := s.Create(c, mem)
		if err != nil {
			return
		}
		_ = s.WriteExtra(transport.RingWriteExtra{RingID: c.RingID, Offset: extra, Value: 1})
		r.Advance(int(head))
		transport.Word32(mem, c.TailOffset).Store(tail)
		span, err := r.pending()
		if err != nil {
			return
		}
		got := make([]byte, c.BufferSize)
		if n := span.CopyTo(got); uint32(n) != tail-head || span.Skip(n/2).Len() != n-n/2 {
			t.Fatalf("%d bytes between %#x and %#x", n, head, tail)
		}
	})
}

func TestARingSpinsOnlyBrieflyAfterAHandOver(t *testing.T) {
	defer func(was time.Duration) { spinFor = was }(spinFor)
	spinFor = time.Hour
	s := NewSet()
	f := create(t, s, 1, func(c *transport.RingCreate) { c.IdleTimeout = uint64(50 * time.Millisecond) })
	if limit := f.spinLimit(); limit != spinFor {
		t.Errorf("a new ring spins for %v", limit)
	}
	s.HandOver()
	if limit := f.spinLimit(); limit != shortSpin {
		t.Errorf("after a hand-over it spins for %v", limit)
	}
	// A consumer that is kept off the processor for the whole timeout takes no nap.
	testenv.Eventually(t, "a nap has brought the long spin back", func() bool {
		next := make(chan error)
		go func() {
			_, err := f.Next()
			next <- err
		}()
		testenv.Eventually(t, "the ring is idle", f.idle)
		f.publish([]byte{1})
		s.Notify(1)
		if err := <-next; err != nil {
			t.Fatal(err)
		}
		f.Advance(1)
		return f.spinLimit() == spinFor
	})
}
