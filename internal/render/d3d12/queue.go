package d3d12

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/renderer"
)

// maxQueues bounds the threads that a context's queues have, two for each.
const maxQueues = 128

// maxListsInStep is the most that go to the library in one submission.
const maxListsInStep = 1024

// queue is an ID3D12CommandQueue. It goes on with its work after the guest has released it.
type queue struct {
	object
	desc d3d.D3D12_COMMAND_QUEUE_DESC
	// progress is a fence of the library's, which the queue signals after each submission.
	host, progress vkd3d.Object
	// submitted is the last value that progress is to get. It changes under scheduler.mu.
	submitted atomic.Uint64

	// scheduler.mu guards the rest.
	backlog, inFlight []step
	reached           uint64
	// started counts the steps that have left the backlog.
	started int
	// released says that the wait at the front of the backlog has seen its value, whatever the fence has now.
	released bool
	// waiters counts the waits of other queues for progress.
	waiters int
	closed  bool
}

func (q *queue) destroy() {
	q.gpu.mu.Lock()
	defer q.gpu.mu.Unlock()
	q.closed = true
	q.gpu.progress.Broadcast()
}

func (q *queue) hasEnded() bool {
	return q.closed && len(q.inFlight) == 0 && len(q.backlog) == 0 && q.waiters == 0
}

func (q *queue) signal() {
	point := q.submitted.Add(1)
	if err := q.host.Try(d3d.SlotID3D12CommandQueue_Signal, uint64(q.progress), point).Err(); err != nil {
		q.gpu.s.Fail(renderer.FaultFailed, fmt.Errorf("submitting to the GPU: %w", err))
		q.progress.Call(d3d.SlotID3D12Fence_Signal, point)
	}
}

func registerQueues(h *dispatch.Hooks) {
	on(h, func(d *device, r request, m *msg12.ID3D12Device_CreateCommandQueue) error {
		return d.createQueue(r, *m.Desc, m.Riid, m.CommandQueue)
	})
	on(h, func(d *device, r request, m *msg12.ID3D12Device9_CreateCommandQueue1) error {
		return d.createQueue(r, *m.Desc, m.Riid, m.CommandQueue)
	})
	answer(h, func(q *queue, m *msg12.ID3D12CommandQueue_GetDesc) { m.Ret = q.desc })
	on(h, (*queue).execute)
	on(h, func(q *queue, r request, m *msg12.ID3D12CommandQueue_Signal) error {
		f := input[*fence](r.inputs, m.Fence)
		f.hold()
		q.gpu.submit(q, step{signal: f, value: m.Value})
		q.gpu.s.FrameEnded()
		return nil
	})
	on(h, func(q *queue, r request, m *msg12.ID3D12CommandQueue_Wait) error {
		q.gpu.submit(q, step{wait: input[*fence](r.inputs, m.Fence), value: m.Value})
		return nil
	})
	answer(h, func(q *queue, m *msg12.ID3D12CommandQueue_GetTimestampFrequency) {
		var f vkd3d.Frame
		defer f.Done()
		m.Ret = q.host.Try(d3d.SlotID3D12CommandQueue_GetTimestampFrequency, vkd3d.Address(&f, m.Frequency))
	})
	answer(h, func(q *queue, m *msg12.ID3D12CommandQueue_GetClockCalibration) {
		var f vkd3d.Frame
		defer f.Done()
		m.Ret = q.host.Try(d3d.SlotID3D12CommandQueue_GetClockCalibration, vkd3d.Address(&f, m.GpuTimestamp), vkd3d.Address(&f, m.CpuTimestamp))
	})
	accept[*msg12.ID3D12CommandQueue_SetMarker](h)
	accept[*msg12.ID3D12CommandQueue_BeginEvent](h)
	accept[*msg12.ID3D12CommandQueue_EndEvent](h)
}

// hostKind is the library's type for all of a guest's queues and lists. The libraries pass on barriers
// and queries that Vulkan forbids on a GPU's queues for compute and copies, and those can hang it.
const hostKind = d3d.D3D12_COMMAND_LIST_TYPE_DIRECT

// newHostQueue takes no priority, with which one guest could starve the host's desktop.
func (g *gpu) newHostQueue(kind listType) (vkd3d.Object, error) {
	f := new(vkd3d.Frame)
	return g.device.Create(f, d3d.SlotID3D12Device_CreateCommandQueue, d3d.ID3D12CommandQueue, vkd3d.Address(f, &d3d.D3D12_COMMAND_QUEUE_DESC{Type: kind}))
}

func (d *device) createQueue(r request, desc d3d.D3D12_COMMAND_QUEUE_DESC, iid *d3d.GUID, out *d3d.ID) error {
	if !forCopying.has(desc.Type) || desc.NodeMask > 1 {
		return invalid("no queue is like %+v", desc)
	}
	q, err := d.gpu.newQueue()
	if err != nil {
		return err
	}
	q.desc = desc
	if q.desc.NodeMask = 1; !d.gpu.addQueue(q, d) {
		q.free()
		return refused(d3d.E_OUTOFMEMORY, "the context has as many queues as it may")
	}
	return r.give(q, iid, out)
}

func (g *gpu) newQueue() (_ *queue, err error) {
	q := &queue{object: object{gpu: g}}
	if q.host, err = g.newHostQueue(hostKind); err == nil {
		q.progress, err = g.device.Create(new(vkd3d.Frame), d3d.SlotID3D12Device_CreateFence, d3d.ID3D12Fence, 0, 0)
	}
	if err != nil {
		q.free()
		return nil, err
	}
	return q, nil
}

func (q *queue) free() {
	q.host.Release()
	q.progress.Release()
}

func (g *gpu) addQueue(q *queue, of *device) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.queues) >= maxQueues {
		return false
	}
	g.begin(q, d3d.ID3D12CommandQueue, of)
	g.run(q)
	return true
}

// run gives a queue to the scheduler, whose lock the caller holds.
func (g *gpu) run(q *queue) {
	g.queues = append(g.queues, q)
	g.threads.Go(func() { g.follow(q) })
}

// execute leaves out each list that is unsafe to run. The others, and later signals, still happen.
func (q *queue) execute(r request, m *msg12.ID3D12CommandQueue_ExecuteCommandLists) (err error) {
	var st step
	for _, id := range m.CommandLists[:m.NumCommandLists] {
		if l := input[*list](r.inputs, id); l == nil {
			err = invalid("a list is NULL")
		} else if commands, why := l.finished(q.desc.Type); why != nil {
			err = why
		} else {
			// A list cannot run twice at once. The bound keeps that search short.
			if len(st.lists) == maxListsInStep || slices.Contains(st.lists, commands) {
				q.gpu.submit(q, st)
				st = step{}
			}
			commands.nullMisfits()
			st.lists = append(st.lists, commands)
		}
	}
	if st.lists != nil {
		q.gpu.submit(q, st)
	}
	return err
}
