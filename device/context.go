package device

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
	"github.com/nereid-gpu/nereid/renderer"
)

// ErrNoContext is wrapped by errors about a context id that is not in use.
var ErrNoContext = errors.New("no such context")

// A context is one guest program's use of one capability set. It gets a renderer
// at its first submit: Windows opens four for each Direct3D device and uses one.
type context struct {
	id      uint32
	name    string
	set     *served
	log     *slog.Logger
	created time.Time
	state   ContextState
	failure
	// renders is set once it has asked a renderer for more than virgl's copies.
	renders bool

	attached map[uint32]*resource
	exports  map[uint64]*hostMemory // by blob id, until the guest claims them
	marks    map[mark]uint32
	newRings map[mark]uint32 // that the guest has asked for, until the renderer sends their marks
	holds    map[*allocation]int
	account  account
	fences   contextFences
	turns    contextTurns

	calls, frames uint64        // as far as the device knows by itself
	gpuTime       time.Duration // as last reported, once its renderer has gone

	// While it is running:
	link   *link
	wireID uint32 // its id on the link
	status *renderer.Status
	limits renderer.Limits // as last sent
}

func (c *context) event(kind EventKind) Event {
	return Event{Kind: kind, Context: c.id, Name: c.name, Capset: c.set.ID}
}

func (d *Device) context(id uint32) (*context, error) {
	if c := d.contexts[id]; c != nil {
		return c, nil
	}
	return nil, refuse(virtiogpu.ErrInvalidContextID, fmt.Sprintf("context %d does not exist", id))
}

func (d *Device) ctxCreate(r *request, m virtiogpu.CtxCreate) error {
	id := r.header.CtxID
	// A driver that names no capset means virgl.
	set := d.capset(cmp.Or(capset.ID(m.ContextInit), capset.Virgl2))
	switch {
	case id == 0 || d.contexts[id] != nil:
		return refuse(virtiogpu.ErrInvalidContextID, fmt.Sprintf("context id %d is not free", id))
	case set == nil:
		return invalid(fmt.Sprintf("capset %d is not served", m.ContextInit))
	case m.NameLen > uint32(len(m.Name)):
		return invalid(fmt.Sprintf("a name of %d bytes is over the limit of %d", m.NameLen, len(m.Name)))
	case uint64(len(d.contexts)) >= d.limits.Contexts:
		return d.overLimit(nil, "contexts", d.limits.Contexts)
	}
	name, _, _ := bytes.Cut(m.Name[:m.NameLen], []byte{0})
	d.addContext(d.newContext(id, safetext.Escape(string(name)), set))
	return nil
}

func (d *Device) newContext(id uint32, name string, set *served) *context {
	return &context{
		id: id, name: name, set: set, log: d.log.With("context", id, "name", name), created: time.Now(), state: ContextIdle,
		attached: map[uint32]*resource{}, exports: map[uint64]*hostMemory{}, marks: map[mark]uint32{},
		newRings: map[mark]uint32{}, holds: map[*allocation]int{},
	}
}

func (d *Device) addContext(c *context) {
	d.contexts[c.id] = c
	d.stats.ContextsCreated++
	c.log.Debug("context created", "capset", c.set.ID.String())
	d.emit(c.event(EventContextCreated))
}

// ctxDestroy accepts any id: Windows destroys contexts that it only reserved.
func (d *Device) ctxDestroy(r *request) error {
	if c := d.contexts[r.header.CtxID]; c != nil {
		d.destroyContext(c)
	}
	return nil
}

func (d *Device) destroyContext(c *context) {
	d.stopContext(c)
	for _, res := range c.attached {
		delete(res.contexts, c)
	}
	d.attachments -= uint64(len(c.attached))
	c.attached = nil
	delete(d.contexts, c.id)
	if c.failed() {
		d.rememberEnded(c)
	}
	c.log.Debug("context destroyed")
	d.emit(c.event(EventContextDestroyed))
}

