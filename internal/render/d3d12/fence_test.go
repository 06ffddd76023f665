package d3d12

import (
	"context"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

func (a *app) lane() *client.Lane {
	lane, err := a.Client.NewLane()
	must(a.t, err)
	return lane
}

// gate returns what closes when a gate retires.
func (a *app) gate(ring *link.Ring, fence d3d.ID, value uint64) <-chan struct{} {
	a.t.Helper()
	gate, err := ring.NewGate(uint64(fence), value)
	must(a.t, err)
	return a.ending(gate.Wait)
}

func (a *app) event(f *client.Fence, value uint64) <-chan struct{} {
	a.t.Helper()
	event, err := f.Event(value)
	must(a.t, err)
	return a.ending(event.Wait)
}

func TestAWaitBeforeItsSignalBlocksNeitherTheRingNorTheEnd(t *testing.T) {
	a := start(t)
	from, to, f := a.sharedBuffer(256), a.sharedBuffer(256), a.bareFence()
	fill(from.bytes, 1)
	l := a.closed(func(l guestList) { l.CopyResource(to.id, from.id) })
	a.queue.Wait(f.ID, 1)
	a.submit(l)
	a.queue.Signal(a.drain.ID, 1)
	done := a.event(a.drain, 1)
	a.wantPending("the work behind the wait", done)
	a.wantFilled("its result", to.bytes, 0)
	a.newQueue(d3d.D3D12_COMMAND_LIST_TYPE_COMPUTE).Signal(f.ID, 1)
	a.wantEnded("the work behind the wait", done)
	a.wantFilled("its result", to.bytes, 1)

	a.queue.Wait(f.ID, 2)
	a.submit(l)
	a.sync()
	a.quit()
	testenv.Eventually(t, "the end of the context's objects", func() bool { return a.s.live.Load() == 0 })
}

func TestAWaitWithNoEventStopsOnlyItsOwnRing(t *testing.T) {
	a := start(t)
	f, lane := a.bareFence(), a.lane()
	wait := func(value uint64) <-chan struct{} {
		return a.ending(func(context.Context) error {
			proxy.AsID3D12Fence(lane, f.ID).SetEventOnCompletion(value, 0)
			return nil
		})
	}
	waited := wait(1)
	a.wantPending("the wait", waited)
	a.finish()
	f.Signal(1)
	a.wantEnded("the wait", waited)

	waited = wait(2)
	a.wantPending("a wait that nothing ends", waited)
	a.Client.Link().Fail(link.ErrClosed)
	a.wantEnded("the guest's side of that wait", waited)
	a.quit()
	testenv.Eventually(t, "the end of the context's objects", func() bool { return a.s.live.Load() == 0 })
}

func TestAGateRetiresNeitherEarlyNorLate(t *testing.T) {
	a := start(t)
	f, gates := a.bareFence(), a.lane().Ring()

	gate := a.gate(gates, f.ID, 2)
	a.queue.Signal(f.ID, 1)
	a.wantPending("a gate whose Signal is yet to be sent", gate)
	a.queue.Signal(f.ID, 2)
	a.wantEnded("that gate", gate)
	a.wantEnded("a gate whose value has been reached", a.gate(gates, f.ID, 2))

	// This timeline has had a gate, and must not remember its signal.
	const timeline = transport.FirstEventTimeline
	a.ok(send(a, 0, transport.GateWait{FenceID: uint64(f.ID), Value: 3, Timeline: timeline}))
	fence, err := a.Client.Link().GPU().SubmitFenced(timeline, nil)
	must(t, err)
	gate = a.ending(fence.Wait)
	letGo := a.hold()
	a.queue.Signal(f.ID, 3)
	a.wantPending("a gate that came before its virtio fence", gate)
	letGo()
	a.wantEnded("that gate", gate)
}

func TestAGateOnAnotherKindOfObjectFailsAndHoldsNothingUp(t *testing.T) {
	a := start(t)
	if hr := send(a, 0, transport.GateWait{FenceID: uint64(a.queue.ID), Value: 1, Timeline: transport.FirstEventTimeline}); hr != d3d.E_FAIL {
		t.Errorf("the gate gave %v", hr)
	}
	fence, err := a.Client.Link().GPU().SubmitFenced(transport.FirstEventTimeline, nil)
	must(t, err)
	a.wantEnded("its virtio fence, which came later", a.ending(fence.Wait))
}

func TestFortySubmissionsInFlightFitTheLimitOnFences(t *testing.T) {
	a := start(t)
	l, ring, letGo := a.closed(func(guestList) {}), a.lane().Ring(), a.hold()
	var gates []<-chan struct{}
	for value := range uint64(40) {
		a.submit(l)
		a.queue.Signal(a.drain.ID, value+1)
		gates = append(gates, a.gate(ring, a.drain.ID, value+1))
	}
	a.wantPending("the first gate", gates[0])
	a.wantPending("the last gate", gates[len(gates)-1])
	letGo()
	for _, gate := range gates {
		a.wantEnded("a gate", gate)
	}
}

func TestAnEventForADistantValueHoldsUpItsTimelineUntilItsFenceGoes(t *testing.T) {
	a := start(t)
	f := a.newFence()
	distant := a.event(f, 1<<40)
	for range 2 * transport.Timelines {
		a.wantEnded("an event on another timeline", a.event(a.drain, 0))
	}
	a.ok(send(a, 0, transport.GateWait{FenceID: uint64(a.drain.ID), Timeline: transport.FirstEventTimeline}))
	fence, err := a.Client.Link().GPU().SubmitFenced(transport.FirstEventTimeline, nil)
	must(t, err)
	behind := a.ending(fence.Wait)
	a.wantPending("the event", distant)
	a.wantPending("a gate behind it", behind)
	a.Client.Release(f.ID)
	a.wantEnded("the gate behind it", behind)
}

func TestTheSlotIsWrittenBeforeAGateRetiresAndFollowsALowerValue(t *testing.T) {
	a := start(t)
	f, l, ring := a.newFence(), a.closed(func(guestList) {}), a.lane().Ring()
	for value := uint64(1); value <= 100; value++ {
		a.submit(l)
		a.queue.Signal(f.ID, value)
		if value%2 == 0 {
			a.wantEnded("the gate", a.gate(ring, f.ID, value))
		} else {
			a.wantEnded("the event", a.event(f, value))
		}
		if got := f.Completed(); got != value {
			t.Fatalf("the slot has %d after the wait for %d", got, value)
		}
	}
	a.queue.Signal(f.ID, 5)
	if a.finish(); f.Completed() != 5 {
		t.Errorf("the slot has %d after a signal of 5", f.Completed())
	}
}

func TestASlotThatIsRegisteredAfterASignalOnAnotherRingShowsTheValue(t *testing.T) {
	a := start(t)
	f, lane := a.bareFence(), a.lane()
	proxy.AsID3D12CommandQueue(lane, a.queue.ID).Signal(f.ID, 7)
	must(t, lane.Ring().Drain())
	late, err := a.Client.AdoptFence12(f.ID, 0)
	must(t, err)
	if a.finish(); late.Completed() != 7 {
		t.Errorf("the slot has %d", late.Completed())
	}
}

func TestTheGateRingMayNameAFenceBeforeTheMainRingHasCreatedIt(t *testing.T) {
	a := start(t)
	ring, id := a.lane().Ring(), d3d.ID(a.Client.Link().NewID()+1)
	retired := a.ending(func(ctx context.Context) error {
		gate, err := ring.NewGate(uint64(id), 1)
		if err != nil {
			return err
		}
		return gate.Wait(ctx)
	})
	a.wantPending("the gate", retired)
	f := a.bareFence()
	if f.ID != id {
		t.Fatalf("the fence has the id %d, not %d", f.ID, id)
	}
	a.wantPending("the gate", retired)
	a.queue.Signal(id, 1)
	a.wantEnded("the gate", retired)
}

func TestWhereThreadsSpin(t *testing.T) {
	testenv.AsOnALargeHost(t, "Gate|Wait|Submissions|Queue")
}
