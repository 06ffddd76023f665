package d3d12

import "unsafe"

// bytesOf returns the memory of values that hold no pointers.
func bytesOf[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*sizeOf[T]())
}

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// valueIn returns the value at the start of b, whose encoding is its layout.
func valueIn[T any](b []byte) (v T) {
	copy(bytesOf(unsafe.Slice(&v, 1)), b)
	return v
}

func addressOf[T any](p *T) uint64 { return uint64(uintptr(unsafe.Pointer(p))) }

// wordsOf views a union as 32-bit words.
func wordsOf(union []uint64) []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Pointer(&union[0])), 2*len(union))
}
