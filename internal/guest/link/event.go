package link

import (
	"context"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// Event stands in for a Win32 event for one wait. Pass Token to the Direct3D call that takes
// the event, then call Wait.
type Event struct {
	Token    uint64
	ring     *Ring
	fence    vgpu.Fence
	timeline uint32
}

// NewEvent registers an event and pairs it with a fence on the next event timeline.
func (r *Ring) NewEvent() (*Event, error) {
	l := r.link
	// The host pairs a timeline's arms and fences in order, so the two go out as one.
	l.eventsMu.Lock()
	defer l.eventsMu.Unlock()
	timeline := l.nextTimeline()
	e := &Event{Token: l.events, ring: r, timeline: timeline}
	Send(r, 0, transport.EventRegister{Token: e.Token})
	result, _, err := Call[transport.Result](r, 0, transport.EventArm{Token: e.Token, Timeline: timeline})
	if err == nil && result != 0 {
		err = fmt.Errorf("the host refused to arm an event: HRESULT %#08x", result)
	}
	if err == nil {
		e.fence, err = l.gpu.SubmitFenced(int(timeline), nil)
		l.Fail(err)
	}
	if err != nil {
		Send(r, 0, transport.EventRelease{Token: e.Token})
		return nil, err
	}
	l.waiting[timeline].Add(1)
	return e, nil
}

// NewGate makes an event that fires when a fence of Direct3D 12 has a value, as Triton does after each
// submission. It has no token, and its virtio fence comes first.
func (r *Ring) NewGate(fence, value uint64) (_ *Event, err error) {
	l := r.link
	l.eventsMu.Lock()
	defer l.eventsMu.Unlock()
	e := &Event{ring: r, timeline: l.nextTimeline()}
	if e.fence, err = l.gpu.SubmitFenced(int(e.timeline), nil); err != nil {
		return nil, err
	}
	result, _, err := Call[transport.Result](r, 0, transport.GateWait{FenceID: fence, Value: value, Timeline: e.timeline})
	if err == nil && result != 0 {
		err = fmt.Errorf("the host refused a gate: HRESULT %#08x", result)
	}
	if err != nil {
		return nil, err
	}
	l.waiting[e.timeline].Add(1)
	return e, nil
}

// nextTimeline takes the event timelines in turn. It passes over those on which an event is still
// awaited, since that may be for a distant value, and would hold this one up.
func (l *Link) nextTimeline() (timeline uint32) {
	const count = transport.Timelines - transport.FirstEventTimeline
	for range count + 1 {
		timeline = transport.FirstEventTimeline + uint32(l.events%count)
		if l.events++; l.waiting[timeline].Load() == 0 {
			break
		}
	}
	return timeline
}

// Wait blocks until the event fires, ctx ends or the link fails, and releases the event.
func (e *Event) Wait(ctx context.Context) error {
	l := e.ring.link
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.life, func() { cancel(l.Err()) })()
	err := e.fence.Wait(ctx)
	if l.waiting[e.timeline].Add(-1); e.Token != 0 {
		Send(e.ring, 0, transport.EventRelease{Token: e.Token})
	}
	if err != nil {
		return err
	}
	// The device also retires the fences of a context that has died. Sending has then seen FATAL.
	return l.Err()
}
