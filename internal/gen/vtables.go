package main

import (
	"fmt"
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

var unknownMethods = []string{"QueryInterface", "AddRef", "Release"}

// emitVtables writes the C half of package native's thunks. Each gathers its
// arguments into words and crosses into Go once.
func emitVtables(out *output, reg *registry.Registry, methods []*registry.Method) {
	emitMethodNumbers(out, reg, methods)
	f := out.create(folders["native"] + "/vtables_gen.c")
	f.line("// %s\n\n#include \"native.h\"\n", notice)
	f.line("static word QueryInterface(word self, word a0, word a1) { return nereid_call(NEREID_QueryInterface, self, (word[]){a0, a1}); }")
	for _, name := range unknownMethods[1:] {
		f.line("static word %s(word self) { return nereid_call(NEREID_%[1]s, self, 0); }", name)
	}
	for _, m := range methods {
		emitCThunk(f, m)
	}
	// An object may be asked for a later version of its interface, and must then be the same pointer.
	var index []string
	for _, i := range reg.Interfaces {
		if i.D3D12 {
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

func emitCThunk(f *file, m *registry.Method) {
	number := "NEREID_" + m.GoName()
	var params, words []string
	storage, self := "", "0"
	if m.Interface != nil {
		storage, self, params = "static ", "self", []string{"word self"}
	}
	for i, p := range m.Params {
		kind, word := "word", fmt.Sprint("a", i)
		if p.Shape == registry.Value {
			if size, _ := typeLayout(p.Type); size > pointerSize || p.Type.Kind == registry.Float && size != 4 {
				f.failf("%s.%s does not fit a word", m.FullName(), p.Name)
			}
			if p.Type.Kind == registry.Float {
				kind, word = "float", "float_word("+word+")"
			}
		}
		params, words = append(params, fmt.Sprintf("%s a%d", kind, i)), append(words, word)
	}
	result, call := "word", fmt.Sprintf("nereid_call(%s, %s, 0)", number, self)
	if words != nil {
		call = fmt.Sprintf("nereid_call(%s, %s, (word[]){%s})", number, self, strings.Join(words, ", "))
	}
	if m.Return.Kind == registry.Float {
		result, call = "float", "word_float("+call+")"
	}
	if params == nil {
		params = []string{"void"}
	}
	f.line("%s%s %s(%s) { return %s; }", storage, result, m.GoName(), strings.Join(params, ", "), call)
}

// latestVersion returns ID3D11Device5 for ID3D11Device, and so on.
func latestVersion(reg *registry.Registry, i *registry.Interface) *registry.Interface {
	const digits = "0123456789"
	for _, child := range reg.Interfaces {
		if child.Parent == i && strings.TrimRight(child.Name, digits) == strings.TrimRight(i.Name, digits) {
			return latestVersion(reg, child)
		}
	}
	return i
}

func slots(i *registry.Interface) []string {
	if i.Parent == nil {
		return append([]string(nil), unknownMethods...)
	}
	names := slots(i.Parent)
	for _, m := range i.Methods {
		names = append(names, m.GoName())
	}
	return names
}

// emitMethodNumbers names, for C, the places in package native's thunks, and the interfaces' ids.
func emitMethodNumbers(out *output, reg *registry.Registry, methods []*registry.Method) {
	f := out.create(folders["native"] + "/methods_gen.h")
	f.line("// %s\n\n#pragma once\n\nenum nereid_method {", notice)
	for _, name := range unknownMethods {
		f.line("\tNEREID_%s,", name)
	}
	for _, m := range methods {
		f.line("\tNEREID_%s,", m.GoName())
	}
	f.line("\t// The rest are the C half's own calls.\n\tNEREID_TakeRequests,\n};\n\nenum nereid_interface {")
	for _, i := range reg.Interfaces {
		if !i.D3D12 {
			f.line("\tNEREID_INTERFACE_%s = %d,", i.Name, i.ID)
		}
	}
	f.line("};")
}
