package pixel_test

import (
	"bytes"
	"encoding/binary"
	"image"
	"testing"

	"github.com/nereid-gpu/nereid/internal/screen/pixel"
)

var orders = map[string]pixel.Order{
	"BGRA": pixel.BGRA, "ARGB": pixel.ARGB, "RGBA": pixel.RGBA, "ABGR": pixel.ABGR, "10-bit": pixel.RGB10A2,
	"FP16": pixel.RGBAHalf, "565": pixel.BGR565, "5551": pixel.BGR5A1, "4444": pixel.BGRA4,
}

// converted converts three copies of a pixel, since some loops take two at a time.
func converted(t *testing.T, value uint64, from, to pixel.Order) uint64 {
	t.Helper()
	src, dst := bytes.Repeat(binary.LittleEndian.AppendUint64(nil, value)[:from.Size()], 3), make([]byte, 3*to.Size())
	pixel.Copy(pixel.Packed(dst, 3, to), pixel.Packed(src, 3, from), image.Pt(3, 1))
	if !bytes.Equal(dst, bytes.Repeat(dst[:to.Size()], 3)) {
		t.Fatalf("equal pixels became %x", dst)
	}
	return binary.LittleEndian.Uint64(append(dst[:to.Size()], make([]byte, 8)...))
}

// The values follow from the definitions of the DXGI formats and of sRGB.
func TestKnownColours(t *testing.T) {
	for name, c := range map[string]struct {
		order    pixel.Order
		value    uint64
		argb     uint64
		bothWays bool
	}{
		"10-bit orange":          {pixel.RGB10A2, 1023 | 204<<10 | 3<<30, 0xff_ff_33_00, true},
		"10-bit blue, 1/3 alpha": {pixel.RGB10A2, 514<<20 | 1<<30, 0x55_00_00_80, true},
		"FP16 1, 0.2, 0, 1":      {pixel.RGBAHalf, 0x3c00_0000_3266_3c00, 0xff_ff_7c_00, false},
		"FP16 0, 0, 0.5, 0.25":   {pixel.RGBAHalf, 0x3400_3800_0000_0000, 0x40_00_00_bc, false},
		"FP16 in sRGB's toe":     {pixel.RGBAHalf, 0x1800, 0x00_06_00_00, false}, // 2^-9
		"FP16 yellow":            {pixel.RGBAHalf, 0x3c00_0000_3c00_3c00, 0xff_ff_ff_00, true},
		"FP16 4, -1, NaN, +Inf":  {pixel.RGBAHalf, 0x7c00_7e00_bc00_4400, 0xff_ff_00_00, false},
		"565":                    {pixel.BGR565, 31<<11 | 13<<5 | 1, 0xff_ff_35_08, true},
		"5551":                   {pixel.BGR5A1, 1<<15 | 31<<10 | 6<<5 | 16, 0xff_ff_31_84, true},
		"5551, clear":            {pixel.BGR5A1, 31, 0x00_00_00_ff, true},
		"4444":                   {pixel.BGRA4, 0x8f31, 0x88_ff_33_11, true},
	} {
		if got := converted(t, c.value, c.order, pixel.BGRA); got != c.argb {
			t.Errorf("%s decodes as %08x, want %08x", name, got, c.argb)
		}
		if got := converted(t, c.argb, pixel.BGRA, c.order); c.bothWays && got != c.value {
			t.Errorf("%s encodes as %x, want %x", name, got, c.value)
		}
	}
}

func TestWideFormatsHoldEveryByte(t *testing.T) {
	for _, order := range []pixel.Order{pixel.RGB10A2, pixel.RGBAHalf} {
		for c := range uint64(256) {
			argb := 0xff<<24 | c<<16 | (255-c)<<8 | c ^ 0x5a
			if got := converted(t, converted(t, argb, pixel.BGRA, order), order, pixel.BGRA); got != argb {
				t.Errorf("%08x came back from order %d as %08x", argb, order, got)
			}
		}
	}
}

// Every format holds the eight corners of the colour cube exactly.
func TestRectanglesBetweenAllFormats(t *testing.T) {
	size, at := image.Pt(301, 3), image.Pt(2, 1)
	want := make([]byte, pixel.BGRA.Bytes(size))
	for i := range want {
		if i%4 == 3 || i/4%7>>(i%4)&1 != 0 {
			want[i] = 0xff
		}
	}
	inside := func(order pixel.Order) pixel.Plane {
		return pixel.Packed(make([]byte, order.Bytes(size.Add(at))), size.X+at.X, order).At(at)
	}
	for fromName, from := range orders {
		for toName, to := range orders {
			src, dst, got := inside(from), inside(to), make([]byte, len(want))
			pixel.Copy(src, pixel.Packed(want, size.X, pixel.BGRA), size)
			pixel.Copy(dst, src, size)
			pixel.Copy(pixel.Packed(got, size.X, pixel.BGRA), dst, size)
			if !bytes.Equal(got, want) {
				t.Errorf("%s to %s changes colours", fromName, toName)
			}
		}
	}
}

// BenchmarkShow1080p converts a frame for the viewer. BGRA, a plain copy, is the baseline.
func BenchmarkShow1080p(b *testing.B) {
	size := image.Pt(1920, 1080)
	for name, order := range orders {
		b.Run(name, func(b *testing.B) {
			shown, src := pixel.Packed(make([]byte, pixel.BGRA.Bytes(size)), size.X, pixel.BGRA), pixel.Packed(make([]byte, order.Bytes(size)), size.X, order)
			for i := range shown.Pix {
				shown.Pix[i] = byte(i * i >> 7)
			}
			pixel.Copy(src, shown, size)
			for b.Loop() {
				pixel.Copy(shown, src, size)
			}
		})
	}
}
