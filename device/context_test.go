package device_test

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/renderer"
)

func TestRendererStartsAtTheFirstSubmit(t *testing.T) {
	g, m := withMock(t, device.Limits{})
	g.do(createContext(1, neptune, "a\x1b[2Jb"), hostBlob(1, 7, 0, page), attach(1, 7), mapBlob(7, 0), fenced(submit(1), 0, 1), destroy(unknown))
	if c := g.context(1); c.State != device.ContextIdle || len(m.started) != 0 || strings.Contains(c.Name, "\x1b") {
		t.Fatalf("before any work: %+v", c)
	}
	copy(g.window.at(0), "ring")

	g.do(fenced(submit(1, 'x', 'y'), 0, 2), detach(1, 7)) // answered though nobody reads yet
	p := m.serve()
	if got := p.status.Changes.Load(); got != 2 {
		t.Errorf("%d changes are published, want an attach and a detach", got)
	}
	attached := receive[*renderer.Attach](p)
	defer renderer.CloseFiles(attached)
	data := make([]byte, 4)
	_, err := attached.Memory.File.ReadAt(data, 0)
	if err != nil || attached.Resource != 7 || string(data) != "ring" {
		t.Errorf("attached resource %d holds %q: %v", attached.Resource, data, err)
	}
	if err := attached.Memory.File.Truncate(0); err == nil {
		t.Error("a renderer can shrink a blob")
	}
	if got := receive[*renderer.Submit](p).Data; string(got) != "xy" {
		t.Errorf("submitted %q", got)
	}
	receive[*renderer.Detach](p)

	p.status.Calls.Store(12)
	if c := g.context(1); c.State != device.ContextRunning || c.Calls != 12 {
		t.Errorf("while running: %+v", c)
	}
	g.do(destroy(1))
	p.wantKilled()
}

func TestHeldFenceDelaysOnlyItsTimeline(t *testing.T) {
	g, m := withMock(t, device.Limits{})
	p, other := g.start(m, 1), g.start(m, 2)
	// Windows' ids need not rise.
	first, second := g.send(fenced(submit(1), 32, 9)), g.send(fenced(submit(1), 32, 3))
	behind := g.send(fenced(attach(1, unknown), 32, 4))
	beside := g.send(fenced(submit(1), 63, 1))
	neighbour := g.send(fenced(submit(2), 32, 2))
	g.do(fenced(submit(1, 1), 0, 5), fenced(create2D(1, 1, 1, 1), -1, 6))

	a, b, c := receive[*renderer.Fence](p), receive[*renderer.Fence](p), receive[*renderer.Fence](p)
	p.send((*renderer.Retire)(c))
	beside.expect(t, gpu.OKNoData)
	other.send((*renderer.Retire)(receive[*renderer.Fence](other)))
	neighbour.expect(t, gpu.OKNoData)
	if first.answered() || second.answered() || behind.answered() || len(g.Fences()) != 3 {
		t.Fatalf("timeline 32 moved; pending: %+v", g.Fences())
	}

	p.send((*renderer.Retire)(a))
	if h, _ := first.wait(t); h.FenceID != 9 || h.RingIdx != 32 || second.answered() {
		t.Fatalf("the first reply is %+v; the second came: %v", h, second.answered())
	}
	p.send((*renderer.Retire)(b))
	if behind.wait(t); second.order > behind.order {
		t.Error("replies on a timeline changed places")
	}
	if latency := g.context(1).FenceLatency; latency.Count != 3 || latency.Median > latency.Max || latency.Max == 0 {
		t.Errorf("latency: %+v", latency)
	}
}

// busy gives context 1 a ring with a fault mark, and a held fence.
func (g *guest) busy(m *mock) (*process, *command) {
	g.t.Helper()
	p := g.start(m, 1)
	g.do(hostBlob(1, 1, 0, page), mapBlob(1, 0))
	g.window.at(0)[128] = 1
	p.send(&renderer.Mark{Context: p.context, Resource: 1, Offset: 128, Bits: 2})
	p.status.LastCall.Store(9)
	p.sync()
	return p, g.send(fenced(submit(1), 32, 1))
}

