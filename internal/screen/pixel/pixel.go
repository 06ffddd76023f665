// Package pixel copies rectangles between the formats of virtio-gpu and of swap
// chains. A conversion passes through 8 bits for each channel, which is all that
// a viewer shows.
package pixel

import (
	"encoding/binary"
	"image"
	"math/bits"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// Size is the number of bytes in a pixel of the viewer, and of a 2D resource.
const Size = 4

// Order is the order and width of a pixel's channels, from the lowest bit up. A
// format's unused byte counts as its alpha, and is carried along.
type Order uint8

// The orders of the virtio-gpu formats.
const (
	BGRA Order = iota // what a viewer calls XRGB8888
	ARGB
	RGBA
	ABGR
	RGB10A2
	RGBAHalf // 16-bit floats that hold linear light; all other orders hold sRGB
	BGR565
	BGR5A1
	BGRA4
)

// Size returns the number of bytes in a pixel.
func (o Order) Size() int {
	switch o {
	case RGBAHalf:
		return 8
	case BGR565, BGR5A1, BGRA4:
		return 2
	}
	return Size
}

// Bytes returns the number of bytes in a packed rectangle.
func (o Order) Bytes(size image.Point) uint64 {
	return uint64(size.X) * uint64(size.Y) * uint64(o.Size())
}

// EightBit reports whether each channel is one byte.
func (o Order) EightBit() bool { return o <= ABGR }

// OrderOf returns the order of a virtio-gpu format, if it is one.
func OrderOf(format uint32) (Order, bool) {
	switch format {
	case virtiogpu.FormatB8G8R8A8, virtiogpu.FormatB8G8R8X8:
		return BGRA, true
	case virtiogpu.FormatA8R8G8B8, virtiogpu.FormatX8R8G8B8:
		return ARGB, true
	case virtiogpu.FormatR8G8B8A8, virtiogpu.FormatR8G8B8X8:
		return RGBA, true
	case virtiogpu.FormatA8B8G8R8, virtiogpu.FormatX8B8G8R8:
		return ABGR, true
	case virtiogpu.FormatR10G10B10A2:
		return RGB10A2, true
	case virtiogpu.FormatR16G16B16A16Float:
		return RGBAHalf, true
	case virtiogpu.FormatB5G6R5:
		return BGR565, true
	case virtiogpu.FormatB5G5R5A1:
		return BGR5A1, true
	case virtiogpu.FormatB4G4R4A4:
		return BGRA4, true
	}
	return 0, false
}

// Plane is rows of pixels. Pix starts at the top left one.
type Plane struct {
	Pix    []byte
	Stride int
	Order  Order
}

// Packed returns a plane whose rows of width pixels follow one another in pix.
func Packed(pix []byte, width int, order Order) Plane {
	return Plane{pix, width * order.Size(), order}
}

// At returns the part of p that starts at the pixel at.
func (p Plane) At(at image.Point) Plane {
	p.Pix = p.Pix[at.Y*p.Stride+at.X*p.Order.Size():]
	return p
}

// Row returns the first width pixels of row y.
func (p Plane) Row(y, width int) []byte { return p.Pix[y*p.Stride:][:width*p.Order.Size()] }

// Copy copies a rectangle of the given size, keeping its colours. The planes may
// overlap only if their pixels have one size and dst does not start below src.
func Copy(dst, src Plane, size image.Point) {
	if dst.Stride == size.X*dst.Order.Size() && src.Stride == size.X*src.Order.Size() {
		size = image.Pt(size.X*size.Y, 1)
	}
	for y := range size.Y {
		convert(dst.Row(y, size.X), src.Row(y, size.X), dst.Order, src.Order)
	}
}

// convert copies pixels from src to dst, which has room for just as many.
func convert(dst, src []byte, to, from Order) {
	switch {
	case to == from:
		copy(dst, src)
	case to == BGRA:
		decode(dst, src, from)
	case from == BGRA:
		encode(dst, src, to)
	default:
		const run = 256 // pixels
		var between [run * Size]byte
		for len(src) > 0 {
			n := min(run, len(src)/from.Size())
			decode(between[:n*Size], src, from)
			encode(dst, between[:n*Size], to)
			dst, src = dst[n*to.Size():], src[n*from.Size():]
		}
	}
}

// decode converts to BGRA until either slice ends.
func decode(dst, src []byte, from Order) {
	switch from {
	case ARGB, RGBA, ABGR:
		reorder(dst, src, from, -8)
	case RGB10A2:
		decode10(dst, src)
	case RGBAHalf:
		decodeHalf(dst, src)
	default:
		packings[from].decode(dst, src)
	}
}

// encode converts from BGRA until either slice ends.
func encode(dst, src []byte, to Order) {
	switch to {
	case ARGB, RGBA, ABGR:
		reorder(dst, src, to, 8)
	case RGB10A2:
		encode10(dst, src)
	case RGBAHalf:
		encodeHalf(dst, src)
	default:
		packings[to].encode(dst, src)
	}
}

// reorder converts between BGRA and other. Only ABGR has a direction, which turn gives.
func reorder(dst, src []byte, other Order, turn int) {
	le := binary.LittleEndian
	if other == RGBA { // the one that whole frames come in, so take two pixels at a time
		const keep, low = 0xff00ff00_ff00ff00, 0x000000ff_000000ff
		for ; len(src) >= 8 && len(dst) >= 8; dst, src = dst[8:], src[8:] {
			v := le.Uint64(src)
			le.PutUint64(dst, v&keep|v&low<<16|v>>16&low)
		}
	}
	for ; len(src) >= Size && len(dst) >= Size; dst, src = dst[Size:], src[Size:] {
		v := le.Uint32(src)
		switch other {
		case ARGB:
			v = bits.ReverseBytes32(v)
		case RGBA:
			v = bits.RotateLeft32(bits.ReverseBytes32(v), -8)
		default:
			v = bits.RotateLeft32(v, turn)
		}
		le.PutUint32(dst, v)
	}
}
