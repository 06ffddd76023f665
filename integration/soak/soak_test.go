// Package soak runs a desktop: a steady Direct3D program, a steady OpenGL one, and a compositor that
// checks the windows of programs that come and go. Beside them other programs go wrong in every way,
// and neither the well-behaved programs nor the device may be the worse for it.
package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"image"
	"image/color"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
	"github.com/nereid-gpu/nereid/qmp"
)

var (
	faultCount = flag.Int("faults", 2*len(faults), "neighbours that go wrong")
	roundCount = flag.Int("rounds", 20, "programs that open, draw in a window and close")
	together   = flag.Int("together", 2, "how many of those run at once")
	openGL     = flag.Bool("opengl", true, "run OpenGL programs too")
	program    = flag.String("nereid", "", "an installed nereid to test, outside the rig")
	seed       = flag.Uint64("seed", 1, "of the garbage")
)

const (
	// patience is how long anything may take before it counts as unanswered.
	patience = 2 * time.Minute
	// drawing is a scene that checks its own pixels, and is quick.
	drawing = "instancing"
	// framePause leaves most of a small machine to the neighbours.
	framePause = 50 * time.Millisecond
)

type soak struct {
	*frontend.Machine
	t        *testing.T
	monitor  *qmp.Client // for one goroutine at a time
	metrics  string
	random   *rand.Rand
	shader   []byte
	showings chan showing
	frames   atomic.Uint64 // that the steady program has shown
}

func TestSoak(t *testing.T) {
	s := &soak{t: t, metrics: filepath.Join(testenv.TempDir(t), "metrics"), random: rand.New(rand.NewPCG(*seed, 0))}
	s.start("--metrics=unix:"+s.metrics, fmt.Sprint("--context-memory=", contextMemory), "--hang-timeout=30s", fmt.Sprint("--virgl=", *openGL))
	var err error
	if s.shader, err = os.ReadFile(filepath.Join(testenv.Root(), "internal/lab/scene/shaders/demo.ps_body.dxbc")); err != nil {
		t.Fatal(err)
	}
	if s.monitor, err = qmp.Dial(t.Context(), s.QMP); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = s.monitor.Close() }()

	// The first use of anything starts threads and fills pools, which then stay.
	s.run(1, 2)
	before := s.settledHoldings()
	start := time.Now()
	s.run(*faultCount, *roundCount)
	t.Logf("%d faults and %d programs beside %d steady frames, in %v", *faultCount, *roundCount, s.frames.Load(), time.Since(start).Round(time.Second))

	var after holdings
	vm.Eventually(t, func() error {
		after = s.holdings()
		return after.within(before)
	})
	t.Logf("before: %+v", before)
	t.Logf("after:  %+v", after)
}

func (s *soak) start(flags ...string) {
	if *program != "" {
		s.Machine = frontendtest.StartCommand(s.t, exec.Command(*program, flags...), frontend.Options{})
		return
	}
	for _, name := range testenv.Renderers {
		testenv.Program(s.t, name)
	}
	s.Machine = frontendtest.Start(s.t, frontend.Options{}, flags...)
}

