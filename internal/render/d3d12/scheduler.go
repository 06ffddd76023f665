package d3d12

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/internal/sys/spin"
	"github.com/nereid-gpu/nereid/renderer"
)

// maxBacklog bounds the steps that wait on one queue.
const maxBacklog = 1 << 16

// scheduler orders the work of all queues. A queue's Wait for a value that nothing is yet bound to
// signal holds its later steps back here. The library never sees such a wait, which might not end.
type scheduler struct {
	mu     sync.Mutex
	queues []*queue
	// arrivals is the one that no guest has; see settle.
	arrivals *queue
	// progress is broadcast when a queue has been given work, has finished some or is to end.
	progress sync.Cond
	// ended has the steps whose references unlock is to drop.
	ended   []step
	threads sync.WaitGroup
	// helpers counts the recordings that are closing.
	helpers int
}

// step is one call on a queue: lists to run, or a fence to signal or to wait for.
type step struct {
	lists []*recording
	// signal is held. wait is not: a fence that has gone can no longer be signalled, and ends its waits.
	signal, wait *fence
	value        uint64
	// point is the value of the queue's own fence at which the step is done.
	point uint64
	// behind is the queue that the GPU waits for, if the step is such a wait.
	behind *queue
}

// isEarly reports whether a step must wait for a helper, or for the GPU to end a list's last run.
// Neither depends on the guest.
func (st step) isEarly() bool {
	return slices.ContainsFunc(st.lists, func(r *recording) bool { return r.closing || r.running })
}

func (s *scheduler) unlock() {
	ended := s.ended
	s.ended = nil
	s.mu.Unlock()
	for _, st := range ended {
		for _, r := range st.lists {
			r.drop()
		}
		if st.signal != nil {
			st.signal.drop()
		}
	}
}

// submit adds a step to a queue, and takes over its references.
func (g *gpu) submit(q *queue, st step) {
	g.mu.Lock()
	defer g.unlock()
	if len(q.backlog)+len(q.inFlight) >= maxBacklog {
		g.ended = append(g.ended, st)
		g.s.Fail(renderer.FaultGuest, errors.New("a Direct3D 12 queue has too many calls waiting for a fence or the GPU"))
		return
	}
	q.backlog = append(q.backlog, st)
	g.advance()
}

// advance gives the library every step that no wait holds back. The caller holds the lock.
func (g *gpu) advance() {
	for moved := true; moved; {
		moved = false
		for _, q := range g.queues {
			for len(q.backlog) > 0 && g.start(q, q.backlog[0]) {
				q.backlog[0], q.backlog, q.started, moved = step{}, q.backlog[1:], q.started+1, true
			}
		}
	}
	g.progress.Broadcast()
}

// start reports false for a wait that must go on, and for a step that is early.
func (g *gpu) start(q *queue, st step) bool {
	switch {
	case st.wait != nil:
		return g.startWait(q, st)
	case st.isEarly():
		return false
	case st.signal == nil:
		hosts := make([]vkd3d.Object, 0, len(st.lists))
		for _, r := range st.lists {
			if r.running = true; !r.refused && r.submitQueries() {
				hosts = append(hosts, r.host)
			}
		}
		var f vkd3d.Frame
		defer f.Done()
		q.host.Call(d3d.SlotID3D12CommandQueue_ExecuteCommandLists, uint64(len(hosts)), vkd3d.First(&f, hosts))
		q.signal()
	case len(q.inFlight) == 0:
		st.signal.complete(st.value)
		g.ended = append(g.ended, st)
		return true
	}
	st.point = q.submitted.Load()
	q.inFlight = append(q.inFlight, st)
	return true
}

