package device_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

// holdFences sends fences that wait for a context's renderer.
func (g *guest) holdFences(ctx uint32, n int) (fences []*command) {
	for id := range n {
		fences = append(fences, g.send(fenced(submit(ctx), 32, uint64(id))))
	}
	return fences
}

func TestFencePastALimitStillWaitsForItsWork(t *testing.T) {
	g, m := withMock(t, device.Limits{Fences: 4, ContextFences: 2})
	for ctx := uint32(1); ctx <= 2; ctx++ {
		g.start(m, ctx)
		g.holdFences(ctx, 2)
	}
	compositor := g.start(m, 3)
	fences := g.holdFences(3, 5)
	for i, fence := range fences {
		m := receive[*renderer.Fence](compositor)
		if fence.answered() {
			t.Fatalf("fence %d was answered before its work", i)
		}
		compositor.send((*renderer.Retire)(m))
		fence.expect(t, gpu.OKNoData)
	}
}

// keepAlive shows signs of life until the connection closes.
func (p *process) keepAlive() {
	go func() {
		for p.far.Send(&renderer.Pong{}) == nil {
			time.Sleep(5 * time.Millisecond)
		}
	}()
}

func TestContextThatStaysOverAFenceLimitIsEnded(t *testing.T) {
	for name, limits := range map[string]device.Limits{"context-fences": {ContextFences: 9}, "fences": {Fences: 16}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, m := withMock(t, limits)
			hog, _ := g.busy(m)
			hog.keepAlive()
			fences := g.holdFences(1, 9)
			g.start(m, 2).keepAlive()
			g.holdFences(2, 7) // these take the VM over its limit

			limits.HangTimeout = 2 * time.Second
			g.SetLimits(limits)
			g.wantFailure(hog, fences[8], device.ContextHung, "10 fences waiting")
			if e := g.event(device.EventLimitReached); e.Limit != name || e.Context != 1 {
				t.Errorf("event: %+v", e)
			}
			if c := g.context(2); c.State != device.ContextRunning || c.PendingFences != 7 {
				t.Errorf("the neighbour: %+v", c)
			}
		})
	}
}

func TestPausedTimeDoesNotCountAgainstFences(t *testing.T) {
	t.Parallel()
	g, m := withMock(t, device.Limits{Fences: 1})
	g.start(m, 1).keepAlive()
	fences := g.holdFences(1, 3)
	g.Pause()
	g.SetLimits(device.Limits{Fences: 1, HangTimeout: 2 * time.Second})
	time.Sleep(time.Second) // five checks, of which two would end it
	if fences[0].answered() {
		t.Fatalf("during the pause: %+v", g.context(1))
	}
	g.Resume()
	if cause := g.event(device.EventContextHung).Cause; !strings.Contains(cause, "3 fences") {
		t.Errorf("the cause is %q", cause)
	}
}

func TestRefusedSubmitEndsItsContextBeforeItsFenceIsAnswered(t *testing.T) {
	g, m := withMock(t, device.Limits{CommandSize: 200})
	p, earlier := g.busy(m)
	refused := g.send(fenced(submit(1, make([]byte, 200)...), 32, 2))
	refused.expect(t, gpu.ErrOutOfMemory)
	if !earlier.answered() || earlier.order > refused.order {
		t.Error("the refusal overtook an earlier fence")
	}
	g.wantFailure(p, earlier, device.ContextCrashed, "command-size")
}

// Linux takes the reply to a fence to mean that all earlier ones of its timeline are done.
func TestFenceDoesNotOvertakeACommandThatWaits(t *testing.T) {
	for name, ring := range map[string]int{"the device's timeline": -1, "a context's": 3} {
		t.Run(name, func(t *testing.T) {
			g, _, copier := desktop(t)
			commands := []*command{
				g.send(fenced(copyRegion(virglCtx, primary, 0, 0, opaque, whole), ring, 1)), // under way
				g.send(fenced(detach(virglCtx, primary), ring, 2)),                          // waits for it
				g.send(fenced(attach(virglCtx, linear), ring, 3)),                           // runs at once
			}
			g.do(fenced(submit(virglCtx), 4, 4), create2D(9, 1, 1, 1))
			if commands[2].answered() {
				t.Fatal("a fence overtook the copy")
			}
			copier.copy(receive[*renderer.Copy](copier))
			for i, c := range commands {
				if c.expect(t, gpu.OKNoData); i > 0 && c.order < commands[i-1].order {
					t.Errorf("fence %d was answered before the one before it", i+1)
				}
			}
		})
	}
}

func TestPausedTimeDoesNotCountAgainstACopy(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	g, _, copier := desktop(t)
	g.SetLimits(device.Limits{CopyTimeout: timeout, HangTimeout: time.Hour})
	first := g.send(copyRegion(virglCtx, primary, 0, 0, opaque, whole))
	second := g.send(copyRegion(virglCtx, primary, 0, 0, opaque2, whole)) // waits for the first
	g.Pause()
	asked := receive[*renderer.Copy](copier)
	time.Sleep(timeout * 3 / 2)
	g.Resume()
	copier.copy(asked)
	copier.copy(receive[*renderer.Copy](copier))
	first.expect(t, gpu.OKNoData)
	second.expect(t, gpu.OKNoData)
}
