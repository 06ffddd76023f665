package d3d12

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

const allSubresources = d3d.D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES

func registerBarriers(h *dispatch.Hooks) { records(h, forCopying, (*list).resourceBarrier) }

func (l *list) resourceBarrier(in inputs, m *msg12.ID3D12GraphicsCommandList_ResourceBarrier) error {
	var kept []d3d.D3D12_RESOURCE_BARRIER
	aliases := false
	for _, b := range m.Barriers[:m.NumBarriers] {
		switch b.Type {
		case d3d.D3D12_RESOURCE_BARRIER_TYPE_TRANSITION:
			t := b.Transition()
			r := input[*resource](in, t.Resource)
			if r == nil || !validState(t.StateBefore) || !validState(t.StateAfter) || t.Subresource != allSubresources && t.Subresource >= r.subresources()*r.planes() {
				return invalid("no transition is like %+v", *t)
			}
			// The second half of a split barrier does all the work.
			if b.Flags&d3d.D3D12_RESOURCE_BARRIER_FLAG_BEGIN_ONLY != 0 || t.StateBefore == t.StateAfter {
				continue
			}
			if t.Resource = d3d.ID(r.host); r.twin != nil {
				delete(l.commands.written, r)
				l.writes(r, t.StateAfter)
			}
		case d3d.D3D12_RESOURCE_BARRIER_TYPE_UAV:
			// One for all resources changes no texture's layout, and so suits any state.
			b.UAV().Resource = 0
		case d3d.D3D12_RESOURCE_BARRIER_TYPE_ALIASING:
			aliases = true
			continue
		default:
			return invalid("there is no barrier of type %d", b.Type)
		}
		b.Flags, kept = 0, append(kept, b)
	}
	if aliases {
		l.orderEverything()
	}
	if len(kept) > 0 {
		l.commands.call(d3d.SlotID3D12GraphicsCommandList_ResourceBarrier, uint64(len(kept)), vkd3d.First(&l.commands.frame, kept))
	}
	return nil
}

func (r *recording) barrier(b d3d.D3D12_RESOURCE_BARRIER) {
	r.callWith(d3d.SlotID3D12GraphicsCommandList_ResourceBarrier, 1, bytesOf([]d3d.D3D12_RESOURCE_BARRIER{b}), 1, 0)
}

func (r *recording) transition(of vkd3d.Object, subresource uint32, from, to d3d.D3D12_RESOURCE_STATES) {
	if from != to {
		b := d3d.D3D12_RESOURCE_BARRIER{Type: d3d.D3D12_RESOURCE_BARRIER_TYPE_TRANSITION}
		*b.Transition() = d3d.D3D12_RESOURCE_TRANSITION_BARRIER{Resource: d3d.ID(of), Subresource: subresource, StateBefore: from, StateAfter: to}
		r.barrier(b)
	}
}

// orderEverything makes all later work wait for all earlier work, as an aliasing barrier does.
// vkd3d ignores those. Package vulkan widens any of its barriers that involves the common state.
func (l *list) orderEverything() {
	if l.gpu.library.Proton {
		l.commands.barrier(d3d.D3D12_RESOURCE_BARRIER{Type: d3d.D3D12_RESOURCE_BARRIER_TYPE_ALIASING})
	} else {
		l.commands.transition(l.gpu.spare, allSubresources, d3d.D3D12_RESOURCE_STATE_COPY_DEST, d3d.D3D12_RESOURCE_STATE_COMMON)
	}
}
