package main

import (
	"fmt"
	"slices"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

// walkers writes the code that lists fields to a wire.Coder, for one package.
type walkers struct {
	structs *file
	all     []*registry.Type
	wanted  []*registry.Type // the structs that the package's messages reach
}

// of returns the function that walks one value of a type.
func (w *walkers) of(t *registry.Type) string {
	switch t.Kind {
	case registry.Struct, registry.Union:
		if !slices.Contains(w.wanted, t) {
			w.wanted = append(w.wanted, t)
		}
		return "walk" + t.Name
	case registry.Enum:
		return "wire.Enum"
	case registry.Float:
		return "wire.Float"
	case registry.Char:
		return "wire.Char"
	case registry.Handle:
		return "wire.Handle"
	case registry.GUID:
		return "wire.GUID"
	}
	return "wire.Int"
}

// emitStructs writes a walker for each struct wanted so far, and for those that
// they hold.
func (w *walkers) emitStructs() {
	for i := 0; i < len(w.wanted); i++ {
		t := w.wanted[i]
		if t.Name == pipelineStream {
			w.wantStreamRecords()
			continue
		}
		w.structs.line("func walk%s(c *wire.Coder, name string, v *d3d.%[1]s) {\nif !c.Open(name) {\nreturn\n}", t.Name)
		b := body{walkers: w, owner: t.Name, scope: scope{w.structs, registry.Members(t.Fields), selector("v")}}
		b.members(t)
		b.finish()
		w.structs.line("c.Close()\n}\n")
	}
}

// wantStreamRecords wants the structs that a pipeline stream's records hold. Its own walker is written by hand.
func (w *walkers) wantStreamRecords() {
	for _, t := range w.all {
		if streamRecords.has(t.Name) {
			w.of(t)
		}
	}
}

// body writes the statements for one list of fields.
type body struct {
	*walkers
	scope
	owner string   // a struct's name or a method's full name
	last  []string // checks of arrays whose counts come after them
}

func (b *body) finish() {
	for _, statement := range b.last {
		b.file.line("%s", statement)
	}
}

// members walks t's fields and reports whether it got to the end.
func (b *body) members(t *registry.Type) bool {
	for i, f := range t.Fields {
		if f.Never() {
			continue
		}
		if f.Shape == registry.Stop {
			return false
		}
		if f.Condition != "" {
			b.file.line("if c.Arm(%s) {", b.condition(f.Condition))
		}
		switch word, shift := bitPosition(t, i); {
		case word != "":
			b.file.line("wire.Bits(c, %q, &v.%s, %d, %d)", f.Name, word, shift, f.Bits)
		case overlaid(t) && f.Shape == registry.Fixed:
			b.file.line("wire.Fixed(c, %q, v.%s()[:], %s)", f.Name, f.GoName, b.of(f.Type))
		case overlaid(t):
			b.file.line("%s(c, %q, v.%s())", b.of(f.Type), f.Name, f.GoName)
		case f.Shape == registry.Inline:
			b.members(f.Type)
		default:
			b.member(f)
		}
		if f.Condition != "" {
			b.file.line("}")
		}
	}
	return true
}

// member walks one field of a struct, where an array is only a pointer.
func (b *body) member(f *registry.Field) {
	switch at := b.spell(f); f.Shape {
	case registry.Fixed:
		if f.Type.Kind == registry.WideChar {
			b.file.line("wire.WideText(c, %q, %s[:])", f.Name, at)
		} else {
			b.file.line("wire.Fixed(c, %q, %s[:], %s)", f.Name, at, b.of(f.Type))
		}
	case registry.Array, registry.Indirect, registry.Blob, registry.Strings, registry.InObjects:
		slice := localName(f)
		b.file.line("%s := wire.View(c, %s, %s)", slice, at, b.count(f.Count))
		b.input(f, slice)
		b.file.line("wire.Adopt(c, &%s, %s)", at, slice)
	default:
		b.input(f, at)
	}
}

// input walks a field that is held in at, as a command carries it.
func (b *body) input(f *registry.Field, at string) {
	call := func(function, format string, args ...any) {
		b.file.line("%s(c, %q, &%s%s)", function, f.Name, at, fmt.Sprintf(format, args...))
	}
	null := nullMeaning(b.owner, f)
	switch f.Shape {
	case registry.Value:
		if f.Event {
			call("wire.Int", "")
		} else {
			call(b.of(f.Type), "")
		}
	case registry.Fixed:
		call("wire.FixedParam", ", %s, %s", null, b.of(f.Type))
	case registry.Pointer:
		call("wire.Pointer", ", %s, %s", null, b.of(f.Type))
	case registry.String:
		if f.Type.Kind == registry.WideChar {
			call("wire.WideString", ", %s", null)
		} else {
			call("wire.String", ", %s", null)
		}
	case registry.InObject:
		call("wire.Object", ", %s, %s", b.interfaceOf(f), null)
	case registry.OutObject:
		call("wire.OutObject", ", %s, %s", b.interfaceOf(f), null)
	case registry.Unsized:
		b.file.line("wire.Unsized(c, %q)", f.Name)
	case registry.Omitted:
	default:
		function, more := b.arrayWalker(f)
		call(function, ", %s%s", b.count(f.Count), more)
		b.covers(f, at, null)
	}
}

// arrayWalker returns the function for a counted field, and its last argument.
func (b *body) arrayWalker(f *registry.Field) (function, more string) {
	const each = ", func(c *wire.Coder, _ string, p **%s) { %s }"
	switch f.Shape {
	case registry.Array:
		return "wire.Array", ", " + b.of(f.Type)
	case registry.Indirect:
		return "wire.Array", fmt.Sprintf(each, goName(f.Type), `wire.Element(c, "", p, `+b.of(f.Type)+")")
	case registry.Strings:
		return "wire.List", fmt.Sprintf(each, goName(f.Type), `wire.WideString(c, "", p, wire.Nullable)`)
	case registry.InObjects:
		return "wire.Objects", ", " + b.interfaceOf(f)
	case registry.OutObjects:
		return "wire.OutObjects", ", " + b.interfaceOf(f)
	case registry.Blob:
	default:
		b.file.failf("%s.%s has a shape that a command cannot carry", b.owner, f.Name)
	}
	return "wire.Blob", ""
}

func (b *body) covers(f *registry.Field, at, null string) {
	count := b.count(f.Count)
	statement := fmt.Sprintf("wire.Covers(c, %q, %s, %s, %s)", f.Name, at, count, null)
	switch {
	case f.Shape == registry.OutObjects:
		statement = fmt.Sprintf("wire.CoversOutputs(c, %q, %s, %s, %s)", f.Name, at, count, null)
	case bindsSlots(b.owner, f):
		statement = fmt.Sprintf("wire.CoversSlots(c, %q, &%s, %s, %t)", f.Name, at, count, keepsSlots(b.owner))
	}
	if b.countedLater(f) {
		b.last = append(b.last, statement)
	} else {
		b.file.line("%s", statement)
	}
}

// interfaceOf returns an object's interface. A void** has that of the first IID.
func (b *body) interfaceOf(f *registry.Field) string {
	if f.Type.Kind == registry.Object {
		return goName(f.Type)
	}
	for _, sibling := range b.siblings {
		if sibling.Type.Kind == registry.GUID && sibling.In && sibling.Shape == registry.Pointer {
			return "d3d.InterfaceOf(" + b.spell(sibling) + ")"
		}
	}
	return "d3d.IUnknown"
}
