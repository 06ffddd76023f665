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

	// An opaque surface is read once at a time, and later damage gathers meanwhile.
	fetching bool
	damage   image.Rectangle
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
	r, err := s.rect(rect)
	if err != nil {
		return err
	}
	if r.Empty() || bytesIn(r.Size()) > maxSurface {
		return invalid(fmt.Sprintf("an output cannot be %dx%d", r.Dx(), r.Dy()))
	}
	out := &d.scanouts[i]
	if out.surface == s && out.rect == r {
		return nil
	}
	resized := r.Size() != out.rect.Size()
	if resized {
		was, now := frameCost(out.rect), frameCost(r)
		if err := d.chargeRAM(nil, room(now, was)); err != nil {
			return err
		}
		d.refundRAM(nil, room(was, now))
		d.screen.resize(i, r.Size())
	}
	out.surface, out.rect, out.flipped = s, r, true
	if resized { // a new mode starts with the picture, not with black
		_ = d.refresh(i, r) // a flush follows, and reports what is wrong
		out.flipped = true
	}
	return nil
}

// frameCost is the memory behind an output: the newest frame, and the one being sent.
func frameCost(r image.Rectangle) uint64 { return 2 * bytesIn(r.Size()) }

func (d *Device) disable(i int) {
	out := &d.scanouts[i]
	d.refundRAM(nil, frameCost(out.rect))
	*out = scanout{fetching: out.fetching}
	d.screen.resize(i, image.Point{})
}

func (d *Device) flush(_ *request, m virtiogpu.ResourceFlush) error {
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
	return d.present(res, r)
}

// present shows a change to res on each output that it is on.
func (d *Device) present(res *resource, damage image.Rectangle) error {
	shown := false
	for i := range d.scanouts {
		if out := &d.scanouts[i]; out.resource == res && damage.Overlaps(out.rect) {
			if err := d.refresh(i, damage); err != nil {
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

// refresh copies the damage now, since the guest may draw into the resource again
// as soon as it is answered.
func (d *Device) refresh(i int, damage image.Rectangle) error {
	out := &d.scanouts[i]
	damage = damage.Intersect(out.rect)
	passes := d.passesAsDMABuf(out)
	if out.flipped || d.screen.showsDMABuf(i) != passes {
		damage, out.flipped = out.rect, false
	}
	switch {
	case out.resource.opaque():
		out.damage = out.damage.Union(damage)
		d.fetchFrame(i)
		return nil
	case passes:
		d.screen.drawDMABuf(i, out.resource.host.Memory, out.layout, out.rect, damage.Sub(out.rect.Min))
		return nil
	}
	return d.screen.draw(i, damage.Sub(out.rect.Min), func(dst pixel.Plane) error { return d.readPixels(dst, out.surface, damage) })
}

// passesAsDMABuf is false for a picture that does not start with the buffer's first
// byte. The display socket has no offset, and QEMU 11.1 ignores the rectangle's origin.
func (d *Device) passesAsDMABuf(out *scanout) bool {
	host := out.resource.host
	return d.cfg.DMABuf && host != nil && host.kind == renderer.MemoryDMABuf &&
		out.offset == 0 && out.rect.Min == image.Point{} && d.screen.takesDMABuf()
}

// fetchFrame brings an output's damage from the GPU. No command waits for it.
func (d *Device) fetchFrame(i int) {
	out := &d.scanouts[i]
	if out.fetching || out.resource == nil {
		return
	}
	damage, rect, res := out.damage.Intersect(out.rect), out.rect, out.resource
	out.damage = image.Rectangle{}
	if damage.Empty() || !res.opaque() {
		return
	}
	out.fetching = true
	d.fetch(out.surface, damage, func(src pixel.Plane, err error) {
		out.fetching = false
		// A frame that was overtaken by one still on the GPU is the best there is.
		if err == nil && out.rect == rect && out.resource.opaque() {
			err = d.screen.draw(i, damage.Sub(rect.Min), func(dst pixel.Plane) error {
				pixel.Copy(dst, src, damage.Size())
				return nil
			})
		}
		if err != nil && out.resource != nil {
			out.flipped = true
			d.log.Warn("cannot read the frame from the GPU", "output", i, "resource", res.id, "error", err)
		}
		d.fetchFrame(i)
	})
}
