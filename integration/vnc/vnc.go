// Package vnc is as much of a VNC viewer (RFC 6143) as tests need: raw pixels, the
// cursor's shape, and asking for a new size.
package vnc

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"io"
	"net"
	"time"
)

// Encodings and pseudo-encodings.
const (
	raw                 = 0
	desktopSize         = -223
	richCursor          = -239
	extendedDesktopSize = -308
)

// Viewer is one connection. Its first error sticks.
type Viewer struct {
	// Cursor is the last shape received, with its mask as alpha, or nil.
	Cursor *image.RGBA

	conn      net.Conn
	in        *bufio.Reader
	err       error
	frame     *image.RGBA // with red and blue swapped
	following bool        // Next has asked for the next update already
}

// Dial connects to a server that asks for no password, on a Unix socket.
func Dial(path string) (*Viewer, error) {
	conn, err := net.Dial("unix", path)
	if err != nil {
		return nil, err
	}
	v := &Viewer{conn: conn, in: bufio.NewReaderSize(conn, 256<<10)}
	const securityNone, shared = 1, 1
	v.read(12)
	v.write([]byte("RFB 003.008\n"))
	v.read(int(v.read(1)[0]))
	v.write([]byte{securityNone})
	if v.u32() != 0 {
		v.err = errors.New("the server wants a password")
	}
	v.write([]byte{shared})
	v.frame = image.NewRGBA(image.Rect(0, 0, v.u16(), v.u16()))
	v.read(16)
	v.read(int(v.u32()))
	// 32 bits for a pixel, little-endian, with blue first in memory, so that QEMU converts nothing.
	v.write([]byte{0, 0, 0, 0, 32, 24, 0, 1, 0, 255, 0, 255, 0, 255, 16, 8, 0, 0, 0, 0})
	encodings := []byte{2, 0, 0, 4}
	for _, e := range []int32{raw, desktopSize, richCursor, extendedDesktopSize} {
		encodings = binary.BigEndian.AppendUint32(encodings, uint32(e))
	}
	if v.write(encodings); v.err != nil {
		return nil, errors.Join(v.err, conn.Close())
	}
	return v, nil
}

// Close hangs up.
func (v *Viewer) Close() error { return v.conn.Close() }

func (v *Viewer) write(b []byte) {
	if v.err == nil {
		_, v.err = v.conn.Write(b)
	}
}

func (v *Viewer) read(n int) []byte { return v.readInto(make([]byte, n)) }

func (v *Viewer) readInto(b []byte) []byte {
	if v.err == nil && v.in.Buffered() < len(b) {
		v.err = v.conn.SetDeadline(time.Now().Add(3 * time.Minute))
	}
	if v.err == nil {
		_, v.err = io.ReadFull(v.in, b)
	}
	return b
}

func (v *Viewer) u16() int    { return int(binary.BigEndian.Uint16(v.read(2))) }
func (v *Viewer) u32() uint32 { return binary.BigEndian.Uint32(v.read(4)) }

func appendSize(b []byte, size image.Point) []byte {
	return binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(b, uint16(size.X)), uint16(size.Y))
}

// Resize asks for one screen of a new size, as dragging a viewer's window does.
func (v *Viewer) Resize(size image.Point) error {
	b := append(appendSize([]byte{251, 0}, size), 1, 0)
	b = appendSize(append(b, make([]byte, 8)...), size)
	v.write(append(b, 0, 0, 0, 0))
	return v.err
}

// Frame asks for the whole screen and returns it.
func (v *Viewer) Frame() (*image.RGBA, error) {
	v.request(false)
	v.receive()
	frame := image.NewRGBA(v.frame.Rect)
	copy(frame.Pix, v.frame.Pix)
	return swapRedAndBlue(frame), v.err
}

// Next waits until the screen changes, and returns the XRGB8888 colour of its last
// pixel. Like a real viewer, it asks for the next change as soon as one begins to arrive.
func (v *Viewer) Next() (uint32, error) {
	if !v.following {
		v.following = true
		v.request(false)
	}
	v.receive()
	return binary.LittleEndian.Uint32(v.frame.Pix[len(v.frame.Pix)-4:]) & 0xffffff, v.err
}

// swapRedAndBlue also makes the picture opaque.
func swapRedAndBlue(picture *image.RGBA) *image.RGBA {
	for p := picture.Pix; len(p) >= 4; p = p[4:] {
		p[0], p[2], p[3] = p[2], p[0], 0xff
	}
	return picture
}

// receive reads messages until one has brought pixels.
func (v *Viewer) receive() {
	for drawn := false; !drawn && v.err == nil; {
		switch kind := v.read(1)[0]; kind {
		case 0:
			if v.following {
				v.request(true)
			}
			v.read(1)
			for n := v.u16(); n > 0 && v.err == nil; n-- {
				drawn = v.rectangle() || drawn
			}
		case 2: // the bell
		default:
			v.err = fmt.Errorf("unexpected message %d", kind)
		}
	}
}

func (v *Viewer) request(onlyChanges bool) {
	b := []byte{3, 0, 0, 0, 0, 0}
	if onlyChanges {
		b[1] = 1
	}
	v.write(appendSize(b, v.frame.Rect.Size()))
}

// rectangle reads one rectangle of an update, and reports whether it had pixels.
func (v *Viewer) rectangle() bool {
	at, size := image.Pt(v.u16(), v.u16()), image.Pt(v.u16(), v.u16())
	switch encoding := int32(v.u32()); encoding {
	case raw:
		for y := range size.Y {
			if at.Y+y < v.frame.Rect.Dy() && at.X+size.X <= v.frame.Rect.Dx() {
				v.readInto(v.frame.Pix[v.frame.PixOffset(at.X, at.Y+y):][:4*size.X])
			} else {
				v.read(4 * size.X)
			}
		}
		return true
	case extendedDesktopSize:
		v.read(16 * int(v.read(4)[0]))
		fallthrough
	case desktopSize:
		if size != v.frame.Rect.Size() && size.X > 0 {
			v.frame = image.NewRGBA(image.Rectangle{Max: size})
			v.request(false)
		}
	case richCursor:
		v.Cursor = swapRedAndBlue(&image.RGBA{Pix: v.read(4 * size.X * size.Y), Stride: 4 * size.X, Rect: image.Rectangle{Max: size}})
		for y := range size.Y {
			mask := v.read((size.X + 7) / 8)
			for x := range size.X {
				v.Cursor.Pix[v.Cursor.PixOffset(x, y)+3] = 0xff * (mask[x/8] >> (7 - x%8) & 1)
			}
		}
	default:
		v.err = fmt.Errorf("unexpected encoding %d", encoding)
	}
	return false
}