// run ends the test if a program fails.
func (s *soak) run(faultCount, roundCount int) {
	all, ctx := errgroup.WithContext(s.t.Context())
	var working atomic.Int32
	var workers sync.WaitGroup
	repeat := func(what string, count, atOnce int, once func(i int) error) {
		next := new(atomic.Int64)
		for range atOnce {
			working.Add(1)
			workers.Add(1)
			all.Go(func() error {
				defer workers.Done()
				defer working.Add(-1)
				for i := int(next.Add(1) - 1); i < count && ctx.Err() == nil; i = int(next.Add(1) - 1) {
					if err := once(i); err != nil {
						return fmt.Errorf("%s %d: %w", what, i, err)
					}
					if (i+1)%500 == 0 {
						s.t.Logf("%s %d of %d", what, i+1, count)
					}
				}
				return nil
			})
		}
	}
	s.showings = make(chan showing)
	repeat("fault", faultCount, 1, func(i int) error { return s.fault(ctx, i) })
	repeat("program", roundCount, *together, func(i int) error {
		return scene.WithDevice(s.Driver, named("window"), func(d *client.Device) error { return s.program(ctx, d, i) })
	})
	if *openGL {
		repeat("OpenGL program", faultCount, 1, func(i int) error {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			return s.withOpenGL(ctx, func(p *glProgram) error { return p.visit(i) })
		})
		all.Go(func() error {
			return s.withOpenGL(ctx, func(p *glProgram) (err error) {
				for n, pace := uint8(1), time.Tick(framePause); working.Load() > 0 && err == nil; n++ {
					err = p.draw(n)
					<-pace
				}
				return err
			})
		})
	}
	all.Go(func() error { return scene.WithDevice(s.Driver, named("compositor"), s.compose) })
	all.Go(func() error {
		workers.Wait()
		close(s.showings)
		return nil
	})
	all.Go(func() error {
		err := scene.WithDevice(s.Driver, named("steady"), func(d *client.Device) error {
			return s.present(ctx, d, func() bool { return working.Load() > 0 })
		})
		if err != nil {
			return fmt.Errorf("the steady program, after %d frames: %w", s.frames.Load(), err)
		}
		return nil
	})
	if err := all.Wait(); err != nil {
		s.t.Fatal(err)
	}
}

func named(name string) (o client.Options) {
	o.Name, o.SyncCreation = name, true
	return o
}

// present draws a checked scene and shows a numbered frame, again and again. Each
// frame waits for a fence, and must reach the screen before the next is drawn.
func (s *soak) present(ctx context.Context, d *client.Device, more func() bool) error {
	const side = 64
	chain, err := d.NewSwapChain(client.SwapChainConfig{Width: side, Height: side})
	if err != nil {
		return err
	}
	defer chain.Close()
	timeline, err := d.NewTimeline()
	if err != nil {
		return err
	}
	var view d3d.ID
	if err := d.Client.Check(d.CreateRenderTargetView(chain.BackBuffer, nil, &view)); err != nil {
		return err
	}
	frame := func(n uint64) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		want := color.RGBA{uint8(n), uint8(n >> 8), uint8(n >> 16), 0xff}
		d.Immediate.ClearRenderTargetView(view, &[4]float32{float32(want.R) / 255, float32(want.G) / 255, float32(want.B) / 255, 1})
		fence, err := timeline.Event(timeline.Signal())
		if err != nil {
			return err
		}
		if err := errors.Join(chain.Present(), fence.Wait(ctx), chain.Wait()); err != nil {
			return err
		}
		if _, err = s.Screen.WaitFrame(ctx, 0, func(img *image.RGBA) error { return filled(img, side, want) }); err != nil {
			return err
		}
		return scene.Run(d, drawing)
	}
	for pace := time.Tick(framePause); more(); <-pace {
		if err := frame(s.frames.Load() + 1); err != nil {
			return err
		}
		s.frames.Add(1)
	}
	return nil
}

func filled(img *image.RGBA, side int, want color.RGBA) error {
	for i := range side * side {
		if got := img.RGBAAt(i%side, i/side); got != want {
			return fmt.Errorf("pixel %d is %v, not %v", i, got, want)
		}
	}
	return nil
}

// until polls a condition, from any goroutine.
func until(ctx context.Context, what string, holds func() (bool, error)) error {
	for poll := time.Tick(5 * time.Millisecond); ; {
		if ok, err := holds(); ok || err != nil {
			return err
		}
		select {
		case <-poll:
		case <-ctx.Done():
			return fmt.Errorf("waiting until %s: %w", what, ctx.Err())
		}
	}
}

func (s *soak) context(ctx context.Context, name string) (qapi.Context, error) {
	contexts, err := qmp.Call[[]qapi.Context](ctx, s.monitor, "query-contexts", qapi.Page{})
	for _, c := range contexts {
		if c.Name == name {
			return c, nil
		}
	}
	return qapi.Context{}, errors.Join(fmt.Errorf("no context is called %s", name), err)
}
