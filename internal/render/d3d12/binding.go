package d3d12

import (
	"bytes"
	"errors"
	"math/bits"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/rootsig"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// bindPoint is compute or graphics. Each method for graphics has the slot after its twin's.
type bindPoint int

const (
	compute bindPoint = iota
	graphics
)

// bindings are the root arguments of one bind point.
type bindings struct {
	signature *rootSignature
	// unset has the bit of each table and root view that the list has yet to give a value.
	unset uint64
	// tables has the guest's handle of each table that is set.
	tables [d3d.D3D12_MAX_ROOT_COST]uint64
	// ready says that nothing has changed since the last draw or dispatch was found to be safe.
	ready bool
}

// state is what a list has bound, as far as its checks need that.
type state struct {
	pipeline *pipeline
	// boundPipeline is the one that the library has, which may be a variant.
	boundPipeline vkd3d.Object
	points        [graphics + 1]bindings
	// heaps are those for views and for samplers.
	heaps [samplerHeap + 1]*descriptorHeap

	drawState
	queries    map[openQuery]struct{}
	predicated bool
	pass       *renderPass
}

func registerBindings(h *dispatch.Hooks) {
	const cbv, srv, uav = d3d.D3D12_ROOT_PARAMETER_TYPE_CBV, d3d.D3D12_ROOT_PARAMETER_TYPE_SRV, d3d.D3D12_ROOT_PARAMETER_TYPE_UAV
	records(h, forShaders, func(l *list, in inputs, m *msg12.ID3D12GraphicsCommandList_SetPipelineState) error {
		return l.setPipeline(input[*pipeline](in, m.PipelineState))
	})
	records(h, forShaders, (*list).setDescriptorHeaps)
	records(h, inDirect|inCompute, (*list).clearState)

	records(h, forShaders, func(l *list, in inputs, m *msg12.ID3D12GraphicsCommandList_SetComputeRootSignature) error {
		return l.setSignature(compute, input[*rootSignature](in, m.RootSignature))
	})
	records(h, forDrawing, func(l *list, in inputs, m *msg12.ID3D12GraphicsCommandList_SetGraphicsRootSignature) error {
		return l.setSignature(graphics, input[*rootSignature](in, m.RootSignature))
	})
	records(h, forShaders, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_SetComputeRootDescriptorTable) error {
		return l.setTable(compute, m.RootParameterIndex, m.BaseDescriptor.Ptr)
	})
	records(h, forDrawing, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_SetGraphicsRootDescriptorTable) error {
		return l.setTable(graphics, m.RootParameterIndex, m.BaseDescriptor.Ptr)
	})
	records(h, forShaders, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_SetComputeRoot32BitConstant) error {
		return l.setConstants(compute, m.RootParameterIndex, m.DestOffsetIn32BitValues, le.AppendUint32(nil, m.SrcData))
	})
	records(h, forDrawing, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_SetGraphicsRoot32BitConstant) error {
		return l.setConstants(graphics, m.RootParameterIndex, m.DestOffsetIn32BitValues, le.AppendUint32(nil, m.SrcData))
	})
	records(h, forShaders, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_SetComputeRoot32BitConstants) error {
		return l.setConstants(compute, m.RootParameterIndex, m.DestOffsetIn32BitValues, m.SrcData[:4*uint64(m.Num32BitValuesToSet)])
	})
	records(h, forDrawing, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_SetGraphicsRoot32BitConstants) error {
		return l.setConstants(graphics, m.RootParameterIndex, m.DestOffsetIn32BitValues, m.SrcData[:4*uint64(m.Num32BitValuesToSet)])
	})
	// A bundle keeps its messages, whose blobs lie in the channel's buffer.
	dispatch.Handle(h, func(c *dispatch.Call, m *msg12.ID3D12GraphicsCommandList_SetComputeRoot32BitConstants) {
		m.SrcData = bytes.Clone(m.SrcData)
		c.Forward()
	})
	dispatch.Handle(h, func(c *dispatch.Call, m *msg12.ID3D12GraphicsCommandList_SetGraphicsRoot32BitConstants) {
		m.SrcData = bytes.Clone(m.SrcData)
		c.Forward()
	})

	records(h, forShaders, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_SetComputeRootConstantBufferView) error {
		return l.setRootView(compute, cbv, m.RootParameterIndex, m.BufferLocation)
	})
	records(h, forDrawing, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_SetGraphicsRootConstantBufferView) error {
		return l.setRootView(graphics, cbv, m.RootParameterIndex, m.BufferLocation)
	})
	records(h, forShaders, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_SetComputeRootShaderResourceView) error {
		return l.setRootView(compute, srv, m.RootParameterIndex, m.BufferLocation)
	})
	records(h, forDrawing, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_SetGraphicsRootShaderResourceView) error {
		return l.setRootView(graphics, srv, m.RootParameterIndex, m.BufferLocation)
	})
	records(h, forShaders, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_SetComputeRootUnorderedAccessView) error {
		return l.setRootView(compute, uav, m.RootParameterIndex, m.BufferLocation)
	})
	records(h, forDrawing, func(l *list, _ inputs, m *msg12.ID3D12GraphicsCommandList_SetGraphicsRootUnorderedAccessView) error {
		return l.setRootView(graphics, uav, m.RootParameterIndex, m.BufferLocation)
	})
}

