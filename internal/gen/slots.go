package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

// slotGroup is a set of slots that a context binds objects of one kind to, such as the pixel
// shader's samplers. The guest library keeps all groups in one array.
type slotGroup struct {
	name                  string
	number, first, length int
}

// groupLengths give the number of slots of each group that a method fills from an array.
// The first match counts.
var groupLengths = []struct {
	groups patterns
	length int
}{
	{patterns{"IABuffers"}, 32},
	{patterns{"SOBuffers"}, 4},
	{patterns{"*Buffers"}, 14},
	{patterns{"*SamplerStates"}, 16},
	{patterns{"*RenderTargetViews"}, 8},
	{patterns{"*UnorderedAccessViews"}, 64},
	{patterns{"*ShaderResourceViews", "*ClassInstances"}, 128},
}

// binding is a parameter through which a method sets or gets the objects of a group.
type binding struct {
	param *registry.Field
	group slotGroup
	// start is the parameter that gives the first slot. It is nil if the method covers the whole group.
	start *registry.Field
}

// slotGroups numbers the groups in the order in which they are met.
type slotGroups []slotGroup

func (g *slotGroups) named(name string) slotGroup {
	if at := slices.IndexFunc(*g, func(group slotGroup) bool { return group.name == name }); at >= 0 {
		return (*g)[at]
	}
	group := slotGroup{name, len(*g), g.slots(), 1}
	for _, rule := range groupLengths {
		if rule.groups.has(name) {
			group.length = rule.length
			break
		}
	}
	*g = append(*g, group)
	return group
}

func (g *slotGroups) slots() (n int) {
	for _, group := range *g {
		n += group.length
	}
	return n
}

// bindings returns nil for a method that neither sets nor gets a context's slots.
func (g *slotGroups) bindings(m *registry.Method) (all []binding) {
	stage, _, found := strings.Cut(m.Name, "Set")
	if !found {
		stage, _, found = strings.Cut(m.Name, "Get")
	}
	if !found || !m.Interface.Is("ID3D11DeviceContext") || (patterns{"?etResourceMinLOD", "GetData"}).has(m.Name) {
		return nil
	}
	var start *registry.Field
	for _, p := range m.Params {
		name := stage + strings.TrimPrefix(p.Type.Name, "ID3D11")
		switch {
		case strings.HasSuffix(p.Name, "StartSlot"):
			start = p
		case p.Shape == registry.InObject || p.Shape == registry.OutObject:
			all = append(all, binding{p, g.named(name), nil})
		case p.Shape == registry.InObjects || p.Shape == registry.OutObjects:
			all = append(all, binding{p, g.named(name + "s"), start})
		}
	}
	return all
}

func (b binding) isArray() bool {
	return b.param.Shape == registry.InObjects || b.param.Shape == registry.OutObjects
}

// first spells the first slot.
func (b binding) first() string {
	if b.start == nil {
		return "0"
	}
	return localName(b.start)
}

// inGo spells a getter's group, first slot and outputs.
func (b binding) inGo() string {
	out := localName(b.param)
	if !b.isArray() {
		out = "wire.Elements(" + out + ", 1)"
	}
	return fmt.Sprintf("slotRange{group%s, %s, %s}", b.group.name, b.first(), out)
}

func (g *slotGroups) emitGo(f *file) {
	f.line("const groupCount, slotCount = %d, %d\n\nvar (", len(*g), g.slots())
	for _, group := range *g {
		f.line("group%s = group{%d, %d, %d}", group.name, group.number, group.first, group.length)
	}
	f.line(")\n\nvar groups = [groupCount]group{")
	for _, group := range *g {
		f.line("group%s,", group.name)
	}
	f.line("}")
}

func (g *slotGroups) emitC(f *file) {
	f.line("\nenum { NEREID_GROUPS = %d, NEREID_SLOTS = %d };\n", len(*g), g.slots())
	for _, group := range *g {
		f.line("#define GROUP_%s ((struct group){%d, %d, %d})", group.name, group.number, group.first, group.length)
	}
}
