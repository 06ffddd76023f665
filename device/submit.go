package device

import (
	"fmt"
	"slices"

	"github.com/nereid-gpu/nereid/capset"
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
	if c.set.ID == capset.Neptune {
		c.noteRings(payload)
	}
	if !c.renders && c.servesVirgl() && !onlyCopies(payload) {
		c.renders = true
		d.enforce3D(c)
	}
	wait := c.waitsForRenderer(r)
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
		c.link.sendAtOnce(&renderer.Submit{Context: c.wireID, Data: slices.Clone(payload)})
		if c.set.plugin.keeps() {
			d.presentCopies(c, payload)
		}
	}
	if wait {
		seq := d.nextSerial()
		d.replies.awaitRetire(d.hold(r), &c.fences, r.ring(), seq)
		c.link.sendAtOnce(&renderer.Fence{Context: c.wireID, Timeline: r.ring(), Seq: seq})
	}
	return nil
}

func (c *context) servesVirgl() bool { return c.set.ID == capset.Virgl || c.set.ID == capset.Virgl2 }

// onlyCopies reports whether a virgl stream does no more than Windows' kernel driver does.
func onlyCopies(stream words) bool {
	for len(stream) > 0 {
		opcode, args, rest, ok := stream.next()
		if !ok || !isSetType(opcode, args) && !isCopyRegion(opcode, args) {
			return false
		}
		stream = rest
	}
	return true
}

// waitsForRenderer reports whether r, a submit, has a fence that c's renderer must retire.
func (c *context) waitsForRenderer(r *request) bool {
	return r.fenced() && c.set.eager&(1<<r.ring()) == 0
}

// failLostFence ends the context of a refused submit whose fence stands for the
// renderer's work. Linux and Windows take any reply for a finished fence, and a
// Neptune renderer that misses one pairs each later fence with the wrong event.
func (d *Device) failLostFence(r *request, why error) {
	c := d.contexts[r.header.CtxID]
	if r.header.Type == virtiogpu.CmdSubmit3D && c != nil && r.ring() < virtiogpu.MaxTimelines && c.waitsForRenderer(r) {
		d.failContext(c, ContextCrashed, fmt.Errorf("a submit with a fence was refused: %w", why))
	}
}
