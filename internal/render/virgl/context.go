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

	// made is nil for Venus, whose objects are in another process.
	made *inventory
	// listed is the size of made when the plugin's totals were last brought up to date.
	listed uint64
	// unlisted is what the audit has charged, and unaudited the most that it can add next time.
	unlisted, unaudited uint64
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
	c := &context{
		id: m.Context, capset: m.Capset, limits: m.Limits, status: status,
		bound: map[uint32]*resource{}, borrowed: map[uint32]use{},
	}
	p.contexts[c.id] = c
	if c.capset == capsetVenus {
		return nil
	}
	c.made = newInventory()
	p.publish(c)
	return p.enforce(c, 0, 0)
}

func (p *plugin) destroyContext(id uint32) {
	c := p.contexts[id]
	if c == nil {
		return
	}
	for _, r := range c.bound {
		delete(r.users, id)
	}
	p.audit.listed -= c.listed
	p.inventories -= c.listed
	p.audit.charged -= c.unlisted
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

func (p *plugin) bind(m *renderer.Bind) error {
	c, r := p.contexts[m.Context], p.resources[m.Resource]
	if c == nil || r == nil || c.bound[r.id] != nil {
		return nil
	}
	if c.made != nil {
		c.made.stopRetaining(r)
	}
	if err := p.enforce(c, r.size, 1); err != nil {
		return err
	}
	library.Attach(c.id, r.id)
	c.bound[r.id], r.users[c.id] = r, struct{}{}
	if r.lent != nil {
		c.borrowed[r.id] = unused
	}
	c.memory += r.size
	p.publish(c)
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
	c.memory -= r.size
	if c.made != nil {
		c.made.retain(r)
		// The library keeps a resource that is bound to a slot, and only the audit can see that.
		c.unaudited += r.size
	}
	p.publish(c)
}
