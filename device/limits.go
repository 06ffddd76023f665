package device

import (
	"cmp"
	"time"
)

// Limits bounds what a guest may hold. A zero field stands for its default.
// Each comment gives the name that logs and events use.
type Limits struct {
	Memory    uint64 // memory: host and GPU bytes of the whole VM
	Contexts  uint64 // contexts
	Resources uint64 // resources
	Objects   uint64 // objects: renderers' objects
	Rings     uint64 // rings: command rings
	Fences    uint64 // fences: pending fences

	ContextMemory    uint64 // context-memory
	ContextResources uint64 // context-resources
	ContextObjects   uint64 // context-objects
	ContextRings     uint64 // context-rings
	ContextFences    uint64 // context-fences

	CommandSize uint64 // command-size: bytes in one command

	// HangTimeout is how long a renderer may stay inside one call, or hold a
	// fence, before its context counts as hung.
	HangTimeout time.Duration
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
		Fences:           cmp.Or(l.Fences, 4096),
		ContextMemory:    cmp.Or(l.ContextMemory, 16<<30),
		ContextResources: cmp.Or(l.ContextResources, 8192),
		ContextObjects:   cmp.Or(l.ContextObjects, 1<<20),
		ContextRings:     cmp.Or(l.ContextRings, 256),
		ContextFences:    cmp.Or(l.ContextFences, 96),
		CommandSize:      cmp.Or(l.CommandSize, 256<<20),
		HangTimeout:      cmp.Or(l.HangTimeout, time.Minute),
	}
}
