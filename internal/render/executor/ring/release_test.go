package ring

import (
	"fmt"
	"slices"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The model looks at every waiting release after each step.
func TestAReleaseIsDueAsSoonAsAllItsWaitsAreMet(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		s := NewSet()
		var rings []fixture
		for id := range uint64(3) {
			rings = append(rings, create(t, s, id+1, nil))
			rings[id].jump(1<<32 - 20)
		}
		waiting, next := map[uint64][]transport.Seqno{}, uint64(0)
		check := func(moved *Ring) {
			var want []uint64
			for object, waits := range waiting {
				if s.Reached(waits) {
					want = append(want, object)
					delete(waiting, object)
				}
			}
			got := s.TakeDue(moved)
			slices.Sort(got)
			if slices.Sort(want); !slices.Equal(got, want) {
				rt.Fatalf("due are %v, want %v", got, want)
			}
		}
		pick := rapid.SampledFrom(rings)
		rt.Repeat(map[string]func(*rapid.T){
			"defer": func(rt *rapid.T) {
				next++
				for range rapid.IntRange(1, 3).Draw(rt, "waits") {
					r := pick.Draw(rt, "ring")
					waiting[next] = append(waiting[next], transport.Seqno{RingID: r.id, Seqno: r.Head() + uint32(rapid.IntRange(-2, 30).Draw(rt, "ahead"))})
				}
				if err := s.DeferRelease(next, waiting[next]); err != nil {
					rt.Fatal(err)
				}
				check(nil)
			},
			"advance": func(rt *rapid.T) {
				r := pick.Draw(rt, "ring")
				r.Advance(rapid.IntRange(1, 12).Draw(rt, "bytes"))
				check(r.Ring)
			},
		})
		for _, r := range rings {
			s.Remove(r.Ring)
			check(r.Ring)
		}
		if weight := s.releases.weight.Load(); weight != 0 || len(s.releases.byRing) != 0 {
			rt.Fatalf("a weight of %d and %d queues are left", weight, len(s.releases.byRing))
		}
	})
}

func TestRingsThatWaitForEachOtherAreDeadlocked(t *testing.T) {
	s := NewSet()
	first, second, third := create(t, s, 1, nil), create(t, s, 2, nil), create(t, s, 3, nil)
	for _, r := range []fixture{first, second, third} {
		r.publish(make([]byte, 8))
	}
	defer first.NeedsPeer(func() bool { return true })()
	waited := blocked(t, s, func() error { return second.WaitPeer(transport.WaitPeer{RingID: 1, Seqno: 8}) })
	if s.Deadlocked() {
		t.Error("a ring that has work and waits for nobody was overlooked")
	}
	if third.Advance(8); !s.Deadlocked() {
		t.Error("two rings wait for each other and the third is empty")
	}
	if first.Advance(8); s.Deadlocked() {
		t.Error("a wait that has been met still counts")
	}
	if err := result(t, waited); err != nil {
		t.Error(err)
	}
}

// BenchmarkAdvanceBesideWaitingReleases times what each batch of commands pays for the
// releases that wait, half of them for its own ring and half for rings of their own.
func BenchmarkAdvanceBesideWaitingReleases(b *testing.B) {
	for _, n := range []uint64{0, 10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			s := NewSet()
			r := create(b, s, 1, nil)
			for object := range n {
				if err := s.DeferRelease(object, []transport.Seqno{{RingID: 1 + object%2*object, Seqno: 1<<31 - 1}}); err != nil {
					b.Fatal(err)
				}
			}
			for b.Loop() {
				r.Advance(1)
				if len(s.TakeDue(r.Ring)) != 0 {
					b.Fatal("a release came due")
				}
			}
		})
	}
}
