package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

var unknownMethods = []string{"QueryInterface", "AddRef", "Release"}

// ownCalls are what the C half asks of Go for its own ends. Each but the first is the method of
// native's call that has its name.
var ownCalls = []string{
	"TakeRequests", "Rewind", "Refill", "AddShadow", "AwaitCreation", "Drop",
	"HasDirect3D12", "SerializeRoot", "SerializeVersionedRoot", "DeserializeRoot", "DeserializeVersionedRoot",
}

// emitVtables writes the C half of package native's thunks. One that C does not serve
// gathers its arguments into words and crosses into Go once.
func emitVtables(out *output, reg *registry.Registry, methods []*registry.Method) {
	f := out.create(folders["native"] + "/vtables_gen.c")
	f.line("// %s\n\n#include \"objects.h\"\n", notice)
	f.line("static word QueryInterface(word self, word a0, word a1) { return nereid_call(NEREID_QueryInterface, self, (word[]){a0, a1}); }")
	for _, m := range methods {
		storage, call := "static ", cCallOfGo(m)
		if m.Interface == nil {
			storage = ""
		}
		if m.Return.Kind == registry.Float {
			call = "word_float(" + call + ")"
		}
		if !servedInC(m) {
			f.line("%s%s { return %s; }", storage, cSignature(f, m, ""), call)
		}
	}
	// An object may be asked for a later version of its interface, and must then be the same pointer.
	var index []string
	for _, i := range reg.Interfaces {
		if !hasVtable(i) {
			continue
		}
		latest := latestVersion(reg, i)
		index = append(index, fmt.Sprintf("\t[%d] = vtable_%s,", i.ID, latest.Name))
		if latest == i {
			f.line("\nstatic void *vtable_%s[] = {\n\t%s,\n};", i.Name, strings.Join(slots(i), ",\n\t"))
		}
	}
	f.line("\nvoid *nereid_vtables[256] = {\n%s\n};", strings.Join(index, "\n"))
}

// cSignature spells the head of a method's C function, whose arguments are a0, a1 and so on.
func cSignature(f *file, m *registry.Method, prefix string) string {
	var params []string
	if m.Interface != nil {
		params = []string{"word self"}
	}
	if returnsStruct(m) {
		params = append(params, "word result")
	}
	for i, p := range m.Params {
		kind := "word"
		if p.Shape == registry.Value {
			if size, _ := typeLayout(p.Type); size > pointerSize || p.Type.Kind == registry.Float && size != 4 {
				f.failf("%s.%s does not fit a word", m.FullName(), p.Name)
			}
			if p.Type.Kind == registry.Float {
				kind = "float"
			}
		}
		params = append(params, fmt.Sprintf("%s a%d", kind, i))
	}
	result := "word"
	if m.Return.Kind == registry.Float {
		result = "float"
	}
	return fmt.Sprintf("%s %s%s(%s)", result, prefix, m.GoName(), cmp.Or(strings.Join(params, ", "), "void"))
}

// cCallOfGo spells the call that passes a C function's arguments on to its Go thunk.
func cCallOfGo(m *registry.Method) string {
	var words []string
	for i, p := range m.Params {
		word := fmt.Sprint("a", i)
		if p.Shape == registry.Value && p.Type.Kind == registry.Float {
			word = "float_word(" + word + ")"
		}
		words = append(words, word)
	}
	if returnsStruct(m) {
		words = append(words, "result")
	}
	self, args := "self", "0"
	if m.Interface == nil {
		self = "0"
	}
	if words != nil {
		args = "(word[]){" + strings.Join(words, ", ") + "}"
	}
	return fmt.Sprintf("nereid_call(NEREID_%s, %s, %s)", m.GoName(), self, args)
}

// latestVersion returns ID3D11Device5 for ID3D11Device, and so on.
func latestVersion(reg *registry.Registry, i *registry.Interface) *registry.Interface {
	for _, child := range reg.Interfaces {
		if child.Parent == i && child.FirstVersion() == i.FirstVersion() {
			return latestVersion(reg, child)
		}
	}
	return i
}

func slots(i *registry.Interface) []string {
	if i.Parent == nil {
		return []string{"QueryInterface", "nereid_AddRef", "nereid_Release"}
	}
	names := slots(i.Parent)
	for _, m := range i.Methods {
		if servedInC(m) {
			names = append(names, "nereid_"+m.GoName())
		} else {
			names = append(names, m.GoName())
		}
	}
	return names
}

// emitMethodNumbers names, for C, the places in package native's thunks, and the interfaces' ids.
func emitMethodNumbers(out *output, reg *registry.Registry, methods []*registry.Method, groups *slotGroups) {
	f := out.create(folders["native"] + "/methods_gen.h")
	f.line("// %s\n\n#pragma once\n\nenum nereid_method {", notice)
	for _, name := range unknownMethods {
		f.line("\tNEREID_%s,", name)
	}
	for _, m := range methods {
		f.line("\tNEREID_%s,", m.GoName())
	}
	f.line("\t// The rest are the C half's own calls.")
	for _, name := range ownCalls {
		f.line("\tNEREID_%s,", name)
	}
	f.line("};\n\nenum nereid_interface {")
	for _, i := range reg.Interfaces {
		if hasVtable(i) {
			f.line("\tNEREID_INTERFACE_%s = %d,", i.Name, i.ID)
		}
	}
	f.line("};")
	groups.emitC(f)
}
