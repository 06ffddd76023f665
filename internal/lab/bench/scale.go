package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

func init() {
	register(100, "idle", inArena(idleRow))
	register(110, "contexts", inArena(contextsRow))
	register(120, "objects", inArena(objectsRow))
}

// flat is the most that a cost may grow over a hundredfold range and still count
// as flat: caches alone account for some growth.
const flat = 1.5

// A crowd is a number of contexts, each of which has drawn a frame.
type crowd []*player

func (c *crowd) growTo(ctx context.Context, a *arena, n int) error {
	for len(*c) < n {
		p, err := newPlayer(ctx, a.machine.Driver, workOne)
		if err != nil {
			return fmt.Errorf("context %d: %w", len(*c)+1, err)
		}
		*c = append(*c, p)
	}
	return a.awaitRenderers(ctx, n)
}

func (c *crowd) close(err *error) {
	for _, p := range *c {
		*err = errors.Join(*err, p.close())
	}
}

const idleContexts = 20

// idleRow's baseline is that many times the C program's load: the driver's own.
func idleRow(ctx context.Context, a *arena) (results []Result, err error) {
	var open crowd
	defer open.close(&err)
	if err := open.growTo(ctx, a, idleContexts); err != nil {
		return nil, err
	}
	n, err := a.startNative(ctx, workOne)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, n.close()) }()
	device, renderers, err := a.processes()
	if err != nil {
		return nil, err
	}
	c, err := readProcess(n.cmd.Process.Pid)
	if err != nil {
		return nil, err
	}
	// Heartbeats are three seconds apart, so a shorter look would miss them.
	var ours, theirs Samples
	if err := a.alternate(func(counts bool) error {
		loads, err := cpuPercent(ctx, max(6*a.Time, 3*time.Second), slices.Concat(device, renderers), []process{c})
		if counts {
			ours, theirs = append(ours, loads[0]), append(theirs, loads[1]*idleContexts)
		}
		return err
	}); err != nil {
		return nil, err
	}
	device, renderers, err = a.processes()
	c, readErr := readProcess(c.pid)
	if err := errors.Join(err, readErr); err != nil {
		return nil, err
	}
	var sizes Samples
	for _, p := range renderers {
		sizes = append(sizes, p.resident)
	}
	// The launcher runs the same program, so only its private memory is extra.
	own := device[0].resident - device[0].shared
	for _, p := range device[1:] {
		own += p.private
	}
	return []Result{
		{Work: "20 idle contexts, all processes", Unit: "% of core", Nereid: ours.figure(), Baseline: theirs.figure(), Target: target(AtMost, 0.5)},
		{Work: "  the device's own memory", Unit: "MB", Nereid: single(own), Target: target(AtMost, 40)},
		{Work: "  a renderer's memory", Unit: "MB", Nereid: sizes.figure(), Baseline: single(c.resident), Target: target(ExcessAtMost, 30)},
	}, nil
}

// cpuPercent returns the load of each group of processes over the same time.
func cpuPercent(ctx context.Context, during time.Duration, groups ...[]process) (loads []float64, err error) {
	loads = make([]float64, len(groups))
	add := func(sign float64) {
		for i, group := range groups {
			for _, p := range group {
				t, timeErr := p.cpuTime()
				loads[i], err = loads[i]+sign*100*t.Seconds()/during.Seconds(), errors.Join(err, timeErr)
			}
		}
	}
	add(-1)
	err = errors.Join(pause(ctx, during), err)
	add(1)
	return loads, err
}

// hostMemory returns the megabytes that the host's processes have written to.
func (a *arena) hostMemory() (sum float64, err error) {
	device, renderers, err := a.processes()
	for _, p := range device {
		sum += p.private
	}
	for _, p := range renderers {
		sum += p.private + p.shared
	}
	return sum, err
}

// perCall returns the nanoseconds of each call that a burst makes.
func (a *arena) perCall(burst func() (calls int, err error)) (*Figure, error) {
	var costs Samples
	err := a.alternate(into(&costs, func() (float64, error) {
		start, calls := time.Now(), 0
		for calls == 0 || time.Since(start) < a.Time {
			n, err := burst()
			if err != nil {
				return 0, err
			}
			calls += n
		}
		return float64(time.Since(start)) / float64(calls), nil
	}))
	return costs.figure(), err
}

