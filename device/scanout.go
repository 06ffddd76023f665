package device

import (
	"fmt"
	"image"
	"math"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/screen/pixel"
	"github.com/nereid-gpu/nereid/renderer"
)

// minBlobScanout is the smallest side that Windows expects a blob scan-out to take.
const minBlobScanout = 16

// A scanout is what the guest has put on an output.
type scanout struct {
	surface                 // its resource is nil while the output is off
	rect    image.Rectangle // the part that is shown
	flipped bool            // the output still shows what was there before
	fetch   frameFetch      // for an opaque surface
}

func (d *Device) output(id uint32) (int, error) {
	if uint64(id) >= uint64(len(d.scanouts)) {
		return 0, refuse(virtiogpu.ErrInvalidScanoutID, fmt.Sprintf("there is no output %d; --outputs is %d", id, len(d.scanouts)))
	}
	return int(id), nil
}

// scanoutTarget resolves a command's ids. It returns no resource if the command
// turns the output off, which it then has done.
func (d *Device) scanoutTarget(scanoutID, resourceID uint32) (int, *resource, error) {
	i, err := d.output(scanoutID)
	if err != nil {
		return 0, nil, err
	}
	if resourceID == 0 {
		d.disable(i)
		return i, nil, nil
	}
	res, err := d.resource(resourceID)
	return i, res, err
}

func (d *Device) setScanout(_ *request, m virtiogpu.SetScanout) error {
	i, res, err := d.scanoutTarget(m.ScanoutID, m.ResourceID)
	if res == nil {
		return err
	}
	s, err := res.surface()
	if err != nil {
		return err
	}
	return d.show(i, s, m.Rect)
}

func (d *Device) setScanoutBlob(_ *request, m virtiogpu.SetScanoutBlob) error {
	i, res, err := d.scanoutTarget(m.ScanoutID, m.ResourceID)
	if res == nil {
		return err
	}
	if !res.isBlob() {
		return invalid(fmt.Sprintf("resource %d is not a blob", res.id))
	}
	if m.Rect.Width < minBlobScanout || m.Rect.Height < minBlobScanout {
		return invalid(fmt.Sprintf("%dx%d is under %dx%[3]d", m.Rect.Width, m.Rect.Height, minBlobScanout))
	}
	var s surface
	if res.opaque() {
		s, err = res.surface()
	} else {
		s, err = res.describe(layout{width: m.Width, height: m.Height, format: m.Format, stride: m.Strides[0], offset: uint64(m.Offsets[0])})
	}
	if err != nil {
		return err
	}
	return d.show(i, s, m.Rect)
}

func (d *Device) show(i int, s surface, rect virtiogpu.Rect) error {
	resized, err := d.place(i, s, rect)
	if out := &d.scanouts[i]; resized { // a new mode starts with the picture, not with black
		_ = d.refresh(i, out.rect, nil) // a flush follows, and reports what is wrong
		out.flipped = true
	}
	return err
}

// place puts a surface on an output, which is black afterwards if it was resized.
func (d *Device) place(i int, s surface, rect virtiogpu.Rect) (resized bool, err error) {
	r, err := s.rect(rect)
	if err != nil {
		return false, err
	}
	if r.Empty() || bytesIn(r.Size()) > maxSurface {
		return false, invalid(fmt.Sprintf("an output cannot be %dx%d", r.Dx(), r.Dy()))
	}
	out := &d.scanouts[i]
	if out.surface == s && out.rect == r {
		return false, nil
	}
	if resized = r.Size() != out.rect.Size(); resized {
		was, now := frameCost(out.rect.Size()), frameCost(r.Size())
		if err := d.chargeRAM(nil, room(now, was)); err != nil {
			return false, err
		}
		d.refundRAM(nil, room(was, now))
	}
	d.cancelFetch(out)
	out.surface, out.rect, out.flipped = s, r, true
	if resized {
		if err := d.screen.resize(i, r.Size()); err != nil {
			d.disable(i)
			return false, err
		}
	}
	return resized, nil
}

func (d *Device) disable(i int) {
	out := &d.scanouts[i]
	d.refundRAM(nil, frameCost(out.rect.Size()))
	d.cancelFetch(out)
	*out = scanout{fetch: out.fetch}
	_ = d.screen.resize(i, image.Point{}) // only a new frame can fail
}

func (d *Device) flush(req *request, m virtiogpu.ResourceFlush) error {
	res, err := d.resource(m.ResourceID)
	if err != nil {
		return err
	}
	bounds := res.layout
	if res.isBlob() { // each output may see it differently
		bounds = layout{width: math.MaxInt32, height: math.MaxInt32}
	}
	r, err := bounds.rect(m.Rect)
	if err != nil {
		return err
	}
	if !res.opaque() {
		return d.present(res, r)
	}
	f := &heldFlush{reply: d.hold(req), waits: 1}
	d.endWait(f, d.presentFlush(res, r, f))
	return nil
}

// present shows a change to res on each output that it is on.
func (d *Device) present(res *resource, damage image.Rectangle) error {
	return d.presentFlush(res, damage, nil)
}

// presentFlush is present, and has f, unless it is nil, wait until an opaque resource has been read.
func (d *Device) presentFlush(res *resource, damage image.Rectangle, f *heldFlush) error {
	shown := false
	for i := range d.scanouts {
		if out := &d.scanouts[i]; out.resource == res && damage.Overlaps(out.rect) {
			if err := d.refresh(i, damage, f); err != nil {
				return err
			}
			shown = true
		}
	}
	if shown {
		d.stats.Frames++
		if res.creator != nil {
			res.creator.frames++
		}
	}
	return nil
}

// refresh copies the damage before the guest is answered, since it may then draw
// into the resource again.
func (d *Device) refresh(i int, damage image.Rectangle, f *heldFlush) error {
	out := &d.scanouts[i]
	damage = damage.Intersect(out.rect)
	passes := d.passesAsDMABuf(out)
	if out.flipped || d.screen.showsDMABuf(i) != passes {
		damage, out.flipped = out.rect, false
	}
	switch {
	case out.resource.opaque():
		d.queueFetch(i, damage, f)
		return nil
	case passes:
		d.screen.drawDMABuf(i, out.resource.host.Memory, out.layout, out.rect, damage.Sub(out.rect.Min))
		return nil
	}
	return d.screen.draw(i, damage.Sub(out.rect.Min), func(dst pixel.Plane) error {
		return d.lendDuring(func() error { return d.readPixels(dst, out.surface, damage) }, out.resource.key())
	})
}

// passesAsDMABuf is false for a picture that does not start with the buffer's first
// byte. The display socket has no offset, and QEMU 11.1 ignores the rectangle's origin.
func (d *Device) passesAsDMABuf(out *scanout) bool {
	host := out.resource.host
	return d.cfg.DMABuf && host != nil && host.kind == renderer.MemoryDMABuf && out.order().EightBit() &&
		out.offset == 0 && out.rect.Min == image.Point{} && d.screen.takesDMABuf()
}
