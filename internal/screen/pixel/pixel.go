// Package pixel copies rectangles between the 32-bit formats of virtio-gpu.
package pixel

import (
	"encoding/binary"
	"image"
	"math/bits"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// Size is the number of bytes in a pixel.
const Size = 4

// Order is the order of a pixel's bytes in memory. A format's unused byte counts
// as its alpha, and is carried along.
type Order uint8

// The orders of the virtio-gpu formats.
const (
	BGRA Order = iota // what a viewer calls XRGB8888
	ARGB
	RGBA
	ABGR
)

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
func Packed(pix []byte, width int, order Order) Plane { return Plane{pix, width * Size, order} }

// At returns the part of p that starts at the pixel at.
func (p Plane) At(at image.Point) Plane {
	p.Pix = p.Pix[at.Y*p.Stride+at.X*Size:]
	return p
}

// Row returns the first width pixels of row y.
func (p Plane) Row(y, width int) []byte { return p.Pix[y*p.Stride:][:width*Size] }

// Copy copies a rectangle of the given size, keeping its colours. The planes
// may overlap only if dst does not start below src.
func Copy(dst, src Plane, size image.Point) {
	if dst.Stride == size.X*Size && src.Stride == dst.Stride {
		size = image.Pt(size.X*size.Y, 1)
	}
	for y := range size.Y {
		convert(dst.Row(y, size.X), src.Row(y, size.X), dst.Order, src.Order)
	}
}

// convert copies pixels from src to dst, which has the same length and may be
// the same memory.
func convert(dst, src []byte, to, from Order) {
	switch {
	case to == from:
		copy(dst, src)
	case to == BGRA:
		reorder(dst, src, from, -8)
	case from == BGRA:
		reorder(dst, src, to, 8)
	default:
		reorder(dst, src, from, -8)
		reorder(dst, dst, to, 8)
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