// startWait leaves a wait to the GPU if another queue has been given the signal that ends it.
func (g *gpu) startWait(q *queue, st step) bool {
	if q.released || st.wait.gone || st.wait.completed >= st.value {
		q.released = false
		return true
	}
	for _, other := range g.queues {
		at := slices.IndexFunc(other.inFlight, func(s step) bool { return s.signal == st.wait && s.value >= st.value })
		if at < 0 {
			continue
		}
		if other != q {
			q.host.Call(d3d.SlotID3D12CommandQueue_Wait, uint64(other.progress), other.inFlight[at].point)
			q.signal()
			// The other's fence must outlive the GPU's wait for it.
			other.waiters++
			q.inFlight = append(q.inFlight, step{point: q.submitted.Load(), behind: other})
		}
		return true
	}
	return false
}

// follow is a queue's goroutine, which sleeps on the GPU.
func (g *gpu) follow(q *queue) {
	var activity executor.Activity
	var forWork, forGPU spin.Habit
	defer g.s.Watchdog.Watch(&activity, "a Direct3D 12 queue")()
	g.mu.Lock()
	for !q.hasEnded() {
		if len(q.inFlight) == 0 {
			g.awaitWork(q, &forWork)
			continue
		}
		point := q.inFlight[0].point
		g.mu.Unlock()
		g.s.Watchdog.Enter(&activity)
		hr := d3d.S_OK
		forGPU.Wait(func() bool { return uint64(q.progress.Call(d3d.SlotID3D12Fence_GetCompletedValue)) >= point },
			func() { hr = q.progress.Try(d3d.SlotID3D12Fence_SetEventOnCompletion, point, 0) })
		if activity.Leave(); hr.Failed() {
			g.s.Fail(renderer.FaultFailed, fmt.Errorf("waiting for the GPU: %w", hr.Err()))
		}
		g.mu.Lock()
		g.reach(q, point)
		g.unlock()
		g.mu.Lock()
	}
	g.queues = slices.DeleteFunc(g.queues, func(other *queue) bool { return other == q })
	g.mu.Unlock()
	q.free()
}

// awaitWork lets go of the lock until a queue has work in flight or has ended.
func (g *gpu) awaitWork(q *queue, habit *spin.Habit) {
	seen := q.submitted.Load()
	g.mu.Unlock()
	habit.Wait(func() bool { return q.submitted.Load() != seen }, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		for len(q.inFlight) == 0 && !q.hasEnded() {
			g.progress.Wait()
		}
	})
	g.mu.Lock()
}

// reach completes the steps up to a point. Twins come before fences, since a guest that is woken may read them.
func (g *gpu) reach(q *queue, point uint64) {
	g.s.RecordFinished()
	for len(q.inFlight) > 0 && q.inFlight[0].point <= point {
		st := q.inFlight[0]
		q.inFlight[0], q.inFlight = step{}, q.inFlight[1:]
		for _, r := range st.lists {
			r.running = false
			r.publishTwins()
		}
		if st.signal != nil {
			st.signal.complete(st.value)
		}
		if st.behind != nil {
			st.behind.waiters--
		}
		g.ended = append(g.ended, st)
	}
	q.reached = point
	g.advance()
}

// await waits until the GPU has done the steps that it has been given and that which picks out.
// Those that are only early count as given.
func (g *gpu) await(which func(step) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, q := range slices.Clone(g.queues) {
		for last := q.started + len(q.backlog); q.started < last && len(q.backlog) > 0 && q.backlog[0].isEarly(); {
			g.progress.Wait()
		}
	}
	points := map[*queue]uint64{}
	for _, q := range g.queues {
		for _, st := range q.inFlight {
			if which(st) {
				points[q] = st.point
			}
		}
	}
	for q, point := range points {
		for q.reached < point {
			g.progress.Wait()
		}
	}
}

func (g *gpu) finish() { g.await(func(step) bool { return true }) }

// abandonWaits drops the steps that are held back, when the guest has gone.
func (g *gpu) abandonWaits() {
	g.mu.Lock()
	defer g.unlock()
	for _, q := range g.queues {
		g.ended, q.backlog = append(g.ended, q.backlog...), nil
	}
	g.progress.Broadcast()
}
