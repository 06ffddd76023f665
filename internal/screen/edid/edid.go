// Package edid describes a virtual monitor to the guest, as an EDID 1.4 block
// followed by DisplayID 1.3 timings where a mode is too large for that block.
package edid

import (
	"encoding/binary"
	"image"
)

// Options says what the monitor can show.
type Options struct {
	// Width and Height are the preferred mode. The default is 1280 by 800.
	Width, Height int
	// RefreshRate is in Hz, up to 240. The default is 60.
	RefreshRate int
	// MaxPixels, unless 0, bounds every mode. A larger preferred mode is scaled down.
	MaxPixels int
	// Serial tells the monitors of one guest apart.
	Serial uint32
}

const (
	blockSize = 128
	year      = 2024 // of manufacture
	// Smaller modes have pixel clocks that readers take for garbage.
	minWidth, minHeight = 640, 400
	maxSide             = 16384
)

// Generate returns the monitor's EDID: 128 or 256 bytes. The Windows driver reads
// no more than that.
func Generate(o Options) []byte {
	o = o.normal()
	preferred := newTiming(image.Pt(o.Width, o.Height), o.RefreshRate)
	first := preferred
	if !first.fitsBase() {
		first = newTiming(image.Pt(1920, 1080), o.RefreshRate)
		if !o.allows(first.size) {
			first = newTiming(image.Pt(minWidth, minHeight), 60)
		}
	}

	b := make([]byte, blockSize, 2*blockSize)
	describeMonitor(b, o, preferred.size)
	listModes(b, o)
	first.putDetailed(b[54:], millimetres(preferred.size))
	b[108+3] = 0xfc // the product's name
	copy(b[108+5:], "Nereid\n      ")
	// Two more detailed timings, and the rest in the extension.
	others := otherTimings(o, preferred, first)
	for _, slot := range [][]byte{b[72:90], b[90:108]} {
		if len(others) > 0 && others[0].fitsBase() {
			others[0].putDetailed(slot, millimetres(preferred.size))
			others = others[1:]
		} else {
			slot[3] = 0x10 // unused
		}
	}
	if first != preferred {
		b[24] &^= 2 // the first timing is not the native one
	}
	if first != preferred || len(others) > 0 {
		b[126] = 1
		b = append(b, displayID(b, append([]timing{preferred}, others...))...)
	}
	seal(b[:blockSize])
	return b
}

func (o Options) normal() Options {
	if o.Width <= 0 || o.Height <= 0 {
		o.Width, o.Height = 1280, 800
	}
	if o.RefreshRate <= 0 {
		o.RefreshRate = 60
	}
	o.RefreshRate = min(o.RefreshRate, 240)
	o.Width, o.Height = min(max(o.Width, minWidth), maxSide), min(max(o.Height, minHeight), maxSide)
	for w, h := o.Width, o.Height; !o.allows(image.Pt(o.Width, o.Height)) && o.Width > minWidth; {
		o.Width = max((o.Width-1)&^7, minWidth)
		o.Height = max(o.Width*h/w, minHeight)
	}
	return o
}

func (o Options) allows(size image.Point) bool {
	return o.MaxPixels == 0 || size.X*size.Y <= o.MaxPixels
}

// millimetres gives a mode the size that it has at 96 dpi, so that guests do not
// scale it, within what the size fields can hold.
func millimetres(size image.Point) image.Point {
	mm := size.Mul(254).Div(960)
	if longest := max(mm.X, mm.Y); longest > 2550 {
		mm = mm.Mul(2550).Div(longest)
	}
	return image.Pt(max(mm.X, 100), max(mm.Y, 100))
}

func describeMonitor(b []byte, o Options, size image.Point) {
	copy(b, "\x00\xff\xff\xff\xff\xff\xff\x00")
	binary.BigEndian.PutUint16(b[8:], ('N'-'@')<<10|('R'-'@')<<5|('D'-'@'))
	binary.LittleEndian.PutUint16(b[10:], 1) // product
	binary.LittleEndian.PutUint32(b[12:], o.Serial)
	b[17] = year - 1990
	b[18], b[19] = 1, 4
	b[20] = 0xa5 // digital, 8 bits for each colour, DisplayPort
	mm := millimetres(size)
	b[21], b[22] = byte((mm.X+5)/10), byte((mm.Y+5)/10)
	b[23] = 220 - 100 // gamma 2.2
	b[24] = 4 | 2     // sRGB, and the first timing is the native one
	// Red, green, blue and white of sRGB, as x and y in 1024ths.
	for i, v := range [8]uint16{655, 338, 307, 614, 154, 61, 320, 337} {
		b[25+i/4] |= byte(v&3) << (6 - 2*(i%4))
		b[27+i] = byte(v >> 2)
	}
}

