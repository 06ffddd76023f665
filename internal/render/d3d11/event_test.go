package d3d11

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// retirement is a virtio fence that has been submitted.
type retirement chan error

func (a *app) submitFence(timeline int) retirement {
	a.t.Helper()
	fence, err := a.link.GPU().SubmitFenced(timeline, nil)
	must(a.t, err)
	done := make(retirement, 1)
	go func() { done <- fence.Wait(a.t.Context()) }()
	return done
}

func (a *app) arm(token uint64, timeline uint32) {
	a.t.Helper()
	must(a.t, call(a, 0, transport.EventArm{Token: token, Timeline: timeline}).Err())
}

func (a *app) retired(r retirement) {
	a.t.Helper()
	testenv.Eventually(a.t, "the fence retires", func() bool { return len(r) > 0 })
	must(a.t, <-r)
}

// held checks that a timeline still has n fences after a later one on another
// timeline has been all the way round.
func (a *app) held(f testFence, timeline, n int) {
	a.t.Helper()
	const token = 1 << 40
	a.arm(token, 63)
	barrier := a.submitFence(63)
	f.SetEventOnCompletion(0, token)
	a.retired(barrier)
	for _, fence := range a.device.Fences() {
		if fence.Timeline == timeline {
			n--
		}
	}
	if n != 0 {
		a.t.Fatalf("timeline %d is %d fences short", timeline, n)
	}
}

func (a *app) eventsInUse() int {
	a.sync()
	return a.s.Events.InUse()
}

// A fence that retired for lack of its arm would show an unfinished frame.
func TestFenceBeforeItsArmIsHeld(t *testing.T) {
	a := start(t)
	f := a.fence()
	early := a.submitFence(32)
	a.held(f, 32, 1)
	a.arm(5, 32)
	f.SetEventOnCompletion(1, 5)
	a.held(f, 32, 1)
	f.signal(1)
	a.retired(early)
	if got := f.slot.Completed(); got != 1 {
		t.Errorf("the fence retired with its slot at %d", got)
	}

	orphan := a.submitFence(33)
	a.held(f, 33, 1)
	if hr := call(a, 0, transport.EventArm{Timeline: 33}); hr != d3d.E_FAIL {
		t.Errorf("arming token 0 gave %v", hr)
	}
	a.retired(orphan)
}

// A signal that was left over would retire the next frame's fence.
func TestReusedTokenDoesNotFireAtOnce(t *testing.T) {
	a := start(t)
	f := a.fence()
	link.Send(a.ring, 0, transport.EventRegister{Token: 5})
	for value := uint64(1); value <= 3; value++ {
		a.arm(5, 32)
		f.SetEventOnCompletion(value, 5)
		f.SetEventOnCompletion(value, 5) // a second signal must not be left over either
		frame := a.submitFence(32)
		a.held(f, 32, 1)
		f.signal(value)
		a.retired(frame)
	}
}

// The drivers register, arm and release a token in several orders.
func TestEventsInAnyOrderNeitherLeakNorCrash(t *testing.T) {
	a := start(t)
	f := a.fence()
	a.arm(5, 32)
	link.Send(a.ring, 0, transport.EventRegister{Token: 5})
	link.Send(a.ring, 0, transport.EventRelease{Token: 5})
	link.Send(a.ring, 0, transport.EventRelease{Token: 5})
	frame := a.submitFence(32)
	f.SetEventOnCompletion(1, 5)
	f.SetEventOnCompletion(1, 6) // never heard of
	f.signal(1)
	a.retired(frame)

	must(t, call(a, 0, transport.EventArm{Token: 7, Timeline: 34, Flags: transport.ArmAutoRelease}).Err())
	frame = a.submitFence(34)
	f.context.Flush1(d3d.D3D11_CONTEXT_TYPE_ALL, 7)
	a.retired(frame)

	dxgi, hr := a.Client.QueryInterface(a.ID, d3d.IDXGIDevice2.IID())
	must(t, hr.Err())
	a.arm(8, 35)
	frame = a.submitFence(35)
	proxy.AsIDXGIDevice2(a.Conn, dxgi.ID).EnqueueSetEvent(8)
	a.retired(frame)

	if n := a.eventsInUse(); n != 0 {
		t.Errorf("%d events and arms are left", n)
	}
}

// Windows takes a retirement to cover the earlier frames of its timeline, and waits on each timeline apart.
func TestSlowFenceDelaysNoOtherTimeline(t *testing.T) {
	a := start(t)
	f := a.fence()
	var frames []retirement
	for i, c := range []struct {
		timeline uint32
		value    uint64
	}{{32, 9}, {32, 1}, {33, 1}} {
		token := uint64(i + 1)
		a.arm(token, c.timeline)
		frames = append(frames, a.submitFence(int(c.timeline)))
		f.SetEventOnCompletion(c.value, d3d.Handle(token))
	}
	f.signal(1)
	a.retired(frames[2])
	a.retired(a.submitFence(0))
	a.held(f, 32, 2) // the second has fired, but keeps its place
	f.signal(9)
	a.retired(frames[0])
	a.retired(frames[1])
}

func rendererGoroutines() int {
	stacks := make([]byte, 1<<22)
	all := string(stacks[:runtime.Stack(stacks, true)])
	return strings.Count(all, "render/executor.(*") + strings.Count(all, "render/d3d11.(*gpuDevice)")
}

// A killed program sends nothing more, so its waits must end with its context.
func TestDestroyMidWaitRetiresFencesAndEndsThreads(t *testing.T) {
	a := start(t)
	f := a.fence()
	f.finish(t, 1)
	a.arm(5, 32)
	frames := []retirement{a.submitFence(32), a.submitFence(33)}
	f.SetEventOnCompletion(9, 5)
	for id := uint64(2); id <= 3; id++ {
		r, err := a.link.NewRing()
		must(t, err)
		link.Send(r, 0, transport.WaitPeer{RingID: 5 - id, Seqno: 1 << 20})
	}
	a.held(f, 32, 1)
	f.SetEventOnCompletion(9, 0)
	if rendererGoroutines() == 0 {
		t.Fatal("the test cannot see the renderer's goroutines")
	}
	a.quit()
	for _, frame := range frames {
		a.retired(frame)
	}
	testenv.Eventually(t, "the renderer's goroutines end", func() bool { return rendererGoroutines() == 0 })
}

// Whatever a fence leaves behind slows every later frame.
func TestThousandsOfFencesLeakNothing(t *testing.T) {
	a := start(t)
	f := a.fence()
	f.finish(t, 1)
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(entries)
	}
	before := descriptors()
	for value := uint64(2); value < 2002; value += 20 {
		var events []*link.Event
		for i := range uint64(20) {
			event, err := f.slot.Event(value + i)
			must(t, err)
			events = append(events, event)
		}
		f.signal(value + 19)
		for _, event := range slices.Backward(events) {
			must(t, event.Wait(t.Context()))
		}
	}
	if after, events := descriptors(), a.eventsInUse(); after > before || events != 0 {
		t.Errorf("%d descriptors became %d, and %d events are left", before, after, events)
	}
}

func TestFenceMayGoDownAndWaitNeverHangsTheGPU(t *testing.T) {
	a := start(t)
	f := a.fence()
	f.finish(t, 10)
	f.context.Wait(f.ID, 1000)
	f.signal(3)
	testenv.Eventually(t, "the slot shows the lower value", func() bool { return f.slot.Completed() == 3 })
	if got := f.GetCompletedValue(); got != 3 {
		t.Errorf("GetCompletedValue gives %d", got)
	}
}
