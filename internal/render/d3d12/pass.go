package d3d12

import (
	"errors"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// renderPass has what is to happen when a pass ends. vkd3d ignores passes, so their targets are
// bound, cleared and resolved by the older calls.
type renderPass struct{ resolves []resolve }

func registerPasses(h *dispatch.Hooks) {
	records(h, inDirect, (*list).beginPass)
	records(h, inDirect, (*list).endPass)
}

func (l *list) beginPass(in inputs, m *msg12.ID3D12GraphicsCommandList4_BeginRenderPass) (err error) {
	const clears = d3d.D3D12_RENDER_PASS_BEGINNING_ACCESS_TYPE_CLEAR
	if l.pass != nil || m.NumRenderTargets > targetCount {
		return invalid("a pass has begun already, or %d targets are too many", m.NumRenderTargets)
	}
	l.pass, l.targets, l.points[graphics].ready = new(renderPass), [len(l.targets)]*target{}, false
	begins, ends := m.Flags&d3d.D3D12_RENDER_PASS_FLAG_RESUMING_PASS == 0, m.Flags&d3d.D3D12_RENDER_PASS_FLAG_SUSPENDING_PASS == 0
	for i := range m.RenderTargets[:m.NumRenderTargets] {
		desc := &m.RenderTargets[i]
		if l.targets[i], err = l.targetAt(desc.CpuDescriptor.Ptr, targetHeap); err != nil {
			return err
		}
		if begins && desc.BeginningAccess.Type == clears {
			l.clearColour(l.targets[i], *desc.BeginningAccess.Clear().ClearValue.Color(), nil)
		}
		if ends && desc.EndingAccess.Type == d3d.D3D12_RENDER_PASS_ENDING_ACCESS_TYPE_RESOLVE {
			if err := l.pass.addResolves(in, desc.EndingAccess.Resolve()); err != nil {
				return err
			}
		}
	}
	desc := m.DepthStencil
	if desc == nil || desc.CpuDescriptor.Ptr == 0 {
		return nil
	}
	if l.targets[depthSlot], err = l.targetAt(desc.CpuDescriptor.Ptr, depthHeap); err != nil {
		return err
	}
	var flags d3d.D3D12_CLEAR_FLAGS
	if begins && desc.DepthBeginningAccess.Type == clears {
		flags |= d3d.D3D12_CLEAR_FLAG_DEPTH
	}
	if begins && desc.StencilBeginningAccess.Type == clears {
		flags |= d3d.D3D12_CLEAR_FLAG_STENCIL
	}
	l.clearDepth(l.targets[depthSlot], flags, desc.DepthBeginningAccess.Clear().ClearValue.DepthStencil().Depth,
		desc.StencilBeginningAccess.Clear().ClearValue.DepthStencil().Stencil, nil)
	const resolves = d3d.D3D12_RENDER_PASS_ENDING_ACCESS_TYPE_RESOLVE
	return unlessOff(desc.DepthEndingAccess.Type != resolves && desc.StencilEndingAccess.Type != resolves)
}

func (p *renderPass) addResolves(in inputs, d *d3d.D3D12_RENDER_PASS_ENDING_ACCESS_RESOLVE_PARAMETERS) error {
	for _, s := range wire.Elements(d.SubresourceParameters, d.SubresourceCount) {
		r := resolve{input[*resource](in, d.DstResource), input[*resource](in, d.SrcResource), s.DstSubresource, s.SrcSubresource, d.Format}
		if err := r.checkRegion(s.DstX, s.DstY, s.SrcRect, d.ResolveMode); err != nil {
			return err
		}
		p.resolves = append(p.resolves, r)
	}
	return nil
}

func (l *list) endPass(inputs, *msg12.ID3D12GraphicsCommandList4_EndRenderPass) (err error) {
	const drawing, resolving = d3d.D3D12_RESOURCE_STATE_RENDER_TARGET, d3d.D3D12_RESOURCE_STATE_RESOLVE_SOURCE
	if l.pass == nil {
		return errors.New("no pass has begun")
	}
	for _, r := range l.pass.resolves {
		l.commands.transition(r.from.host, r.fromIndex, drawing, resolving)
		err = errors.Join(err, l.resolve(r))
		l.commands.transition(r.from.host, r.fromIndex, resolving, drawing)
	}
	l.pass, l.targets, l.points[graphics].ready = nil, [len(l.targets)]*target{}, false
	return err
}
