package virgl

import (
	"github.com/nereid-gpu/nereid/internal/render/virgl/library"
	"github.com/nereid-gpu/nereid/renderer"
)

// processMemory is what the context holds beside its bound resources.
func (c *context) processMemory() uint64 { return c.listed + c.unlisted }

func (c *context) objects() uint64 {
	if c.made == nil {
		return uint64(len(c.bound))
	}
	return uint64(len(c.bound)) + c.made.objects
}

// recount brings the totals up to date with c's inventory.
func (p *plugin) recount(c *context) {
	if c.made != nil {
		p.audit.listed += c.made.bytes - c.listed
		p.inventories += c.made.bytes - c.listed
		c.listed = c.made.bytes
	}
}

// publish tells the device what c holds.
func (p *plugin) publish(c *context) {
	p.recount(c)
	c.status.GPUMemory.Store(c.memory)
	c.status.ProcessMemory.Store(c.processMemory())
	c.status.Objects.Store(c.objects())
}

// exceeded returns the limit of its own that c would break with so many more bytes and objects, or nil.
func (c *context) exceeded(bytes, objects uint64) *renderer.LimitReached {
	// Sub-context 0 is the price of having a context at all, so it counts only against the VM's limit.
	if memory := c.memory + surplus(c.processMemory(), subContextBytes) + bytes; c.limits.Memory != 0 && memory > c.limits.Memory {
		return &renderer.LimitReached{Context: c.id, Limit: renderer.LimitMemory, Wanted: memory}
	}
	if objects += c.objects(); c.limits.Objects != 0 && objects > uint64(c.limits.Objects) {
		return &renderer.LimitReached{Context: c.id, Limit: renderer.LimitObjects, Wanted: objects}
	}
	return nil
}

func (p *plugin) overVMLimit() bool {
	return p.vmRoom != 0 && p.inventories+p.audit.charged > p.vmRoom
}

// check returns the limit that c has broken by growing, or would break with so many more bytes and
// objects. At the VM's limit the largest context must end, which may be another one than c.
func (p *plugin) check(c *context, bytes, objects uint64) *renderer.LimitReached {
	p.recount(c)
	if p.audit.charged > 0 && (c.exceeded(bytes, objects) != nil || p.overVMLimit()) {
		// Some of the unlisted memory may have been freed, or be only blocks that malloc keeps.
		library.TrimHeap()
		p.measure(c)
	}
	if reached := c.exceeded(bytes, objects); reached != nil || !p.overVMLimit() {
		return reached
	}
	largest := c
	for _, other := range p.contexts {
		if other.processMemory() > largest.processMemory() {
			largest = other
		}
	}
	return &renderer.LimitReached{Context: largest.id, Limit: renderer.LimitMemory, Wanted: largest.memory + largest.processMemory()}
}

// enforce ends contexts until c's growth fits. It returns errContextEnded if c was one of them.
func (p *plugin) enforce(c *context, bytes, objects uint64) error {
	for {
		reached := p.check(c, bytes, objects)
		if reached == nil {
			return nil
		}
		if err := p.refuse(reached); err != nil {
			return err
		}
		if reached.Context == c.id {
			return errContextEnded
		}
	}
}

// refuse ends a context for a limit. virgl has no way to fail one allocation:
// the guest's driver would go on to use it.
func (p *plugin) refuse(reached *renderer.LimitReached) error {
	// The device names the limit by what the context holds, so it hears of this before the context goes.
	err := p.conn.Send(reached)
	if err == nil {
		err = p.fail(p.contexts[reached.Context], renderer.FaultGuest, "the context went past a limit")
	}
	return err
}