// setPipeline leaves the library's call to the next draw or dispatch.
func (l *list) setPipeline(p *pipeline) error {
	if p != l.pipeline {
		l.pipeline, l.points[compute].ready, l.points[graphics].ready = p, false, false
	}
	return nil
}

// setSignature keeps the root arguments if the layout stays the same, since Direct3D has one object for each layout.
func (l *list) setSignature(point bindPoint, s *rootSignature) error {
	b := &l.points[point]
	if s != nil && b.signature != nil && s.layout == b.signature.layout {
		return nil
	}
	if *b = (bindings{signature: s}); s != nil {
		b.forget(func(p *rootsig.Parameter) bool { return p.Type != d3d.D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS })
		l.commands.call(d3d.SlotID3D12GraphicsCommandList_SetComputeRootSignature+int(point), uint64(s.host))
	}
	return nil
}

// forget marks some parameters as having no value.
func (b *bindings) forget(which func(*rootsig.Parameter) bool) {
	if b.ready = false; b.signature != nil {
		for i := range b.signature.parameters {
			if which(&b.signature.parameters[i]) {
				b.unset, b.tables[i] = b.unset|1<<i, 0
			}
		}
	}
}

func (l *list) setDescriptorHeaps(in inputs, m *msg12.ID3D12GraphicsCommandList_SetDescriptorHeaps) error {
	var heaps [samplerHeap + 1]*descriptorHeap
	for _, id := range m.DescriptorHeaps[:m.NumDescriptorHeaps] {
		h := input[*descriptorHeap](in, id)
		if h == nil {
			continue
		}
		if !h.visible() || heaps[h.desc.Type] != nil {
			return invalid("a heap is not visible to shaders, or is the second of its type")
		}
		heaps[h.desc.Type] = h
	}
	l.bindHeaps(heaps)
	return nil
}

// bindHeaps gives the library a blank heap in place of one that is nil. A table is void once its heap has been replaced.
func (l *list) bindHeaps(heaps [samplerHeap + 1]*descriptorHeap) {
	for point := range l.points {
		l.points[point].forget(func(p *rootsig.Parameter) bool {
			return p.Type == d3d.D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE && heaps[tableType(p)] != l.heaps[tableType(p)]
		})
	}
	l.heaps = heaps
	hosts := []vkd3d.Object{l.hostHeap(viewHeap).Object, l.hostHeap(samplerHeap).Object}
	l.commands.callWith(d3d.SlotID3D12GraphicsCommandList_SetDescriptorHeaps, 1, bytesOf(hosts), uint64(len(hosts)), 0)
}

func (l *list) hostHeap(t int) *hostHeap {
	if h := l.heaps[t]; h != nil {
		return &h.host
	}
	return &l.gpu.blank[t]
}

func tableType(p *rootsig.Parameter) int {
	if p.IsSamplers() {
		return samplerHeap
	}
	return viewHeap
}

// parameter returns a root parameter that has the given type, and counts it as set.
func (l *list) parameter(point bindPoint, index uint32, t d3d.D3D12_ROOT_PARAMETER_TYPE) (*rootsig.Parameter, error) {
	b := &l.points[point]
	if b.signature == nil || index >= uint32(len(b.signature.parameters)) || b.signature.parameters[index].Type != t {
		return nil, invalid("the root signature has no parameter %d of type %d", index, t)
	}
	b.unset &^= 1 << index
	return &b.signature.parameters[index], nil
}

func (l *list) setTable(point bindPoint, index uint32, handle uint64) error {
	p, err := l.parameter(point, index, d3d.D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE)
	if err != nil {
		return err
	}
	b := &l.points[point]
	if l.heaps[tableType(p)] == nil {
		l.adoptHeap(tableType(p), handle)
		b.unset &^= 1 << index
	}
	if b.tables[index] = handle; handle == 0 { // as programs do for a table that their shaders leave alone
		b.unset, b.ready = b.unset|1<<index, false
		return nil
	}
	b.ready = b.ready && l.pipeline.reads == nil
	host, err := l.hostHandle(tableType(p), handle)
	if err == nil {
		l.commands.quick(d3d.SlotID3D12GraphicsCommandList_SetComputeRootDescriptorTable+int(point), uint64(index), host, 0, 0, 0)
	}
	return err
}

