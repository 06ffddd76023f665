package check

import (
	"bytes"
	"encoding/binary"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// words is a run of little-endian 32-bit words.
type words []byte

func (w words) count() uint32 { return uint32(len(w) / 4) }

// at returns word i, or a value that fails every bound if there is none.
func (w words) at(i uint32) uint32 {
	if i >= w.count() {
		return 1<<32 - 1
	}
	return binary.LittleEndian.Uint32(w[4*int(i):])
}

// The header of a DXBC container: magic, checksum, version, size, the number of
// chunks, and then the offset of each.
const (
	sizeWord    = 6
	chunksWord  = 7
	offsetsWord = 8
	chunkHeader = 8 // a tag and a size
)

// Container checks a DXBC container of the given length: its chunk table, its
// signatures, and the framing, declarations, registers and calls of its code. DXVK checks the
// checksum.
//
//nereid:check ID3D11Device.Create*Shader(ShaderBytecode, BytecodeLength)
//nereid:check ID3D11Device.CreateGeometryShaderWithStreamOutput(ShaderBytecode, BytecodeLength)
//nereid:check ID3D11Device.CreateInputLayout(ShaderBytecodeWithInputSignature, BytecodeLength)
func Container(code []byte, length uint64) d3d.HRESULT {
	return container(code, length, func(tag string, body words) bool { return chunk(tag, body, false) })
}

// container checks the chunk table, and gives each chunk to judge.
func container(code []byte, length uint64, judge func(tag string, body words) bool) d3d.HRESULT {
	if length > uint64(len(code)) || !bytes.HasPrefix(code[:length], []byte("DXBC")) {
		return d3d.E_INVALIDARG
	}
	size := words(code[:length]).at(sizeWord)
	if uint64(size) > length {
		return d3d.E_INVALIDARG
	}
	file := words(code[:size])
	chunks := file.at(chunksWord)
	if Slots(offsetsWord, chunks, file.count()).Failed() {
		return d3d.E_INVALIDARG
	}
	// Chunks that overlap could make this check, and DXVK's parser, quadratic.
	room := uint64(size)
	for i := range chunks {
		offset := file.at(offsetsWord + i)
		if Slots(offset, chunkHeader, size).Failed() {
			return d3d.E_INVALIDARG
		}
		tag, rest := file[offset:][:4], file[offset+chunkHeader:]
		chunkSize := uint64(file[offset:].at(1))
		if chunkSize > min(uint64(len(rest)), room) || !judge(string(tag), rest[:chunkSize]) {
			return d3d.E_INVALIDARG
		}
		room -= chunkSize
	}
	return d3d.S_OK
}

// chunk allows any number of bindings if they are ranges, as in shader model 5.1.
func chunk(tag string, body words, ranges bool) bool {
	switch tag {
	case "ISGN", "OSGN", "PCSG":
		return signature(body, 6, 0)
	case "OSG5":
		return signature(body, 7, 1)
	case "ISG1", "OSG1", "PSG1":
		return signature(body, 8, 1)
	case "SHDR", "SHEX":
		return program(body, ranges)
	}
	return true
}

// signature checks entries of stride words. Each has its stream, if name is 1,
// and then its name's offset, index, system value, type and register.
func signature(body words, stride, name uint32) bool {
	const header, registerWord, noRegister = 2, 4, 1<<32 - 1
	// All four streams may use each component of each register.
	const most = d3d.D3D11_SO_STREAM_COUNT * d3d.D3D11_SO_OUTPUT_COMPONENT_COUNT
	entries := body.at(0)
	if entries > most || header+entries*stride > body.count() {
		return false
	}
	for i := range entries {
		entry := body[4*(header+i*stride):]
		offset, register := entry.at(name), entry.at(name+registerWord)
		if uint64(offset) >= uint64(len(body)) || bytes.IndexByte(body[offset:], 0) < 0 ||
			register >= d3d.D3D11_VS_INPUT_REGISTER_COUNT && register != noRegister ||
			name == 1 && entry.at(0) >= d3d.D3D11_SO_STREAM_COUNT {
			return false
		}
	}
	return true
}

// The opcodes of shader models 4 and 5 that are checked.
const (
	opCustomData            = 53
	opResource              = 88
	opConstantBuffer        = 89
	opSampler               = 90
	opMaxOutputVertices     = 94
	opTemps                 = 104
	opIndexableTemp         = 105
	opInputControlPoints    = 147
	opOutputControlPoints   = 148
	opThreadGroup           = 155
	opUAVTyped              = 156
	opUAVRaw                = 157
	opUAVStructured         = 158
	opGroupMemoryRaw        = 159
	opGroupMemoryStructured = 160
	opResourceRaw           = 161
	opResourceStructured    = 162
	opInstances             = 206
)

// program checks that instructions fill the code exactly, after its version and
// length, and checks each.
func program(body words, ranges bool) bool {
	const lastStage = 5 // compute
	length := body.at(1)
	if length < 2 || length > body.count() || body.at(0)>>16 > lastStage {
		return false
	}
	var calls callGraph
	return instructions(body, func(opcode uint32, op words) bool {
		return declaration(opcode, op, ranges) && operands(opcode, op) && calls.add(opcode, op)
	}) && calls.bounded()
}

// instructions gives each to judge. The program's length must have been checked.
func instructions(body words, judge func(opcode uint32, op words) bool) bool {
	for code := body[8 : 4*int(body.at(1))]; len(code) > 0; {
		opcode, size := code.at(0)&0x7ff, code.at(0)>>24&0x7f
		if opcode == opCustomData {
			size = code.at(1)
		}
		if size == 0 || size > code.count() || !judge(opcode, code[:4*int(size)]) {
			return false
		}
		code = code[4*int(size):]
	}
	return true
}

// declaration checks the numbers that DXVK uses as an index or a size.
func declaration(opcode uint32, op words, ranges bool) bool {
	const groupMemory = d3d.D3D11_CS_TGSM_REGISTER_COUNT * 4
	args := skipToken(op)
	slot := skipToken(args) // the words after an operand's token start with its index
	within := func(slots uint32) bool { return slot.at(0) < slots || ranges && slot.at(0) < mostRegisters }
	switch opcode {
	case opResource, opResourceRaw, opResourceStructured:
		return within(d3d.D3D11_COMMONSHADER_INPUT_RESOURCE_SLOT_COUNT)
	case opConstantBuffer:
		return within(d3d.D3D11_COMMONSHADER_CONSTANT_BUFFER_HW_SLOT_COUNT)
	case opSampler:
		return within(d3d.D3D11_COMMONSHADER_SAMPLER_SLOT_COUNT)
	case opUAVTyped, opUAVRaw, opUAVStructured:
		return within(d3d.D3D11_1_UAV_SLOT_COUNT)
	case opGroupMemoryRaw:
		return slot.at(1) <= groupMemory
	case opGroupMemoryStructured:
		return uint64(slot.at(1))*uint64(slot.at(2)) <= groupMemory
	case opTemps:
		return args.at(0) <= d3d.D3D11_COMMONSHADER_TEMP_REGISTER_COUNT
	case opIndexableTemp:
		return max(args.at(0), args.at(1)) <= d3d.D3D11_COMMONSHADER_TEMP_REGISTER_COUNT && args.at(2) <= 4
	case opMaxOutputVertices:
		return args.at(0) <= d3d.D3D11_GS_MAX_OUTPUT_VERTEX_COUNT_ACROSS_INSTANCES
	case opInstances:
		return args.at(0) <= d3d.D3D11_GS_MAX_INSTANCE_COUNT
	case opInputControlPoints, opOutputControlPoints:
		return op.at(0)>>11&0x3f <= d3d.D3D11_IA_PATCH_MAX_CONTROL_POINT_COUNT
	case opThreadGroup:
		const most = d3d.D3D11_CS_THREAD_GROUP_MAX_THREADS_PER_GROUP
		x, y, z := args.at(0), args.at(1), args.at(2)
		return max(x-1, y-1) < most && z-1 < d3d.D3D11_CS_THREAD_GROUP_MAX_Z && x*y*z <= most
	}
	return true
}

// skipToken returns what follows an opcode's or operand's token and the tokens
// that extend it.
func skipToken(w words) words {
	for extended := true; extended && len(w) > 0; w = w[4:] {
		extended = w.at(0)>>31 != 0
	}
	return w
}
