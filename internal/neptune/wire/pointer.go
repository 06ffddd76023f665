package wire

import "math"

// Walker lists one value to a coder.
type Walker[T any] func(c *Coder, name string, v *T)

// Null says what a NULL pointer means for a field.
type Null uint8

const (
	// Required fields cannot be NULL, unless their count is 0.
	Required Null = iota
	// Optional fields may be NULL on the wire. But with a count above 0 a
	// library would still follow them, so the call is refused.
	Optional
	// Nullable fields may be NULL whatever their count.
	Nullable
)

// PresentButEmpty is the length of an array that has no elements and is not NULL.
const PresentButEmpty = math.MaxUint64

func presence(present bool) uint64 {
	if present {
		return 1
	}
	return 0
}

// Pointer walks a presence word and the one value that may follow.
func Pointer[T any](c *Coder, name string, p **T, null Null, walk Walker[T]) {
	if c.mode == reserving {
		Out(c, name, p, walk)
		return
	}
	if c.word(name, 8, presence(*p != nil)) == 0 {
		if null == Required && !c.replying {
			c.failf(name, "is NULL but is not optional")
		}
		c.text(name, "null")
		return
	}
	Element(c, name, p, walk)
}

// Element walks a value behind a pointer that has no presence word.
func Element[T any](c *Coder, name string, p **T, walk Walker[T]) {
	if *p == nil && c.mode == decoding && c.afford(name, 1, sizeOf[T]()) {
		*p = new(T)
	}
	if *p == nil {
		c.failf(name, "is NULL")
		return
	}
	walk(c, name, *p)
}

// outputOf returns where to find or put an output, which a guest may not want.
func outputOf[T any](c *Coder, p **T) *T {
	v := *p
	if v == nil {
		v = new(T)
		if c.mode == preparing || c.mode == decoding {
			*p = v
		}
	}
	return v
}

// Out walks a single output, which a host always sends.
func Out[T any](c *Coder, name string, p **T, walk Walker[T]) {
	if c.word(name, 8, 1) != 0 {
		walk(c, name, outputOf(c, p))
	}
}

// Fixed walks an array of a declared size.
func Fixed[T any](c *Coder, name string, s []T, walk Walker[T]) {
	if n := c.word(name, 8, uint64(len(s))); n != uint64(len(s)) {
		c.failf(name, "has %d elements, not the %d declared", n, len(s))
	}
	elements(c, name, s, walk)
}

// FixedParam walks a parameter that C declares as an array of four.
func FixedParam[T any](c *Coder, name string, p **[4]T, null Null, walk Walker[T]) {
	absent := *p == nil
	switch {
	case c.mode == decoding:
		absent = len(c.in) >= 8 && le.Uint64(c.in) == 0
	case c.replying:
		absent = c.lean && null != Required
	}
	switch {
	case !absent:
		Fixed(c, name, outputOf(c, p)[:], walk)
	case null == Required:
		c.failf(name, "is NULL but is not optional")
	default:
		Unsized(c, name)
	}
}

// Unsized walks a pointer whose size nobody knows, so that it is always NULL.
func Unsized(c *Coder, name string) {
	if n := c.word(name, 8, 0); n != 0 {
		c.failf(name, "has %d elements, but the wire can carry none", n)
	}
	c.text(name, "null")
}
