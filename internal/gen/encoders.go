package main

import (
	"fmt"
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

// This file writes the guest library's draw path: C functions that append a method's command to
// its context's buffer, and so never enter Go.

// writtenInC are the methods that package native's own C files serve.
var writtenInC = patterns{
	"ID3D11DeviceContext.Map", "ID3D11DeviceContext.Unmap", "ID3D11DeviceContext.GetData",
	"ID3D11DeviceContext*.UpdateSubresource*", "ID3D11Multithread.*",
}

// notEncodedInC are the methods of the draw path that must send the buffer, that change the
// whole state, or whose arrays have no bound.
var notEncodedInC = patterns{"*.Flush", "*.ClearState", "*.ExecuteCommandList", "*.ClearView", "*.DiscardView1", "*Tile*"}

// keptInC are the methods that have a function in keep.h.
var keptInC = patterns{
	"*.IASetVertexBuffers", "*.IASetIndexBuffer", "*.IASetPrimitiveTopology", "*.OMSet*", "*SetConstantBuffers1",
	"*.SetPredication", "*.RSSetViewports", "*.RSSetScissorRects", "*.Begin", "*.End",
}

func encodedInC(m *registry.Method) bool {
	return encodedInC12.has(m.FullName()) || batched(m) && !writtenInC.has(m.FullName()) && !notEncodedInC.has(m.FullName())
}

func servedInC(m *registry.Method) bool { return encodedInC(m) || writtenInC.has(m.FullName()) }

// cEncoder writes the encoder of one method.
type cEncoder struct {
	scope
	method   *registry.Method
	bindings []binding
}

func emitEncoders(out *output, methods []*registry.Method, groups *slotGroups) {
	header := out.create(folders["native"] + "/served_gen.h")
	header.line("// %s\n\n#pragma once\n\nword nereid_AddRef(word self);\nword nereid_Release(word self);", notice)
	f := out.create(folders["native"] + "/encoders_gen.c")
	f.line("// %s\n\n#include \"keep.h\"", notice)
	for _, m := range methods {
		if servedInC(m) {
			header.line("%s;", cSignature(f, m, "nereid_"))
		}
		if encodedInC(m) {
			cEncoder{scope{f, m.Params, localName}, m, groups.bindings(m)}.emit()
		}
	}
}

func (e cEncoder) emit() {
	f, m := e.file, e.method
	f.line("\n%s\n{", cSignature(f, m, "nereid_"))
	for i, p := range m.Params {
		f.line("\t%s %s = a%d;", cLocalType(p), localName(p), i)
	}
	if unusual := e.unusual(); unusual != nil {
		f.line("\tif (__builtin_expect(%s, 0))\n\t\treturn %s;", strings.Join(unusual, " || "), cCallOfGo(m))
	}
	f.line("\tstruct nereid_context *c = object(self)->context;\n\tbool locked = enter(c);")
	size, puts := e.body()
	f.line("\tuint8_t *at = begin(c, self, %#08x, c->id, %s);", m.Op, size)
	for _, put := range puts {
		f.line("\tat = %s;", put)
	}
	f.line("\tfinish(c, at);")
	e.keep()
	f.line("\tleave(c, locked);\n\treturn 0;\n}")
}

func cLocalType(p *registry.Field) string {
	switch {
	case p.Shape != registry.Value:
		return "word"
	case p.Type.Kind == registry.Float:
		return "float"
	}
	size, _ := typeLayout(p.Type)
	return fmt.Sprintf("uint%d_t", 8*size)
}

// length spells the number of elements of an array.
func (e cEncoder) length(p *registry.Field) string {
	words, _, _ := strings.Cut(p.Count, "*") // the only blobs are of 32-bit words
	count := e.sibling(strings.TrimSpace(words))
	if count == nil {
		e.file.failf("%s.%s: the count %q is not a parameter", e.method.FullName(), p.Name, p.Count)
		return "0"
	}
	if keepsSlots(e.method.FullName()) {
		return "changed(" + localName(count) + ")"
	}
	return localName(count)
}

// unusual lists the conditions under which Go takes the call. The host refuses each such call.
func (e cEncoder) unusual() (conditions []string) {
	bounded := map[string]bool{}
	for _, b := range e.bindings {
		if b.isArray() {
			bounded[b.param.Count] = true
			conditions = append(conditions, fmt.Sprintf("!fits(GROUP_%s, %s, %s)", b.group.name, b.first(), e.length(b.param)))
		}
	}
	for _, p := range e.method.Params {
		switch p.Shape {
		case registry.Pointer, registry.Fixed:
			if !p.Optional {
				conditions = append(conditions, "!"+localName(p))
			}
		case registry.Blob:
			conditions = append(conditions, fmt.Sprintf("!%s || %s - 1 >= NEREID_LONGEST_GROUP", localName(p), e.length(p)))
		case registry.InObjects:
			if e.method.D3D12 {
				conditions = append(conditions, e.length(p)+" > NEREID_LONGEST_GROUP")
			}
			if !bindsSlots(e.method.FullName(), p) {
				conditions = append(conditions, fmt.Sprintf("(%s && !%s)", e.length(p), localName(p)))
			}
		case registry.Array:
			if !bounded[p.Count] {
				conditions = append(conditions, e.length(p)+" > NEREID_LONGEST_GROUP")
			}
		}
	}
	return conditions
}

// body spells the size of the command's body, and the calls that write it.
func (e cEncoder) body() (size string, puts []string) {
	fixed := 0
	for _, p := range e.method.Params {
		name := localName(p)
		fixed += headSize(p)
		switch p.Shape {
		case registry.Value:
			if p.Type.Kind == registry.Float {
				name = "float_word(" + name + ")"
			}
			puts = append(puts, fmt.Sprintf("put%d(at, %s)", 8*headSize(p), name))
		case registry.InObject:
			puts = append(puts, "put_id(at, "+name+")")
		case registry.Blob:
			size += " + 4 * " + e.length(p)
			puts = append(puts, fmt.Sprintf("put_words(at, %s, %s)", name, e.length(p)))
		case registry.InObjects:
			size += " + 8 * " + e.length(p)
			puts = append(puts, fmt.Sprintf("put_ids(at, %s, %s)", name, e.length(p)))
		default:
			each, _ := typeLayout(p.Type)
			count := fmt.Sprint(max(p.Length, 1))
			if p.Shape == registry.Array {
				count = e.length(p)
			}
			size += fmt.Sprintf(" + bytes(%s, %s, %d)", name, count, each)
			puts = append(puts, fmt.Sprintf("put_array(at, c, %s, %s, %d)", name, count, each))
		}
	}
	return fmt.Sprint(fixed, size), puts
}

// keep writes what the guest remembers of the call.
func (e cEncoder) keep() {
	f, m, indent := e.file, e.method, "\t"
	if keptInC.has(m.FullName()) && !m.D3D12 {
		call := "keep_" + m.Name + "(c"
		if strings.HasSuffix(m.Name, "SetConstantBuffers1") {
			call = "keep_SetConstantBuffers1(c"
		}
		for _, p := range m.Params {
			call += ", " + localName(p)
		}
		if e.bindings == nil || keepsSlots(m.FullName()) {
			f.line("\t%s);", call)
			return
		}
		f.line("\tif (%s)) {", call)
		defer f.line("\t}")
		indent = "\t\t"
	}
	for _, b := range e.bindings {
		switch name := localName(b.param); {
		case !b.isArray():
			f.line("%sbind_one(c, GROUP_%s, %s);", indent, b.group.name, name)
		case b.start == nil:
			f.line("%snereid_bind_only(c, GROUP_%s, 0, %s, %s);", indent, b.group.name, e.length(b.param), name)
		default:
			f.line("%snereid_bind(c, GROUP_%s, %s, %s, %s);", indent, b.group.name, b.first(), e.length(b.param), name)
		}
	}
}
