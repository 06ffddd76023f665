package main

import (
	"fmt"
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

// emitProxies writes package proxy: a guest's typed calls.
func emitProxies(out *output, reg *registry.Registry) {
	types := out.goFile("proxy", "interfaces")
	for _, i := range reg.Interfaces {
		if i.Parent == nil {
			continue
		}
		types.line("type %s struct{ %s }\n", i.Name, i.Parent.Name)
		types.line("func As%s(conn Conn, id d3d.ID) %[1]s { return %[1]s{As%s(conn, id)} }\n", i.Name, i.Parent.Name)
	}
	fileOf := familyFiles(out, "proxy")
	for _, m := range reg.Methods {
		if !m.Sent() {
			continue
		}
		f := fileOf(m)
		f.line("func %s {", proxySignature(m))
		if batched(m) {
			emitDirectEncoder(f, m)
		} else {
			emitMessageCall(f, m)
		}
		f.line("}\n")
	}
}

func proxySignature(m *registry.Method) string {
	var receiver, result string
	var params []string
	if m.Interface != nil {
		receiver = "(o " + m.Interface.Name + ") "
	} else {
		params = append(params, "conn Conn")
	}
	for _, p := range carried(m) {
		params = append(params, localName(p)+" "+paramType(p))
	}
	if m.Return.Kind != registry.Void {
		result = goName(m.Return)
	}
	return fmt.Sprintf("%s%s(%s) %s", receiver, m.Name, strings.Join(params, ", "), result)
}

func emitMessageCall(f *file, m *registry.Method) {
	s := scope{f, m.Params, localName}
	var fields []string
	for _, p := range carried(m) {
		fields = append(fields, p.GoName+": "+localName(p))
		// The host cannot see that such an array is NULL. A count of 0 tells it.
		if count := s.sibling(p.Count); count != nil && count.In && count.Out && p.Shape != registry.OutObjects {
			f.line("if %s == nil && %s != nil {\n*%[2]s = 0\n}", localName(p), localName(count))
		}
	}
	f.line("m := &%s.%s{%s}", map[bool]string{false: "msg", true: "msg12"}[m.D3D12], m.GoName(), strings.Join(fields, ", "))
	target := "o"
	if m.Interface == nil {
		target = "AsIUnknown(conn, 0)"
	}
	switch {
	case m.ReturnsStatus():
		f.line("return %s.call(m, &m.Ret)", target)
	case m.Return.Kind == registry.Void:
		f.line("%s.call(m, nil)", target)
	default:
		f.line("%s.call(m, nil)\nreturn m.Ret", target)
	}
}

// emitDirectEncoder writes a draw call straight into the ring.
func emitDirectEncoder(f *file, m *registry.Method) {
	s := scope{f, m.Params, localName}
	var faults, puts []string
	fixed, variable := 0, ""
	for _, p := range m.Params {
		name := localName(p)
		switch p.Shape {
		case registry.Value, registry.InObject:
			size := 8
			if p.Shape == registry.Value {
				size = max(p.Type.Size, 4)
			}
			fixed += size
			if p.Type.Kind == registry.Float {
				puts = append(puts, fmt.Sprintf("b = putFloat(b, %s)", name))
			} else {
				puts = append(puts, fmt.Sprintf("b = put%d(b, uint%[1]d(%s))", size*8, name))
			}
			continue
		case registry.Pointer, registry.Fixed:
			if !p.Optional {
				faults = append(faults, name+" == nil")
			}
			variable += " + len(bytesAt(" + name + "))"
			puts = append(puts, fmt.Sprintf("b = putPointer(b, bytesAt(%s), %d)", name, max(p.Length, 1)))
		default:
			count := s.count(p.Count)
			faults = append(faults, fmt.Sprintf("short(%s, %s)", name, count))
			data := fmt.Sprintf("bytesOf(%s, %s)", name, count)
			variable += " + len(" + data + ")"
			if p.Shape == registry.InObjects {
				variable += fmt.Sprintf(" + o.inflation(%s, %s)", name, count)
				puts = append(puts, fmt.Sprintf("b = putPointer(b, %s, %s)", data, count))
			} else {
				puts = append(puts, fmt.Sprintf("b = o.putArray(b, %s, %s)", data, count))
			}
		}
		fixed += 8
	}
	if faults != nil {
		f.line("if %s {\no.refuse(%q)\nreturn\n}", strings.Join(faults, " || "), m.FullName())
	}
	f.line("b := o.begin(%#08x, %d%s)", m.Op, fixed, variable)
	for _, put := range puts {
		f.line("%s", put)
	}
	f.line("o.end(b)")
}
