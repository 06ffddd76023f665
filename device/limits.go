package device

import (
	"cmp"
	"math"
	"time"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

// attachmentsPerResource times Limits.Resources bounds the VM's attachments.
const attachmentsPerResource = 8

// Limits bounds what a guest may hold. A zero field stands for its default.
// Each comment gives the name that logs and events use.
type Limits struct {
	Memory    uint64 // memory: host and GPU bytes of the whole VM
	Contexts  uint64 // contexts
	Resources uint64 // resources
	Objects   uint64 // objects: renderers' objects
	Rings     uint64 // rings: command rings
	Fences    uint64 // fences: pending fences, each by the descriptors that it holds

	ContextMemory    uint64 // context-memory
	ContextResources uint64 // context-resources
	ContextObjects   uint64 // context-objects
	ContextRings     uint64 // context-rings
	ContextFences    uint64 // context-fences

	CommandSize uint64 // command-size: bytes in one command
	TraceSize   uint64 // trace-size: bytes in one trace

	// HangTimeout is how long a renderer may show no sign of life before it
	// counts as hung. A long call does not keep it from showing one.
	HangTimeout time.Duration
	// CopyTimeout is how long a command may wait for a texture in GPU memory.
	CopyTimeout time.Duration
}

// DefaultLimits returns the limits that apply where none is given.
func DefaultLimits() Limits { return Limits{}.withDefaults() }

func (l Limits) withDefaults() Limits {
	return Limits{
		Memory:           cmp.Or(l.Memory, 32<<30),
		Contexts:         cmp.Or(l.Contexts, 1024),
		Resources:        cmp.Or(l.Resources, 32768),
		Objects:          cmp.Or(l.Objects, 8<<20),
		Rings:            cmp.Or(l.Rings, 2048),
		Fences:           cmp.Or(l.Fences, 224),
		ContextMemory:    cmp.Or(l.ContextMemory, 16<<30),
		ContextResources: cmp.Or(l.ContextResources, 8192),
		ContextObjects:   cmp.Or(l.ContextObjects, 1<<20),
		ContextRings:     cmp.Or(l.ContextRings, 256),
		ContextFences:    cmp.Or(l.ContextFences, 64),
		CommandSize:      cmp.Or(l.CommandSize, 256<<20),
		TraceSize:        cmp.Or(l.TraceSize, 16<<30),
		HangTimeout:      cmp.Or(max(l.HangTimeout, 0), 10*time.Second),
		CopyTimeout:      cmp.Or(max(l.CopyTimeout, 0), time.Second),
	}
}

// Limits returns the limits in force.
func (d *Device) Limits() Limits {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.limits
}

// SetLimits replaces the limits. What the guest holds already stays.
func (d *Device) SetLimits(l Limits) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.limits = l.withDefaults()
	total := d.usage()
	for _, c := range d.contexts {
		if c.link != nil {
			c.link.watchdog.Reset(d.tick())
			d.sendLimits(c, total)
		}
	}
}

// An account is what the device itself has allocated for a context or the VM.
type account struct {
	bytes    uint64
	ram      uint64               // those of them that are the host's RAM
	reported map[string]time.Time // when each limit was last reported
}

// usage is what a context or the VM holds, the renderers' share included.
type usage struct{ memory, objects, rings uint64 }

// usageOf cuts a renderer's figures off at the context's limits, so that a false
// report cannot use up the VM's.
func (d *Device) usageOf(c *context) usage {
	u := usage{rings: min(uint64(len(c.marks)), d.limits.ContextRings)}
	if c.status != nil {
		most := d.limits.ContextMemory
		host := min(c.status.HostMemory.Load(), most)
		u.memory = host + min(c.status.GPUMemory.Load(), most-host)
		u.objects = min(c.status.Objects.Load(), d.limits.ContextObjects)
	}
	u.memory += c.account.bytes
	return u
}

func (d *Device) usage() usage {
	total := usage{memory: d.account.bytes}
	for _, c := range d.contexts {
		if c.status != nil {
			u := d.usageOf(c)
			if !c.set.plugin.keeps() { // the keeper's resources are in the VM's account already
				total.memory += u.memory - c.account.bytes
			}
			total.objects += u.objects
			total.rings += u.rings
		}
	}
	return total
}

