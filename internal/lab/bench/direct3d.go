package bench

import (
	"context"
	"errors"
	"time"
)

func init() {
	register(20, "draws", inArena(drawsRow))
	register(25, "bare", inArena(bareRow))
	register(30, "gpu", inArena(heavyRow))
	register(40, "uploads", inArena(uploadsRow))
	register(50, "fence", inArena(fenceRow))
	register(90, "start", inArena(startRow))
}

// frames holds one side's frame times, in nanoseconds, round by round.
type frames []Samples

type playFunc func(ctx context.Context, duration time.Duration, turns uint32) (Samples, error)

// rate returns each round's frames a second, times scale.
func (f frames) rate(scale float64) *Figure {
	return f.each(func(times Samples) float64 { return scale * 1e9 / mean(times) })
}

// quantile returns that of each round's frame times, in a unit.
func (f frames) quantile(q float64, unit time.Duration) *Figure {
	return f.each(func(times Samples) float64 { return times.Quantile(q) / float64(unit) })
}

// overall returns a quantile of the frame times of all rounds, in milliseconds.
// It leaves out each round's last, which also waits for the frames in flight.
func (f frames) overall(q float64) *Figure {
	var all Samples
	for _, times := range f {
		all = append(all, times[:max(len(times)-1, 1)]...)
	}
	return single(all.Quantile(q) / 1e6)
}

func (f frames) each(of func(Samples) float64) *Figure {
	var values Samples
	for _, times := range f {
		values = append(values, of(times))
	}
	return values.figure()
}

func mean(s Samples) (m float64) {
	for _, v := range s {
		m += v / float64(len(s))
	}
	return m
}

// race plays a work through the Go client and from C.
func (a *arena) race(ctx context.Context, w work, turns uint32) (ours, theirs frames, err error) {
	p, err := newPlayer(ctx, a.machine.Driver, w)
	if err != nil {
		return nil, nil, err
	}
	if w == workBurst {
		w = workBare
	}
	return a.raceWith(ctx, p, w, turns)
}

// A racer is Nereid's side of a race.
type racer interface {
	play(ctx context.Context, duration time.Duration, turns uint32) (Samples, error)
	close() error
}

// raceWith plays p, which it closes, and the C program on DXVK in turn.
func (a *arena) raceWith(ctx context.Context, p racer, w work, turns uint32) (ours, theirs frames, err error) {
	defer func() { err = errors.Join(err, p.close()) }()
	n, err := a.startNative(ctx, w)
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, n.close()) }()
	if w == workHeavy {
		if turns, err = calibrate(ctx, n); err != nil {
			return nil, nil, err
		}
	}
	side := func(play playFunc, into *frames) func(bool) error {
		return func(counts bool) error {
			times, err := play(ctx, a.Time, turns)
			if counts {
				*into = append(*into, times)
			}
			return err
		}
	}
	err = a.alternate(side(p.play, &ours), side(n.play, &theirs))
	return ours, theirs, err
}

// anew runs a race once for each round. The rounds of one pair of processes agree closely, while the
// next pair may differ by a fifth, so one pair says little.
func (a *arena) anew(race func(*arena) (ours, theirs frames, err error)) (ours, theirs frames, err error) {
	once, options := *a, *a.Options
	once.Options, options.Rounds = &options, 1
	for range a.Rounds {
		our, their, err := race(&once)
		if err != nil {
			return nil, nil, err
		}
		ours, theirs = append(ours, our...), append(theirs, their...)
	}
	return ours, theirs, nil
}

// calibrate finds how much arithmetic holds the C program to 120 frames a second.
func calibrate(ctx context.Context, n *native) (uint32, error) {
	const frameTime = float64(time.Second / 120)
	for turns := uint32(1); ; turns *= 2 {
		times, err := n.play(ctx, 40*time.Millisecond, turns)
		if took := mean(times); err != nil || took > frameTime/2 || turns == 1<<20 {
			return uint32(max(float64(turns)*min(frameTime/took, 2), 1)), err
		}
	}
}

// onHardware drops a target that was set for a real GPU.
func (a *arena) onHardware(t *Target) *Target {
	if a.software() {
		return nil
	}
	return t
}

