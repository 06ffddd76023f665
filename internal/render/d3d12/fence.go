package d3d12

import (
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

// maxFenceWaits bounds the waits for one fence.
const maxFenceWaits = 1 << 16

// fence is an ID3D12Fence. The library has none for it.
type fence struct {
	object
	flags d3d.D3D12_FENCE_FLAGS

	// scheduler.mu guards the rest.
	completed uint64
	gone      bool
	waits     []fenceWait
	// slot is where the guest reads the value, in blob. slotID is the id that it was registered for.
	slot   []byte
	blob   *executor.Blob
	slotID d3d.ID
}

// fenceWait calls reached, under the scheduler's lock, when the fence has the value or has gone.
type fenceWait struct {
	value   uint64
	reached func()
}

// destroy ends the waits, since nothing could any more. They would hold up all later ones on their timelines.
func (f *fence) destroy() {
	g := f.gpu
	g.mu.Lock()
	defer g.unlock()
	for _, w := range f.waits {
		w.reached()
	}
	f.gone, f.waits = true, nil
	g.advance()
}

// complete sets the value. The slot comes before the events, since a guest that is woken reads it.
// The caller holds the scheduler's lock, and calls advance.
func (f *fence) complete(value uint64) {
	if f.completed = value; f.slot != nil {
		transport.Word64(f.slot, 0).Store(value)
	}
	f.waits = slices.DeleteFunc(f.waits, func(w fenceWait) bool {
		if w.value <= value {
			w.reached()
		}
		return w.value <= value
	})
	for _, q := range f.gpu.queues {
		if len(q.backlog) > 0 && q.backlog[0].wait == f && q.backlog[0].value <= value {
			q.released = true
		}
	}
}

func (f *fence) signal(value uint64) {
	g := f.gpu
	g.mu.Lock()
	defer g.unlock()
	f.complete(value)
	g.advance()
}

// await reports false if the fence has too many waits.
func (f *fence) await(w fenceWait) bool {
	f.gpu.mu.Lock()
	defer f.gpu.mu.Unlock()
	switch {
	case w.value <= f.completed:
		w.reached()
	case len(f.waits) == maxFenceWaits:
		return false
	default:
		f.waits = append(f.waits, w)
	}
	return true
}

func (s *session) registerFences(h *dispatch.Hooks) {
	on(h, func(d *device, r request, m *msg12.ID3D12Device_CreateFence) error {
		f := &fence{completed: m.InitialValue, flags: m.Flags}
		d.gpu.begin(f, d3d.ID3D12Fence1, d)
		return r.give(f, m.Riid, m.Fence)
	})
	answer(h, func(f *fence, m *msg12.ID3D12Fence1_GetCreationFlags) { m.Ret = f.flags })
	answer(h, func(f *fence, m *msg12.ID3D12Fence_GetCompletedValue) {
		f.gpu.mu.Lock()
		defer f.gpu.mu.Unlock()
		m.Ret = f.completed
	})
	answer(h, func(f *fence, m *msg12.ID3D12Fence_Signal) { f.signal(m.Value) })
	on(h, func(_ *device, r request, m *msg12.ID3D12Device3_EnqueueMakeResident) error {
		input[*fence](r.inputs, m.FenceToSignal).signal(m.FenceValueToSignal)
		return nil
	})
	on(h, func(f *fence, _ request, m *msg12.ID3D12Fence_SetEventOnCompletion) error {
		return s.setEvent(m.HEvent, 1, []*fence{f}, []uint64{m.Value})
	})
	on(h, func(_ *device, r request, m *msg12.ID3D12Device1_SetEventOnMultipleFenceCompletion) error {
		fences := make([]*fence, m.NumFences)
		for i := range fences {
			if fences[i] = input[*fence](r.inputs, m.Fences[i]); fences[i] == nil {
				return invalid("a fence is NULL")
			}
		}
		needed := len(fences)
		if m.Flags&d3d.D3D12_MULTIPLE_FENCE_WAIT_FLAG_ANY != 0 {
			needed = min(needed, 1)
		}
		return s.setEvent(m.HEvent, needed, fences, m.FenceValues)
	})
	// No wait has a deadline, so the event of a call that failed would hold up every later one on its timeline.
	dispatch.OnFailure(h, func(m *msg12.ID3D12Fence_SetEventOnCompletion) { s.Events.Fire(s.Events.Claim(uint64(m.HEvent))) })
	dispatch.OnFailure(h, func(m *msg12.ID3D12Device1_SetEventOnMultipleFenceCompletion) {
		s.Events.Fire(s.Events.Claim(uint64(m.HEvent)))
	})
}

// setEvent fires an event when so many of the fences have their values. With no event it blocks until then.
func (s *session) setEvent(token d3d.Handle, needed int, fences []*fence, values []uint64) error {
	if s.Replaying() {
		return nil
	}
	arm, reached := s.Events.Claim(uint64(token)), make(chan struct{})
	fire := func() {
		s.Events.Fire(arm)
		close(reached)
	}
	if needed == 0 {
		fire()
	}
	for i, f := range fences {
		if !f.await(fenceWait{values[i], func() {
			if needed--; needed == 0 {
				fire()
			}
		}}) {
			return refused(d3d.E_OUTOFMEMORY, "the fence has too many waits")
		}
	}
	if token == 0 {
		s.Park(func() {
			select {
			case <-reached:
			case <-s.Done():
			}
		})
	}
	return nil
}

func (ch *channel) registerFence(h transport.Header, c transport.RegisterFence) error {
	const api = 12
	if c.API != api {
		return executor.ErrOtherAPI
	}
	f, err := lookUp[*fence](ch, h.ObjectID, d3d.ID3D12Fence)
	if err != nil {
		return ch.Refuse(h, err)
	}
	b, slot, err := ch.Slot(c.ResourceID, c.Offset, transport.FenceSlotSize)
	if err != nil {
		return err
	}
	f.gpu.mu.Lock()
	f.blob.Drop()
	f.blob, f.slot, f.slotID = b.Hold(), slot, d3d.ID(h.ObjectID)
	transport.Word64(slot, 0).Store(f.completed)
	f.gpu.mu.Unlock()
	return ch.Result(h, d3d.S_OK)
}

// released gives up the slot of an id, which the guest will use again. Queues may still hold the fence.
func (f *fence) released(id d3d.ID) {
	f.gpu.mu.Lock()
	defer f.gpu.mu.Unlock()
	if f.slotID == id {
		f.blob.Drop()
		f.blob, f.slot = nil, nil
	}
}

// gateWait retires the next fence of a timeline when a Direct3D fence has a value.
func (ch *channel) gateWait(h transport.Header, c transport.GateWait) error {
	f, err := lookUp[*fence](ch, c.FenceID, d3d.ID3D12Fence)
	if err != nil {
		if err := ch.Refusal(h, err); err != nil {
			return err
		}
	}
	events := ch.s.Events
	arm := events.Gate(c.Timeline)
	switch {
	case arm == nil:
		return ch.FailGate(h, c)
	case f != nil && f.await(fenceWait{c.Value, func() { events.Fire(arm) }}):
		return ch.Result(h, d3d.S_OK)
	}
	// A gate that fails keeps its place, since its virtio fence may still be on its way.
	events.Fire(arm)
	return ch.Result(h, d3d.E_FAIL)
}
