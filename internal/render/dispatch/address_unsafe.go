package dispatch

import (
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// Addresses go to the library as numbers. That is sound because each is of heap
// or mapped memory, which does not move, and which the stream keeps reachable
// until the call has been made.

func address[T any](p *T) uint64 { return uint64(uintptr(unsafe.Pointer(p))) }

// first returns the address of an array, or 0 for NULL.
func first[T any](s []T) uint64 { return address(unsafe.SliceData(s)) }

// firstOrNull is first for the draw path, where an empty array is NULL.
func firstOrNull[T any](s []T) uint64 {
	if len(s) == 0 {
		return 0
	}
	return first(s)
}

// elements returns b as values whose encoding is their layout, or nil if it is empty.
func elements[T any](b []byte) []T {
	if len(b) == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), uintptr(len(b))/unsafe.Sizeof(*new(T)))
}

// element returns b as one such value, or nil.
func element[T any](b []byte) *T { return unsafe.SliceData(elements[T](b)) }

// unchecked returns &s[i] for an index that is in range by construction.
func unchecked[T any](s []T, i uint64) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(s)), uintptr(i)*unsafe.Sizeof(s[0])))
}

// idsIn returns b as ids. They may be aligned to only four bytes, which the
// processors that DXVK runs on allow.
func idsIn(b []byte) []d3d.ID {
	return unsafe.Slice((*d3d.ID)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/8)
}

// packed returns a struct of two 32-bit integers as C passes it by value.
func packed[T any](p *T) uint64 {
	return le.Uint64(unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p)))
}
