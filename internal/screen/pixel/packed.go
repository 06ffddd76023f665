package pixel

import (
	"encoding/binary"
	"sync"
)

// decode10 keeps the upper 8 bits of each colour, so that it undoes encode10 exactly.
func decode10(dst, src []byte) {
	le := binary.LittleEndian
	const low = 0x000000ff_000000ff
	unpack := func(v uint64) uint64 { // two pixels
		return v>>22&low | v>>4&(low<<8) | v<<14&(low<<16) | (v>>30&0x3_00000003)*0x55<<24
	}
	for ; len(src) >= 8 && len(dst) >= 8; dst, src = dst[8:], src[8:] {
		le.PutUint64(dst, unpack(le.Uint64(src)))
	}
	if len(src) >= Size && len(dst) >= Size {
		le.PutUint32(dst, uint32(unpack(uint64(le.Uint32(src)))))
	}
}

func encode10(dst, src []byte) {
	widen := func(c byte) uint32 { return uint32(c)<<2 | uint32(c)>>6 }
	for ; len(src) >= Size && len(dst) >= Size; dst, src = dst[Size:], src[Size:] {
		binary.LittleEndian.PutUint32(dst, widen(src[2])|widen(src[1])<<10|widen(src[0])<<20|uint32(src[3])>>6<<30)
	}
}

// A packing is a 16-bit format.
type packing struct {
	widths [4]int // in bits, of blue, green, red and alpha

	once    sync.Once
	decoded *[1 << 16]uint32 // BGRA, by the pixel's value
	encoded [4][256]uint16   // a channel's bits in their place, by its 8-bit value
}

var packings = [...]*packing{
	BGR565: {widths: [4]int{5, 6, 5, 0}},
	BGR5A1: {widths: [4]int{5, 5, 5, 1}},
	BGRA4:  {widths: [4]int{4, 4, 4, 4}},
}

func (p *packing) fillTables() {
	p.decoded = new([1 << 16]uint32)
	shift := 0
	for channel, width := range p.widths {
		most := 1<<width - 1
		for c := range p.encoded[channel] {
			p.encoded[channel][c] = uint16((c*most + 127) / 255 << shift)
		}
		for v := range p.decoded {
			c := 255 // a format with no alpha is opaque
			if width > 0 {
				c = ((v>>shift&most)*255 + most/2) / most
			}
			p.decoded[v] |= uint32(c) << (8 * channel)
		}
		shift += width
	}
}

func (p *packing) decode(dst, src []byte) {
	p.once.Do(p.fillTables)
	for table := p.decoded; len(src) >= 2 && len(dst) >= Size; dst, src = dst[Size:], src[2:] {
		binary.LittleEndian.PutUint32(dst, table[binary.LittleEndian.Uint16(src)])
	}
}

func (p *packing) encode(dst, src []byte) {
	p.once.Do(p.fillTables)
	for t := &p.encoded; len(src) >= Size && len(dst) >= 2; dst, src = dst[2:], src[Size:] {
		binary.LittleEndian.PutUint16(dst, t[0][src[0]]|t[1][src[1]]|t[2][src[2]]|t[3][src[3]])
	}
}