// room returns what is left of limit.
func room(limit, used uint64) uint64 { return limit - min(limit, used) }

// charge books memory to the VM and, unless it is nil, to c.
func (d *Device) charge(c *context, bytes uint64) error {
	if c != nil && bytes > room(d.limits.ContextMemory, d.usageOf(c).memory) {
		return d.overLimit(c, "context-memory", d.limits.ContextMemory)
	}
	total := d.usage()
	if bytes > room(d.limits.Memory, total.memory) {
		return d.overLimit(c, "memory", d.limits.Memory)
	}
	d.account.bytes += bytes
	if c != nil {
		c.account.bytes += bytes
		total.memory += bytes
		d.sendLimits(c, total)
	}
	return nil
}

func (d *Device) refund(c *context, bytes uint64) {
	d.account.bytes -= bytes
	if c != nil {
		c.account.bytes -= bytes
		if c.link != nil {
			d.sendLimits(c, d.usage())
		}
	}
}

// overLimit reports that c, or the VM if c is nil, has met a limit, and returns
// the refusal for the guest. The same report is made at most once a second.
func (d *Device) overLimit(c *context, name string, value uint64) error {
	d.stats.LimitsReached++
	books, log, event := &d.account, d.log, Event{Kind: EventLimitReached}
	if c != nil {
		books, log, event = &c.account, c.log, c.event(EventLimitReached)
	}
	if now := time.Now(); now.Sub(books.reported[name]) >= time.Second {
		if books.reported == nil {
			books.reported = map[string]time.Time{}
		}
		books.reported[name] = now
		log.Warn("limit reached; raise --"+name+" if the guest needs more", "limit", name, "value", value)
		event.Limit, event.Value = name, value
		d.emit(event)
	}
	return &refusal{code: virtiogpu.ErrOutOfMemory, reason: "over the limit " + name, reported: true}
}

// A bound is the tighter of a context's limit and the VM's.
type bound struct {
	name         string
	value, share uint64 // the limit, and how much it lets the context hold
}

func tighter(name string, own, ownLimit, total, totalLimit uint64) bound {
	if share := room(totalLimit, total-own); share < ownLimit {
		return bound{name, totalLimit, share}
	}
	return bound{"context-" + name, ownLimit, ownLimit}
}

// bound returns a limit that c's plugin enforces. The share of an unknown kind is 0.
func (d *Device) bound(c *context, kind renderer.LimitKind, total usage) bound {
	own, l := d.usageOf(c), &d.limits
	switch kind {
	case renderer.LimitMemory:
		b := tighter("memory", own.memory, l.ContextMemory, max(total.memory, own.memory), l.Memory)
		b.share = room(b.share, c.account.bytes)
		return b
	case renderer.LimitObjects:
		return tighter("objects", own.objects, l.ContextObjects, max(total.objects, own.objects), l.Objects)
	case renderer.LimitRings:
		return tighter("rings", own.rings, l.ContextRings, max(total.rings, own.rings), l.Rings)
	case renderer.LimitCommandSize:
		return bound{"command-size", l.CommandSize, l.CommandSize}
	}
	return bound{}
}

func (d *Device) pluginLimits(c *context, total usage) renderer.Limits {
	share := func(kind renderer.LimitKind, most uint64) uint64 {
		return min(max(d.bound(c, kind, total).share, 1), most) // to a plugin, 0 is no limit
	}
	return renderer.Limits{
		Memory:      share(renderer.LimitMemory, math.MaxUint64),
		CommandSize: share(renderer.LimitCommandSize, math.MaxUint64),
		Objects:     uint32(share(renderer.LimitObjects, math.MaxUint32)),
		Rings:       uint32(share(renderer.LimitRings, math.MaxUint32)),
		Budget:      min(d.limits.ContextMemory, d.limits.Memory),
		HangTimeout: d.limits.HangTimeout,
		TraceSize:   d.limits.TraceSize,
	}
}

// sendLimits tells c's renderer its limits, if they have changed.
func (d *Device) sendLimits(c *context, total usage) {
	if c.link == nil {
		return
	}
	if limits := d.pluginLimits(c, total); limits != c.limits {
		c.limits = limits
		c.link.send(&renderer.SetLimits{Context: c.wireID, Limits: limits})
	}
}
