package device

import (
	"fmt"
	"image"
	"time"

	"github.com/nereid-gpu/nereid/blob"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/screen/pixel"
	"github.com/nereid-gpu/nereid/internal/sys/awake"
	"github.com/nereid-gpu/nereid/renderer"
)

// A pluginCall is a message that waits for its answer.
type pluginCall struct {
	done     func(error)
	deadline *awake.Timer
}

// expect arranges for done to be called once, under Device.mu: when the plugin
// answers the message with the returned number, or ends, or is too late.
func (l *link) expect(timeout time.Duration, done func(error)) uint64 {
	seq, started := l.d.nextSerial(), l.greeted
	l.calls[seq] = &pluginCall{done, l.d.clock.AfterFunc(timeout, func() {
		l.d.mu.Lock()
		defer l.d.mu.Unlock()
		if l.calls[seq] == nil {
			return
		}
		late := fmt.Errorf("the renderer did not answer in %v", timeout)
		if started {
			l.fail(ContextHung, late)
		} else { // let it finish starting, for the sake of the next call
			l.answer(seq, late)
		}
	})}
	return seq
}

// answer completes a call, and reports whether it was still open.
func (l *link) answer(seq uint64, err error) bool {
	call := l.calls[seq]
	if call != nil {
		delete(l.calls, seq)
		call.deadline.Stop()
		call.done(err)
	}
	return call != nil
}

// A stage is memory shared with a plugin that holds one rectangle of pixels.
type stage struct {
	memory *blob.Memory
	plane  pixel.Plane
}

func (d *Device) stage(size image.Point, order pixel.Order) (*stage, error) {
	need := uint64(size.X) * uint64(size.Y) * uint64(order.Size())
	if need > maxSurface {
		return nil, refuse(virtiogpu.ErrOutOfMemory, fmt.Sprintf("%v pixels are too many to copy", size))
	}
	memory := d.spare
	if memory != nil && memory.Size() >= need {
		d.spare = nil
	} else {
		var err error
		if memory, err = blob.New(blob.PageAlign(need)); err != nil {
			return nil, outOfMemory(err)
		}
	}
	pix, err := memory.Bytes()
	if err == nil {
		err = d.chargeRAM(nil, memory.Size())
	}
	if err != nil {
		memory.Release()
		return nil, err
	}
	return &stage{memory, pixel.Packed(pix, size.X, order)}, nil
}

// unstage keeps the memory for the next copy, unless a failure leaves it open
// whether the plugin still writes to it.
func (d *Device) unstage(s *stage, failure error) {
	d.refundRAM(nil, s.memory.Size())
	if failure != nil {
		s.memory.Release()
		return
	}
	d.spare.Release()
	d.spare = s.memory
}

// callCopier moves r between an opaque surface and a stage.
func (d *Device) callCopier(s surface, r image.Rectangle, stage *stage, toTexture bool, done func(error)) {
	if s.resource.kept.owned {
		d.callKeeper(s, r, stage, toTexture, done)
		return
	}
	host := s.resource.host
	l := d.copierLink(host.plugin)
	if l == nil {
		done(fmt.Errorf("plugin %s cannot copy its textures", host.plugin.name))
		return
	}
	texture, pixels := host.Retain(), stage.memory.Retain()
	l.sendWith(&renderer.Copy{
		Seq: l.expect(d.limits.CopyTimeout, done), Key: s.resource.serial, ToTexture: toTexture,
		X: uint32(r.Min.X), Y: uint32(r.Min.Y), Width: uint32(r.Dx()), Height: uint32(r.Dy()),
		Memory: host.describe(), Pixels: pixels.File(),
	}, func() {
		texture.Release()
		pixels.Release()
	})
}

// fetch reads r of an opaque surface. The pixels are valid while done runs.
func (d *Device) fetch(s surface, r image.Rectangle, done func(pixel.Plane, error)) {
	stage, err := d.stage(r.Size(), s.order())
	if err != nil {
		done(pixel.Plane{}, err)
		return
	}
	d.callCopier(s, r, stage, false, func(err error) {
		defer d.unstage(stage, err)
		done(stage.plane, err)
	})
}