// wantFailure checks all that follows from the failure of a busy context.
func (g *guest) wantFailure(p *process, fence *command, state device.ContextState, cause string) {
	g.t.Helper()
	fence.expect(g.t, gpu.OKNoData)
	if status := binary.LittleEndian.Uint32(g.window.at(0)[128:]); status != 3 {
		g.t.Errorf("the ring's status is %#x when its fence is answered", status)
	}
	kind := device.EventContextCrashed
	if state == device.ContextHung {
		kind = device.EventContextHung
	}
	if e := g.event(kind); e.Context != 1 || e.Name != "game.exe" || !strings.Contains(e.Cause, cause) || e.LastCall != "Draw" {
		g.t.Errorf("event %+v, want cause %q", e, cause)
	}
	g.wantLog("last_call=Draw")
	if c := g.context(1); c.State != state || c.PID != 0 || c.PendingFences != 0 {
		g.t.Errorf("context: %+v", c)
	}
	p.wantKilled()
	g.do(fenced(submit(1), 33, 2))
	g.send(submit(1, 1)).expect(g.t, gpu.ErrUnspec)
	g.do(unref(1), destroy(1))
}

func TestRendererFailures(t *testing.T) {
	for name, c := range map[string]struct {
		act   func(*guest, *process)
		state device.ContextState
		cause string
	}{
		"dies":     {func(_ *guest, p *process) { p.die(syscall.SIGSEGV) }, device.ContextCrashed, "segmentation fault"},
		"operator": {func(g *guest, _ *process) { must(g.t, g.KillContext(1)) }, device.ContextKilled, "operator"},
		"loses its GPU": {func(_ *guest, p *process) {
			p.send(&renderer.Fault{Context: p.context, Kind: renderer.FaultGPULost, Reason: "GPU lost\n"})
		}, device.ContextCrashed, `GPU lost\n`},
		"knows that it hangs": {func(_ *guest, p *process) {
			p.send(&renderer.Fault{Kind: renderer.FaultHung, Reason: "stuck"})
		}, device.ContextHung, "stuck"},
		"is stopped": {func(g *guest, _ *process) {
			g.SetLimits(device.Limits{HangTimeout: 20 * time.Millisecond})
		}, device.ContextHung, "no sign of life"},
		"is stopped under a flood of commands": {func(g *guest, _ *process) {
			// None of these waits for the renderer.
			for h := (gpu.Header{}); !h.Type.Failed(); h, _ = g.send(fenced(submit(1, 1), 0, 1)).wait(g.t) {
				g.do(fenced(create2D(2, 1, 1, 1), -1, 1), unref(2))
			}
		}, device.ContextHung, "queue is full"},
	} {
		t.Run(name, func(t *testing.T) {
			g, m := withMock(t, device.Limits{})
			p, fence := g.busy(m)
			c.act(g, p)
			g.wantFailure(p, fence, c.state, c.cause)
			g.SetLimits(device.Limits{HangTimeout: time.Hour})
			g.start(m, 1)
		})
	}
}

func TestRendererThatCannotStart(t *testing.T) {
	g, m := withMock(t, device.Limits{})
	g.do(createContext(1, neptune, ""), submit(1, 1))
	_, err := m.next().far.Accept(func(renderer.Role) (renderer.Hello, error) { return m.hello, errors.New("no Vulkan device") })
	if cause := g.event(device.EventContextCrashed).Cause; cause != "no Vulkan device" {
		t.Errorf("cause %q after %v", cause, err)
	}

	m.broken = errors.New("no such file")
	g.do(createContext(2, neptune, ""), fenced(submit(2), 40, 1))
	g.wantLog("cannot start the renderer: no such file")

	// The guest does not wait for a ring's creation, but polls its status word.
	ring := func(res uint32) []byte {
		return submit(3, transport.Append(nil, 0, 0, transport.StandardRing(uint64(res), res, 1024))...)
	}
	g.do(createContext(3, neptune, ""), hostBlob(3, 1, 0, page), mapBlob(1, 0), hostBlob(3, 2, 0, page), mapBlob(2, page), ring(1))
	testenv.Eventually(t, "the context has failed", func() bool { return g.context(3).State == device.ContextCrashed })
	g.send(ring(2)).expect(t, gpu.ErrUnspec)
	for _, offset := range []uint64{0, page} {
		if status := binary.LittleEndian.Uint32(g.window.at(offset)[128:]); status != transport.StatusFatal {
			t.Errorf("the ring at %#x has status %#x", offset, status)
		}
	}
	if err := g.KillContext(unknown); !errors.Is(err, device.ErrNoContext) {
		t.Errorf("killing an unknown context: %v", err)
	}
}

