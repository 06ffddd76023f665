package device

import (
	"errors"
	"fmt"
	"image"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/screen/pixel"
)

var cursorRect = image.Rect(0, 0, virtiogpu.CursorSize, virtiogpu.CursorSize)

// A cursorSource is where an output's cursor gets its next shape. An opaque
// surface is read once at a time, so that a flood of updates holds nothing.
type cursorSource struct {
	wanted   surface // to be read; its resource is nil if there is none
	hot      image.Point
	changes  uint64
	fetching bool
}

func (c *cursorSource) change(wanted surface, hot image.Point) {
	c.wanted, c.hot = wanted, hot
	c.changes++
}

func newCursorShape() pixel.Plane {
	return pixel.Packed(make([]byte, bytesIn(cursorRect.Size())), virtiogpu.CursorSize, pixel.BGRA)
}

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

// clampHotSpot moves a coordinate into the cursor. Linux passes on any signed
// value that a program gives, but viewers take only a hot spot inside the shape.
func clampHotSpot(v uint32) int { return min(max(int(int32(v)), 0), virtiogpu.CursorSize-1) }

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
		d.cursors[i].change(surface{}, image.Point{})
		d.screen.shapeCursor(i, nil, image.Point{})
		return nil
	}
	s, err := d.cursorSurface(m.ResourceID)
	if err != nil {
		return err
	}
	hot := image.Pt(clampHotSpot(m.HotX), clampHotSpot(m.HotY))
	if s.resource.opaque() {
		d.cursors[i].change(s, hot)
		d.screen.moveCursor(i, cursorPosition(m))
		d.fetchCursor(i)
		return nil
	}
	shape := newCursorShape()
	if err := d.readPixels(shape, s, cursorRect); err != nil {
		return err
	}
	d.cursors[i].change(surface{}, hot)
	d.screen.moveCursor(i, cursorPosition(m))
	d.screen.shapeCursor(i, shape.Pix, hot)
	return nil
}

// fetchCursor brings the wanted shape from the GPU. No command waits for it.
func (d *Device) fetchCursor(i int) {
	c := &d.cursors[i]
	s, changes := c.wanted, c.changes
	if c.fetching || s.resource == nil {
		return
	}
	c.wanted = surface{}
	if d.resources[s.resource.id] != s.resource { // freed while it waited
		return
	}
	c.fetching = true
	d.fetch(s, cursorRect, func(src pixel.Plane, err error) {
		c.fetching = false
		if err == nil && c.changes == changes {
			shape := newCursorShape()
			pixel.Copy(shape, src, cursorRect.Size())
			d.screen.shapeCursor(i, shape.Pix, c.hot)
		}
		d.fetchCursor(i)
	})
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
