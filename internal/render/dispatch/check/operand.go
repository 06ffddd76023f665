package check

import "github.com/nereid-gpu/nereid/internal/neptune/d3d"

// More opcodes of shader models 4 and 5.
const (
	opIndexRange       = 91
	opFirstInputOutput = 95
	opLastInputOutput  = 103
	opGlobalFlags      = 106
	opInterfaceCall    = 120
	opStream           = 143
	opFunctionBody     = 144
	opFunctionTable    = 145
	opInterface        = 146
	opForkInstances    = 153
	opJoinInstances    = 154
)

// The kinds of operand that need their own rule.
const (
	operandTemp           = 0
	operandImmediate32    = 4
	operandImmediate64    = 5
	operandConstantBuffer = 8
	operandImmediateTable = 9
)

// mostRegisters is above the number of any kind of register, label or function that a compiler
// writes. DXVK sizes tables by the highest number that a shader names.
const mostRegisters = 1 << 16

// operands checks the registers that an instruction names.
func operands(opcode uint32, op words) bool {
	rest := skipToken(op)
	switch {
	case opcode == opIndexRange:
		rest, ok := operand(rest, 0)
		return ok && rest.at(0) < mostRegisters
	case opcode == opStream, opFirstInputOutput <= opcode && opcode <= opLastInputOutput, opGroupMemoryRaw <= opcode && opcode <= opGroupMemoryStructured:
		_, ok := operand(rest, 0)
		return ok
	case opcode == opForkInstances, opcode == opJoinInstances:
		return rest.at(0) < mostRegisters
	case opcode == opCustomData, opcode == opInstances, opResource <= opcode && opcode <= opGlobalFlags, opFunctionBody <= opcode && opcode <= opResourceStructured:
		return true // these declare
	case opcode == opInterfaceCall:
		rest = rest.from(1)
	}
	// Compilers pad some instructions, so an operand that is cut off is left to the library's parser.
	for len(rest) > 0 {
		var ok bool
		if rest, ok = operand(rest, 0); !ok {
			return false
		}
	}
	return true
}

// from returns the words from i on, or none.
func (w words) from(i uint32) words { return w[4*min(i, w.count()):] }

// operand checks the operand at the start of w, and returns what follows it.
func operand(w words, depth int) (rest words, ok bool) {
	const (
		oneComponent, deepest = 1, 8
		// An index is given in one of these ways.
		number32, register, number32AndRegister = 0, 2, 3
	)
	if len(w) == 0 || depth > deepest {
		return nil, depth <= deepest
	}
	token, rest := w.at(0), skipToken(w)
	kind := token >> 12 & 0xff
	if kind == operandImmediate32 || kind == operandImmediate64 {
		if token&3 == oneComponent {
			return rest.from(1 + kind - operandImmediate32), true
		}
		return rest.from(4), true
	}
	for i := range token >> 20 & 3 {
		form := token >> (22 + 3*i) & 7
		switch {
		case len(rest) == 0:
			return nil, true
		case form == number32 && !plainIndex(kind, i, rest.at(0)), form != number32 && kind == operandTemp:
			return nil, false
		case form == number32, form == number32AndRegister:
			rest = rest.from(1)
		case form != register:
			return nil, false // no compiler writes 64-bit indices
		}
		if form != number32 {
			if rest, ok = operand(rest, depth+1); !ok {
				return nil, false
			}
		}
	}
	return rest, true
}

// plainIndex judges an operand's index that is only a number. One into constants may be anything,
// since Direct3D defines what a read past their end gives.
func plainIndex(kind, position, index uint32) bool {
	switch {
	case kind == operandTemp:
		return index < d3d.D3D11_COMMONSHADER_TEMP_REGISTER_COUNT
	case kind == operandConstantBuffer && position > 0, kind == operandImmediateTable:
		return true
	}
	return index < mostRegisters
}
