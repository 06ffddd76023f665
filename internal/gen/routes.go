package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
	"github.com/nereid-gpu/nereid/internal/neptune/batch"
)

// emitRoutes writes package dispatch's checks and calls for each method.
func emitRoutes(out *output, reg *registry.Registry, all checks) {
	fileOf := familyFiles(out, "dispatch")
	direct := out.goFile("dispatch", "direct")
	var files []*file
	var families []string
	for _, m := range reg.Methods {
		status := treatmentOf(m).status
		if !m.Sent() {
			continue
		}
		f := fileOf(m)
		if !slices.Contains(files, f) {
			files, families = append(files, f), append(families, family(m)+"Routes")
			f.line("func %sRoutes() map[transport.Type]route {\nreturn map[transport.Type]route{", family(m))
		}
		if m.D3D12 {
			f.line("%#08x: {status: d3d.%s}, // %s", m.Op, status, m.FullName())
			continue
		}
		f.line("%#08x: { // %s", m.Op, m.FullName())
		own := all.of(m)
		emitCheck(f, m, own)
		switch {
		case status != "":
			f.line("status: d3d.%s,", status)
		case hasEvent(m) && m.ReturnsStatus():
			// Given no event, the library would wait for the signal instead.
			f.line("status: d3d.E_NOTIMPL,")
		default:
			emitForward(f, m)
		}
		if status == "" && queued(m, own) {
			f.line("direct: direct%s,", m.GoName())
			emitDirect(direct, m, own)
		}
		f.line("},")
	}
	for _, f := range files {
		f.line("}\n}")
	}
	direct.line("var routeFamilies = []func() map[transport.Type]route{%s}", strings.Join(families, ", "))
}

// queued reports whether the host has a direct decoder for the method.
func queued(m *registry.Method, own checks) bool {
	return batched(m) && !m.Any(func(p *registry.Field) bool { return p.Shape == registry.InObjects && own.mention(p) })
}

// declareMessage gives a route's function its message, if its code needs that.
func declareMessage(f *file, m *registry.Method, code string) {
	if strings.Contains(code, "m.") {
		f.line("m := c.message.(*msg.%s)", m.GoName())
	}
	f.line("%s", code)
}

func emitCheck(f *file, m *registry.Method, own checks) {
	if len(own) == 0 {
		return
	}
	spell := func(p *registry.Field) string {
		if p.Shape == registry.InObject {
			return "c.info(m." + p.GoName + ")"
		}
		return "m." + p.GoName
	}
	var code string
	for i, d := range own {
		if call := d.call(m, "&c.Target.Info", spell); i == len(own)-1 {
			code += "return " + call
		} else {
			code += "if hr := " + call + "; hr != d3d.S_OK {\nreturn hr\n}\n"
		}
	}
	f.line("check: func(c *Call) d3d.HRESULT {")
	declareMessage(f, m, code)
	f.line("},")
}

func emitForward(f *file, m *registry.Method) {
	shape, args := arguments(f, m, func(p *registry.Field) string { return word(f, p) })
	code := fmt.Sprintf("c.invoke(%s)", strings.Join(append([]string{shape, fmt.Sprint(m.Slot)}, args...), ", "))
	switch {
	case privateInterface.has(m.FullName()):
		code = fmt.Sprintf("m.Ret = c.setMaskedData(d3d.Slot%s_SetPrivateData, m.%s, m.%s)",
			m.Interface.Name, m.Params[0].GoName, m.Params[1].GoName)
	case m.Return.Kind == registry.Float:
		code = "m.Ret = floatResult(" + code + ")"
	case m.Return.Kind != registry.Void:
		code = "m.Ret = " + goName(m.Return) + "(" + code + ")"
	}
	f.line("forward: func(c *Call) {")
	declareMessage(f, m, code)
	f.line("},")
}

func isFloat(p *registry.Field) bool {
	return p.Shape == registry.Value && p.Type.Kind == registry.Float
}

// arguments returns a call's batch.Shape and the words of its record. spell
// gives a float as it is, and anything else as a uint64.
func arguments(f *file, m *registry.Method, spell func(*registry.Field) string) (shape string, words []string) {
	var floats []string
	for _, p := range m.Params {
		if isFloat(p) {
			floats = append(floats, spell(p))
		} else {
			words = append(words, spell(p))
		}
	}
	shape, limit := "batch.Short", batch.ShortArgs
	switch {
	case len(floats) > 2:
		f.failf("%s has more floats than a batch can hold", m.FullName())
	case floats != nil:
		pair := "floats(" + strings.Join(append(floats, "0")[:2], ", ") + ")"
		shape, words, limit = "batch.Floats", append([]string{pair}, words...), limit+1
	case m.Return.Kind == registry.Float:
		shape = "batch.FloatResult"
	case len(words) > limit:
		shape, limit = "batch.Long", batch.MaxArgs
	}
	if len(words) > limit {
		f.failf("%s has more arguments than a batch can hold", m.FullName())
	}
	return shape, words
}

// word spells a message's field as an argument.
func word(f *file, p *registry.Field) string {
	at := "m." + p.GoName
	switch {
	case p.Event || p.Shape == registry.Omitted || p.Type.Name == "D3D11_SUBRESOURCE_DATA":
		return "0"
	case isFloat(p):
		return at
	case p.Shape == registry.Value && p.Type.Kind == registry.Struct:
		if size, _ := typeLayout(p.Type); size != 8 {
			f.failf("cannot pass %s by value", p.Type.Name)
		}
		return "packed(&" + at + ")"
	case p.Shape == registry.Value || p.Shape == registry.InObject:
		return "uint64(" + at + ")"
	case strings.HasPrefix(paramType(p), "[]"):
		return "first(" + at + ")"
	}
	return "address(" + at + ")"
}
