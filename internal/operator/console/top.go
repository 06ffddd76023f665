package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
)

// activity is what one context did between two samples.
type activity struct {
	qapi.Context
	vm            string
	frames, calls float64
	gpu           float64 // the part of the time in which the GPU worked for it
	latency       string
}

// An interval is two samples of one device.
type interval struct{ before, now sample }

func (i interval) rate(from, to uint64) float64 {
	if to <= from {
		return 0
	}
	return float64(to-from) / i.now.at.Sub(i.before.at).Seconds()
}

func (s sample) name() string { return cmp.Or(s.device.VM, s.Name, "nereid") }

// view has two lines for each device, and then one table of all their contexts.
func view(before, now []sample) string {
	if len(now) == 0 {
		return "No VM is running.\n"
	}
	var head strings.Builder
	var rows []activity
	for _, s := range now {
		if s.err != nil {
			fmt.Fprintf(&head, "%s\n", safetext.Escape(s.name()+": "+s.err.Error()))
			continue
		}
		// A device that has just appeared shows no rates until the next sample.
		i := interval{s, s}
		if at := slices.IndexFunc(before, func(b sample) bool { return b.err == nil && b.Socket == s.Socket && b.device.PID == s.device.PID }); at >= 0 {
			i.before = before[at]
		}
		own := i.activities()
		head.WriteString(i.summary(len(own)))
		rows = append(rows, own...)
	}
	slices.SortStableFunc(rows, func(a, b activity) int { return cmp.Or(cmp.Compare(b.gpu, a.gpu), cmp.Compare(b.calls, a.calls)) })

	t := table("VM ID STATE PID FRAMES/S CALLS/S GPU% GPU-TIME MEMORY FENCES LATENCY P99 NAME", rows, activity.cells)
	if len(now) == 1 {
		for i := range t {
			t[i] = t[i][1:]
		}
	}
	return head.String() + "\n" + t.String()
}

func (i interval) summary(used int) string {
	was, s := i.before.stats, i.now
	title := safetext.Escape(s.name())
	if s.device.Paused {
		title += " (paused)"
	}
	if s.device.Off3D {
		title += " (3D is off)"
	}
	return fmt.Sprintf("%s: %d contexts (%d never used), %d resources, %s of memory\n%.1f frames/s, %.1f sent to QEMU; %.0f commands/s, %.0f errors/s\n",
		title, len(s.contexts), len(s.contexts)-used, s.device.Resources, s.device.Memory.Rounded(),
		i.rate(was.Frames, s.stats.Frames), i.rate(was.FramesSent, s.stats.FramesSent),
		i.rate(was.Commands, s.stats.Commands), i.rate(was.Errors, s.stats.Errors))
}

// activities leaves out the contexts that were never used.
func (i interval) activities() []activity {
	// The guest reuses ids, so the time of creation is part of a context's identity.
	type identity struct {
		id      uint32
		created int64
	}
	earlier := map[identity]qapi.Context{}
	for _, c := range i.before.contexts {
		earlier[identity{c.ID, c.Created}] = c
	}
	var rows []activity
	for _, c := range i.now.contexts {
		if c.State == string(device.ContextIdle) {
			continue
		}
		was := earlier[identity{c.ID, c.Created}]
		a := activity{
			Context: c, vm: i.now.name(), frames: i.rate(was.Frames, c.Frames), calls: i.rate(was.Calls, c.Calls),
			gpu: i.rate(uint64(was.GPUTime), uint64(c.GPUTime)) / 1e6,
		}
		if fences := c.FenceLatency.Count - was.FenceLatency.Count; fences > 0 {
			a.latency = micros((c.FenceLatency.Sum - was.FenceLatency.Sum) / int64(fences))
		}
		rows = append(rows, a)
	}
	return rows
}

func (a activity) cells() []string {
	var share, total string // Not every renderer measures its GPU time.
	if a.GPUTime > 0 {
		share, total = fmt.Sprintf("%.0f", 100*a.gpu), micros(a.GPUTime)
	}
	return []string{
		a.vm, number(a.ID), a.State, optional(a.PID), fmt.Sprintf("%.1f", a.frames), fmt.Sprintf("%.0f", a.calls), share, total,
		a.Memory.Rounded(), number(a.PendingFences), a.latency, micros(a.FenceLatency.P99), a.Name,
	}
}
