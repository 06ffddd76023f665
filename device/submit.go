package device

import (
	"fmt"
	"slices"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

func (d *Device) submit(r *request, m virtiogpu.Submit3D) error {
	c, err := d.context(r.header.CtxID)
	if err != nil {
		return err
	}
	if uint64(m.Size) > uint64(len(r.body)) {
		return invalid(fmt.Sprintf("it claims %d bytes of commands, but has %d", m.Size, len(r.body)))
	}
	payload := r.body[:m.Size]
	if c.set.plugin == nil && !c.failed() {
		return d.runVirgl(r, c, payload)
	}

	var ring uint32
	if r.onRing() {
		ring = uint32(r.header.RingIdx)
	}
	wait := r.fenced() && c.set.eager&(1<<ring) == 0
	if wait && r.onRing() {
		if err := d.roomForFence(c); err != nil {
			// The refusal must not queue up behind the fences that caused it.
			r.held = true
			r.answer(d.failure(r.header, err))
			d.replies.send(r, nil)
			return nil
		}
	}
	if wait || len(payload) > 0 {
		d.startContext(c)
	}
	if c.failed() {
		// Windows stops with a bug check unless a dead context's fences succeed.
		if len(payload) == 0 {
			return nil
		}
		return c.errFailed()
	}
	if len(payload) > 0 {
		c.link.send(&renderer.Submit{Context: c.wireID, Data: slices.Clone(payload)})
		if c.set.plugin.keeps() {
			d.presentCopies(c, payload)
		}
	}
	if wait {
		d.fence(r, c, ring)
	}
	return nil
}

// roomForFence applies the limits on fences. They keep one program from filling
// the control queue, which all share, with commands that are never answered.
func (d *Device) roomForFence(c *context) error {
	own, total := d.replies.count(&c.fences)
	switch {
	case own >= d.limits.ContextFences:
		return d.overLimit(c, "context-fences", d.limits.ContextFences)
	case total >= d.limits.Fences:
		return d.overLimit(c, "fences", d.limits.Fences)
	}
	return nil
}

// fence holds r until c's renderer retires it.
func (d *Device) fence(r *request, c *context, ring uint32) {
	seq := d.nextSerial()
	d.replies.await(d.hold(r), &c.fences, ring, seq, r.onRing())
	c.link.send(&renderer.Fence{Context: c.wireID, Timeline: ring, Seq: seq})
}
