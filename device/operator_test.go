package device_test

import (
	"context"
	"slices"
	"syscall"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

func TestCrashNamesItsSignalAndStaysListed(t *testing.T) {
	g, m := withMock(t, device.Limits{})
	p, _ := g.busy(m)
	if info := g.Info(); info.Renderers != 1 || info.BlobFiles != 1 {
		t.Errorf("before the crash: %+v", info)
	}
	p.die(syscall.SIGSEGV)
	if e := g.event(device.EventContextCrashed); e.Signal != "SIGSEGV" {
		t.Errorf("event: %+v", e)
	}
	g.wantLog("signal=SIGSEGV")
	g.do(unref(1), destroy(1), createContext(2, neptune, "healthy"), destroy(2))
	g.Reset()
	ended := g.EndedContexts()
	if len(ended) != 1 || ended[0].Name != "game.exe" || ended[0].Signal != "SIGSEGV" || ended[0].LastCall != "Draw" || !ended[0].Gone {
		t.Errorf("ended contexts: %+v", ended)
	}
	if info := g.Info(); info.Renderers != 0 || info.BlobFiles != 0 {
		t.Errorf("after the crash: %+v", info)
	}

	for ctx := uint32(1); ctx <= 100; ctx++ {
		g.do(createContext(ctx, neptune, ""))
		must(t, g.KillContext(ctx))
		g.do(destroy(ctx))
	}
	if ended = g.EndedContexts(); len(ended) != 64 || ended[63].ID != 100 {
		t.Errorf("after 100 more, %d are listed", len(ended))
	}
}

func TestTurning3DOffKeepsTheScreen(t *testing.T) {
	g, m := withMock(t, device.Limits{})
	p, fence := g.busy(m)
	g.Set3D(false)
	g.wantFailure(p, fence, device.ContextKilled, "3D off")

	g.do(createContext(1, neptune, ""))
	g.send(submit(1, 1)).expect(t, gpu.ErrUnspec)
	read := request(gpu.CmdGetCapset, 0, gpu.GetCapset{CapsetID: neptune})
	if data := g.send(read).expect(t, gpu.OKCapset); slices.Max(data) != 0 || len(m.started) != 0 || !g.Info().Off3D {
		t.Errorf("the capset is %v, and %d renderers have started", data, len(m.started))
	}
	g.surface(create3D, 1, 32, 32, pattern(1))
	g.surface(create3D, 2, 32, 32, pattern(2))
	g.do(createContext(2, 2, "virgl-gdi-blt"), attach(2, 1), attach(2, 2), setScanout(0, 1, whole), copyRegion(2, 1, 0, 0, 2, whole))
	g.shows(0, 32, 32, pattern(2))

	g.Set3D(true)
	g.start(m, 3)
	if data := g.send(read).expect(t, gpu.OKCapset); data[0] != 2 {
		t.Errorf("with 3D on again the capset is %v", data)
	}
}

func TestTurning3DOffLeavesWindowsItsCopiesThroughOpenGL(t *testing.T) {
	g, _ := withKeeper(t)
	blit := copyRegion(2, 1, 0, 0, 2, whole)
	g.do(createContext(2, 2, "virgl-gdi-blt"), blit)
	g.Set3D(false)
	g.do(blit)
	if program, copier := g.context(bystander), g.context(2); program.State != device.ContextKilled || copier.State != device.ContextRunning {
		t.Errorf("a program is %s, and the context that only copies is %s", program.State, copier.State)
	}
	g.send(virgl(2, 1)).expect(t, gpu.ErrUnspec)
}

func TestResourcesComeInPages(t *testing.T) {
	g := newGuest(t, device.Config{})
	var want, got []uint32
	for i := range uint32(1000) {
		id := 1 + i*7919%1009*3
		want = append(want, id)
		g.do(create2D(id, 1, 1, 1))
	}
	g.do(unref(want[0]))
	want = slices.Sorted(slices.Values(want[1:]))
	for list := g.ResourcesAfter(0, 300); len(list) > 0; list = g.ResourcesAfter(got[len(got)-1], 300) {
		if len(list) != min(300, len(want)-len(got)) {
			t.Fatalf("after %d resources came a page of %d", len(got), len(list))
		}
		for _, res := range list {
			got = append(got, res.ID)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

// programSource tells which program each process is started for.
type programSource struct {
	*mock
	programs chan string
}

func (s programSource) OpenFor(ctx context.Context, program string) (renderer.Process, error) {
	s.programs <- program
	return s.Open(ctx)
}

func TestSourceLearnsTheProgramsName(t *testing.T) {
	s := programSource{newMock(t, renderer.ProcessPerContext), make(chan string, 1)}
	newGuest(t, device.Config{Plugins: []renderer.Plugin{{Source: s, Hello: s.hello}}}).start(s.mock, 1)
	if len(s.programs) != 1 || <-s.programs != "game.exe" {
		t.Error("the source was not told")
	}
}

func TestCapsetIDsThatLinuxCannotTake(t *testing.T) {
	m := newMock(t, 0)
	m.hello.Capsets[0].ID = 64
	if _, err := device.New(device.Config{Plugins: m.plugins()}); err == nil {
		t.Error("capset 64 was accepted, with which Linux drops all capsets")
	}
	m.hello.Capsets[0].ID = 63
	newGuest(t, device.Config{Plugins: m.plugins()}).wantLog("up to 30")
}
