package device

import (
	"image"
	"slices"

	"github.com/nereid-gpu/nereid/internal/screen/pixel"
)

// fetchRetries is how often the picture is read again after a failure. Guests
// ignore a flush's error, and a still screen would keep its old picture.
const fetchRetries = 2

// A frameFetch reads an output's opaque surface from the GPU, one read at a time.
// Later damage gathers meanwhile, so a guest that flips faster than the GPU can
// be read loses frames. No command waits for a read but the flushes that it serves.
type frameFetch struct {
	busy    bool
	damage  image.Rectangle // for the next read
	flushes []flushPart     // that wait for the next read
	retries int             // left
}

// A heldFlush is answered once each output has read its frame, or will never read it.
type heldFlush struct {
	reply *pending
	waits int
	err   error
}

// A flushPart is a flush's damage on one output.
type flushPart struct {
	flush  *heldFlush
	damage image.Rectangle
}

func (d *Device) endWait(f *heldFlush, err error) {
	if err != nil {
		f.err = err
	}
	if f.waits--; f.waits == 0 {
		d.releaseReply(f.reply, f.err)
	}
}

func (d *Device) endWaits(parts []flushPart, err error) {
	for _, part := range parts {
		d.endWait(part.flush, err)
	}
}

// cancelFetch drops the frame that an output has not begun to read, because something else takes its place.
func (d *Device) cancelFetch(out *scanout) {
	overtaken := out.fetch.flushes
	out.fetch = frameFetch{busy: out.fetch.busy}
	d.endWaits(overtaken, nil)
}

// queueFetch has the damage read, and f, unless it is nil, wait for that.
func (d *Device) queueFetch(i int, damage image.Rectangle, f *heldFlush) {
	next := &d.scanouts[i].fetch
	next.damage, next.retries = next.damage.Union(damage), fetchRetries
	if f != nil {
		next.flushes = slices.DeleteFunc(next.flushes, func(earlier flushPart) bool {
			overtaken := earlier.damage.In(damage)
			if overtaken {
				d.endWait(earlier.flush, nil)
			}
			return overtaken
		})
		f.waits++
		next.flushes = append(next.flushes, flushPart{f, damage})
	}
	d.startFetch(i)
}

func (d *Device) startFetch(i int) {
	out := &d.scanouts[i]
	damage, flushes, from, rect := out.fetch.damage, out.fetch.flushes, out.surface, out.rect
	if out.fetch.busy || damage.Empty() {
		return
	}
	out.fetch = frameFetch{busy: true, retries: out.fetch.retries}
	d.fetch(from, damage, func(src pixel.Plane, err error) {
		out.fetch.busy = false
		// A frame that was overtaken by one still on the GPU is the best there is.
		if err == nil && out.rect == rect && out.resource.opaque() {
			err = d.screen.draw(i, damage.Sub(rect.Min), func(dst pixel.Plane) error {
				pixel.Copy(dst, src, damage.Size())
				return nil
			})
		}
		if err != nil && out.surface == from && out.rect == rect {
			out.flipped = true
			if out.fetch.retries--; out.fetch.retries >= 0 {
				out.fetch.damage = out.fetch.damage.Union(damage)
			} else {
				d.log.Warn("cannot read the frame from the GPU", "output", i, "resource", from.resource.id, "error", err)
			}
		}
		if out.resource == nil { // a reset ends the copier, and nobody waits for this frame
			err = nil
		}
		d.endWaits(flushes, err)
		d.startFetch(i)
	})
}
