package check

import "github.com/nereid-gpu/nereid/internal/neptune/d3d"

// Stage is the type of a shader, as its version token has it.
type Stage uint32

// The stages.
const (
	Pixel Stage = iota
	Vertex
	Geometry
	Hull
	Domain
	Compute
)

// Shader is Container for Direct3D 12, whose containers may hold shader model 5.1 or DXIL. There
// must be one program, of the given stage. Shader returns the root signature beside it, if any.
func Shader(code []byte, stage Stage) (rootSignature []byte, ok bool) {
	programs := 0
	hr := container(code, uint64(len(code)), func(tag string, body words) bool {
		switch tag {
		case "RTS0":
			rootSignature = body
			return RootParameters(body) != nil
		case "SHDR", "SHEX", "DXIL":
			if programs++; Stage(body.at(0)>>16) != stage {
				return false
			}
		}
		return chunk(tag, body, true)
	})
	return rootSignature, hr == d3d.S_OK && programs == 1
}

// RootSignature returns the one root signature in a container, or nil.
func RootSignature(code []byte) (signature []byte) {
	hr := container(code, uint64(len(code)), func(tag string, body words) bool {
		again := tag == "RTS0" && signature != nil
		if tag == "RTS0" {
			signature = body
		}
		return !again
	})
	if hr.Failed() {
		return nil
	}
	return signature
}

// RootParameter is what a command list must know of one.
type RootParameter struct {
	Type d3d.D3D12_ROOT_PARAMETER_TYPE
	// Constants is the number of 32-bit values, for that type.
	Constants uint32
	// Samplers is set for a table of samplers.
	Samplers bool
}

const (
	// mostRanges bounds the ranges of one root signature, which may all share their bytes.
	mostRanges = 1 << 12
	// mostDescriptors is the size of the largest heap.
	mostDescriptors = d3d.D3D12_MAX_SHADER_VISIBLE_DESCRIPTOR_HEAP_SIZE_TIER_2
	lastVisibility  = d3d.D3D12_SHADER_VISIBILITY_PIXEL
	unbounded       = 1<<32 - 1
)

// items returns count items of so many words each, at a byte offset.
func (w words) items(offset, count, size uint32) (words, bool) {
	end := uint64(offset) + 4*uint64(count)*uint64(size)
	if end > uint64(len(w)) {
		return nil, false
	}
	return w[offset:end], true
}

// RootParameters checks a serialized root signature of version 1.0 or 1.1. It returns nil for a bad one.
func RootParameters(signature []byte) []RootParameter {
	const headerWords, parameterWords, samplerWords = 6, 3, 13
	w := words(signature)
	version := w.at(0)
	list, okParameters := w.items(w.at(2), w.at(1), parameterWords)
	samplers, okSamplers := w.items(w.at(4), w.at(3), samplerWords)
	if w.count() < headerWords || version-1 > 1 || !okParameters || !okSamplers ||
		w.at(1) > d3d.D3D12_MAX_ROOT_COST || w.at(3) > d3d.D3D12_MAX_LIVE_STATIC_SAMPLERS {
		return nil
	}
	for s := samplers; len(s) > 0; s = s.from(samplerWords) {
		if s.at(12) > lastVisibility || s.at(1)-1 > 4 || s.at(2)-1 > 4 || s.at(3)-1 > 4 {
			return nil
		}
	}
	parameters := []RootParameter{}
	var cost, ranges uint64
	for ; len(list) > 0; list = list.from(parameterWords) {
		p := RootParameter{Type: d3d.D3D12_ROOT_PARAMETER_TYPE(list.at(0))}
		body, ok := w.items(list.at(2), 1, 2)
		switch p.Type {
		case d3d.D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE:
			cost, ranges = cost+1, ranges+uint64(body.at(0))
			if ok = ranges <= mostRanges; ok {
				p.Samplers, ok = descriptorTable(w, body, 4+version)
			}
		case d3d.D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS:
			body, ok = w.items(list.at(2), 1, 3)
			p.Constants = body.at(2)
			cost += uint64(p.Constants)
		default:
			cost += 2
		}
		if !ok || p.Type > d3d.D3D12_ROOT_PARAMETER_TYPE_UAV || list.at(1) > lastVisibility || cost > d3d.D3D12_MAX_ROOT_COST {
			return nil
		}
		parameters = append(parameters, p)
	}
	return parameters
}

// descriptorTable checks ranges of size words: a type, a count, a register, a space and, last, an offset.
func descriptorTable(signature, table words, size uint32) (samplers, ok bool) {
	ranges, ok := signature.items(table.at(1), table.at(0), size)
	samplers = ranges.at(0) == d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SAMPLER
	for ; ok && len(ranges) > 0; ranges = ranges.from(size) {
		kind, count, offset := ranges.at(0), ranges.at(1), ranges.at(size-1)
		ok = kind <= d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SAMPLER && (kind == d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SAMPLER) == samplers &&
			(count-1 < mostDescriptors && uint64(ranges.at(2))+uint64(count) <= 1<<32 || count == unbounded) &&
			(offset < mostDescriptors || offset == d3d.D3D12_DESCRIPTOR_RANGE_OFFSET_APPEND)
	}
	return samplers, ok
}
