package pci

import "unsafe"

// registers is mapped device memory, where each access must be made once and at
// its own width. Calls that are not inlined keep the compiler from merging or
// dropping any.
type registers []byte

// Load implements Registers.
//
//go:noinline
func (r registers) Load(at, width int) uint32 {
	switch width {
	case 1:
		return uint32(r[at])
	case 2:
		return uint32(*(*uint16)(unsafe.Pointer(&r[at])))
	}
	return *(*uint32)(unsafe.Pointer(&r[at]))
}

// Store implements Registers.
//
//go:noinline
func (r registers) Store(at, width int, value uint32) {
	switch width {
	case 1:
		r[at] = uint8(value)
	case 2:
		*(*uint16)(unsafe.Pointer(&r[at])) = uint16(value)
	default:
		*(*uint32)(unsafe.Pointer(&r[at])) = value
	}
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(&b[0])) }
