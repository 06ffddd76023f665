package registry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// iunknownSlots is the length of IUnknown's vtable.
const iunknownSlots = 3

type loader struct {
	Registry
	entries map[string]entry
	types   map[string]*Type
	errs    []error
}

// Load reads the registry, its overlay and the interface ids from dir.
func Load(dir string) (*Registry, error) {
	root, err := readMerged(dir)
	if err != nil {
		return nil, err
	}
	ids, err := readJSON[map[int]struct{ GUID, Name string }](dir, "npt_interface_ids.json")
	if err != nil {
		return nil, err
	}
	l := &loader{entries: map[string]entry{}, types: builtins()}
	for _, e := range root.Types {
		l.entries[e.Name] = e
	}
	for id, known := range ids {
		i := &Interface{Name: known.Name, UUID: known.GUID, ID: id, D3D12: isD3D12(l.entries[known.Name])}
		l.Interfaces = append(l.Interfaces, i)
		l.types[i.Name] = &Type{Name: i.Name, Kind: Object, Interface: i}
	}
	slices.SortFunc(l.Interfaces, func(a, b *Interface) int { return cmp.Compare(a.ID, b.ID) })
	for _, i := range l.Interfaces {
		if parent := l.entries[i.Name].Parent; parent != "" {
			i.Parent = l.typeNamed(parent).Interface
		}
	}
	l.rank(l.types["IUnknown"].Interface, 0)
	l.Types = []*Type{l.types["POINT"], l.types["RECT"]}
	for _, e := range root.Types {
		l.declare(e)
	}
	return &l.Registry, errors.Join(l.errs...)
}

func isD3D12(e entry) bool { return e.Source == "d3d12.idl" }

func (l *loader) failf(format string, args ...any) {
	l.errs = append(l.errs, fmt.Errorf(format, args...))
}

// builtins are the types that the registry takes for granted, and those whose
// meaning its aliases would lose.
func builtins() map[string]*Type {
	types := map[string]*Type{
		"float": {Name: "float32", Kind: Float, Size: 4}, "double": {Name: "float64", Kind: Float, Size: 8},
		"HRESULT": {Name: "HRESULT", Kind: Enum, Size: 4}, "GUID": {Name: "GUID", Kind: GUID, Size: 16},
	}
	for _, bits := range []int{8, 16, 32, 64} {
		for _, sign := range []string{"int", "uint"} {
			name := sign + strconv.Itoa(bits)
			types[name+"_t"] = &Type{Name: name, Size: bits / 8}
		}
	}
	alike := func(t *Type, names ...string) {
		for _, name := range names {
			types[name] = t
		}
	}
	alike(&Type{Name: "byte", Kind: Char, Size: 1}, "CHAR", "char")
	alike(&Type{Name: "WCHAR", Kind: WideChar, Size: 4}, "WCHAR", "wchar_t")
	alike(&Type{Name: "Handle", Kind: Handle, Size: 8}, "HANDLE", "HWND", "HMODULE")
	alike(&Type{Name: "byte", Kind: Void, Size: 1}, "void", "VOID", "")
	alike(&Type{Name: "uintptr", Kind: Opaque, Size: 8}, "HDC", "SECURITY_ATTRIBUTES", "PFN_DESTRUCTION_CALLBACK")
	for name, members := range map[string][]string{"POINT": {"x", "y"}, "RECT": {"left", "top", "right", "bottom"}} {
		t := &Type{Name: name, Kind: Struct}
		for _, m := range members {
			t.Fields = append(t.Fields, &Field{Name: m, GoName: exported(m), Type: types["int32_t"], In: true})
		}
		types[name] = t
	}
	return types
}

func (l *loader) rank(i *Interface, next int) int {
	i.Rank = next
	next++
	for _, child := range l.Interfaces {
		if child.Parent == i {
			next = l.rank(child, next)
		}
	}
	i.Descendants = next - i.Rank - 1
	return next
}

func (l *loader) declare(e entry) {
	switch e.Primitive {
	case "const":
		l.Constants = append(l.Constants, Constant{e.Name, e.Value.String()})
	case "interface":
		i := l.typeNamed(e.Name).Interface
		slot := iunknownSlots
		for p := i.Parent; p != nil; p = p.Parent {
			slot += len(l.entries[p.Name].Methods)
		}
		for index, source := range e.Methods {
			m := l.method(source, i, uint32(0xFF<<24|i.ID<<8|index))
			m.Slot, m.D3D12 = slot+index, i.D3D12
			i.Methods = append(i.Methods, m)
		}
	case "function":
		if e.Group != 0 {
			l.method(e, nil, e.Group<<24|e.ID).D3D12 = isD3D12(e)
		}
	default:
		if t := l.typeNamed(e.Name); t.Name != e.Name && (t.Kind == Struct || t.Values != nil) {
			l.Aliases = append(l.Aliases, Alias{e.Name, t})
		}
	}
}

func (l *loader) method(e entry, of *Interface, op uint32) *Method {
	m := &Method{Name: e.Name, Interface: of, Op: op, ForceSync: e.ForceSync, Return: l.typeNamed(e.Return)}
	m.Params = l.fields(e.Params, &Type{Name: m.GoName()}, true)
	nameFields(m.Params)
	l.Methods = append(l.Methods, m)
	return m
}

func (l *loader) typeNamed(name string) *Type {
	for _, tag := range []string{"struct ", "union ", "enum "} {
		name = strings.TrimPrefix(name, tag)
	}
	if t := l.types[name]; t != nil {
		return t
	}
	e, ok := l.entries[name]
	if !ok {
		l.failf("unknown type %q", name)
		return l.types["void"]
	}
	t := &Type{Name: name, D3D12: isD3D12(e)}
	switch e.Primitive {
	case "enum":
		t.Kind, t.Size = Enum, 4
		for _, f := range e.Fields {
			t.Values = append(t.Values, Constant{f.Name, f.Value.String()})
		}
		l.types[name] = t
	case "struct", "union":
		l.types[name] = t // before its fields, which may point back to it
		l.fill(t, e)
		nameFields(Members(t.Fields))
	default:
		return l.typeNamed(e.Primitive)
	}
	l.Types = append(l.Types, t)
	return t
}

func (l *loader) fill(t *Type, e entry) {
	t.Kind = Struct
	if e.Primitive == "union" {
		t.Kind = Union
	}
	t.Fields = l.fields(e.Fields, t, false)
}
