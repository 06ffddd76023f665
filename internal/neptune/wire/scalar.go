package wire

import (
	"math"
	"math/bits"
	"strconv"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

type integer interface {
	~int8 | ~uint8 | ~int16 | ~uint16 | ~int32 | ~uint32 | ~int64 | ~uint64
}

// number walks an integer of so many bytes, extended to 64 bits. One of under
// four bytes is padded unless it is an array's element.
func (c *Coder) number(name string, size uint64, v int64) uint64 {
	if c.mode == printing {
		if size == 8 {
			c.text(name, `"0x`+strconv.FormatUint(uint64(v), 16)+`"`)
		} else {
			c.text(name, strconv.FormatInt(v, 10))
		}
	}
	read := c.word(name, size, uint64(v))
	if size < 4 && name != "" {
		c.pad(name, size)
	}
	return read
}

// store sets *p while decoding. At other times *p may be read-only memory.
func store[T any](c *Coder, p *T, v T) {
	if c.mode == decoding {
		*p = v
	}
}

// Int walks an integer.
func Int[T integer](c *Coder, name string, p *T) {
	store(c, p, T(c.number(name, sizeOf[T](), int64(*p))))
}

// Enum walks an enum or an HRESULT, which C takes for signed.
func Enum[T ~uint32](c *Coder, name string, p *T) {
	store(c, p, T(c.number(name, 4, int64(int32(*p)))))
}

// Char walks a CHAR, which C takes for signed.
func Char(c *Coder, name string, p *byte) {
	store(c, p, byte(c.number(name, 1, int64(int8(*p)))))
}

// Bits walks a bitfield, which travels unshifted in a word of its own.
func Bits(c *Coder, name string, word *uint32, shift, width int) {
	mask := uint32(1)<<width - 1
	v := uint32(c.number(name, 4, int64(*word>>shift&mask))) & mask
	store(c, word, *word&^(mask<<shift)|v<<shift)
}

// Float walks a float.
func Float(c *Coder, name string, p *float32) {
	if c.mode == printing {
		c.printFloat(name, float64(*p))
	}
	store(c, p, math.Float32frombits(uint32(c.word(name, 4, uint64(math.Float32bits(*p))))))
}

// printFloat quotes the values for which JSON has no number.
func (c *Coder) printFloat(name string, v float64) {
	text := strconv.FormatFloat(v, 'g', -1, 64)
	if math.IsNaN(v) || math.IsInf(v, 0) {
		text = `"` + text + `"`
	}
	c.text(name, text)
}

// GUID walks a GUID.
func GUID(c *Coder, name string, p *d3d.GUID) {
	if c.mode == printing {
		c.text(name, `"`+p.String()+`"`)
	}
	low := c.word(name, 8, uint64(p.Data1)|uint64(p.Data2)<<32|uint64(p.Data3)<<48)
	g := d3d.GUID{Data1: uint32(low), Data2: uint16(low >> 32), Data3: uint16(low >> 48)}
	le.PutUint64(g.Data4[:], c.word(name, 8, le.Uint64(p.Data4[:])))
	store(c, p, g)
}

// Handle walks a Win32 handle, which never enters or leaves the host.
func Handle(c *Coder, name string, p *d3d.Handle) {
	if !c.Host {
		Int(c, name, p)
		return
	}
	c.number(name, 8, 0)
}

// OutHandle walks a HANDLE*, which has no presence word.
func OutHandle(c *Coder, name string, p **d3d.Handle) {
	Handle(c, name, outputOf(c, p))
}

// ReturnStatus walks a returned HRESULT.
func ReturnStatus(c *Coder, p *d3d.HRESULT) {
	c.status = p
	Enum(c, "ret", p)
}

// ReturnFloat walks a returned float, which the wire turns into an integer.
func ReturnFloat(c *Coder, p *float32) {
	store(c, p, float32(int32(c.number("ret", 4, int64(int32(*p))))))
}

// ReturnNothing walks the unused cmd_return of a method that returns nothing,
// or something wider, which then follows.
func ReturnNothing(c *Coder) { c.word("cmd_return", 4, 0) }

// Succeeded returns n, or 0 if the call failed.
func (c *Coder) Succeeded(n uint64) uint64 {
	if c.Status().Failed() {
		return 0
	}
	return n
}

// At returns *p, or zero for NULL. Counts are written with it.
func At[T any](p *T) (v T) {
	if p != nil {
		return *p
	}
	return v
}

// Times returns a*b, or the largest count if that overflows.
func Times(a, b uint64) uint64 {
	if high, low := bits.Mul64(a, b); high == 0 {
		return low
	}
	return math.MaxUint64
}

// Choose is C's conditional operator.
func Choose(condition, yes, no uint64) uint64 {
	if condition != 0 {
		return yes
	}
	return no
}
