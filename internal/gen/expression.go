package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

// scope translates the registry's C expressions over a list of siblings.
type scope struct {
	file     *file
	siblings []*registry.Field
	spell    func(*registry.Field) string
}

// selector spells a field as a member of the named variable.
func selector(variable string) func(*registry.Field) string {
	return func(f *registry.Field) string { return variable + "." + f.GoName }
}

func (s scope) sibling(name string) *registry.Field {
	if i := slices.IndexFunc(s.siblings, func(f *registry.Field) bool { return f.Name == name }); i >= 0 {
		return s.siblings[i]
	}
	return nil
}

// count returns a Go expression of type uint64.
func (s scope) count(expr string) string {
	expr = strings.TrimSpace(expr)
	if condition, arms, ok := strings.Cut(expr, "?"); ok {
		yes, no, _ := strings.Cut(arms, ":")
		return "wire.Choose(" + s.count(condition) + ", " + s.count(yes) + ", " + s.count(no) + ")"
	}
	if a, b, ok := strings.Cut(expr, "*"); ok {
		return "wire.Times(" + s.count(a) + ", " + s.count(b) + ")"
	}
	name, member, _ := strings.Cut(expr, "->")
	switch f := s.sibling(name); {
	case f != nil && member != "":
		return "uint64(wire.At(" + s.spell(f) + ")." + member + ")"
	case f != nil && f.Depth > 0:
		return "uint64(wire.At(" + s.spell(f) + "))"
	case f != nil:
		return "uint64(" + s.spell(f) + ")"
	case expr == "sizeof(UINT)":
		return "4"
	case strings.HasPrefix(expr, "D3D"):
		return "d3d." + expr
	case strings.Trim(expr, "0123456789") != "":
		s.file.failf("cannot translate the count %q", expr)
	}
	return expr
}

var identifier = regexp.MustCompile(`(self\.)?[A-Za-z_]\w*`)

// condition returns a Go expression of type bool.
func (s scope) condition(expr string) string {
	return identifier.ReplaceAllStringFunc(expr, func(word string) string {
		if f := s.sibling(strings.TrimPrefix(word, "self.")); f != nil {
			return s.spell(f)
		}
		return "d3d." + word
	})
}

// countedLater reports whether f's count names a sibling that follows f.
func (s scope) countedLater(f *registry.Field) bool {
	return slices.ContainsFunc(identifier.FindAllString(f.Count, -1), func(name string) bool {
		return slices.Index(s.siblings, s.sibling(name)) > slices.Index(s.siblings, f)
	})
}
