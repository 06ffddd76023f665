package d3d11

import (
	"fmt"
	"slices"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

// maxFenceWaits bounds the waits for one fence.
const maxFenceWaits = 1 << 16

// fence is the value of an ID3D11Fence. The library's own is never signalled:
// its waits cannot be cancelled and it cannot go down, so a guest could hang
// the GPU with it. A Signal is a milestone on the device's private timeline
// instead, which also makes one submission serve for the fence and its event.
type fence struct {
	mu        sync.Mutex
	completed uint64
	waits     []fenceWait
	slots     []fenceSlot
}

// fenceWait fires an arm or closes a channel when the fence reaches value.
type fenceWait struct {
	value   uint64
	arm     *executor.Arm
	reached chan struct{}
}

// fenceSlot is the feedback slot of one of a fence's ids.
type fenceSlot struct {
	id   d3d.ID
	blob *executor.Blob
	mem  []byte
}

func (w fenceWait) end(e *executor.Events) {
	e.Fire(w.arm)
	if w.reached != nil {
		close(w.reached)
	}
}

// complete sets the value. The slots come before the events, since a guest
// that is woken reads them.
func (f *fence) complete(value uint64, e *executor.Events) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.completed = value
	for _, slot := range f.slots {
		transport.Word64(slot.mem, 0).Store(value)
	}
	f.waits = slices.DeleteFunc(f.waits, func(w fenceWait) bool {
		if w.value <= value {
			w.end(e)
		}
		return w.value <= value
	})
}

func (f *fence) await(w fenceWait, e *executor.Events) d3d.HRESULT {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case w.value <= f.completed:
		w.end(e)
	case len(f.waits) >= maxFenceWaits:
		return d3d.E_OUTOFMEMORY
	default:
		f.waits = append(f.waits, w)
	}
	return d3d.S_OK
}

// unregister removes the slot of one id, or of all.
func (f *fence) unregister(id d3d.ID, all bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.slots = slices.DeleteFunc(f.slots, func(slot fenceSlot) bool {
		if all || slot.id == id {
			slot.blob.Drop()
		}
		return all || slot.id == id
	})
}

func (s *session) fenceAt(ptr uintptr) (f *fence) {
	s.objects.with(ptr, func(st *state) { f = st.fence })
	return f
}

func (ch *channel) registerFence(h transport.Header, c transport.RegisterFence) error {
	if c.API != 0 && c.API != 11 {
		return executor.ErrOtherAPI
	}
	o, ptr, err := ch.Stream().Lookup(d3d.ID(h.ObjectID), d3d.ID3D11Fence)
	if err != nil {
		return ch.Refuse(h, err)
	}
	b, mem, err := ch.Slot(c.ResourceID, c.Offset, transport.FenceSlotSize)
	if err != nil {
		return err
	}
	f := ch.s.fenceAt(ptr)
	if f == nil {
		return ch.Refuse(h, fmt.Errorf("object %d has no id as a fence", o.ID))
	}
	f.unregister(o.ID, false)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.slots = append(f.slots, fenceSlot{o.ID, b.Hold(), mem})
	transport.Word64(mem, 0).Store(f.completed)
	return ch.Result(h, d3d.S_OK)
}

func (s *session) signalFence(c *dispatch.Call, a *msg.ID3D11DeviceContext4_Signal) {
	f := s.fenceAt(c.Ptr(a.Fence))
	d, err := s.deviceOf(c.Target)
	switch {
	case c.Target.Info.Deferred:
		a.Ret = d3d.DXGI_ERROR_INVALID_CALL
	case f == nil || err != nil:
		a.Ret = d3d.E_INVALIDARG
	default:
		d.signal(milestone{fence: f, value: a.Value})
		s.Status.Frames.Add(1)
		s.FrameEnded()
	}
}

// waitFence has nothing to do. Fences are not shared, so the signal is either
// earlier on the same queue or can never come.
func (s *session) waitFence(c *dispatch.Call, a *msg.ID3D11DeviceContext4_Wait) {
	switch {
	case c.Target.Info.Deferred:
		a.Ret = d3d.DXGI_ERROR_INVALID_CALL
	case s.fenceAt(c.Ptr(a.Fence)) == nil:
		a.Ret = d3d.E_INVALIDARG
	}
}

func (s *session) completedValue(c *dispatch.Call, a *msg.ID3D11Fence_GetCompletedValue) {
	if f := s.fenceAt(c.This); f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		a.Ret = f.completed
	}
}

// setEventOnCompletion blocks if it is given no event, as Direct3D does.
func (s *session) setEventOnCompletion(c *dispatch.Call, a *msg.ID3D11Fence_SetEventOnCompletion) {
	f := s.fenceAt(c.This)
	if f == nil {
		a.Ret = d3d.E_INVALIDARG
		return
	}
	if a.HEvent != 0 || s.Replaying() {
		if arm := s.Events.Claim(uint64(a.HEvent)); arm != nil {
			a.Ret = f.await(fenceWait{value: a.Value, arm: arm}, s.Events)
		}
		return
	}
	reached := make(chan struct{})
	if a.Ret = f.await(fenceWait{value: a.Value, reached: reached}, s.Events); a.Ret == d3d.S_OK {
		s.Park(func() {
			select {
			case <-reached:
			case <-s.Done():
				a.Ret = d3d.DXGI_ERROR_DEVICE_REMOVED
			}
		})
	}
}

// signalEvent fires the event when the GPU has done the work so far of the
// device that o belongs to.
func (s *session) signalEvent(o *dispatch.Object, token d3d.Handle) d3d.HRESULT {
	d, err := s.deviceOf(o)
	if err != nil {
		return d3d.E_FAIL
	}
	d.signal(milestone{arm: s.Events.Claim(uint64(token))})
	s.FrameEnded()
	return d3d.S_OK
}

func (s *session) flush1(c *dispatch.Call, a *msg.ID3D11DeviceContext3_Flush1) {
	if a.HEvent == 0 || c.Target.Info.Deferred {
		s.flush(c)
	} else {
		s.signalEvent(c.Target, a.HEvent)
	}
}

func (s *session) enqueueSetEvent(c *dispatch.Call, a *msg.IDXGIDevice2_EnqueueSetEvent) {
	a.Ret = s.signalEvent(c.Target, a.HEvent)
}
