package bench

import (
	"cmp"
	"context"
	"fmt"
)

// A contest is one line of the report: a work through Nereid, and the same straight on DXVK.
type contest struct {
	name string
	work work
	// ours, if set, is the work on Nereid's side.
	ours work
	// triton has the Go client send what Triton would, in place of the C program on the guest library.
	triton bool
	// onGPU and inSoftware are the least ratios to reach, or 0 for none.
	onGPU, inSoftware float64
	// longest, if set, is the target instead: the most milliseconds for a frame.
	longest float64
}

const frameAt60Hz = 16

func init() {
	game := func(order int, name string, contests ...contest) {
		register(order, name, inArena(func(ctx context.Context, a *arena) ([]Result, error) { return a.hold(ctx, contests) }))
	}
	game(11, "scene",
		contest{name: "3,000 objects", work: "objects", onGPU: 0.9, inSoftware: 0.5},
		contest{name: "The same on a deferred context", work: "deferred"},
		contest{name: "The same while another thread loads", work: "loading:512"},
		contest{name: "The same, with textures of 16 MiB", work: "loading:2048"})
	game(12, "appends",
		contest{name: "300 appends to 4 MiB of vertices", work: "vertices:4096", onGPU: 0.5, inSoftware: 0.5},
		contest{name: "300 appends to 64 KiB of vertices", work: "vertices:64"},
		contest{name: "300 appends to 4 MiB of indices", work: "indices:4096"},
		contest{name: "300 appends to 4 MiB of constants", work: "constants:4096"},
		contest{name: "300 small batches that discard 64 KiB", work: "batches:64"},
		contest{name: "300 small batches that discard 4 MiB", work: "batches:4096"},
		contest{name: "Triton: 300 appends to 64 KiB", work: "vertices:64", triton: true, longest: frameAt60Hz},
		contest{name: "Triton: 300 appends to 1,000 KiB", work: "vertices:1000", triton: true, longest: frameAt60Hz},
		contest{name: "Triton: 300 appends to 4 MiB", work: "vertices:4096", triton: true, longest: frameAt60Hz},
		contest{name: "Triton: 300 appends to 16 MiB", work: "vertices:16384", triton: true, longest: frameAt60Hz},
		contest{name: "Triton: 300 appends to 16 MiB, not bound", work: "vertices:16384", ours: "unbound:16384", triton: true, longest: frameAt60Hz})
	game(13, "queries",
		contest{name: "200 occlusion queries", work: "queries:1", onGPU: 0.8, inSoftware: 0.5},
		contest{name: "200 timestamp queries", work: "queries:2"},
		contest{name: "Triton: 200 occlusion queries", work: "queries:1", triton: true})
	game(14, "readback",
		contest{name: "A 1080p frame read back", work: "readback", onGPU: 0.6, inSoftware: 0.5},
		contest{name: "Triton: a 1080p frame read back", work: "readback", triton: true})
	game(15, "layers",
		contest{name: "Six 1080p layers, ours presented", work: "layers", ours: "layers:1", onGPU: 0.7, inSoftware: 0.5},
		contest{name: "Triton: six layers in a displayed texture", work: "layers", triton: true, onGPU: 0.7, inSoftware: 0.5})
	game(16, "creation", contest{name: "50 textures of 1 MiB, made and released", work: "creation", onGPU: 1, inSoftware: 0.5})
	game(17, "calls",
		contest{name: "50,000 bare draws", work: workBare, onGPU: 0.5},
		contest{name: "50,000 indexed, instanced draws", work: "instanced"},
		contest{name: "16 uploads of 1 MiB into a dynamic buffer", work: workBuffers, onGPU: 0.9})
}

// hold runs contests, and gives three results for each: the rate, the p99 frame and the worst.
func (a *arena) hold(ctx context.Context, contests []contest) (results []Result, err error) {
	for _, c := range contests {
		ours, theirs, err := a.run(ctx, c)
		if err != nil {
			return results, fmt.Errorf("%s: %w", c.name, err)
		}
		rate := Result{Work: c.name, Unit: "frames/s", Nereid: ours.rate(1), Baseline: theirs.rate(1)}
		least := c.onGPU
		if a.software() {
			least = c.inSoftware
		}
		if least != 0 {
			rate.Target = target(RatioAtLeast, least)
		}
		results = append(append(results, rate), slowFrames(ours, theirs)...)
		if c.longest != 0 {
			results[len(results)-2].Target = target(AtMost, c.longest)
		}
	}
	return results, nil
}

func (a *arena) run(ctx context.Context, c contest) (ours, theirs frames, err error) {
	w := cmp.Or(c.ours, c.work)
	// Triton's large buffers take several rounds to move to the guest's blobs, so it keeps its processes.
	if c.triton {
		side, err := newTriton(ctx, a.machine.Driver, w)
		if err != nil {
			return nil, nil, err
		}
		return a.raceWith(ctx, side, c.work, 1)
	}
	return a.anew(func(a *arena) (frames, frames, error) {
		side, err := a.startGuest(ctx, w)
		if err != nil {
			return nil, nil, err
		}
		return a.raceWith(ctx, side, c.work, 1)
	})
}