// listModes fills in the established and standard timings, all at 60 Hz.
func listModes(b []byte, o Options) {
	for _, m := range []struct {
		size  image.Point
		index int
		bit   byte
	}{{image.Pt(640, 480), 35, 0x20}, {image.Pt(800, 600), 35, 0x01}, {image.Pt(1024, 768), 36, 0x08}} {
		if o.allows(m.size) {
			b[m.index] |= m.bit
		}
	}
	const ratio16to10, ratio4to3, ratio5to4, ratio16to9 = 0 << 6, 1 << 6, 2 << 6, 3 << 6
	for i, m := range [8]struct {
		size  image.Point
		ratio byte
	}{
		{image.Pt(1280, 720), ratio16to9}, {image.Pt(1280, 800), ratio16to10}, {image.Pt(1280, 1024), ratio5to4},
		{image.Pt(1440, 900), ratio16to10}, {image.Pt(1600, 1200), ratio4to3}, {image.Pt(1680, 1050), ratio16to10},
		{image.Pt(1920, 1080), ratio16to9}, {image.Pt(1920, 1200), ratio16to10},
	} {
		b[38+2*i], b[39+2*i] = 1, 1 // unused
		if o.allows(m.size) {
			b[38+2*i], b[39+2*i] = byte(m.size.X/8-31), m.ratio
		}
	}
}

// otherTimings returns the modes, smallest first, that standard timings cannot express.
func otherTimings(o Options, preferred, first timing) []timing {
	sizes := []image.Point{{2560, 1440}, {2560, 1600}, {3440, 1440}, {3840, 2160}}
	if o.RefreshRate != 60 {
		sizes = []image.Point{{1920, 1080}, {2560, 1440}, {3840, 2160}}
	}
	var timings []timing
	for _, size := range sizes {
		if t := newTiming(size, o.RefreshRate); o.allows(size) && t != preferred && t != first {
			timings = append(timings, t)
		}
	}
	return timings
}

// displayID returns an extension to base with up to three timings, of which the
// first is preferred.
func displayID(base []byte, timings []timing) []byte {
	const extensionTag, version, monitor = 0x70, 0x13, 3
	const productID, parameters, typeITimings, displayInterface = 0x00, 0x01, 0x03, 0x0f
	b := append(make([]byte, 0, blockSize), extensionTag, version, 0, monitor, 0)
	b = append(b, productID, 0, 12, 'N', 'R', 'D')
	b = append(b, base[10:16]...) // product and serial number
	b = append(b, 0, year-2000, 0)
	size := timings[0].size
	mm := millimetres(size)
	b = append(b, parameters, 0, 12)
	for _, v := range [...]int{10 * mm.X, 10 * mm.Y, size.X, size.Y} {
		b = binary.LittleEndian.AppendUint16(b, uint16(v))
	}
	aspect := min(100*max(size.X, size.Y)/min(size.X, size.Y)-100, 255)
	b = append(b, 0, base[23], byte(aspect), 0x77)                             // gamma, and 8 bits for each colour
	b = append(b, displayInterface, 0, 10, 0xa4, 0x12, 2, 0, 0, 0, 0, 0, 0, 0) // DisplayPort 1.2, RGB
	b = append(b, typeITimings, 0, byte(typeISize*len(timings)))
	for i, t := range timings {
		b = t.appendTypeI(b, i == 0)
	}
	b[2] = byte(len(b) - 5)
	b = append(b, 0)
	seal(b[1:])
	b = b[:blockSize]
	seal(b)
	return b
}

// seal sets the last byte of b so that all of them add up to 0.
func seal(b []byte) {
	var sum byte
	for _, v := range b[:len(b)-1] {
		sum += v
	}
	b[len(b)-1] = -sum
}
