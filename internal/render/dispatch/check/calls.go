package check

import "github.com/nereid-gpu/nereid/internal/neptune/d3d"

const (
	opCall   = 4
	opCallIf = 5
	opLabel  = 44

	operandFunctionBody = 17

	// mostInlined bounds a shader's instructions once each call is replaced by its callee, as drivers
	// do. Thirty functions that each call the next twice would be a billion.
	mostInlined = 1 << 22
)

// A routine is a label or a function body, by its operand's kind and number. The zero value is
// the main program.
type routine struct{ kind, number uint32 }

// A methodCall calls whichever function body a class instance has at a call site.
type methodCall struct{ slot, site uint32 }

type routineBody struct {
	instructions uint64
	calls        []routine
	methods      []methodCall
	// inlined is 0 until the routine is measured, and over mostInlined while it is being measured.
	inlined uint64
}

// callGraph finds the shaders that call themselves, which Direct3D forbids and which DXVK would
// compile for ever. The zero value is empty.
type callGraph struct {
	bodies  map[routine]*routineBody
	current *routineBody
	// tables has the function bodies of each class, and slots the classes of each interface.
	tables, slots map[uint32]words
	// steps bounds the work of measuring.
	steps int
}

func routineAt(w words) routine { return routine{w.at(0) >> 12 & 0xff, skipToken(w).at(0)} }

func (g *callGraph) begin(r routine) {
	if g.bodies[r] == nil {
		g.bodies[r] = new(routineBody)
	}
	g.current = g.bodies[r]
}

// add takes the next instruction, and reports whether its numbers are in range.
func (g *callGraph) add(opcode uint32, op words) bool {
	if g.bodies == nil {
		g.bodies, g.tables, g.slots = map[routine]*routineBody{}, map[uint32]words{}, map[uint32]words{}
		g.begin(routine{})
	}
	g.current.instructions++
	args := skipToken(op)
	switch opcode {
	case opLabel:
		g.begin(routineAt(args))
	case opCallIf:
		args, _ = operand(args, 0)
		fallthrough
	case opCall:
		g.current.calls = append(g.current.calls, routineAt(args))
	case opInterfaceCall:
		g.current.methods = append(g.current.methods, methodCall{skipToken(args.from(1)).at(0), args.at(0)})
	case opFunctionBody:
		return args.at(0) < mostRegisters
	case opFunctionTable:
		g.tables[args.at(0)] = args.from(2)
		return args.at(0) < mostRegisters
	case opInterface:
		g.slots[args.at(0)] = args.from(3)
		return max(args.at(0), args.at(1)) < mostRegisters
	}
	return true
}

// bounded reports whether every routine ends, and is of a size that can be compiled.
func (g *callGraph) bounded() bool {
	for _, body := range g.bodies {
		if g.measure(body, 0) > mostInlined {
			return false
		}
	}
	return true
}

func (g *callGraph) measure(body *routineBody, depth int) uint64 {
	const tooMany = mostInlined + 1
	if g.steps++; depth > d3d.D3D11_COMMONSHADER_SUBROUTINE_NESTING_LIMIT || g.steps > mostInlined {
		return tooMany
	}
	if body == nil {
		return 0
	}
	if body.inlined != 0 {
		return body.inlined
	}
	body.inlined = tooMany // which a call back into it then gets
	size := body.instructions + 1
	for _, callee := range body.calls {
		size += g.measure(g.bodies[callee], depth+1)
	}
	for _, m := range body.methods {
		for classes := g.slots[m.slot]; len(classes) > 0 && size <= mostInlined; classes = classes.from(1) {
			size += g.measure(g.bodies[routine{operandFunctionBody, g.tables[classes.at(0)].at(m.site)}], depth+1)
		}
	}
	body.inlined = min(size, tooMany)
	return body.inlined
}