func drawsRow(ctx context.Context, a *arena) ([]Result, error) {
	ours, theirs, err := a.anew(func(a *arena) (frames, frames, error) { return a.race(ctx, workDraws, 1) })
	if err != nil {
		return nil, err
	}
	rate := Result{Work: "Frames of 5,000 draws with new state", Unit: "frames/s", Nereid: ours.rate(1), Baseline: theirs.rate(1), Target: target(RatioAtLeast, 0.9)}
	return append([]Result{rate}, slowFrames(ours, theirs)...), nil
}

func slowFrames(ours, theirs frames) []Result {
	return []Result{
		{Work: "  p99 frame", Unit: "ms", Nereid: ours.overall(0.99), Baseline: theirs.overall(0.99)},
		{Work: "  worst frame", Unit: "ms", Nereid: ours.overall(1), Baseline: theirs.overall(1)},
	}
}

// A heat is one line of a row that compares rates.
type heat struct {
	name  string
	work  work
	turns uint32
}

// rates races works whose frames are each worth scale of a unit.
func (a *arena) rates(ctx context.Context, scale float64, unit string, goal *Target, heats ...heat) (results []Result, err error) {
	for _, h := range heats {
		ours, theirs, err := a.race(ctx, h.work, h.turns)
		if err != nil {
			return results, err
		}
		results = append(results, Result{Work: h.name, Unit: unit, Nereid: ours.rate(scale), Baseline: theirs.rate(scale), Target: goal})
	}
	return results, nil
}

func bareRow(ctx context.Context, a *arena) ([]Result, error) {
	return a.rates(ctx, bareDraws/1e6, "million/s", a.onHardware(target(RatioAtLeast, 0.6)),
		heat{"Bare draws, encoded and sent one by one", workBare, 1},
		heat{"Bare draws, encoded ahead, 100 at a time", workBurst, 1})
}

func heavyRow(ctx context.Context, a *arena) ([]Result, error) {
	return a.rates(ctx, 1, "frames/s", a.onHardware(target(RatioAtLeast, 0.9)),
		heat{"GPU-bound 1080p frames, ours presented", workHeavy, 0})
}

// With one source, the C program copies out of its own core's cache, which the
// renderer never can.
func uploadsRow(ctx context.Context, a *arena) ([]Result, error) {
	return a.rates(ctx, uploads*uploadBytes/1e9, "GB/s", target(RatioAtLeast, 0.7),
		heat{"Dynamic-buffer uploads, the same 1 MiB", workBuffers, 1},
		heat{"Dynamic-buffer uploads, 16 different MiB", workBuffers, uploads},
		heat{"Texture uploads, the same 1 MiB", workTextures, 1},
		heat{"Texture uploads, 16 different MiB", workTextures, uploads})
}

func fenceRow(ctx context.Context, a *arena) ([]Result, error) {
	ours, theirs, err := a.race(ctx, workFence, 1)
	if err != nil {
		return nil, err
	}
	return latencies("Signal to fence in the used ring", ours, theirs), nil
}

func latencies(name string, ours, theirs frames) []Result {
	at := func(name string, q, excess float64) Result {
		return Result{Work: name, Unit: "us", Nereid: ours.quantile(q, time.Microsecond), Baseline: theirs.quantile(q, time.Microsecond), Target: target(ExcessAtMost, excess)}
	}
	return []Result{at(name, 0.5, 100), at("  p99", 0.99, 500)}
}

func startRow(ctx context.Context, a *arena) ([]Result, error) {
	// The previous process is left to end first, so that it slows neither side.
	timed := func(start func() (stop func() error, err error)) func() (float64, error) {
		return func() (float64, error) {
			if err := a.awaitRenderers(ctx, 0); err != nil {
				return 0, err
			}
			begin := time.Now()
			stop, err := start()
			if err != nil {
				return 0, err
			}
			took := time.Since(begin)
			return took.Seconds() * 1e3, stop()
		}
	}
	var ours, theirs Samples
	err := a.alternate(into(&ours, timed(func() (func() error, error) {
		p, err := newPlayer(ctx, a.machine.Driver, workOne)
		return p.close, err
	})), into(&theirs, timed(func() (func() error, error) {
		n, err := a.startNative(ctx, workOne)
		return n.close, err
	})))
	if err != nil {
		return nil, err
	}
	return []Result{{Work: "Context creation to first frame", Unit: "ms", Nereid: ours.figure(), Baseline: theirs.figure(), Target: target(RatioAtMost, 1.3)}}, nil
}
