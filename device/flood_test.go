package device_test

import (
	"bytes"
	"context"
	"image"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/hostmem"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/renderer"
)

// The commands in these tests are all well formed. There are only too many of them.

func TestBlobsLeaveDescriptorsForTheSockets(t *testing.T) {
	var limit unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 256, Max: limit.Max}))
	t.Cleanup(func() { must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) })
	g, m := withMock(t, device.Limits{})
	p := g.start(m, 1)
	g.do(createContext(2, neptune, ""))

	fill := func(ctx uint32) (made uint32) {
		for h := (gpu.Header{}); !h.Type.Failed(); made++ {
			h, _ = g.send(hostBlob(ctx, 1000*ctx+made, 0, page)).wait(t)
		}
		g.send(hostBlob(ctx, 1, 0, page)).expect(t, gpu.ErrOutOfMemory)
		return made - 1
	}
	made := fill(2)
	if files := g.Info().BlobFiles; files != int(made) {
		t.Errorf("%d blobs are said to hold %d descriptors", made, files)
	}
	// One program has not taken them all.
	g.start(m, 3) // which takes several descriptors
	g.do(hostBlob(3, 2, 0, page), hostBlob(3, 3, 0, page))

	fill(1)
	if complaint := p.export(1, texture(t, pattern(0), 1, 1)); !strings.Contains(complaint, "limit on open files") {
		t.Errorf("an export after %d blobs got %q", made, complaint)
	}
	g.do(unref(2000), hostBlob(2, 1, 0, page))
}

// None of this memory is touched, so none is really taken.
func TestLimitsDoNotReachBeyondTheHostsRAM(t *testing.T) {
	half := hostmem.Size() / 2
	g, _ := withMock(t, device.Limits{Memory: 1 << 60, ContextMemory: 1 << 60})
	first := half / 2 / page * page
	g.do(createContext(1, neptune, ""), createContext(2, neptune, ""), hostBlob(1, 1, 0, first))
	g.send(hostBlob(1, 2, 0, first-page)).expect(t, gpu.ErrOutOfMemory)
	g.wantLog("one context's blobs")

	g.do(hostBlob(2, 2, 0, half/page*page-first-page), create2D(3, 1, 32, 32))
	for _, r := range [][]byte{
		hostBlob(1, 4, 0, page), create2D(4, 1, 32, 32), attachBacking(3, g.alloc(256*page).entries...), setScanout(0, 3, whole),
	} {
		g.send(r).expect(t, gpu.ErrOutOfMemory)
	}
	g.wantLog("half of the host's memory")
	g.do(unref(3), hostBlob(1, 3, 0, page), unref(1), hostBlob(1, 1, 0, first/2), create2D(4, 1, 1024, 1024))
}

func TestAttachmentsAreBounded(t *testing.T) {
	g := newGuest(t, device.Config{Limits: device.Limits{Resources: 1}})
	g.do(create2D(1, 1, 1, 1), createContext(9, 2, ""))
	for ctx := uint32(1); ctx <= 8; ctx++ {
		g.do(createContext(ctx, 2, ""), attach(ctx, 1))
	}
	g.send(attach(9, 1)).expect(t, gpu.ErrOutOfMemory)
	g.do(destroy(1), attach(9, 1), detach(2, 1), attach(2, 1))
}

func TestQueuesOfAllRenderersAreBoundedTogether(t *testing.T) {
	g, m := withMock(t, device.Limits{})
	g.start(m, 9)
	// No renderer reads any more. None of the queues is full, but they come to 270 MiB.
	piece := submit(0, make([]byte, 30<<20)...)
	for _, ctx := range []uint32{1, 1, 1, 1, 2, 2, 2, 3, 3} {
		if piece[16] != byte(ctx) {
			g.do(createContext(ctx, neptune, ""))
		}
		piece[16] = byte(ctx)
		g.do(piece)
	}
	for ctx, want := range map[uint32]device.ContextState{1: device.ContextHung, 2: device.ContextRunning, 3: device.ContextRunning, 9: device.ContextRunning} {
		if c := g.context(ctx); c.State != want {
			t.Errorf("context %d is %s (%s), want %s", ctx, c.State, c.Cause, want)
		}
	}
}

// slowSource takes as long to start a renderer as its gate is shut.
type slowSource struct {
	*mock
	gate   gate
	starts atomic.Int32
}

func (s *slowSource) Open(ctx context.Context) (renderer.Process, error) {
	s.starts.Add(1)
	s.gate.pass()
	return s.mock.Open(ctx)
}

