package device

import (
	"math"
	"time"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

// This file adds up what the device has allocated and what the renderers report,
// and works out how much of each limit is left for a renderer.

const (
	// processReserve is the least that a context's own process counts as, since it
	// can report its size only once it runs.
	processReserve = 32 << 20
	// processAllowance is how much of a renderer's own memory counts against the
	// VM's limit only. The host's driver decides that part, not the program.
	processAllowance = 256 << 20
)

// An account is what the device itself holds for a context or the VM.
type account struct {
	bytes    uint64
	ram      uint64               // those of them that are the host's RAM
	files    int                  // descriptors of blobs and exports
	reported map[string]time.Time // when each limit was last reported
}

// usage is what a context or the VM holds, the renderers' share included.
type usage struct {
	memory, objects, rings uint64
	keeper                 uint64 // the part of memory that is the keeper's own
}

// A report is the memory in a context's status page, cut off at the context's
// limit so that a false report cannot use up the VM's.
type report struct {
	resources uint64 // HostMemory and GPUMemory
	process   uint64 // ProcessMemory
}

func (r report) total() uint64 { return r.resources + r.process }

// allowed returns the part that does not count against the context's limit.
func (r report) allowed() uint64 { return min(r.process, processAllowance) }

func (d *Device) reportOf(c *context) (r report) {
	if c.status != nil {
		most := min(d.limits.ContextMemory, maxExport)
		host := min(c.status.HostMemory.Load(), most)
		r.resources = host + min(c.status.GPUMemory.Load(), most-host)
		r.process = min(c.status.ProcessMemory.Load(), most-r.resources+processAllowance)
	}
	return r
}

// usageOf returns what counts against c's own limits.
func (d *Device) usageOf(c *context) usage {
	r := d.reportOf(c)
	u := usage{memory: c.account.bytes + r.total() - r.allowed(), rings: min(uint64(len(c.marks)), d.limits.ContextRings)}
	if c.status != nil {
		u.objects = min(c.status.Objects.Load(), d.limits.ContextObjects)
	}
	return u
}

// usage returns what counts against the VM's limits.
func (d *Device) usage() usage {
	total := usage{memory: d.account.bytes}
	for _, c := range d.contexts {
		if c.status == nil {
			continue
		}
		switch r, p := d.reportOf(c), c.set.plugin; {
		case p.keeps(): // its resources are in the VM's account already
			total.memory, total.keeper = total.memory+r.process, total.keeper+r.process
		case p.has(renderer.ProcessPerContext):
			total.memory += r.resources + max(r.process, processReserve)
		default:
			total.memory += r.total()
		}
		total.objects += min(c.status.Objects.Load(), d.limits.ContextObjects)
		total.rings += min(uint64(len(c.marks)), d.limits.ContextRings)
	}
	return total
}

// room returns what is left of limit.
func room(limit, used uint64) uint64 { return limit - min(limit, used) }

// roomForMemory refuses bytes that would take the VM, or c unless it is nil, over its limit.
func (d *Device) roomForMemory(c *context, bytes uint64) error {
	if c != nil && bytes > room(d.limits.ContextMemory, d.usageOf(c).memory) {
		return d.overLimit(c, "context-memory", d.limits.ContextMemory)
	}
	if bytes > room(d.limits.Memory, d.usage().memory+d.screen.excess()) {
		return d.overLimit(c, "memory", d.limits.Memory)
	}
	return nil
}

// book changes the accounts of the VM and, unless it is nil, of c.
func (d *Device) book(c *context, change func(*account)) {
	change(&d.account)
	if c != nil {
		change(&c.account)
		if c.link != nil {
			d.sendLimits(c, d.usage())
		}
	}
}

// chargeFor books a resource's storage to the VM, if it fits. The storage is the
// host's RAM if inRAM is set, and otherwise perhaps the GPU's.
func (d *Device) chargeFor(res *resource, bytes uint64, inRAM bool) (err error) {
	if inRAM {
		err = d.chargeRAM(nil, bytes)
	} else if err = d.roomForMemory(nil, bytes); err == nil {
		d.account.bytes += bytes
	}
	if err == nil {
		res.charged, res.inRAM = bytes, inRAM
	}
	return err
}

func (d *Device) refundFor(res *resource) {
	if res.inRAM {
		d.refundRAM(nil, res.charged)
	} else {
		d.account.bytes -= res.charged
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
	value, share uint64 // the limit, and how much it lets the renderer hold
}

func tighter(own, vm bound) bound {
	if vm.share < own.share {
		return vm
	}
	return own
}

func (d *Device) contextMemory(c *context, r report) bound {
	limit := d.limits.ContextMemory
	return bound{"context-memory", limit, min(room(limit, c.account.bytes), math.MaxInt64) + r.allowed()}
}

// bound returns a limit that c's plugin enforces. An unknown kind has no name.
func (d *Device) bound(c *context, kind renderer.LimitKind, total usage) bound {
	l := &d.limits
	// vm returns a limit of the VM, less what others hold of it.
	vm := func(name string, limit, total, own uint64) bound {
		return bound{name, limit, room(limit, room(total, own))}
	}
	switch kind {
	case renderer.LimitMemory:
		r := d.reportOf(c)
		return tighter(d.contextMemory(c, r), vm("memory", l.Memory, total.memory, r.total()))
	case renderer.LimitObjects:
		return tighter(bound{"context-objects", l.ContextObjects, l.ContextObjects}, vm("objects", l.Objects, total.objects, d.usageOf(c).objects))
	case renderer.LimitRings:
		return tighter(bound{"context-rings", l.ContextRings, l.ContextRings}, vm("rings", l.Rings, total.rings, d.usageOf(c).rings))
	case renderer.LimitCommandSize:
		return bound{"command-size", l.CommandSize, l.CommandSize}
	}
	return bound{}
}

func (d *Device) pluginLimits(c *context, total usage) renderer.Limits {
	share := func(kind renderer.LimitKind, most uint64) uint64 {
		return min(max(d.bound(c, kind, total).share, 1), most) // to a plugin, 0 is no limit
	}
	memory := share(renderer.LimitMemory, math.MaxUint64)
	if c.set.plugin.keeps() { // it learns of the VM's room for all its contexts together
		memory = max(d.contextMemory(c, d.reportOf(c)).share, 1)
	}
	return renderer.Limits{
		Memory:      memory,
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
		c.link.sendLimits(c.wireID, limits)
	}
	if l := c.link; l.plugin.keeps() {
		if left := max(room(d.limits.Memory, total.memory-total.keeper), 1); left != l.keeper.room {
			l.keeper.room = left
			l.sendLimits(0, renderer.Limits{Memory: left})
		}
	}
}
