package d3d12

import (
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/rootsig"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

// This file finds the registers that a shader declares in a root signature.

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
