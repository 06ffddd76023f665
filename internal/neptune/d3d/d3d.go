// Package d3d holds the types, constants and interfaces of DXGI and Direct3D,
// under their C names. DXGI's and Direct3D 11's structs are laid out as
// DXVK-native's headers lay them out on a 64-bit machine, so a pointer to one
// can be handed to that library or taken from a program built against it.
//
// Constants are untyped. A union is an array with one accessor for each arm.
package d3d

import "fmt"

// ID names an object within a Neptune context. The guest chooses it; 0 is NULL.
type ID uint64

// Handle is a Win32 handle or an event token. It never means anything to the
// other side's operating system.
type Handle uint64

// WCHAR is a character of a wide string: a code point here and in DXVK-native,
// and UTF-16 on the wire.
type WCHAR uint32

// GUID is an interface id or a key of private data.
type GUID struct {
	Data1        uint32
	Data2, Data3 uint16
	Data4        [8]byte
}

// String returns the canonical form, in lower case.
func (g GUID) String() string {
	return fmt.Sprintf("%08x-%04x-%04x-%x-%x", g.Data1, g.Data2, g.Data3, g.Data4[:2], g.Data4[2:])
}

// CString returns a terminated copy of s.
func CString(s string) *byte { return &append([]byte(s), 0)[0] }

// WideString returns a terminated wide copy of s.
func WideString(s string) *WCHAR {
	wide := make([]WCHAR, 0, len(s)+1)
	for _, r := range s {
		wide = append(wide, WCHAR(r))
	}
	return &append(wide, 0)[0]
}
