package main

import (
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

// emitTypes writes package d3d's constants, enums and structs.
func emitTypes(out *output, reg *registry.Registry) {
	constants := out.goFile("d3d", "constants")
	emitConstants(constants, reg.Constants)
	enums := map[bool]*file{false: out.goFile("d3d", "enums"), true: out.goFile("d3d", "enums12")}
	structs := map[bool]*file{false: out.goFile("d3d", "structs"), true: out.goFile("d3d", "structs12")}
	for _, t := range reg.Types {
		if t.Kind == registry.Enum {
			enums[t.D3D12].line("type %s uint32\n", t.Name)
			emitConstants(enums[t.D3D12], t.Values)
			continue
		}
		f := structs[t.D3D12]
		f.line("type %s struct {", t.Name)
		arms := emitMembers(f, t)
		f.line("}\n")
		for _, arm := range arms {
			f.line("func (v *%s) %s() *%s { return (*%[3]s)(unsafe.Pointer(&v.Union)) }\n", t.Name, arm.GoName, inD3D(arm))
		}
	}
	for _, a := range reg.Aliases {
		constants.line("type %s = %s", a.Name, a.Type.Name)
	}
}

func inD3D(f *registry.Field) string { return strings.Replace(memberType(f), "d3d.", "", 1) }

func emitConstants(f *file, constants []registry.Constant) {
	f.line("const (")
	for _, c := range constants {
		f.line("%s = %s", c.Name, c.Value)
	}
	f.line(")\n")
}

// emitMembers writes t's fields and returns the arms that need an accessor.
func emitMembers(f *file, t *registry.Type) (arms []*registry.Field) {
	if overlaid(t) {
		size, align := typeLayout(t)
		f.line("Union [%d]uint%d", size/align, align*8)
		return sentArms(t)
	}
	for i, member := range t.Fields {
		word, shift := bitPosition(t, i)
		switch {
		case member.Never() || shift > 0:
		case word != "":
			f.line("%s uint32 // bitfields, from %s", word, member.Name)
		case member.Shape == registry.Inline:
			arms = append(arms, emitMembers(f, member.Type)...)
		default:
			f.line("%s %s", member.GoName, inD3D(member))
		}
	}
	return arms
}

// emitInterfaces writes the interfaces' ids, ancestry and vtable slots.
func emitInterfaces(out *output, reg *registry.Registry) {
	f := out.goFile("d3d", "interfaces")
	f.line("// The interfaces, by their ids on the wire.\nconst (")
	for _, i := range reg.Interfaces {
		f.line("%s Interface = %d", i.Name, i.ID)
	}
	f.line(")\n\nvar interfaces = [256]lineage{")
	for _, i := range reg.Interfaces {
		parent := "0"
		if i.Parent != nil {
			parent = i.Parent.Name
		}
		f.line("%s: {%[1]q, %s, %s, %s, %d, %d},", i.Name, guidLiteral(i.UUID), parent, i.FirstVersion().Name, i.Rank, i.Descendants)
	}
	f.line("}\n\n// Vtable slots, named after the interface that declares the method.\nconst (")
	f.line("SlotIUnknown_QueryInterface = 0\nSlotIUnknown_AddRef = 1\nSlotIUnknown_Release = 2")
	for _, m := range reg.Methods {
		if m.Interface != nil {
			f.line("Slot%s = %d", m.GoName(), m.Slot)
		}
	}
	f.line(")")
}

func guidLiteral(uuid string) string {
	parts := strings.Split(uuid, "-")
	var tail []string
	for rest := parts[3] + parts[4]; rest != ""; rest = rest[2:] {
		tail = append(tail, "0x"+rest[:2])
	}
	return "GUID{0x" + strings.Join(parts[:3], ", 0x") + ", [8]byte{" + strings.Join(tail, ", ") + "}}"
}
