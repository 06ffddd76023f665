package edid

import (
	"encoding/binary"
	"image"
)

// The fixed intervals of a reduced-blanking timing, in pixels and lines.
const (
	hFront, hSync, hBlank = 48, 32, 160
	vFront, vSync         = 3, 6
)

// timing is a mode with its blanking. No signal exists, so only the size and the
// refresh rate matter.
type timing struct {
	size   image.Point
	vBlank int
	clock  int // in units of 10 kHz
}

func newTiming(size image.Point, rate int) timing {
	t := timing{size: size, vBlank: 30}
	// Clocks under 10 MHz count as invalid, so slow modes get a longer blank.
	const minClock = 10_000_000
	line := size.X + hBlank
	t.vBlank = min(max(t.vBlank, minClock/(line*rate)+1-size.Y), 4095)
	t.clock = max((line*(size.Y+t.vBlank)*rate+5000)/10000, minClock/10000)
	return t
}

// fitsBase reports whether a detailed timing descriptor can hold t.
func (t timing) fitsBase() bool { return t.size.X < 4096 && t.size.Y < 4096 && t.clock <= 0xffff }

// putDetailed writes the 18 bytes of a detailed timing descriptor.
func (t timing) putDetailed(b []byte, mm image.Point) {
	pair := func(b []byte, first, second int) {
		b[0], b[1], b[2] = byte(first), byte(second), byte(first>>8<<4|second>>8)
	}
	binary.LittleEndian.PutUint16(b, uint16(t.clock))
	pair(b[2:], t.size.X, hBlank)
	pair(b[5:], t.size.Y, t.vBlank)
	b[8], b[9], b[10] = hFront, hSync, vFront<<4|vSync
	pair(b[12:], mm.X, mm.Y)
	b[17] = 0x1a // separate sync: horizontal positive, vertical negative
}

const typeISize = 20

// appendTypeI appends a DisplayID type I timing, whose fields count from 1.
func (t timing) appendTypeI(b []byte, preferred bool) []byte {
	const anyAspect, isPreferred, positive = 8, 0x80, 0x8000
	flags := uint32(anyAspect)
	if preferred {
		flags |= isPreferred
	}
	b = binary.LittleEndian.AppendUint32(b, uint32(t.clock-1)|flags<<24)
	for _, v := range [...]int{t.size.X, hBlank, positive + hFront, hSync, t.size.Y, t.vBlank, vFront, vSync} {
		b = binary.LittleEndian.AppendUint16(b, uint16(v-1))
	}
	return b
}
