package d3d12

import "sync"

// graveyard has the released resources that descriptors may still name. A program need not
// overwrite those, so a descriptor cannot keep its resource alive. Nor would a list of each
// resource's descriptors be cheap, since programs copy thousands in each frame. So the heaps are
// searched now and then, for many resources at once.
type graveyard struct {
	// sweeping lets a second sweep return only when the first has freed its resources.
	sweeping sync.Mutex
	// gpu.descriptors guards resources.
	resources []*resource
}

// bury reports whether a resource must wait for a sweep.
func (g *gpu) bury(r *resource) bool {
	g.descriptors.Lock()
	defer g.descriptors.Unlock()
	if r.buried = r.viewed; r.viewed {
		g.graveyard.resources = append(g.graveyard.resources, r)
		g.s.refunded.Add(r.charged)
	}
	return r.viewed
}

// sweep makes null descriptors of those that name buried resources, and frees these once the GPU
// can no longer be reading the old ones.
func (g *gpu) sweep() {
	g.graveyard.sweeping.Lock()
	defer g.graveyard.sweeping.Unlock()
	g.descriptors.Lock()
	buried := g.graveyard.resources
	g.graveyard.resources = nil
	g.descriptors.Unlock()
	if len(buried) == 0 {
		return
	}
	// The lock is taken once for all heaps, since a copy could bring a stale descriptor back to one.
	g.descriptors.Lock()
	for _, h := range g.heaps.all() {
		if h.desc.Type != viewHeap {
			continue
		}
		for i, v := range h.slots {
			if v != nil && (v.resource.buried || v.counter != nil && v.counter.buried) {
				g.writeNull(v.kind, v.dimension, h.host.cpu+uint64(i)*h.host.increment)
				h.slots[i] = nil
			}
		}
	}
	g.descriptors.Unlock()
	g.finish()
	for _, r := range buried {
		r.free()
	}
}
