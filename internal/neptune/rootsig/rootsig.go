// Package rootsig reads Direct3D 12's serialized root signatures. Their bytes may be hostile.
package rootsig

import (
	"bytes"
	"encoding/binary"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// Signature is a root signature in the terms of version 1.1.
type Signature struct {
	// Version is the one that it was stored in.
	Version    d3d.D3D_ROOT_SIGNATURE_VERSION
	Flags      d3d.D3D12_ROOT_SIGNATURE_FLAGS
	Parameters []Parameter
	Samplers   []d3d.D3D12_STATIC_SAMPLER_DESC
}

// Parameter is a table of Ranges, a number of Constants, or a view with Flags.
type Parameter struct {
	Type                       d3d.D3D12_ROOT_PARAMETER_TYPE
	Visibility                 d3d.D3D12_SHADER_VISIBILITY
	Ranges                     []d3d.D3D12_DESCRIPTOR_RANGE1
	Register, Space, Constants uint32
	Flags                      d3d.D3D12_ROOT_DESCRIPTOR_FLAGS
}

// IsSamplers reports whether the parameter is a table of samplers.
func (p *Parameter) IsSamplers() bool {
	return len(p.Ranges) > 0 && p.Ranges[0].RangeType == d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SAMPLER
}

// mostItems bounds the parameters, the samplers and the ranges of a signature. All its tables may share their bytes.
const mostItems = 1 << 12

// reader remembers whether anything was outside its data.
type reader struct {
	data []byte
	bad  bool
}

func read[T any](r *reader, offset, count uint32) []T {
	if count == 0 {
		return nil
	}
	if r.bad = r.bad || count > mostItems || uint64(offset) > uint64(len(r.data)); r.bad {
		return nil
	}
	items := make([]T, count)
	if _, err := binary.Decode(r.data[offset:], binary.LittleEndian, items); err != nil {
		r.bad = true
		return nil
	}
	return items
}

func one[T any](r *reader, offset uint32) (item T) {
	if items := read[T](r, offset, 1); items != nil {
		return items[0]
	}
	return item
}

// span is where an array is.
type span struct{ Count, Offset uint32 }

// In returns the one root signature in a DXBC container, or nil.
func In(container []byte) (signature []byte) {
	const tableAt, chunkHeader = 32, 8
	r := &reader{data: container}
	if !bytes.HasPrefix(container, []byte("DXBC")) {
		return nil
	}
	for _, offset := range read[uint32](r, tableAt, one[uint32](r, tableAt-4)) {
		chunk := one[struct {
			Tag  [4]byte
			Size uint32
		}](r, offset)
		if r.bad || uint64(offset)+chunkHeader+uint64(chunk.Size) > uint64(len(container)) {
			return nil
		}
		if string(chunk.Tag[:]) == "RTS0" {
			if signature != nil {
				return nil
			}
			signature = container[offset+chunkHeader:][:chunk.Size]
		}
	}
	return signature
}

// Parse reads what In has found. It checks only that all the parts are there.
func Parse(serialized []byte) (s Signature, ok bool) {
	r := &reader{data: serialized}
	header := one[struct {
		Version              d3d.D3D_ROOT_SIGNATURE_VERSION
		Parameters, Samplers span
		Flags                d3d.D3D12_ROOT_SIGNATURE_FLAGS
	}](r, 0)
	s = Signature{Version: header.Version, Flags: header.Flags, Samplers: read[d3d.D3D12_STATIC_SAMPLER_DESC](r, header.Samplers.Offset, header.Samplers.Count)}
	older, ranges := s.Version == d3d.D3D_ROOT_SIGNATURE_VERSION_1_0, 0
	for _, entry := range read[[3]uint32](r, header.Parameters.Offset, header.Parameters.Count) {
		p := Parameter{Type: d3d.D3D12_ROOT_PARAMETER_TYPE(entry[0]), Visibility: d3d.D3D12_SHADER_VISIBILITY(entry[1])}
		switch at := entry[2]; {
		case p.Type == d3d.D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE:
			p.Ranges = readRanges(r, one[span](r, at), older)
			ranges += len(p.Ranges)
		case p.Type == d3d.D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS:
			c := one[d3d.D3D12_ROOT_CONSTANTS](r, at)
			p.Register, p.Space, p.Constants = c.ShaderRegister, c.RegisterSpace, c.Num32BitValues
		case older:
			d := one[d3d.D3D12_ROOT_DESCRIPTOR](r, at)
			p.Register, p.Space, p.Flags = d.ShaderRegister, d.RegisterSpace, d3d.D3D12_ROOT_DESCRIPTOR_FLAG_DATA_VOLATILE
		default:
			d := one[d3d.D3D12_ROOT_DESCRIPTOR1](r, at)
			p.Register, p.Space, p.Flags = d.ShaderRegister, d.RegisterSpace, d.Flags
		}
		r.bad = r.bad || ranges > mostItems || p.Type > d3d.D3D12_ROOT_PARAMETER_TYPE_UAV
		s.Parameters = append(s.Parameters, p)
	}
	return s, !r.bad && (older || s.Version == d3d.D3D_ROOT_SIGNATURE_VERSION_1_1)
}

// readRanges gives those of version 1.0 the flags that promise nothing.
func readRanges(r *reader, at span, older bool) (ranges []d3d.D3D12_DESCRIPTOR_RANGE1) {
	if !older {
		return read[d3d.D3D12_DESCRIPTOR_RANGE1](r, at.Offset, at.Count)
	}
	for _, old := range read[d3d.D3D12_DESCRIPTOR_RANGE](r, at.Offset, at.Count) {
		flags := d3d.D3D12_DESCRIPTOR_RANGE_FLAGS(d3d.D3D12_DESCRIPTOR_RANGE_FLAG_DESCRIPTORS_VOLATILE)
		if old.RangeType != d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SAMPLER {
			flags |= d3d.D3D12_DESCRIPTOR_RANGE_FLAG_DATA_VOLATILE
		}
		ranges = append(ranges, d3d.D3D12_DESCRIPTOR_RANGE1{
			RangeType: old.RangeType, NumDescriptors: old.NumDescriptors, BaseShaderRegister: old.BaseShaderRegister, RegisterSpace: old.RegisterSpace,
			Flags: flags, OffsetInDescriptorsFromTableStart: old.OffsetInDescriptorsFromTableStart,
		})
	}
	return ranges
}
