package pci

import "unsafe"

// registers is mapped device memory, where each access must be made once and at
// its own width. Calls that are not inlined keep the compiler from merging or
// dropping any.
type registers []byte

//go:noinline
func (r registers) load8(at int) uint8 { return r[at] }

//go:noinline
func (r registers) load16(at int) uint16 { return *(*uint16)(unsafe.Pointer(&r[at])) }

//go:noinline
func (r registers) load32(at int) uint32 { return *(*uint32)(unsafe.Pointer(&r[at])) }

//go:noinline
func (r registers) store8(at int, v uint8) { r[at] = v }

//go:noinline
func (r registers) store16(at int, v uint16) { *(*uint16)(unsafe.Pointer(&r[at])) = v }

//go:noinline
func (r registers) store32(at int, v uint32) { *(*uint32)(unsafe.Pointer(&r[at])) = v }

func (r registers) store64(at int, v uint64) {
	r.store32(at, uint32(v))
	r.store32(at+4, uint32(v>>32))
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(&b[0])) }
