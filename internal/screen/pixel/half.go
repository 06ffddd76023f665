package pixel

import (
	"encoding/binary"
	"math"
	"sync"
)

// The bit patterns of two 16-bit floats. Those between 0 and halfInfinity are the
// positive numbers, in order. Those above it are NaNs and negative numbers.
const halfOne, halfInfinity = 0x3c00, 0x7c00

// A halfTable converts one channel between 16-bit floats and bytes. Numbers
// outside 0 to 1 are clamped, and a NaN is 0.
type halfTable struct {
	decoded [1 << 16]byte
	encoded [256]uint16
}

var (
	colourTable = sync.OnceValue(func() *halfTable { return newHalfTable(sRGB) })
	alphaTable  = sync.OnceValue(func() *halfTable { return newHalfTable(func(a float64) float64 { return a }) })
)

// sRGB encodes linear light (IEC 61966-2-1).
func sRGB(light float64) float64 {
	if light <= 0.0031308 {
		return 12.92 * light
	}
	return 1.055*math.Pow(light, 1/2.4) - 0.055
}

func newHalfTable(transfer func(float64) float64) *halfTable {
	t := new(halfTable)
	var miss [256]float64 // how far each entry of encoded is from its byte
	for bits := range uint16(halfOne + 1) {
		exponent, fraction := int(bits>>10), float64(bits&0x3ff)
		if exponent > 0 {
			fraction += 0x400
		}
		exact := 255 * transfer(math.Ldexp(fraction, max(exponent, 1)-25))
		c := byte(math.Round(exact))
		t.decoded[bits] = c
		if off := math.Abs(exact - float64(c)); c > 0 && (t.encoded[c] == 0 || off < miss[c]) {
			t.encoded[c], miss[c] = bits, off
		}
	}
	for bits := halfOne; bits <= halfInfinity; bits++ {
		t.decoded[bits] = 255
	}
	return t
}

func decodeHalf(dst, src []byte) {
	colour, alpha := &colourTable().decoded, &alphaTable().decoded
	for ; len(src) >= 8 && len(dst) >= Size; dst, src = dst[Size:], src[8:] {
		v := binary.LittleEndian.Uint64(src)
		binary.LittleEndian.PutUint32(dst, uint32(colour[uint16(v>>32)])|uint32(colour[uint16(v>>16)])<<8|
			uint32(colour[uint16(v)])<<16|uint32(alpha[v>>48])<<24)
	}
}

func encodeHalf(dst, src []byte) {
	colour, alpha := &colourTable().encoded, &alphaTable().encoded
	for ; len(src) >= Size && len(dst) >= 8; dst, src = dst[8:], src[Size:] {
		binary.LittleEndian.PutUint64(dst, uint64(colour[src[2]])|uint64(colour[src[1]])<<16|
			uint64(colour[src[0]])<<32|uint64(alpha[src[3]])<<48)
	}
}