// startContext gives an idle context its renderer. If that fails, so does the context.
func (d *Device) startContext(c *context) {
	c.renders = c.renders || !c.servesVirgl()
	if d.enforce3D(c); c.state != ContextIdle {
		return
	}
	if c.set.plugin.has(renderer.ProcessPerContext) && room(d.limits.Memory, d.usage().memory) < processReserve {
		d.failContext(c, ContextCrashed, fmt.Errorf("its renderer would take the VM %w", d.overLimit(c, "memory", d.limits.Memory)))
		return
	}
	status, file, err := renderer.NewStatus()
	if err != nil {
		d.failContext(c, ContextCrashed, err)
		return
	}
	c.state, c.status = ContextRunning, status
	d.rendered = d.rendered || c.set.ID == capset.Neptune
	if p := c.set.plugin; p.has(renderer.ProcessPerContext) {
		c.link, c.wireID = d.newLink(p, renderer.RoleContexts, c), c.id
	} else {
		// The guest reuses ids, and a late message about the old context must not hit the new.
		c.link = d.sharedLink(p)
		c.wireID = c.link.freshID()
	}
	c.link.add(c)
	c.limits = d.pluginLimits(c, d.usage())
	c.link.sendWith(&renderer.CreateContext{
		Context: c.wireID, Capset: uint32(c.set.ID), Name: c.name, Limits: c.limits, Status: file,
	}, func() { unixfd.Close(file) })
	if !d.frozen { // a trace cannot start in the middle of a program's life
		d.offerTrace(c)
	}
	d.sendLimits(c, d.usage())
	for _, id := range slices.Sorted(maps.Keys(c.attached)) {
		d.announce(c, c.attached[id])
	}
}

// stopContext parts a context from its renderer, and answers its fences.
func (d *Device) stopContext(c *context) {
	if l := c.link; l != nil {
		c.link = nil
		l.remove(c)
		c.calls, c.frames = c.status.Calls.Load(), max(c.frames, c.status.Frames.Load())
		c.gpuTime = time.Duration(c.status.GPUTime.Load())
		c.status.Unmap()
		c.status = nil
	}
	c.endTurns()
	for id := range c.exports {
		d.withdraw(c, id)
	}
	for a := range c.holds {
		d.dropHolder(c, a)
	}
	clear(c.marks)
	d.replies.retireAll(&c.fences)
}

func (d *Device) contextAndResource(r *request, id uint32) (*context, *resource, error) {
	c, err := d.context(r.header.CtxID)
	if err != nil {
		return nil, nil, err
	}
	res, err := d.resource(id)
	return c, res, err
}

func (d *Device) ctxAttach(r *request, m virtiogpu.Resource) error {
	c, res, err := d.contextAndResource(r, m.ResourceID)
	if err != nil || c.attached[res.id] != nil {
		return err
	}
	if err := d.roomInContext(c); err != nil {
		return err
	}
	d.attach(c, res)
	return nil
}

func (d *Device) roomInContext(c *context) error {
	if uint64(len(c.attached)+len(c.exports)) >= d.limits.ContextResources {
		return d.overLimit(c, "context-resources", d.limits.ContextResources)
	}
	if d.attachments/attachmentsPerResource >= d.limits.Resources {
		return d.overLimit(c, "resources", d.limits.Resources)
	}
	return nil
}

func (d *Device) attach(c *context, res *resource) {
	c.attached[res.id], res.contexts[c] = res, struct{}{}
	d.attachments++
	// Windows follows an attach to its virgl context with a copy at once, and the whole desktop
	// would wait for the copier to start. So that starts with the first texture that it may need.
	if res.opaque() && !res.kept.owned && (c.set.plugin == nil || res.layout.format != 0) {
		d.copierLink(res.host.plugin)
	}
	d.announce(c, res)
}

// announce tells c's renderer, if it has one, of an attached resource.
func (d *Device) announce(c *context, res *resource) {
	if c.link == nil {
		return
	}
	if c.set.plugin.keeps() {
		d.bind(c, res)
		return
	}
	d.lendSurface(c, res)
	if memory := res.memory(); memory != nil {
		m := &renderer.Attach{Context: c.wireID, Resource: res.id, Memory: memory.describe(), Key: memory.key()}
		c.link.sendWith(m, memory.Retain().Release)
		c.status.Changes.Add(1)
	}
}

func (d *Device) ctxDetach(r *request, m virtiogpu.Resource) error {
	c, res, err := d.contextAndResource(r, m.ResourceID)
	if err == nil && c.attached[res.id] != nil {
		d.detach(c, res)
	}
	return err
}

func (d *Device) detach(c *context, res *resource) {
	d.attachments--
	delete(c.attached, res.id)
	delete(res.contexts, c)
	c.forgetMarks(res.id)
	if c.link != nil && (res.memory() != nil || res.kept.link == c.link) {
		c.link.send(&renderer.Detach{Context: c.wireID, Resource: res.id})
		c.status.Changes.Add(1)
	}
}
