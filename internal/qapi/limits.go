package qapi

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/text/bytesize"
)

// Limits is the one list of limits behind the flags, the configuration keys and
// set-limits, so that each has the same name everywhere. Nil means unchanged.
type Limits struct {
	Memory           *bytesize.Size `json:"memory,omitempty"            placeholder:"SIZE" help:"Host and GPU memory of the VM."`
	Contexts         *uint64        `json:"contexts,omitempty"          placeholder:"N"    help:"Contexts of the VM."`
	Resources        *uint64        `json:"resources,omitempty"         placeholder:"N"    help:"Resources of the VM."`
	Objects          *uint64        `json:"objects,omitempty"           placeholder:"N"    help:"Renderer objects of the VM."`
	Rings            *uint64        `json:"rings,omitempty"             placeholder:"N"    help:"Command rings of the VM."`
	Fences           *uint64        `json:"fences,omitempty"            placeholder:"N"    help:"Pending fences of the VM."`
	ContextMemory    *bytesize.Size `json:"context-memory,omitempty"    placeholder:"SIZE" help:"Host and GPU memory of one context."`
	ContextResources *uint64        `json:"context-resources,omitempty" placeholder:"N"    help:"Resources of one context."`
	ContextObjects   *uint64        `json:"context-objects,omitempty"   placeholder:"N"    help:"Renderer objects of one context."`
	ContextRings     *uint64        `json:"context-rings,omitempty"     placeholder:"N"    help:"Command rings of one context."`
	ContextFences    *uint64        `json:"context-fences,omitempty"    placeholder:"N"    help:"Pending fences of one context."`
	CommandSize      *bytesize.Size `json:"command-size,omitempty"      placeholder:"SIZE" help:"Size of one command."`
	TraceSize        *bytesize.Size `json:"trace-size,omitempty"        placeholder:"SIZE" help:"Size of one trace."`
	HangTimeout      *Seconds       `json:"hang-timeout,omitempty"      placeholder:"TIME" help:"Time without a sign of life after which a renderer has hung."`
	CopyTimeout      *Seconds       `json:"copy-timeout,omitempty"      placeholder:"TIME" help:"Time that a command waits for a copy to or from GPU memory."`
}

// LimitsOf returns l with every member set.
func LimitsOf(l device.Limits) Limits {
	return Limits{
		Memory:           new(bytesize.Size(l.Memory)),
		Contexts:         &l.Contexts,
		Resources:        &l.Resources,
		Objects:          &l.Objects,
		Rings:            &l.Rings,
		Fences:           &l.Fences,
		ContextMemory:    new(bytesize.Size(l.ContextMemory)),
		ContextResources: &l.ContextResources,
		ContextObjects:   &l.ContextObjects,
		ContextRings:     &l.ContextRings,
		ContextFences:    &l.ContextFences,
		CommandSize:      new(bytesize.Size(l.CommandSize)),
		TraceSize:        new(bytesize.Size(l.TraceSize)),
		HangTimeout:      new(Seconds(l.HangTimeout)),
		CopyTimeout:      new(Seconds(l.CopyTimeout)),
	}
}

// Apply returns base with the members of l that are set.
func (l Limits) Apply(base device.Limits) (device.Limits, error) {
	// A size this small was meant in MiB, as QEMU's -m takes a bare number, and would refuse everything.
	for _, m := range []struct {
		name  string
		size  *bytesize.Size
		least bytesize.Size
	}{
		{"memory", l.Memory, 1 << 20}, {"context-memory", l.ContextMemory, 1 << 20}, {"command-size", l.CommandSize, 4 << 10},
		{"trace-size", l.TraceSize, 1 << 20},
	} {
		if m.size != nil && *m.size < m.least {
			return device.Limits{}, fmt.Errorf("the limit %s must be %s or more, not %d bytes; give a unit, as in 512M", m.name, m.least, *m.size)
		}
	}
	for _, m := range []struct {
		name     string
		from, to *uint64
	}{
		{"memory", (*uint64)(l.Memory), &base.Memory},
		{"contexts", l.Contexts, &base.Contexts},
		{"resources", l.Resources, &base.Resources},
		{"objects", l.Objects, &base.Objects},
		{"rings", l.Rings, &base.Rings},
		{"fences", l.Fences, &base.Fences},
		{"context-memory", (*uint64)(l.ContextMemory), &base.ContextMemory},
		{"context-resources", l.ContextResources, &base.ContextResources},
		{"context-objects", l.ContextObjects, &base.ContextObjects},
		{"context-rings", l.ContextRings, &base.ContextRings},
		{"context-fences", l.ContextFences, &base.ContextFences},
		{"command-size", (*uint64)(l.CommandSize), &base.CommandSize},
		{"trace-size", (*uint64)(l.TraceSize), &base.TraceSize},
	} {
		if m.from == nil {
			continue
		}
		if *m.from == 0 || *m.from > math.MaxInt64 {
			return device.Limits{}, fmt.Errorf("the limit %s must be from 1 to 2^63-1, not %d", m.name, *m.from)
		}
		*m.to = *m.from
	}
	if l.HangTimeout != nil {
		base.HangTimeout = time.Duration(*l.HangTimeout)
	}
	if l.CopyTimeout != nil {
		base.CopyTimeout = time.Duration(*l.CopyTimeout)
	}
	return base, nil
}

// Seconds is a positive duration. It reads "90s", "2m" or a number of seconds,
// and is a number of seconds in JSON.
type Seconds time.Duration

// UnmarshalText lets Seconds be a flag.
func (s *Seconds) UnmarshalText(text []byte) error {
	spelled := string(bytes.ReplaceAll(text, []byte(" "), nil))
	if _, err := strconv.ParseFloat(spelled, 64); err == nil {
		spelled += "s"
	}
	d, err := time.ParseDuration(spelled)
	// Those who wait take fractions and multiples of it, which must not vanish or overflow.
	if err != nil || d < time.Millisecond || d > 1000*time.Hour {
		return fmt.Errorf("%.40q is not a time from 1ms to 1000h; write it like 90s or 2m", text)
	}
	*s = Seconds(d)
	return nil
}

// UnmarshalJSON reads a number of seconds, or a string as UnmarshalText does.
func (s *Seconds) UnmarshalJSON(data []byte) error {
	return s.UnmarshalText(bytes.Trim(data, `"`))
}

// MarshalJSON writes a number of seconds.
func (s Seconds) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, time.Duration(s).Seconds(), 'f', -1, 64), nil
}

func (s Seconds) String() string { return time.Duration(s).String() }
