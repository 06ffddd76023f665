package wire

import (
	"encoding/hex"
)

func elements[T any](c *Coder, name string, s []T, walk Walker[T]) {
	c.text(name, "[")
	start := len(c.out) + len(c.in)
	for i := 0; i < len(s) && c.err == nil; i++ {
		walk(c, "", &s[i])
	}
	moved := len(c.out) + len(c.in) - start
	c.pad(name, uint64(max(moved, -moved)))
	c.end(']')
}

// sent returns the part of s that an encoder sends for a count.
func sent[T any](c *Coder, name string, s []T, count uint64) []T {
	switch {
	case s == nil || c.mode == printing:
		return s
	case count > uint64(len(s)):
		c.failf(name, "has %d elements but a count of %d", len(s), count)
		return nil
	}
	return s[:count]
}

// Array walks a counted T*. A decoder ignores count, which it may not have read
// yet, so follow up with Covers.
func Array[T any](c *Coder, name string, p *[]T, count uint64, walk Walker[T]) {
	if c.mode == encoding && c.Version >= V2 && *p != nil && count == 0 {
		c.word(name, 8, PresentButEmpty)
		return
	}
	List(c, name, p, count, walk)
}

// List is Array for the kinds of element that never tell empty from NULL.
func List[T any](c *Coder, name string, p *[]T, count uint64, walk Walker[T]) {
	s := sent(c, name, *p, count)
	n := c.word(name, 8, uint64(len(s)))
	if c.mode == decoding {
		if n == PresentButEmpty {
			s = []T{}
		} else if n > 0 && c.afford(name, n, sizeOf[T]()) {
			s = make([]T, n)
		}
		*p = s
	}
	if len(s) == 0 {
		c.text(name, "null")
		return
	}
	elements(c, name, s, walk)
}

// Blob walks a counted void*.
func Blob(c *Coder, name string, p *[]byte, count uint64) {
	s := sent(c, name, *p, count)
	n := c.word(name, 8, uint64(len(s)))
	switch {
	case n == 0 || n == PresentButEmpty:
		c.text(name, "null")
		return
	case c.mode == decoding:
		*p = c.take(name, n)
	case c.mode == printing:
		c.text(name, `"`+hex.EncodeToString(s)+`"`)
	default:
		c.out = append(c.out, s...)
	}
	c.pad(name, n)
}

// FeatureData walks the data of ID3D11Device.CheckFeatureSupport, which later
// version 2 guests send and earlier ones do not. Only the size field follows.
func FeatureData(c *Coder, name string, p *[]byte, count uint64) {
	present := c.Version >= V2
	switch c.mode {
	case decoding:
		present = present && len(c.in) > 4
	case printing:
		present = *p != nil
	case encoding, preparing, reserving:
	}
	if present {
		Blob(c, name, p, count)
	}
}

// Covers checks a decoded array or blob against its count.
func Covers[T any](c *Coder, name string, s []T, count uint64, null Null) {
	switch {
	case c.mode == printing || uint64(len(s)) >= count:
	case s != nil:
		c.failf(name, "has %d elements but a count of %d", len(s), count)
	case null == Required && c.Version >= V2 && !c.replying:
		c.failf(name, "is NULL with a count of %d, but is not optional", count)
	case null != Nullable:
		c.Missing = name
	}
}

// Extent is how many elements an output array has.
type Extent struct {
	// Room is the count before the call, Used the count after it.
	Room, Used uint64
	Optional   bool
}

// OutArray walks an output T* with a count.
func OutArray[T any](c *Coder, name string, p *[]T, e Extent, walk Walker[T]) {
	outList(c, name, p, e, walk, func(s *[]T) { List(c, name, s, uint64(len(*s)), walk) })
}

// OutBlob walks an output void* with a count.
func OutBlob(c *Coder, name string, p *[]byte, e Extent) {
	outList(c, name, p, e, Char, func(s *[]byte) { Blob(c, name, s, uint64(len(*s))) })
}

func outList[T any](c *Coder, name string, p *[]T, e Extent, one Walker[T], all func(*[]T)) {
	if (c.mode == preparing || c.mode == reserving) && e.Room > MaxOutput/sizeOf[T]() {
		c.failf(name, "has a count of %d, which is over the limit of %d bytes for an output", e.Room, MaxOutput)
		return
	}
	var s []T
	switch c.mode {
	case preparing:
		if uint64(len(*p)) < e.Room {
			*p = make([]T, e.Room)
		}
	case reserving:
		start := len(c.out)
		one(c, "", new(T))
		c.unsent += 8 + (e.Room*uint64(len(c.out)-start)+3)&^3
		c.out = c.out[:start]
	case decoding:
		all(&s)
		if *p == nil {
			*p = s
		}
		copy(*p, s)
	case encoding, printing:
		// A count may grow during the call, to tell of more than had room.
		if !c.lean || !e.Optional {
			s = (*p)[:min(e.Used, uint64(len(*p)))]
		}
		all(&s)
	}
}
