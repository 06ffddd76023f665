package device

import (
	"fmt"
	"image"

	"github.com/nereid-gpu/nereid/blob"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/screen/pixel"
	"github.com/nereid-gpu/nereid/renderer"
)

// callKeeper moves r between one of the keeper's surfaces and a stage.
func (d *Device) callKeeper(s surface, r image.Rectangle, stage *stage, toImage bool, done func(error)) {
	l, pixels := d.registerWithOwner(s.resource), stage.memory.Retain()
	l.sendWith(&renderer.Access{
		Seq: l.expectFromKeeper(done), Resource: s.resource.id, ToImage: toImage,
		X: uint32(r.Min.X), Y: uint32(r.Min.Y), Width: uint32(r.Dx()), Height: uint32(r.Dy()), Pixels: pixels.File(),
	}, pixels.Release)
}

// access serves the keeper's read or write of a resource that it was lent.
func (l *link) access(m *renderer.Access) error {
	if l.keeper.accessing {
		return breach("it sent an Access before the last was answered")
	}
	l.keeper.accessing = true
	answer := func(err error) {
		l.keeper.accessing = false
		reply := &renderer.Copied{Seq: m.Seq}
		if err != nil {
			reply.Error = err.Error()
		}
		l.send(reply)
	}
	// The guest may have freed the resource while the message was on its way.
	res := l.d.resources[m.Resource]
	if res == nil || res.kept.owned || res.kept.link != l {
		answer(fmt.Errorf("resource %d is not lent", m.Resource))
		return nil
	}
	s := surface{res, res.layout}
	r, err := s.rect(virtiogpu.Rect{X: m.X, Y: m.Y, Width: m.Width, Height: m.Height})
	if err != nil || r.Empty() {
		answer(err)
		return nil
	}
	if bytesIn(r.Size()) > maxSurface {
		answer(fmt.Errorf("%v pixels are too many to copy", r.Size()))
		return nil
	}
	memory, err := blob.Shared(m.Pixels, bytesIn(r.Size()))
	if err != nil {
		return breach("it sent bad memory for pixels: " + err.Error())
	}
	m.Pixels = nil
	pix, _ := memory.Bytes() // mapped by blob.Shared
	_, order := s.eightBit()
	pixels := &stage{memory, pixel.Packed(pix, r.Dx(), order)}
	done := func(err error) {
		memory.Release()
		if err == nil && m.ToImage && l.d.resources[res.id] == res {
			err = l.d.present(res, r)
		}
		answer(err)
	}
	if m.ToImage {
		l.d.storePixels(s, r, pixels, done)
	} else {
		l.d.loadPixels(pixels, s, r, done)
	}
	return nil
}
