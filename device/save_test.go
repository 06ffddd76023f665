package device_test

import (
	"bytes"
	"context"
	"errors"
	"image"
	"io"
	"iter"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/savedtest"
	"github.com/nereid-gpu/nereid/renderer"
)

// queues numbers the commands of a save, and makes new ones for a restore.
type queues struct{ saved, revived []*command }

func (q *queues) Describe(c device.Command) device.Flight {
	q.saved = append(q.saved, c.(*command))
	return device.Flight{Head: uint16(len(q.saved) - 1), Writable: page}
}

func (*queues) Unsent() iter.Seq2[device.Flight, []byte] {
	return func(func(device.Flight, []byte) bool) {}
}

func (q *queues) Revive(f device.Flight) (device.Command, error) {
	q.revived = append(q.revived, &command{room: int(f.Writable), done: make(chan struct{})})
	return q.revived[len(q.revived)-1], nil
}

// after returns what has taken the place of a saved command.
func (q *queues) after(c *command) *command { return q.revived[slices.Index(q.saved, c)] }

// save pauses the device and saves it, while plugin, unless it is nil, plays the plugin's part.
func (g *guest) save(to io.Writer, q *queues, plugin func()) error {
	g.Pause()
	return beside(func() error { return g.Save(context.Background(), to, q) }, plugin)
}

func (g *guest) restore(state []byte, q *queues, plugin func()) error {
	err := beside(func() error { return g.Restore(context.Background(), bytes.NewReader(state), q) }, plugin)
	if err == nil {
		err = g.Remap()
	}
	return err
}

func beside(work func() error, plugin func()) error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	if plugin != nil {
		plugin()
	}
	return <-result
}

func (p *process) freeze(refusal string) {
	p.send(&renderer.Done{Seq: receive[*renderer.Freeze](p).Seq, Error: refusal})
}

func (p *process) save(state []byte) {
	m := receive[*renderer.Save](p)
	_, _ = m.File.Write(state) // the device may have given up
	renderer.CloseFiles(m)
	p.send(&renderer.Done{Seq: m.Seq})
}

func (p *process) restore() []byte {
	m := receive[*renderer.Restore](p)
	state, err := io.ReadAll(m.File)
	must(p.t, err)
	renderer.CloseFiles(m)
	p.send(&renderer.Done{Seq: m.Seq})
	return state
}

