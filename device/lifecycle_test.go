package device_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/renderer"
)

func TestOffsetOfAFreedBlobIsReusedAtOnce(t *testing.T) {
	g, _ := withMock(t, device.Limits{})
	g.do(createContext(1, neptune, ""), hostBlob(1, 1, 0, page), mapBlob(1, windowSize/2))
	copy(g.window.at(windowSize/2), "old")

	open := g.window.gate.shut(t)
	freed, created, mapped := g.send(fenced(unref(1), -1, 2)), g.send(hostBlob(1, 1, 0, 2*page)), g.send(mapBlob(1, windowSize/2))
	g.do(create2D(2, 1, 1, 1)) // a slow monitor delays nothing else
	open()
	freed.expect(t, gpu.OKNoData)
	created.expect(t, gpu.OKNoData)
	if info := mapped.expect(t, gpu.OKMapInfo); info[0] != byte(gpu.MapCacheCached) {
		t.Errorf("map info %v", info)
	}
	if now := g.window.at(windowSize / 2); len(now) != 2*page || slices.Max(now) != 0 {
		t.Error("the window does not show the new blob")
	}
}

func TestMapThatTheMonitorRefuses(t *testing.T) {
	g, _ := withMock(t, device.Limits{})
	g.do(createContext(1, neptune, ""), hostBlob(1, 1, 0, page))
	g.window.refuse = true
	g.send(mapBlob(1, 0)).expect(t, gpu.ErrUnspec)
	g.window.refuse = false
	g.do(mapBlob(1, 0))
}

func TestPauseLosesNothing(t *testing.T) {
	g, _, copier := desktop(t)
	blit := g.send(copyRegion(virglCtx, primary, 0, 0, opaque, whole))
	readBack := g.send(transfer3D(gpu.CmdTransferFromHost3D, primary, whole, 0, 128))
	g.Pause()
	g.SetDisplay(nil)
	copier.copy(receive[*renderer.Copy](copier))
	blit.expect(t, gpu.OKNoData)
	if !g.Info().Paused || readBack.answered() {
		t.Fatal("guest memory was written during the pause")
	}

	g.viewer = newViewer()
	g.SetDisplay(g.viewer)
	g.Resume()
	readBack.expect(t, gpu.OKNoData)
	g.shows(0, 32, 32, pattern(opaque))
}

func TestResetLeavesNothing(t *testing.T) {
	g, m, copier := desktop(t)
	g.shows(0, 32, 32, pattern(primary))
	g.do(hostBlob(neptuneCtx, 8, 0, page), hostBlob(neptuneCtx, 9, 0, page))
	openWindow, openViewer := g.window.gate.shut(t), g.viewer.gate.shut(t)
	unanswered := []*command{
		g.send(fenced(submit(neptuneCtx), 32, 1)),
		g.send(mapBlob(8, 0)),
		g.send(mapBlob(9, page)),
		g.send(copyRegion(virglCtx, primary, 0, 0, opaque, whole)),
		g.send(unref(primary)),
	}
	testenv.Eventually(t, "a map is under way", g.window.gate.holding)

	g.Reset()
	g.Reset()
	openWindow()
	openViewer()
	copier.wantKilled()
	g.shows(0, 0, 0, nil)
	m.close()
	testenv.Eventually(t, "no memory is left", func() bool { return blobsHeld(t) == 0 })
	if info := g.Info(); info.Contexts+info.Resources != 0 || info.Memory+info.Mapped != 0 || len(g.Fences()) != 0 || g.Stats().Resets != 1 {
		t.Errorf("after the reset: %+v, %+v", info, g.Stats())
	}
	g.event(device.EventReset)

	furnish(g)
	g.shows(0, 32, 32, pattern(1))
	for i, c := range unanswered {
		if c.answered() {
			t.Errorf("command %d was answered into the old ring", i)
		}
	}
}

// QEMU closes the display socket before a reset, and keeps its picture and its cursor.
func TestViewerForgetsThePictureOfBeforeAReset(t *testing.T) {
	g := newGuest(t, device.Config{Outputs: 2})
	g.surface(create2D, 1, 64, 64, pattern(1))
	g.do(setScanout(1, 1, whole))
	g.sendTo(g.Cursor, request(gpu.CmdUpdateCursor, 0, gpu.UpdateCursor{ScanoutID: 1, ResourceID: 1}), page).expect(t, gpu.OKNoData)
	cursor := fakeCursor{visible: true, pixels: string(encode(pattern(1), "BGRA", 64, 64, 256))}
	g.shows(1, 32, 32, pattern(1))
	g.wantCursor(1, cursor)

	qemu := g.viewer
	g.viewer = newViewer() // takes what is sent into the closed socket
	g.SetDisplay(g.viewer)
	g.shows(1, 32, 32, pattern(1))
	g.Reset()
	g.shows(1, 0, 0, nil)

	g.viewer = qemu
	g.SetDisplay(qemu)
	g.shows(1, 0, 0, nil)
	cursor.visible = false
	g.wantCursor(1, cursor)
	qemu.look(func() {
		if qemu.outputs[0] != nil {
			t.Error("an output that was never on was touched, which would end VGA mode")
		}
	})
}

func TestPagesAreNotGivenBackWhileAPluginMayWriteToThem(t *testing.T) {
	for name, giveBack := range map[string]func(*guest, *process){
		"reset": func(g *guest, _ *process) { g.Reset() },
		"freed before it is killed": func(g *guest, p *process) {
			held := g.send(unref(1))
			p.send(&renderer.Fault{Kind: renderer.FaultHung})
			g.wantLog("renderer hung")
			held.expect(g.t, gpu.OKNoData)
		},
		"freed after it is killed": func(g *guest, p *process) {
			p.send(&renderer.Fault{Kind: renderer.FaultHung})
			g.wantLog("renderer hung")
			g.do(unref(1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMock(t, renderer.OwnsResources)
			m.hello.Capsets = []renderer.Capset{{ID: 2}}
			g := newGuest(t, device.Config{Plugins: m.plugins()})
			g.do(create3D(1, gpu.FormatB8G8R8A8, 32, 32), attachBacking(1, g.alloc(page).entries...))
			p := m.accept(renderer.RoleContexts)
			renderer.CloseFiles(receive[*renderer.AddRAM](p))

			p.dying.shut(t)
			giveBack(g, p)
			if !strings.Contains(g.logged(), "slow to end") {
				t.Error("the device did not wait for the plugin's end")
			}
			p.wantKilled()
		})
	}
}
