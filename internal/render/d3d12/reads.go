package d3d12

import (
	"errors"
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/rootsig"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

// A shader that reads a descriptor of the wrong kind, or one that was never written, gets nonsense from
// a GPU. A software driver crashes. So there, each list notes the descriptors that its shaders
// declare, and those that do not suit them become null when it is submitted. That cannot be known
// sooner, since a program may write descriptors after it has closed a list.

// tableRead is where a pipeline's shader finds one binding.
type tableRead struct {
	check.Binding
	parameter int
	offset    uint64
}

// descriptorRead is the same for one draw or dispatch.
type descriptorRead struct {
	check.Binding
	heap  *descriptorHeap
	index uint64
}

// sees reports whether a stage can use a part of a root signature.
func sees(stage check.Stage, v d3d.D3D12_SHADER_VISIBILITY) bool {
	return v == d3d.D3D12_SHADER_VISIBILITY_ALL || stage == check.Compute || v == [...]d3d.D3D12_SHADER_VISIBILITY{
		check.Vertex: d3d.D3D12_SHADER_VISIBILITY_VERTEX, check.Hull: d3d.D3D12_SHADER_VISIBILITY_HULL, check.Domain: d3d.D3D12_SHADER_VISIBILITY_DOMAIN,
		check.Geometry: d3d.D3D12_SHADER_VISIBILITY_GEOMETRY, check.Pixel: d3d.D3D12_SHADER_VISIBILITY_PIXEL,
	}[stage]
}

// tableRead finds a binding of one stage in a signature's tables.
func (s *rootSignature) tableRead(stage check.Stage, b check.Binding) (tableRead, bool) {
	for i, p := range s.parameters {
		var offset uint64
		for _, r := range p.Ranges {
			if r.OffsetInDescriptorsFromTableStart != d3d.D3D12_DESCRIPTOR_RANGE_OFFSET_APPEND {
				offset = uint64(r.OffsetInDescriptorsFromTableStart)
			}
			if b.Type == r.RangeType && b.Space == r.RegisterSpace && b.Register >= r.BaseShaderRegister && b.Register-r.BaseShaderRegister < r.NumDescriptors &&
				sees(stage, p.Visibility) {
				return tableRead{b, i, offset + uint64(b.Register-r.BaseShaderRegister)}, true
			}
			offset += uint64(r.NumDescriptors)
		}
	}
	return tableRead{}, false
}

// holdsItself reports whether a binding is one of the signature's root views, constants or samplers.
func (s *rootSignature) holdsItself(stage check.Stage, b check.Binding) bool {
	if b.Type == d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SAMPLER {
		return slices.ContainsFunc(s.samplers, func(own d3d.D3D12_STATIC_SAMPLER_DESC) bool {
			return own.ShaderRegister == b.Register && own.RegisterSpace == b.Space && sees(stage, own.ShaderVisibility)
		})
	}
	return b.Buffer && slices.ContainsFunc(s.parameters, func(p rootsig.Parameter) bool {
		kind, isRoot := rootKinds[p.Type]
		return isRoot && kind == b.Type && p.Register == b.Register && p.Space == b.Space && sees(stage, p.Visibility)
	})
}

var rootKinds = map[d3d.D3D12_ROOT_PARAMETER_TYPE]d3d.D3D12_DESCRIPTOR_RANGE_TYPE{
	d3d.D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS: d3d.D3D12_DESCRIPTOR_RANGE_TYPE_CBV, d3d.D3D12_ROOT_PARAMETER_TYPE_CBV: d3d.D3D12_DESCRIPTOR_RANGE_TYPE_CBV,
	d3d.D3D12_ROOT_PARAMETER_TYPE_SRV: d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SRV, d3d.D3D12_ROOT_PARAMETER_TYPE_UAV: d3d.D3D12_DESCRIPTOR_RANGE_TYPE_UAV,
}

// findReads refuses a binding that the signature lacks, for which vkd3d would have the shader read any descriptor.
func (p *pipeline) findReads(stage check.Stage, bindings []check.Binding) error {
	for _, b := range bindings {
		switch read, inTable := p.signature.tableRead(stage, b); {
		case inTable && p.gpu.library.GPU().Software:
			p.reads = append(p.reads, read)
		case !inTable && !p.signature.holdsItself(stage, b):
			return invalid("the root signature lacks register %d of type %d in space %d", b.Register, b.Type, b.Space)
		}
	}
	return nil
}

// noteReads comes before a draw or a dispatch.
func (l *list) noteReads(b *bindings) error {
	for _, r := range l.pipeline.reads {
		heap, handle := l.heaps[tableType(&b.signature.parameters[r.parameter])], b.tables[r.parameter]
		index := uint64(uint32(handle))/increment + r.offset
		if heap == nil || index >= uint64(heap.desc.NumDescriptors) {
			return errors.New("a shader reads a table that has no heap, or past the end of its heap")
		}
		if l.commands.reads == nil {
			l.commands.reads = map[descriptorRead]struct{}{}
		}
		if heap.desc.Type == viewHeap {
			l.commands.reads[descriptorRead{r.Binding, heap, index}] = struct{}{}
		}
	}
	return nil
}

// nullMisfits comes before each submission.
func (r *recording) nullMisfits() {
	if len(r.reads) == 0 {
		return
	}
	r.gpu.descriptors.Lock()
	defer r.gpu.descriptors.Unlock()
	for read := range r.reads {
		kind := map[d3d.D3D12_DESCRIPTOR_RANGE_TYPE]viewKind{
			d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SRV: shaderView, d3d.D3D12_DESCRIPTOR_RANGE_TYPE_UAV: unorderedView,
		}[read.Type]
		slot := &read.heap.slots[read.index]
		if v := *slot; v == nil || v.kind != kind || v.resource.isBuffer() != read.Buffer || v.resource.shape.Samples > 1 != read.Multisampled {
			r.gpu.writeNull(kind, 0, read.heap.host.cpu+read.index*read.heap.host.increment)
			*slot = nil
		}
	}
}
