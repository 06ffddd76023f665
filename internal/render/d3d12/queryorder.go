package d3d12

import (
	"slices"
	"sync"
)

// vkd3d resolves a query as zeros until some list has recorded its end. From then on it has the GPU
// wait for the result, for ever if that list is never run. So a list may run only after the first end
// of each query that it resolves. vkd3d-proton needs none of this.

// queryStage is how far the first end of a query has come.
type queryStage uint8

const (
	neverEnded queryStage = iota
	endRecorded
	endSubmitted
)

// queryStages has those of one heap. Its lock is held while the library is told of a first end, and
// while it looks for one.
type queryStages struct {
	mu sync.Mutex
	of []queryStage
}

// queryUse is an end or a resolve of queries, some of which had not been submitted when it was recorded.
type queryUse struct {
	heap     *queryHeap
	resolves bool
	indices  []uint32
}

// useQueries follows the queueing of the library's call.
func (r *recording) useQueries(h *queryHeap, resolves bool, first, count uint32) {
	if r.gpu.library.Proton {
		return
	}
	h.stages.mu.Lock()
	defer h.stages.mu.Unlock()
	stages, use := h.stages.of[first:][:count], queryUse{heap: h, resolves: resolves}
	if slices.Contains(stages, neverEnded) {
		if r.run(); !resolves {
			stages[0] = endRecorded
		}
	}
	for i, stage := range stages {
		if stage == endRecorded {
			use.indices = append(use.indices, first+uint32(i))
		}
	}
	if use.indices != nil {
		r.queryUses = append(r.queryUses, use)
	}
}

// submitQueries comes just before a submission, which it forbids by reporting false.
func (r *recording) submitQueries() bool {
	type query struct {
		heap  *queryHeap
		index uint32
	}
	ended := map[query]bool{}
	for _, use := range r.queryUses {
		for _, i := range use.indices {
			if q := (query{use.heap, i}); !use.resolves {
				ended[q] = true
			} else if !ended[q] && !use.heap.stages.submitted(i) {
				r.gpu.s.Table.LogRefusal("ID3D12CommandQueue.ExecuteCommandLists", invalid("a list resolves query %d, whose end is in a list that has not run", i))
				return false
			}
		}
	}
	for q := range ended {
		q.heap.stages.submit(q.index)
	}
	return true
}

func (s *queryStages) submitted(index uint32) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.of[index] == endSubmitted
}

func (s *queryStages) submit(index uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.of[index] = endSubmitted
}
