package proxy

import "unsafe"

// These serve types whose layout in memory is their encoding.

func bytesAt[T any](p *T) []byte {
	if p == nil {
		return nil
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p))
}

// bytesOf returns the first count elements of s, which must be nil or have them.
func bytesOf[T any](s []T, count uint64) []byte {
	if s == nil {
		return nil
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), count*uint64(unsafe.Sizeof(s[0])))
}
