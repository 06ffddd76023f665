package device

import (
	"errors"
	"fmt"
	"image"

	"github.com/nereid-gpu/nereid/internal/pixel"
	"github.com/nereid-gpu/nereid/internal/virtiogpu"
)

var cursorRect = image.Rect(0, 0, virtiogpu.CursorSize, virtiogpu.CursorSize)

func (d *Device) cursor(r *request) error {
	switch r.header.Type {
	case virtiogpu.CmdUpdateCursor:
		return call(r, d.updateCursor)
	case virtiogpu.CmdMoveCursor:
		return call(r, d.moveCursor)
	}
	return errors.New("not a command of the cursor queue")
}

// cursorPosition is signed: a cursor may hang over the top or the left edge.
func cursorPosition(m virtiogpu.UpdateCursor) image.Point {
	return image.Pt(int(int32(m.X)), int(int32(m.Y)))
}

func (d *Device) moveCursor(_ *request, m virtiogpu.UpdateCursor) error {
	i, err := d.output(m.ScanoutID)
	if err == nil {
		d.screen.moveCursor(i, cursorPosition(m))
	}
	return err
}

func (d *Device) updateCursor(_ *request, m virtiogpu.UpdateCursor) error {
	i, err := d.output(m.ScanoutID)
	if err != nil {
		return err
	}
	if m.ResourceID == 0 {
		d.cursors[i] = 0
		d.screen.shapeCursor(i, nil, image.Point{})
		return nil
	}
	s, err := d.cursorSurface(m.ResourceID)
	if err != nil {
		return err
	}
	if m.HotX >= virtiogpu.CursorSize || m.HotY >= virtiogpu.CursorSize {
		return invalid(fmt.Sprintf("hot spot (%d,%d) is outside the cursor", m.HotX, m.HotY))
	}
	hot, serial := image.Pt(int(m.HotX), int(m.HotY)), d.nextSerial()
	shape := pixel.Packed(make([]byte, bytesIn(cursorRect.Size())), virtiogpu.CursorSize, pixel.BGRA)
	if !s.resource.opaque() {
		if err := d.readPixels(shape, s, cursorRect); err != nil {
			return err
		}
	}
	d.cursors[i] = serial
	d.screen.moveCursor(i, cursorPosition(m))
	if !s.resource.opaque() {
		d.screen.shapeCursor(i, shape.Pix, hot)
		return nil
	}
	d.fetch(s, cursorRect, func(src pixel.Plane, err error) {
		if err == nil && d.cursors[i] == serial {
			pixel.Copy(shape, src, cursorRect.Size())
			d.screen.shapeCursor(i, shape.Pix, hot)
		}
	})
	return nil
}

func (d *Device) cursorSurface(id uint32) (surface, error) {
	res, err := d.resource(id)
	if err != nil {
		return surface{}, err
	}
	if res.layout.format == 0 && !res.opaque() { // the command is all that describes such a blob
		const side = virtiogpu.CursorSize
		return res.describe(layout{width: side, height: side, format: virtiogpu.FormatB8G8R8A8, stride: side * pixel.Size})
	}
	s, err := res.surface()
	if err == nil && (s.width != virtiogpu.CursorSize || s.height != virtiogpu.CursorSize) {
		err = invalid(fmt.Sprintf("a cursor is %dx%[1]d, not %dx%d", virtiogpu.CursorSize, s.width, s.height))
	}
	return s, err
}
