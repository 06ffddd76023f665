// Package registry reads Neptune's protocol registry into the model that the
// generator prints from: resolved types, and for each field its wire shape.
package registry

import "strings"

// Registry is the whole protocol, in the order of its source.
type Registry struct {
	Types      []*Type // enums, structs and unions
	Aliases    []Alias
	Constants  []Constant
	Interfaces []*Interface // by id
	Methods    []*Method    // top-level functions too
}

// Alias is another name for a struct or an enum.
type Alias struct {
	Name string
	Type *Type
}

// Constant is a named number, alone or in an enum.
type Constant struct{ Name, Value string }

// Kind sorts types.
type Kind int

// The kinds of type.
const (
	Integer Kind = iota
	Float
	Enum
	Char
	WideChar
	Handle // a Win32 handle
	GUID
	Struct
	Union
	Object // an interface
	Void
	Opaque // has no encoding, as HDC
)

// Type is what a field holds or points to.
type Type struct {
	Name      string // in Go; unqualified
	Kind      Kind
	Size      int // in C; not set for structs and unions
	D3D12     bool
	Fields    []*Field
	Values    []Constant
	Interface *Interface
}

// Interface is a COM interface.
type Interface struct {
	Name, UUID string
	ID         int
	Parent     *Interface
	Methods    []*Method
	D3D12      bool
	// Rank numbers the interfaces depth first, so that the Descendants of
	// one have the ranks that follow its own.
	Rank, Descendants int
}

// Method is an interface's method or, if Interface is nil, a function.
type Method struct {
	Name      string
	Interface *Interface
	Op        uint32
	Slot      int // in the vtable
	Params    []*Field
	Return    *Type
	ForceSync bool
	D3D12     bool
}

// Shape is how a field travels.
type Shape int

// The shapes of a field.
const (
	Value      Shape = iota
	Omitted          // takes no bytes
	Stop             // cannot be sent, and neither can anything after it
	Inline           // an unnamed struct or union, flattened into its parent
	Fixed            // T[N]
	Pointer          // T*
	Array            // T* with a count
	Indirect         // T** with a count
	Blob             // void* with a count
	Unsized          // a pointer whose count is unknown: always sent as NULL
	Address          // void** whose value is sent as a number
	String           // CHAR* or WCHAR*
	Strings          // WCHAR** with a count
	InObject         // one object id
	InObjects        // an array of them
	OutObject        // an id minted for a result
	OutObjects       // an array of them
	OutHandle        // HANDLE*
)

// Field is a member of a struct or a parameter.
type Field struct {
	Name, GoName      string
	Type              *Type
	Shape             Shape
	Depth             int
	In, Out, Optional bool
	Event             bool   // the handle is an event token
	Length            int    // of a Fixed array
	Count, CountOut   string // C expressions over the siblings
	Condition         string // C expression; "false" for never
	Bits              int    // width of a bitfield
}

// Never reports whether the field is a union arm that is never sent.
func (f *Field) Never() bool { return f.Condition == "false" }

// IsResult reports whether the field is an output object or an array of them.
func (f *Field) IsResult() bool { return f.Shape == OutObject || f.Shape == OutObjects }

// Is reports whether i is the named interface or derives from it.
func (i *Interface) Is(name string) bool {
	return i != nil && (i.Name == name || i.Parent.Is(name))
}

// FirstVersion returns ID3D11Device for ID3D11Device5, and so on.
func (i *Interface) FirstVersion() *Interface {
	const digits = "0123456789"
	if i.Parent != nil && strings.TrimRight(i.Parent.Name, digits) == strings.TrimRight(i.Name, digits) {
		return i.Parent.FirstVersion()
	}
	return i
}

// FullName is Interface.Method, or the name of a function.
func (m *Method) FullName() string {
	if m.Interface == nil {
		return m.Name
	}
	return m.Interface.Name + "." + m.Name
}

// GoName is the name of the method's message type.
func (m *Method) GoName() string { return strings.ReplaceAll(m.FullName(), ".", "_") }

// Any reports whether some parameter satisfies test.
func (m *Method) Any(test func(*Field) bool) bool {
	for _, p := range m.Params {
		if test(p) {
			return true
		}
	}
	return false
}

// Sent reports whether the method has a command at all.
func (m *Method) Sent() bool {
	return !m.Any(func(p *Field) bool { return p.In && p.Shape == Stop })
}

// Canonical reports whether wire version 2 answers the method with object refs.
func (m *Method) Canonical() bool {
	return m.Interface != nil && m.Any((*Field).IsResult) &&
		!strings.HasPrefix(m.Name, "Create") && !strings.HasPrefix(m.Name, "Open")
}

// ReturnsStatus reports whether the method returns an HRESULT.
func (m *Method) ReturnsStatus() bool { return m.Return.Name == "HRESULT" }

// Waits reports whether a guest always asks for the method's reply.
func (m *Method) Waits() bool {
	return m.ForceSync || m.Return.Kind != Void && !m.ReturnsStatus() ||
		m.Any(func(p *Field) bool { return p.Out && !p.IsResult() })
}

// Members returns the fields with unnamed structs and unions flattened.
func Members(fields []*Field) []*Field {
	var all []*Field
	for _, f := range fields {
		if f.Shape == Inline {
			all = append(all, Members(f.Type.Fields)...)
		} else {
			all = append(all, f)
		}
	}
	return all
}