func TestSlowRendererThatAnswersPingsIsNotHung(t *testing.T) {
	g, m := withMock(t, device.Limits{})
	p, fence := g.busy(m)
	g.SetLimits(device.Limits{HangTimeout: 800 * time.Millisecond})
	for range 3 { // half as long again as the timeout
		p.send((*renderer.Pong)(receive[*renderer.Ping](p)))
	}
	if fence.answered() || g.context(1).State != device.ContextRunning {
		t.Errorf("context: %+v", g.context(1))
	}
}

func TestRendererThatIsBehindWithReadingIsNotHung(t *testing.T) {
	g, m := withMock(t, device.Limits{})
	p, fence := g.busy(m)
	const timeout = 800 * time.Millisecond
	g.SetLimits(device.Limits{HangTimeout: timeout})
	receive[*renderer.Ping](p)
	for start := time.Now(); time.Since(start) < timeout*5/4; time.Sleep(10 * time.Millisecond) {
		p.send(&renderer.Pong{})
	}
	if fence.answered() {
		t.Errorf("context: %+v", g.context(1))
	}
	g.wantFailure(p, fence, device.ContextHung, "no sign of life")
}

func TestOneProcessForAllContexts(t *testing.T) {
	m := newMock(t, 0)
	g := newGuest(t, device.Config{Plugins: m.plugins()})
	p := g.start(m, 1)
	old := p.context
	g.do(destroy(1), createContext(1, neptune, ""), createContext(2, neptune, ""), submit(1, 1))
	if got := receive[*renderer.DestroyContext](p).Context; got != old {
		t.Errorf("destroyed context %d, want %d", got, old)
	}
	p.takeContext()
	p.send(&renderer.Fault{Context: old, Reason: "late"})
	p.sync()
	if c := g.context(1); c.State != device.ContextRunning {
		t.Fatalf("a fault of its predecessor hit %+v", c)
	}

	fence := g.send(fenced(submit(2), 32, 1))
	_ = p.far.Close()
	fence.expect(t, gpu.OKNoData)
	if a, b := g.context(1), g.context(2); a.State != device.ContextCrashed || b.State != device.ContextCrashed {
		t.Errorf("after the process died: %s and %s", a.State, b.State)
	}
	g.start(m, 3)
}

func TestWireVersionHint(t *testing.T) {
	read := request(gpu.CmdGetCapset, 0, gpu.GetCapset{CapsetID: neptune})
	const hint = "--wire-version=1"
	g, m := withMock(t, device.Limits{})
	g.do(slices.Repeat([][]byte{read}, 20)...)
	g.start(m, 1)
	g.do(slices.Repeat([][]byte{read}, 20)...)
	if strings.Contains(g.logged(), hint) {
		t.Error("a driver that works got the hint")
	}
	g.Reset()
	g.SetLimits(device.Limits{HangTimeout: time.Millisecond})
	g.do(slices.Repeat([][]byte{read}, 20)...)
	testenv.Eventually(t, "the hint", func() bool { return strings.Contains(g.logged(), hint) })
	if n := strings.Count(g.logged(), hint); n != 1 {
		t.Errorf("the hint was given %d times", n)
	}
}

func TestTrace(t *testing.T) {
	g, m := withMock(t, device.Limits{})
	must(t, g.StartTrace(sealed(t, nil, page), device.TraceFilter{Name: "other.exe"}))
	if g.StartTrace(sealed(t, nil, page), device.TraceFilter{}) == nil {
		t.Error("two traces at once")
	}
	g.start(m, 1)
	g.do(createContext(2, neptune, "other.exe"), submit(2, 1))
	p := m.serve()
	renderer.CloseFiles(receive[*renderer.StartTrace](p))
	if g.context(1).Tracing || !g.context(2).Tracing {
		t.Errorf("contexts: %+v", g.Contexts())
	}

	// The renderer outlives its context until the file is complete.
	g.do(destroy(2))
	p.send(&renderer.TraceEnded{Context: receive[*renderer.StopTrace](p).Context})
	p.wantKilled()
	if id, err := g.StopTrace(); id != 2 || err != nil {
		t.Errorf("stopped the trace of context %d: %v", id, err)
	}

	must(t, g.StartTrace(sealed(t, nil, page), device.TraceFilter{}))
	_ = g.start(m, 3).far.Close()
	if _, err := g.StopTrace(); err == nil {
		t.Error("the trace of a renderer that died counts as whole")
	}
}