// rebind binds n of the player's vertex buffers in turn, and ends with a frame.
// Binding leaves the driver little to do, so it shows Nereid's own cost.
func (p *player) rebind(ctx context.Context, n int) (int, error) {
	const scatter = 7919 // a prime, so that every buffer is visited
	for i := range n {
		p.bindVertices(i * scatter % len(p.vertices))
	}
	p.frame()
	return n, p.endFrame(ctx, 0)
}

// A series is one figure at each scale.
type series struct{ work, unit string }

// growth reports each series at three scales, against the smallest.
func growth(noun string, scales []int, all []series, measure func(scale int) ([]*Figure, error)) ([]Result, error) {
	lines := make([][]Result, len(all))
	for _, scale := range scales {
		figures, err := measure(scale)
		if err != nil {
			return nil, err
		}
		for i, s := range all {
			r := Result{Work: fmt.Sprintf("%s, %s: %d", s.work, noun, scale), Unit: s.unit, Nereid: figures[i]}
			if len(lines[i]) > 0 {
				r.Baseline, r.Target = lines[i][0].Nereid, target(RatioAtMost, flat)
			}
			lines[i] = append(lines[i], r)
		}
	}
	return slices.Concat(lines...), nil
}

func contextsRow(ctx context.Context, a *arena) (results []Result, err error) {
	var open crowd
	defer open.close(&err)
	if err := a.awaitRenderers(ctx, 0); err != nil {
		return nil, err
	}
	empty, err := a.hostMemory()
	if err != nil {
		return nil, err
	}
	return growth("contexts", []int{1, 10, 100}, []series{{"A call", "ns"}, {"Memory for each", "MB"}}, func(n int) ([]*Figure, error) {
		if err := open.growTo(ctx, a, n); err != nil {
			return nil, err
		}
		for _, p := range open {
			if len(p.vertices) == 1 {
				p.addBuffers(2)
			}
		}
		// Each context in turn renders a frame, so none waits for a core.
		cost, err := a.perCall(func() (calls int, err error) {
			for _, p := range open {
				made, frameErr := p.rebind(ctx, 50000)
				calls, err = calls+made, errors.Join(err, frameErr)
			}
			return calls, err
		})
		size, sizeErr := a.hostMemory()
		return []*Figure{cost, single((size - empty) / float64(n))}, errors.Join(err, sizeErr)
	})
}

// addBuffers makes small vertex buffers until there are n.
func (p *player) addBuffers(n int) {
	for len(p.vertices) < n && p.err == nil {
		p.vertices = append(p.vertices, p.newBuffer(d3d.D3D11_BIND_VERTEX_BUFFER, corners, len(corners)))
	}
}

func objectsRow(ctx context.Context, a *arena) (results []Result, err error) {
	var open crowd
	defer open.close(&err)
	if err := open.growTo(ctx, a, 1); err != nil {
		return nil, err
	}
	// The ring and DXVK's queues fill up once, whatever the number of objects.
	const calls, inUse = 200000, 1000
	p := open[0]
	p.addBuffers(2)
	_, err = p.rebind(ctx, calls)
	empty, sizeErr := a.hostMemory()
	if err := errors.Join(err, sizeErr); err != nil {
		return nil, err
	}
	// The same number are in use at each scale. Scattered over all that are live,
	// each has its own pages in DXVK and in the table, which the TLB runs out for.
	costOf := func(stride int) (*Figure, error) {
		all := p.vertices
		defer func() { p.vertices = all }()
		p.vertices = nil
		for i := 1; i <= inUse; i++ {
			p.vertices = append(p.vertices, all[len(all)-i*stride])
		}
		return a.perCall(func() (int, error) { return p.rebind(ctx, calls) })
	}
	all := []series{{"A call on the newest", "ns"}, {"A call on scattered ones", "ns"}, {"Memory for each", "kB"}}
	return growth("objects", []int{1000, 10000, 100000}, all, func(n int) ([]*Figure, error) {
		if p.addBuffers(n); p.err != nil {
			return nil, p.err
		}
		newest, newestErr := costOf(1)
		scattered, scatteredErr := costOf(n / inUse)
		size, sizeErr := a.hostMemory()
		return []*Figure{newest, scattered, single((size - empty) * 1e3 / float64(n))}, errors.Join(newestErr, scatteredErr, sizeErr)
	})
}
