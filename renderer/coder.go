package renderer

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
)

// A coder moves a message's fields to or from its body. Each message lists its
// fields once, for both directions.
type coder struct {
	decoding bool
	body     []byte     // written so far, or still to read
	files    []*os.File // likewise
	err      error
}

func (c *coder) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.body = nil
}

// take consumes n bytes, or fails and returns nil.
func (c *coder) take(n uint32) []byte {
	if uint64(n) > uint64(len(c.body)) {
		c.fail(fmt.Errorf("a field of %d bytes has only %d left", n, len(c.body)))
		return nil
	}
	field := c.body[:n:n]
	c.body = c.body[n:]
	return field
}

func (c *coder) u32(fields ...*uint32) {
	for _, v := range fields {
		if !c.decoding {
			c.body = binary.LittleEndian.AppendUint32(c.body, *v)
		} else if b := c.take(4); b != nil {
			*v = binary.LittleEndian.Uint32(b)
		}
	}
}

func (c *coder) u64(fields ...*uint64) {
	for _, v := range fields {
		if !c.decoding {
			c.body = binary.LittleEndian.AppendUint64(c.body, *v)
		} else if b := c.take(8); b != nil {
			*v = binary.LittleEndian.Uint64(b)
		}
	}
}

// added codes fields that were added to the end of a message after its first
// release. They stay 0 if the sender is older, and are left out if all are 0.
func (c *coder) added(fields ...*uint64) {
	if !c.decoding && !slices.ContainsFunc(fields, func(v *uint64) bool { return *v != 0 }) {
		return
	}
	for _, v := range fields {
		if !c.decoding || len(c.body) > 0 {
			c.u64(v)
		}
	}
}

func (c *coder) flag(v *bool) {
	var word uint32
	if *v {
		word = 1
	}
	c.u32(&word)
	if c.decoding {
		*v = word != 0
	}
}

func (c *coder) uuid(v *[16]byte) {
	if c.decoding {
		copy(v[:], c.take(16))
	} else {
		c.body = append(c.body, v[:]...)
	}
}

// count codes the length of something that may have at most limit elements.
func (c *coder) count(length int, limit uint32) uint32 {
	n := uint32(min(length, int(limit)+1))
	c.u32(&n)
	if n > limit {
		c.fail(fmt.Errorf("a field is longer than its limit of %d", limit))
		return 0
	}
	return n
}

func (c *coder) bytes(v *[]byte, limit uint32) {
	n := c.count(len(*v), limit)
	if !c.decoding {
		c.body = append(c.body, (*v)[:n]...)
	} else if n > 0 {
		*v = c.take(n)
	}
}

// text codes a string. The sender cuts a long one short, so that a wordy error
// still arrives.
func (c *coder) text(v *string) {
	b := []byte((*v)[:min(len(*v), maxText)])
	c.bytes(&b, maxText)
	if c.decoding {
		*v = string(b)
	}
}

// file codes a descriptor, which takes no room in the body.
func (c *coder) file(v **os.File) {
	switch {
	case !c.decoding && *v != nil:
		c.files = append(c.files, *v)
	case c.decoding && len(c.files) > 0:
		*v, c.files = c.files[0], c.files[1:]
	default:
		c.fail(errMissingFile)
	}
}

func list[T Capset | CallName | Range](c *coder, v *[]T, limit uint32, fields func(*T, *coder)) {
	n := int(c.count(len(*v), limit))
	for i := 0; i < n && c.err == nil; i++ {
		if c.decoding {
			var element T
			*v = append(*v, element)
		}
		fields(&(*v)[i], c)
	}
}