func withSaver(t tester, cfg device.Config) (*guest, *mock) {
	m := newMock(t, renderer.ProcessPerContext|renderer.Saves)
	cfg.Plugins = m.plugins()
	return newGuest(t, cfg), m
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

const resCursor = 20

// savedDesktop has every kind of resource that needs no renderer.
func savedDesktop(t tester) (*guest, []byte) {
	g, _ := withSaver(t, device.Config{})
	furnish(g)
	g.surface(create2D, resCursor, gpu.CursorSize, gpu.CursorSize, pattern(7))
	g.sendTo(g.Cursor, request(gpu.CmdUpdateCursor, 0, gpu.UpdateCursor{ResourceID: resCursor, X: 5, Y: 6, HotX: 1, HotY: 2}), 0)
	copy(g.window.at(page)[page:], "in the window")
	// The screen keeps its picture although the guest has drawn over the resource.
	g.do(detach(virglCtx, resGuest), setScanout(0, res3D, whole), flush(res3D, whole), setScanout(0, res2D, whole))
	var state bytes.Buffer
	must(t, g.save(&state, new(queues), nil))
	return g, state.Bytes()
}

func TestADesktopIsRestoredWholeInAnotherDevice(t *testing.T) {
	old, state := savedDesktop(t)
	g, _ := withSaver(t, device.Config{})
	copy(g.ram, old.ram[:old.used])
	must(t, g.restore(state, new(queues), nil))
	if got := g.window.at(page); !bytes.HasPrefix(got[page:], []byte("in the window")) {
		t.Error("the mapped blob has lost its bytes")
	}
	g.Resume()
	g.shows(0, 32, 32, pattern(2))
	var cursor fakeCursor
	testenv.Eventually(t, "the cursor is back", func() (same bool) {
		old.viewer.look(func() { cursor = old.viewer.cursors[0] })
		g.viewer.look(func() {
			same = reflect.DeepEqual(g.viewer.cursors[0], cursor) && !reflect.DeepEqual(cursor, fakeCursor{})
		})
		return same
	})
	if was, now := old.Resources(), g.Resources(); !reflect.DeepEqual(was, now) {
		t.Errorf("the resources are\n%+v, and were\n%+v", now, was)
	}
	if was, now := old.Info(), g.Info(); was.Memory != now.Memory || was.Mapped != now.Mapped || was.Contexts != now.Contexts {
		t.Errorf("the device is %+v, and was %+v", now, was)
	}
	g.do(flush(res2D, rect(0, 0, 1, 1)))
	g.shows(0, 32, 32, pattern(1))
	// Both the pixels and the backing are there.
	g.do(copyRegion(virglCtx, res2D, 0, 0, res3D, whole))
	g.shows(0, 32, 32, pattern(2))
	g.do(transfer2D(res2D, whole, 0), flush(res2D, whole))
	g.shows(0, 32, 32, pattern(1))
}

func TestHeldFencesAreAnsweredInOrderByTheNewDevice(t *testing.T) {
	const timeline = 40
	old, m := withSaver(t, device.Config{})
	p, q := old.start(m, 1), new(queues)
	old.do(hostBlob(1, 9, 0, page), mapBlob(9, 0))
	p.send(&renderer.Mark{Context: p.context, Resource: 9, Offset: 8, Bits: 2})
	first, behind := old.send(fenced(submit(1), timeline, 1)), old.send(fenced(attach(1, 77), timeline, 2))
	second := old.send(fenced(submit(1), timeline, 3))
	seqs := []uint64{receive[*renderer.Fence](p).Seq, receive[*renderer.Fence](p).Seq}
	var state bytes.Buffer
	must(t, old.save(&state, q, func() {
		p.freeze("")
		p.save([]byte("the plugin's own"))
		receive[*renderer.Thaw](p)
	}))

	g, m := withSaver(t, device.Config{})
	must(t, g.restore(state.Bytes(), q, func() {
		if p = m.serve(); string(p.restore()) != "the plugin's own" {
			t.Error("the plugin was given another state")
		}
	}))
	g.Resume()
	receive[*renderer.Thaw](p)
	if slices.ContainsFunc(q.revived, (*command).answered) {
		t.Fatal("a fence was answered before its work was done")
	}
	p.send(&renderer.Retire{Context: p.context, Timeline: timeline, Seq: seqs[0]})
	q.after(first).expect(t, gpu.OKNoData)
	if h, _ := q.after(behind).wait(t); h.Type != gpu.ErrInvalidResourceID || h.FenceID != 2 || q.after(second).answered() {
		t.Errorf("the command behind the first fence got %+v", h)
	}
	p.die(syscall.SIGSEGV)
	if q.after(second).wait(t); g.window.at(0)[8] != 2 {
		t.Error("the restored mark was not set when the renderer died")
	}
}

func TestWhatCannotBeSavedIsNamedAndRunsOn(t *testing.T) {
	for name, c := range map[string]struct {
		flags renderer.Flags
		want  string
	}{
		"a plugin without the flag": {renderer.ProcessPerContext, "plugin mock cannot save"},
		"a context that refuses":    {renderer.ProcessPerContext | renderer.Saves, "it has tiled resources"},
		"OpenGL":                    {renderer.OwnsResources, "it uses OpenGL"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMock(t, c.flags)
			old := newGuest(t, device.Config{Plugins: m.plugins()})
			p, q := old.start(m, 1), new(queues)
			old.surface(create2D, res2D, 32, 32, pattern(1))
			old.do(setScanout(0, res2D, whole), flush(res2D, whole))
			fence := old.send(fenced(submit(1), 40, 1))
			plugin := func() {
				if c.flags&renderer.Saves != 0 {
					p.freeze(c.want)
					receive[*renderer.Thaw](p)
				}
			}
			wantError(t, old.save(io.Discard, q, plugin), "game.exe", c.want, "--lossy-save")
			old.wantLog("game.exe")
			if info := old.Info(); !strings.Contains(info.SaveError, "game.exe") || old.context(1).State != device.ContextRunning || fence.answered() {
				t.Errorf("after the refusal the device is %+v and the context %+v", info, old.context(1))
			}

			old.SetLossySave(true)
			var state bytes.Buffer
			must(t, old.save(&state, q, plugin))
			if old.context(1).State != device.ContextRunning {
				t.Error("the save ended the context")
			}
			g := newGuest(t, device.Config{Plugins: newMock(t, c.flags).plugins()})
			must(t, g.restore(state.Bytes(), q, nil))
			g.Resume()
			g.shows(0, 32, 32, pattern(1))
			if q.after(fence).wait(t); g.context(1).State != device.ContextKilled || !strings.Contains(g.context(1).Cause, c.want) {
				t.Errorf("the context came back as %+v", g.context(1))
			}
		})
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestASaveThatFailsHarmsNothing(t *testing.T) {
	g, m := withSaver(t, device.Config{})
	p := g.start(m, 1)
	fence := g.send(fenced(submit(1), 40, 1))
	seq := receive[*renderer.Fence](p).Seq
	err := g.save(fullDisk{}, new(queues), func() {
		p.freeze("")
		p.save(bytes.Repeat([]byte{1}, 4<<20))
		receive[*renderer.Thaw](p)
	})
	if !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a full disk gave %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	err = beside(func() error { return g.Save(ctx, io.Discard, new(queues)) }, func() {
		receive[*renderer.Freeze](p)
		cancel()
		receive[*renderer.Thaw](p)
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled save gave %v", err)
	}
	g.SetLimits(device.Limits{HangTimeout: patience / 100})
	wantError(t, g.save(io.Discard, new(queues), func() {
		p.freeze("")
		defer renderer.CloseFiles(receive[*renderer.Save](p)) // it answers pings, and writes nothing
		receive[*renderer.Thaw](p)
	}), "did not answer")
	g.Resume()
	p.send(&renderer.Retire{Context: p.context, Timeline: 40, Seq: seq})
	if fence.wait(t); g.context(1).State != device.ContextRunning {
		t.Errorf("the context is %+v", g.context(1))
	}
}

func TestARestoreRefusesAnotherDeviceByName(t *testing.T) {
	serving := func(caps capset.NeptuneCaps) []renderer.Plugin {
		m := newMock(t, renderer.ProcessPerContext|renderer.Saves)
		m.hello.Capsets[0].Data, m.hello.Description = caps.Set().Data, "a GPU"
		return m.plugins()
	}
	same := serving(capset.NeptuneCaps{WireVersion: 2, Flags: 0x84})
	old := newGuest(t, device.Config{Plugins: same})
	old.do(create2D(1, gpu.FormatB8G8R8A8, 1024, 1024), create2D(2, gpu.FormatB8G8R8A8, 1, 1))
	var state bytes.Buffer
	must(t, old.save(&state, new(queues), nil))
	for want, cfg := range map[string]device.Config{
		"--outputs=1":              {Plugins: same, Outputs: 2},
		"--hostmem=1G":             {Plugins: same, HostMemory: 1 << 20},
		"[virgl2 neptune]":         {},
		"--wire-version=2":         {Plugins: serving(capset.NeptuneCaps{WireVersion: 1, Flags: 0x84})},
		"flags 0x80":               {Plugins: serving(capset.NeptuneCaps{WireVersion: 2, Flags: 0x14})},
		"over the limit memory":    {Plugins: same, Limits: device.Limits{Memory: 1 << 20}},
		"over the limit resources": {Plugins: same, Limits: device.Limits{Resources: 1}},
	} {
		g := newGuest(t, cfg)
		wantError(t, g.restore(state.Bytes(), new(queues), nil), want)
		if info := g.Info(); info.Resources != 0 || info.Memory != 0 {
			t.Errorf("%s: the refusal left %+v", want, info)
		}
	}
	must(t, newGuest(t, device.Config{Plugins: serving(capset.NeptuneCaps{WireVersion: 2, Flags: 0x94})}).restore(state.Bytes(), new(queues), nil))
}

func TestACutOrChangedStateLeavesNothing(t *testing.T) {
	_, state := savedDesktop(t)
	g, _ := withSaver(t, device.Config{})
	for at := 12; at < len(state); at += len(state) / 97 {
		changed := slices.Clone(state)
		changed[at] ^= 0x10
		for _, bad := range [][]byte{state[:at], changed} {
			wantError(t, g.restore(bad, new(queues), nil), "damaged")
			if info := g.Info(); info.Resources+info.Contexts != 0 || info.Memory+info.Mapped != 0 {
				t.Fatalf("damage at byte %d left %+v", at, info)
			}
		}
	}
}

// FuzzRestore checks that a state which is accepted can be shown and saved, and that a reset leaves nothing.
func FuzzRestore(f *testing.F) {
	g, _ := withSaver(f, device.Config{})
	g.surface(create3D, res3D, 4, 4, pattern(2))
	g.do(createContext(1, neptune, "game.exe"), hostBlob(1, 1, 0, page), mapBlob(1, page), guestBlob(9, page, g.alloc(page).entries...),
		setScanoutBlob(1, gpu.FormatB8G8R8A8, 16, 16, 64, 0))
	var seed bytes.Buffer
	must(f, g.save(&seed, new(queues), nil))
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, state []byte) {
		g, m := withSaver(t, device.Config{Limits: device.Limits{Memory: 64 << 20}})
		m.broken = errors.New("broken")
		if g.restore(savedtest.Reseal(state), new(queues), nil) == nil {
			g.Resume()
			for _, res := range g.Resources() {
				g.send(flush(res.ID, rect(0, 0, 4, 4))).wait(t)
				g.send(transfer2D(res.ID, rect(0, 0, 4, 4), 0)).wait(t)
			}
			if picture, err := g.Screendump(0); err == nil && picture.Rect == (image.Rectangle{}) {
				t.Error("an output is on and has no size")
			}
			must(t, g.save(io.Discard, new(queues), nil))
		}
		g.Reset()
		if info := g.Info(); info.Memory != 0 || info.Mapped != 0 || info.BlobFiles != 0 {
			t.Fatalf("after a reset: %+v", info)
		}
	})
}
