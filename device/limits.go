package device

import (
	"cmp"
	"time"

	"github.com/nereid-gpu/nereid/internal/sys/hostmem"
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
	// counts as hung, and how long a context may stay over a limit on fences.
	// Renderers apply it to their own work too.
	HangTimeout time.Duration
	// CopyTimeout is how long a command may wait for a texture in GPU memory.
	CopyTimeout time.Duration
}

// DefaultLimits returns the limits that apply where none is given. Those on
// memory follow the host's memory and the process's cgroup, which the first call
// reads. So a process that confines itself calls this before.
func DefaultLimits() Limits { return Limits{}.withDefaults() }

func (l Limits) withDefaults() Limits {
	const mib = 1 << 20
	memory := min(hostmem.Size()/2/mib*mib, 32<<30)
	return Limits{
		Memory:           cmp.Or(l.Memory, memory),
		Contexts:         cmp.Or(l.Contexts, 1024),
		Resources:        cmp.Or(l.Resources, 32768),
		Objects:          cmp.Or(l.Objects, 8<<20),
		Rings:            cmp.Or(l.Rings, 2048),
		Fences:           cmp.Or(l.Fences, 224),
		ContextMemory:    cmp.Or(l.ContextMemory, min(memory/mib*3/4*mib, 16<<30)),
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
	if d.fenceCheck != nil {
		d.fenceCheck.Reset(d.fencePeriod())
	}
	total := d.usage()
	for _, c := range d.contexts {
		if c.link != nil {
			c.link.watchdog.Reset(d.untilTick())
			d.sendLimits(c, total)
			d.watchFences(c.id)
		}
	}
}
