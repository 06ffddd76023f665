package virgl

import (
	"fmt"
	"strconv"

	"github.com/nereid-gpu/nereid/internal/render/virgl/library"
	"github.com/nereid-gpu/nereid/renderer"
)

type context struct {
	id     uint32
	capset uint32
	limits renderer.Limits
	status *renderer.Status

	bound map[uint32]*resource
	// memory is the total size of bound.
	memory uint64
	// borrowed holds those of bound that are lent, and how lasting views and
	// surfaces use them.
	borrowed map[uint32]use
}

func (p *plugin) createContext(m *renderer.CreateContext) error {
	status, err := renderer.MapStatus(m.Status)
	if err != nil {
		return err
	}
	// The library prints the name, so it gets one that cannot forge a line.
	if err := library.CreateContext(m.Context, m.Capset, strconv.QuoteToASCII(m.Name)); err != nil {
		status.Unmap()
		reason := fmt.Sprintf("virglrenderer cannot make a context for capset %d: %v", m.Capset, err)
		return p.conn.Send(&renderer.Fault{Context: m.Context, Kind: renderer.FaultFailed, Reason: reason})
	}
	p.contexts[m.Context] = &context{
		id: m.Context, capset: m.Capset, limits: m.Limits, status: status,
		bound: map[uint32]*resource{}, borrowed: map[uint32]use{},
	}
	return nil
}

func (p *plugin) destroyContext(id uint32) {
	c := p.contexts[id]
	if c == nil {
		return
	}
	for _, r := range c.bound {
		delete(r.users, id)
	}
	c.status.Unmap()
	delete(p.contexts, id)
	p.fences.ended[id] = struct{}{}
	p.destroyEnded()
}

// fail ends a context, and tells the device why.
func (p *plugin) fail(c *context, kind renderer.FaultKind, reason string) error {
	p.destroyContext(c.id)
	return p.conn.Send(&renderer.Fault{Context: c.id, Kind: kind, Reason: reason})
}

// admits returns the limit that one more resource would break, or nil.
func (c *context) admits(size uint64) *renderer.LimitReached {
	if memory := c.memory + size; c.limits.Memory != 0 && memory > c.limits.Memory {
		return &renderer.LimitReached{Context: c.id, Limit: renderer.LimitMemory, Wanted: memory}
	}
	if objects := uint64(len(c.bound)) + 1; c.limits.Objects != 0 && objects > uint64(c.limits.Objects) {
		return &renderer.LimitReached{Context: c.id, Limit: renderer.LimitObjects, Wanted: objects}
	}
	return nil
}

// refuse ends a context for a limit. virgl has no way to fail one allocation:
// the guest's driver would go on to use it.
func (p *plugin) refuse(reached *renderer.LimitReached) error {
	p.destroyContext(reached.Context)
	if err := p.conn.Send(reached); err != nil {
		return err
	}
	return p.conn.Send(&renderer.Fault{Context: reached.Context, Kind: renderer.FaultGuest, Reason: "the context went past a limit"})
}

func (p *plugin) bind(m *renderer.Bind) error {
	c, r := p.contexts[m.Context], p.resources[m.Resource]
	if c == nil || r == nil || c.bound[r.id] != nil {
		return nil
	}
	if reached := c.admits(r.size); reached != nil {
		return p.refuse(reached)
	}
	library.Attach(c.id, r.id)
	c.bound[r.id], r.users[c.id] = r, struct{}{}
	if r.lent != nil {
		c.borrowed[r.id] = unused
	}
	c.account(c.memory + r.size)
	return nil
}

func (p *plugin) unbind(context, resource uint32) {
	c := p.contexts[context]
	if c == nil || c.bound[resource] == nil {
		return
	}
	r := c.bound[resource]
	library.Detach(context, resource)
	delete(c.bound, resource)
	delete(c.borrowed, resource)
	delete(r.users, context)
	c.account(c.memory - r.size)
}

func (c *context) account(memory uint64) {
	c.memory = memory
	c.status.GPUMemory.Store(memory)
	c.status.Objects.Store(uint64(len(c.bound)))
}

func (p *plugin) submit(m *renderer.Submit) error {
	c := p.contexts[m.Context]
	if c == nil {
		return nil
	}
	if size := uint64(len(m.Data)); c.limits.CommandSize != 0 && size > c.limits.CommandSize {
		return p.refuse(&renderer.LimitReached{Context: c.id, Limit: renderer.LimitCommandSize, Wanted: size})
	}
	c.status.Calls.Add(1)
	if len(c.borrowed) > 0 && c.capset != capsetVenus {
		p.submitWithLoans(c, m.Data)
		return nil
	}
	// The library logs a bad command itself, and stops that context's drawing.
	_ = library.Submit(c.id, m.Data)
	return nil
}
