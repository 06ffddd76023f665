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
// must be one program, of the given stage.
func Shader(code []byte, stage Stage) bool {
	programs := 0
	hr := container(code, uint64(len(code)), func(tag string, body words) bool {
		if tag == "SHDR" || tag == "SHEX" || tag == "DXIL" {
			if programs++; Stage(body.at(0)>>16) != stage {
				return false
			}
		}
		return chunk(tag, body, true)
	})
	return hr == d3d.S_OK && programs == 1
}

// Binding is a single register that a shader declares.
type Binding struct {
	Type            d3d.D3D12_DESCRIPTOR_RANGE_TYPE
	Space, Register uint32
	// These are for views.
	Buffer, Multisampled bool
}

// Bindings lists those of a container that Shader has accepted. It leaves out arrays, and finds none in DXIL.
func Bindings(code []byte) (all []Binding) {
	container(code, uint64(len(code)), func(tag string, body words) bool {
		const model51 = 0x51
		return tag != "SHDR" && tag != "SHEX" || instructions(body, func(opcode uint32, op words) bool {
			if b, ok := binding(opcode, op, body.at(0)&0xff >= model51); ok {
				all = append(all, b)
			}
			return true
		})
	})
	return all
}

func binding(opcode uint32, op words, ranged bool) (b Binding, ok bool) {
	const buffer, multisampled, multisampledArray = 1, 4, 9
	switch opcode {
	case opResource, opResourceRaw, opResourceStructured:
		b.Type = d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SRV
	case opUAVTyped, opUAVRaw, opUAVStructured:
		b.Type = d3d.D3D12_DESCRIPTOR_RANGE_TYPE_UAV
	case opConstantBuffer:
		b.Type = d3d.D3D12_DESCRIPTOR_RANGE_TYPE_CBV
	case opSampler:
		b.Type = d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SAMPLER
	default:
		return b, false
	}
	dimension := uint32(buffer)
	if opcode == opResource || opcode == opUAVTyped {
		dimension = op.at(0) >> 11 & 0x1f
	}
	b.Buffer, b.Multisampled = dimension == buffer, dimension == multisampled || dimension == multisampledArray
	indices := skipToken(skipToken(op))
	if b.Register = indices.at(0); ranged { // which has a name, the first register and the last, and ends with the space
		b.Register, b.Space = indices.at(1), op.at(op.count()-1)
	}
	return b, !ranged || indices.at(2) == b.Register
}