func TestContextsThatComeAndGoDoNotPileUpStarts(t *testing.T) {
	s := &slowSource{mock: newMock(t, renderer.ProcessPerContext)}
	g := newGuest(t, device.Config{Plugins: []renderer.Plugin{{Source: s, Hello: s.hello}}, Limits: device.Limits{Memory: 1 << 60}})
	open := s.gate.shut(t)
	for ctx := uint32(1); ctx <= 500; ctx++ {
		g.do(createContext(ctx, neptune, ""), submit(ctx, 1))
	}
	testenv.Eventually(t, "a start is under way", s.gate.holding)
	g.Reset()
	open()
	must(t, g.Close())
	if n := s.starts.Load(); n > 4 {
		t.Errorf("%d renderers were started", n)
	}
}

func TestCursorInGPUMemoryIsReadOnceAtATime(t *testing.T) {
	g, m := withMock(t, device.Limits{})
	p := g.start(m, 1)
	for res := uint32(1); res <= 2; res++ {
		g.share(p, 1, res, opaqueTexture(t, pattern(int(res)), 64, 64))
	}
	update := func(res, hot uint32) {
		g.sendTo(g.Cursor, request(gpu.CmdUpdateCursor, 0, gpu.UpdateCursor{ResourceID: res, HotX: hot}), page).expect(t, gpu.OKNoData)
	}
	for range 1000 {
		update(1, 0)
	}
	update(2, 7)
	copier := m.accept(renderer.RoleCopier)
	copier.copy(receive[*renderer.Copy](copier))
	copier.copy(receive[*renderer.Copy](copier))
	g.wantCursor(0, fakeCursor{hot: image.Pt(7, 0), visible: true, pixels: string(encode(pattern(2), "BGRA", 64, 64, 256))})

	// One that is freed while it waits is not read.
	update(1, 0)
	update(2, 0)
	g.do(unref(2))
	copier.copy(receive[*renderer.Copy](copier))
	update(1, 5)
	copier.copy(receive[*renderer.Copy](copier))
	g.wantCursor(0, fakeCursor{hot: image.Pt(5, 0), visible: true, pixels: string(encode(pattern(1), "BGRA", 64, 64, 256))})
}

// Walking from one row's extent to the next's would take some 10^11 steps here.
func TestRowsFarApartInAFragmentedBacking(t *testing.T) {
	const pieces, side = 1 << 20, 2
	const stride, last = 4 * (pieces - 1), pieces - 1
	g := newGuest(t, device.Config{})
	entries := make([]gpu.MemEntry, pieces)
	for i := range entries {
		entries[i] = gpu.MemEntry{Addr: uint64(ramBase + 8*i), Length: 4}
	}
	copy(g.ram, encode(pattern(1), "BGRA", 1, 1, 4))
	copy(g.ram[8*last:], encode(pattern(1), "BGRA", 1, side, 4)[4:])
	g.do(guestBlob(1, 4*pieces, entries...), create3D(2, gpu.FormatB8G8R8A8, 1, side), createContext(1, 2, ""), attach(1, 1), attach(1, 2),
		virgl(1, 0x000a0031, 1, gpu.FormatB8G8R8A8, 0, 1, side, 0, 0, 0, stride, 0), setScanout(0, 2, rect(0, 0, 1, side)))

	one := copyRegion(1, 2, 0, 0, 1, rect(0, 0, 1, side))[32:]
	most := 4 << 20 / len(one)
	g.send(submit(1, bytes.Repeat(one, most+1)...)).expect(t, gpu.ErrOutOfMemory)
	copies := &command{request: submit(1, bytes.Repeat(one, most)...), room: page, done: make(chan struct{})}
	go g.Control(copies)
	copies.expect(t, gpu.OKNoData)
	g.shows(0, 1, side, pattern(1))
}

// nosyViewer has the guest ask about modes again whenever the device does.
type nosyViewer struct {
	*fakeViewer
	g *guest
}

func (v nosyViewer) Modes() ([]device.Mode, error) {
	v.g.send(bare(gpu.CmdGetDisplayInfo, 0))
	return v.fakeViewer.Modes()
}

func TestQuestionsAboutModesDoNotKeepFramesBack(t *testing.T) {
	g := newGuest(t, device.Config{})
	g.viewer = newViewer()
	g.SetDisplay(nosyViewer{g.viewer, g})
	g.displayInfo()
	g.surface(create2D, 1, 32, 32, pattern(1))
	g.do(setScanout(0, 1, whole), flush(1, whole))
	g.shows(0, 32, 32, pattern(1))
}
