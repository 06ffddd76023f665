// Package wire encodes and decodes Neptune's COM calls.
//
// Each method is a generated Message, in package msg or msg12, whose code lists
// its fields once to a Coder. What the Coder does with them (read, write, print)
// depends on which of its methods started the walk, so the directions cannot
// drift apart. Draw calls also have straight-line code of their own, in
// packages proxy and dispatch.
//
// A decoder distrusts its input, and must be given bytes that the peer can no
// longer change. Decoded blobs point into those bytes.
package wire

import (
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// Version is a wire format version: V1 or V2.
type Version uint32

// The wire format versions.
const (
	V1 Version = 1
	V2 Version = 2
)

// Message holds the parameters and the result of one call.
type Message interface {
	// Op returns the call's cmd_type.
	Op() transport.Type
	// Command lists the fields of the command's body.
	Command(*Coder)
	// Reply lists the return value and the outputs.
	Reply(*Coder)
}

// Traits are facts about a method that the registry implies.
type Traits uint8

// The traits.
const (
	// Waits marks a method whose reply a guest always asks for.
	Waits Traits = 1 << iota
	// Canonical marks a method whose output objects wire version 2 returns as refs.
	Canonical
	// OnlyV1 marks a method that wire version 2 removed.
	OnlyV1
)

// Method describes a method or a top-level function.
type Method struct {
	// Name is Interface.Method, for the interface that declares it.
	Name   string
	Op     transport.Type
	Traits Traits
	New    func() Message
}

// Interface returns the interface that declares the method, or 0 for a function.
func (m *Method) Interface() d3d.Interface {
	if m.Op>>24 != 0xFF {
		return 0
	}
	return d3d.Interface(m.Op >> 8)
}

// HasRefs reports whether the method's reply carries object refs.
func (m *Method) HasRefs(v Version) bool { return v >= V2 && m.Traits&Canonical != 0 }

// Catalog finds methods by their cmd_type.
type Catalog map[transport.Type]*Method

// NewCatalog indexes the lists of methods that packages msg and msg12 export.
func NewCatalog(lists ...[]Method) Catalog {
	c := Catalog{}
	for _, methods := range lists {
		for i := range methods {
			c[methods[i].Op] = &methods[i]
		}
	}
	return c
}

// Find returns the method of a cmd_type.
func (c Catalog) Find(v Version, op transport.Type) (*Method, error) {
	m := c[op]
	if m == nil {
		return nil, fmt.Errorf("%v is not a method that the wire carries", op)
	}
	if v >= V2 && m.Traits&OnlyV1 != 0 {
		return nil, fmt.Errorf("%s is not part of wire version %d", m.Name, v)
	}
	return m, nil
}
