package wire

import "unsafe"

func sizeOf[T any]() uint64 { return uint64(unsafe.Sizeof(*new(T))) }

// Elements returns the array that a pointer and a count describe. NULL has none, whatever the count.
func Elements[T any, N int | uint32 | uint64](first *T, count N) []T {
	if first == nil {
		return nil
	}
	return unsafe.Slice(first, count)
}

// View is Elements for a struct that is being walked, and is nil while the struct is being decoded.
// Follow the walk of it with Adopt.
func View[T any](c *Coder, p *T, count uint64) []T {
	if c.mode == decoding {
		return nil
	}
	return Elements(p, count)
}

// Adopt points a struct's pointer at the array that was decoded for it.
func Adopt[T any](c *Coder, p **T, s []T) {
	if c.mode == decoding {
		*p = unsafe.SliceData(s)
		c.kept = append(c.kept, reference(*p))
	}
}

type reference unsafe.Pointer

// terminated returns a C string with its terminator, or nil for NULL.
func terminated[T integer](p *T) []T {
	if p == nil {
		return nil
	}
	n := 1
	for unsafe.Slice(p, n)[n-1] != 0 {
		n++
	}
	return unsafe.Slice(p, n)
}
