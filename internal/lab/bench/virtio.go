package bench

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

func init() {
	register(70, "control", func(ctx context.Context, o *Options) ([]Result, error) { return o.againstQEMU(ctx, controlRow) })
	register(75, "2d", func(ctx context.Context, o *Options) ([]Result, error) { return o.againstQEMU(ctx, surfaceRow) })
}

// backEnd is a running back end that shows a 1080p surface.
type backEnd struct {
	*frontend.Machine
	surface *frontend.Surface
}

// againstQEMU runs a row on Nereid and on QEMU's own back end, each behind the
// same front end and driver.
func (o *Options) againstQEMU(ctx context.Context, row func(context.Context, *Options, [2]backEnd) ([]Result, error)) (results []Result, err error) {
	if _, err := exec.LookPath(o.QEMUBackEnd); err != nil {
		return nil, skip(fmt.Sprintf("QEMU's vhost-user-gpu is not at %q; install qemu-system-gui, or use 'make bench'", o.QEMUBackEnd))
	}
	var sides [2]backEnd
	// QEMU's back end sends every frame, so Nereid is made to send as many as it may.
	if sides[0].Machine, err = o.launch(ctx, frontend.Options{}, "--refresh-rate=240"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, sides[0].Close()) }()
	foreign := frontend.Options{Foreign: true, ConnOptions: frontend.ConnOptions{NoWindow: true}}
	if sides[1].Machine, err = frontend.Launch(ctx, exec.CommandContext(ctx, o.QEMUBackEnd), foreign); err != nil {
		return nil, err
	}
	defer func() { _ = sides[1].Close() }() // it counts a hang-up as a failure
	for i := range sides {
		if sides[i].surface, err = sides[i].NewSurface(ctx, 1920, 1080); err != nil {
			return nil, err
		}
		for at := range sides[i].surface.Pixels {
			sides[i].surface.Pixels[at] = byte(at % 251)
		}
	}
	return row(ctx, o, sides)
}

func controlRow(ctx context.Context, o *Options, sides [2]backEnd) ([]Result, error) {
	var results []Result
	for _, c := range []struct {
		work   string
		depth  int
		target float64
	}{{"Small control commands, one at a time", 1, 1.0}, {"Small control commands, 64 deep", 64, 1.2}} {
		var rates [2]Samples
		side := func(i int) func(bool) error {
			return into(&rates[i], func() (float64, error) { return sides[i].commandRate(ctx, c.depth, o.Time) })
		}
		if err := o.alternate(side(0), side(1)); err != nil {
			return nil, err
		}
		results = append(results, Result{
			Work: c.work, Unit: "commands/s", Nereid: rates[0].figure(), Baseline: rates[1].figure(), Target: target(RatioAtLeast, c.target),
		})
	}
	return results, nil
}

// commandRate keeps depth transfers of 4 by 4 pixels in flight.
func (b backEnd) commandRate(ctx context.Context, depth int, length time.Duration) (float64, error) {
	request := b.surface.Transfer(virtiogpu.Rect{Width: 4, Height: 4})
	var over atomic.Bool
	start, answered := time.Now(), 0
	defer time.AfterFunc(length, func() { over.Store(true) }).Stop()
	calls := make([]*frontend.Call, depth)
	for i := range calls {
		calls[i] = b.Repeat(request, func() bool {
			answered++
			return !over.Load()
		})
	}
	for _, call := range calls {
		if _, err := call.Result(ctx); err != nil {
			return 0, err
		}
	}
	return float64(answered) / time.Since(start).Seconds(), nil
}

func surfaceRow(ctx context.Context, o *Options, sides [2]backEnd) ([]Result, error) {
	var answered, shown [2]Samples
	side := func(i int) func(bool) error {
		return func(counts bool) error {
			b := sides[i]
			start, before, frames := time.Now(), b.Screen.Stats().Bytes, 0
			for ; time.Since(start) < o.Time; frames++ {
				b.surface.Scribble()
				if err := b.surface.Present(ctx); err != nil {
					return err
				}
			}
			if seconds := time.Since(start).Seconds(); counts {
				answered[i] = append(answered[i], float64(frames)/seconds)
				shown[i] = append(shown[i], float64(b.Screen.Stats().Bytes-before)/float64(len(b.surface.Pixels))/seconds)
			}
			return nil
		}
	}
	if err := o.alternate(side(0), side(1)); err != nil {
		return nil, err
	}
	return []Result{
		{Work: "1080p 2D transfer and flush", Unit: "frames/s", Nereid: answered[0].figure(), Baseline: answered[1].figure(), Target: target(RatioAtLeast, 1.5)},
		{Work: "  of which reach the viewer", Unit: "frames/s", Nereid: shown[0].figure(), Baseline: shown[1].figure()},
	}, nil
}
