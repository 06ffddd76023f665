// Package spice is as much of a SPICE client as tests need: the first display's raw
// bitmaps, and its dma-bufs. It trusts the server, which must be on a Unix socket,
// compress no images, and ask for no password.
package spice

import (
	"errors"
	"fmt"
	"image"
	"os"
	"sync"

	"github.com/nereid-gpu/nereid/internal/screen/pixel"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Kinds of channel.
const mainChannel, displayChannel = 1, 2

// Messages of the main and the display channel.
const (
	mainInit      = 103
	drawCopy      = 304
	surfaceCreate = 314
	glScanout     = 320
	glDraw        = 321

	displayInit = 101
	glDrawDone  = 104
)

// Viewer is one session.
type Viewer struct {
	// DMABufs counts the frames that came as dma-bufs.
	DMABufs int

	main, display *channel
	answering     sync.WaitGroup
	size          image.Point
	screen        pixel.Plane
	dmabuf        *os.File
	dmabufStride  int
}

// Dial connects to a server.
func Dial(path string) (*Viewer, error) {
	const takesDMABufs = 1 << 7
	main, err := link(path, 0, mainChannel, 0)
	if err != nil {
		return nil, err
	}
	v := &Viewer{main: main}
	var kind uint16
	var body []byte
	for err == nil && kind != mainInit {
		kind, body, err = main.receive()
	}
	if err != nil {
		return nil, errors.Join(err, v.Close())
	}
	session := le.Uint32(body)
	v.answering.Go(func() {
		for err := error(nil); err == nil; {
			_, _, err = main.receive()
		}
	})
	if v.display, err = link(path, session, displayChannel, takesDMABufs); err == nil {
		err = v.display.send(displayInit, make([]byte, 14)) // with no caches
	}
	if err != nil {
		return nil, errors.Join(err, v.Close())
	}
	return v, nil
}

// Close hangs up. It makes a call of Next on another goroutine fail.
func (v *Viewer) Close() error {
	err := v.main.conn.Close()
	if v.display != nil {
		err = errors.Join(err, v.display.conn.Close())
	}
	v.answering.Wait()
	return err
}

// Frame returns a copy of what has been drawn so far.
func (v *Viewer) Frame() *image.RGBA {
	frame := image.NewRGBA(image.Rectangle{Max: v.size})
	pixel.Copy(pixel.Packed(frame.Pix, v.size.X, pixel.RGBA), v.screen, v.size)
	for i := 3; i < len(frame.Pix); i += pixel.Size {
		frame.Pix[i] = 0xff
	}
	return frame
}

// Next waits until something is drawn, and returns the XRGB8888 colour of the screen's last pixel.
func (v *Viewer) Next() (uint32, error) {
	for drawn := false; !drawn; {
		kind, body, err := v.display.receive()
		switch {
		case err != nil:
		case kind == surfaceCreate:
			v.resize(body[4:])
		case kind == glScanout:
			err = v.takeDMABuf(body)
		case kind == drawCopy:
			drawn, err = true, v.drawBitmap(body)
		case kind == glDraw:
			drawn, err = true, errors.Join(v.drawDMABuf(), v.display.send(glDrawDone, nil))
		}
		if err != nil {
			unixfd.Close(v.dmabuf)
			return 0, err
		}
	}
	return le.Uint32(v.screen.Pix[len(v.screen.Pix)-pixel.Size:]) & 0xffffff, nil
}

func number(b []byte, word int) int { return int(int32(le.Uint32(b[4*word:]))) }

// resize takes the width and height that b starts with.
func (v *Viewer) resize(b []byte) {
	if size := image.Pt(number(b, 0), number(b, 1)); size != v.size {
		v.size, v.screen = size, pixel.Packed(make([]byte, pixel.BGRA.Bytes(size)), size.X, pixel.BGRA)
	}
}

func rectangle(b []byte) image.Rectangle {
	return image.Rect(number(b, 1), number(b, 0), number(b, 3), number(b, 2))
}

func (v *Viewer) drawBitmap(body []byte) error {
	const clipAt, bitmap, topDown = 20, 0, 4
	to, rest := rectangle(body[4:]), body[clipAt+1:]
	if body[clipAt] != 0 { // what the clip leaves out, a later message covers
		rest = rest[4+16*number(rest, 0):]
	}
	from, img := rectangle(rest[4:]), body[number(rest, 0):]
	if img[8] != bitmap {
		return fmt.Errorf("an image has type %d", img[8])
	}
	flags, height, stride, data := img[19], number(img[20:], 1), number(img[20:], 2), img[36:]
	for y := range to.Dy() {
		row := from.Min.Y + y
		if flags&topDown == 0 {
			row = height - 1 - row
		}
		copy(v.screen.At(to.Min).Row(y, to.Dx()), data[row*stride+pixel.Size*from.Min.X:])
	}
	return nil
}

// takeDMABuf reads the descriptor, which follows its message with one byte.
func (v *Viewer) takeDMABuf(body []byte) error {
	_, files, err := unixfd.Read(v.display.conn, make([]byte, 1), 1)
	if err != nil || len(files) != 1 {
		return errors.Join(errors.New("a scan-out came with no descriptor"), err)
	}
	unixfd.Close(v.dmabuf)
	v.resize(body)
	v.dmabuf, v.dmabufStride = files[0], number(body, 2)
	return nil
}

// drawDMABuf takes the dma-buf to be linear.
func (v *Viewer) drawDMABuf() error {
	mapped, err := unixfd.Map(v.dmabuf, 0, uint64(v.dmabufStride*v.size.Y))
	if err != nil {
		return err
	}
	defer unixfd.Unmap(mapped)
	pixel.Copy(v.screen, pixel.Plane{Pix: mapped, Stride: v.dmabufStride}, v.size)
	v.DMABufs++
	return nil
}
