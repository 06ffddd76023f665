package main

import (
	"fmt"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

const pointerSize = 8

// goName spells a type outside package d3d.
func goName(t *registry.Type) string {
	if types.Universe.Lookup(t.Name) != nil {
		return t.Name
	}
	return "d3d." + t.Name
}

// memberType is the Go type of a struct's field, with the layout of the C one.
func memberType(f *registry.Field) string {
	switch f.Shape {
	case registry.InObject:
		return "d3d.ID"
	case registry.InObjects:
		return "*d3d.ID"
	case registry.Fixed:
		return fmt.Sprintf("[%d]%s", f.Length, goName(f.Type))
	}
	return strings.Repeat("*", f.Depth) + goName(f.Type)
}

// paramType is the Go type of a parameter, in messages and proxies alike.
func paramType(f *registry.Field) string {
	switch f.Shape {
	case registry.InObjects, registry.OutObjects:
		return "[]d3d.ID"
	case registry.OutObject:
		return "*d3d.ID"
	case registry.Fixed:
		return "*" + memberType(f)
	case registry.Array, registry.Blob:
		return "[]" + goName(f.Type)
	case registry.Address:
		return "*uint64"
	}
	return memberType(f)
}

// localName is a parameter's name as a Go variable.
func localName(f *registry.Field) string {
	name := strings.ToLower(f.GoName[:1]) + f.GoName[1:]
	if f.GoName == strings.ToUpper(f.GoName) {
		name = strings.ToLower(f.GoName)
	}
	if token.IsKeyword(name) || types.Universe.Lookup(name) != nil || len(name) == 1 {
		return name + "Arg"
	}
	return name
}

// carried returns the parameters that a message holds.
func carried(m *registry.Method) []*registry.Field {
	return slices.DeleteFunc(slices.Clone(m.Params), func(p *registry.Field) bool {
		return p.Shape == registry.Omitted || p.Shape == registry.Stop || p.Shape == registry.Unsized
	})
}

func roundUp(n, to int) int { return (n + to - 1) / to * to }

// fieldLayout returns a field's size and alignment in C.
func fieldLayout(f *registry.Field) (size, align int) {
	if f.Depth > 0 {
		return pointerSize, pointerSize
	}
	size, align = typeLayout(f.Type)
	return size * max(f.Length, 1), align
}

func typeLayout(t *registry.Type) (size, align int) {
	switch t.Kind {
	case registry.GUID:
		return t.Size, 4
	case registry.Struct, registry.Union:
	default:
		return t.Size, t.Size
	}
	align = 1
	for i, f := range t.Fields {
		if _, shift := bitPosition(t, i); shift > 0 {
			continue
		}
		s, a := fieldLayout(f)
		align = max(align, a)
		if t.Kind == registry.Union {
			size = max(size, s)
		} else {
			size = roundUp(size, a) + s
		}
	}
	return roundUp(size, align), align
}

// bitPosition returns the name of the word that holds t's field i, if that is
// a bitfield, and its shift there.
func bitPosition(t *registry.Type, i int) (word string, shift int) {
	if t.Fields[i].Bits == 0 {
		return "", 0
	}
	for _, f := range t.Fields[:i] {
		shift += f.Bits
	}
	return fmt.Sprintf("Bits%d", shift/32), shift % 32
}

// overlaid reports whether a union's arms share one array in Go, as in C. The arms of a union of
// pointers lie side by side instead. Those describe features that neither side serves.
func overlaid(t *registry.Type) bool {
	arms := sentArms(t)
	return t.Kind == registry.Union && len(arms) > 1 && !slices.ContainsFunc(arms, func(f *registry.Field) bool { return f.Depth > 0 })
}

// sentArms drops from a union the arms that are never sent.
func sentArms(t *registry.Type) []*registry.Field {
	return slices.DeleteFunc(slices.Clone(t.Fields), (*registry.Field).Never)
}

// plain reports whether a type's bytes on the wire are its bytes in memory.
func plain(t *registry.Type) bool {
	if t.Kind != registry.Struct {
		return t.Size == 4 && (t.Kind == registry.Integer || t.Kind == registry.Float || t.Kind == registry.Enum)
	}
	return !slices.ContainsFunc(t.Fields, func(f *registry.Field) bool {
		return f.Shape != registry.Value || f.Bits != 0 || !plain(f.Type)
	})
}
