package console

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
	"github.com/nereid-gpu/nereid/qmp"
)

type sample struct {
	at       time.Time
	device   qapi.Device
	stats    qapi.Stats
	contexts []qapi.Context
}

func takeSample(ctx context.Context, c *qmp.Client) (s sample, err error) {
	if s.device, err = Call[qapi.Device](ctx, c, "query-device", qapi.None{}); err != nil {
		return s, err
	}
	if s.stats, err = Call[qapi.Stats](ctx, c, "query-stats", qapi.None{}); err != nil {
		return s, err
	}
	s.at = time.Now()
	s.contexts, err = Contexts(ctx, c)
	return s, err
}

// Top shows what the contexts did in each interval, count times or, if that is
// 0, until ctx ends.
func Top(ctx context.Context, c *qmp.Client, interval time.Duration, count int, show func(view string) error) error {
	before, err := takeSample(ctx, c)
	for shown := 0; err == nil && (count == 0 || shown < count); shown++ {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
		var now sample
		if now, err = takeSample(ctx, c); err == nil {
			err = show(view(before, now))
		}
		before = now
	}
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// activity is what one context did between two samples.
type activity struct {
	qapi.Context
	frames, calls float64
	latency       string
}

func view(before, now sample) string {
	rate := func(from, to uint64) float64 { return float64(to-min(from, to)) / now.at.Sub(before.at).Seconds() }
	// The guest reuses ids, so the time of creation is part of a context's identity.
	type identity struct {
		id      uint32
		created int64
	}
	earlier := map[identity]qapi.Context{}
	for _, c := range before.contexts {
		earlier[identity{c.ID, c.Created}] = c
	}
	var rows []activity
	for _, c := range now.contexts {
		if c.State == string(device.ContextIdle) {
			continue
		}
		was := earlier[identity{c.ID, c.Created}]
		a := activity{Context: c, frames: rate(was.Frames, c.Frames), calls: rate(was.Calls, c.Calls)}
		if fences := c.FenceLatency.Count - was.FenceLatency.Count; fences > 0 {
			a.latency = micros((c.FenceLatency.Sum - was.FenceLatency.Sum) / int64(fences))
		}
		rows = append(rows, a)
	}
	slices.SortStableFunc(rows, func(a, b activity) int { return cmp.Compare(b.calls, a.calls) })

	title := safetext.Escape(cmp.Or(now.device.VM, "nereid"))
	if now.device.Paused {
		title += " (paused)"
	}
	return fmt.Sprintf("%s: %d contexts (%d never used), %d resources, %s of memory\n%.1f frames/s, %.1f sent to QEMU; %.0f commands/s, %.0f errors/s\n\n%s",
		title, len(now.contexts), len(now.contexts)-len(rows), now.device.Resources, now.device.Memory.Rounded(),
		rate(before.stats.Frames, now.stats.Frames), rate(before.stats.FramesSent, now.stats.FramesSent),
		rate(before.stats.Commands, now.stats.Commands), rate(before.stats.Errors, now.stats.Errors),
		table("ID STATE PID FRAMES/S CALLS/S MEMORY FENCES LATENCY P99 NAME", rows, func(a activity) []string {
			return []string{
				number(a.ID), a.State, optional(a.PID), fmt.Sprintf("%.1f", a.frames), fmt.Sprintf("%.0f", a.calls),
				a.Memory.Rounded(), number(a.PendingFences), a.latency, micros(a.FenceLatency.P99), a.Name,
			}
		}))
}