// adoptHeap binds the heap of a handle, for a program that has named none, as drivers let it.
func (l *list) adoptHeap(t int, handle uint64) {
	h, ok := l.gpu.heaps.find(uint32((handle ^ gpuHandleBit) >> numberShift))
	if heaps := l.heaps; ok && h.visible() && int(h.desc.Type) == t && l.commands.tryUse(&h.object) {
		heaps[t] = h
		l.bindHeaps(heaps)
	}
}

// hostHandle resolves a GPU handle, which must be in the list's heap.
func (l *list) hostHandle(t int, handle uint64) (uint64, error) {
	h, index := l.heaps[t], uint32(handle)/increment
	if h == nil || (handle^gpuHandleBit)>>numberShift != uint64(h.number) || handle%increment != 0 || index >= h.desc.NumDescriptors {
		return 0, invalid("the list's heap of type %d has no descriptor at %#x", t, handle)
	}
	return h.host.gpu + uint64(index)*h.host.increment, nil
}

func (l *list) setConstants(point bindPoint, index, first uint32, values []byte) error {
	p, err := l.parameter(point, index, d3d.D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS)
	switch count := uint64(len(values) / 4); {
	case err != nil:
	case uint64(first)+count > uint64(p.Constants):
		return invalid("%d constants from %d are more than the parameter's %d", count, first, p.Constants)
	case count > 0:
		l.commands.callWith(d3d.SlotID3D12GraphicsCommandList_SetComputeRoot32BitConstants+int(point), 2, values, uint64(index), count, 0, uint64(first))
	}
	return err
}

func (l *list) setRootView(point bindPoint, t d3d.D3D12_ROOT_PARAMETER_TYPE, index uint32, address uint64) error {
	_, err := l.parameter(point, index, t)
	if address == 0 {
		address = l.gpu.nowhere
	} else if err == nil {
		// Direct3D asks for 256 and 4, but the library's own tests and many programs give constants less.
		address, _, err = l.hostAddress(address, 4)
	}
	if err == nil {
		slot := d3d.SlotID3D12GraphicsCommandList_SetComputeRootConstantBufferView + 2*int(t-d3d.D3D12_ROOT_PARAMETER_TYPE_CBV) + int(point)
		l.commands.quick(slot, uint64(index), address, 0, 0, 0)
	}
	return err
}

// prepareShaders makes the bindings safe for the pipeline's shaders: a root view without a value names nothing,
// and a table without one starts where its heap does.
func (l *list) prepareShaders(point bindPoint, host vkd3d.Object) error {
	b := &l.points[point]
	if b.signature == nil || b.signature.layout != l.pipeline.signature.layout {
		return errors.New("the root signature is not the pipeline's")
	}
	if err := l.noteReads(b); err != nil {
		return err
	}
	if host != l.boundPipeline {
		l.boundPipeline = host
		l.commands.call(d3d.SlotID3D12GraphicsCommandList_SetPipelineState, uint64(host))
	}
	for b.unset != 0 {
		index := uint32(bits.TrailingZeros64(b.unset))
		b.unset &^= 1 << index
		if p := &b.signature.parameters[index]; p.Type != d3d.D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE {
			_ = l.setRootView(point, p.Type, index, 0)
		} else {
			l.bindHeaps(l.heaps)
			l.commands.call(d3d.SlotID3D12GraphicsCommandList_SetComputeRootDescriptorTable+int(point), uint64(index), l.hostHeap(tableType(p)).gpu)
		}
	}
	return nil
}

func (l *list) clearState(in inputs, m *msg12.ID3D12GraphicsCommandList_ClearState) error {
	l.setPredicate(nil, 0, 0)
	l.state = state{pipeline: input[*pipeline](in, m.PipelineState), queries: l.queries, pass: l.pass}
	l.setDefaults()
	return nil
}

// setDefaults sets what Direct3D gives a first value, and Vulkan does not.
func (l *list) setDefaults() {
	if l.kind == d3d.D3D12_COMMAND_LIST_TYPE_DIRECT {
		l.commands.callWith(d3d.SlotID3D12GraphicsCommandList_OMSetBlendFactor, 0, bytesOf([]float32{1, 1, 1, 1}), 0)
		l.commands.call(d3d.SlotID3D12GraphicsCommandList_OMSetStencilRef, 0)
	}
}
