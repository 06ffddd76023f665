package device_test

import (
	"bytes"
	"image"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

var formats = map[uint32]string{1: "BGRA", 2: "BGRA", 3: "ARGB", 4: "ARGB", 67: "RGBA", 68: "ABGR", 121: "ABGR", 134: "RGBA"}

func TestEveryFormatIsShown(t *testing.T) {
	g := newGuest(t, device.Config{})
	const w, h = 75, 41 // rows straddle pages
	all, backing := rect(0, 0, w, h), g.alloc(4*w*h)
	for format, order := range formats {
		picture := pattern(int(format))
		backing.write(encode(picture, order, w, h, 4*w))
		g.do(create2D(format, format, w, h), attachBacking(format, backing.entries...), transfer2D(format, all, 0), setScanout(0, format, all), flush(format, all))
		g.shows(0, w, h, picture)
	}
}

func TestCopiesKeepColoursBetweenFormats(t *testing.T) {
	g := newGuest(t, device.Config{})
	const w, h = 7, 3
	all, backing := rect(0, 0, w, h), g.alloc(page)
	g.do(createContext(1, 0, ""))
	for from, fromOrder := range formats {
		for to, toOrder := range formats {
			backing.write(encode(pattern(3), fromOrder, w, h, 4*w))
			g.do(create3D(1, from, w, h), create3D(2, to, w, h), attach(1, 1), attach(1, 2),
				attachBacking(1, backing.entries...), attachBacking(2, backing.entries...),
				transfer3D(gpu.CmdTransferToHost3D, 1, all, 0, 0), copyRegion(1, 2, 0, 0, 1, all),
				transfer3D(gpu.CmdTransferFromHost3D, 2, all, 0, 0), unref(1), unref(2))
			if !bytes.HasPrefix(backing.read(), encode(pattern(3), toOrder, w, h, 4*w)) {
				t.Errorf("format %d to %d changes colours", from, to)
			}
		}
	}
}

func TestCopyWithinOneSurface(t *testing.T) {
	for name, shift := range map[string]image.Point{"down": {0, 3}, "up": {0, -3}, "right": {3, 0}, "left and down": {-3, 1}} {
		t.Run(name, func(t *testing.T) {
			g := newGuest(t, device.Config{})
			g.surface(create3D, 1, 32, 32, pattern(1))
			to := rect(uint32(4+shift.X), uint32(4+shift.Y), 20, 20)
			// No flush follows: a copy to the screen shows by itself.
			g.do(createContext(1, 2, ""), attach(1, 1), setScanout(0, 1, whole), copyRegion(1, 1, to.X, to.Y, 1, rect(4, 4, 20, 20)))
			g.shows(0, 32, 32, over(pattern(1), to, pattern(1), image.Pt(4, 4)))
		})
	}
}

func TestOnlyDamageIsSent(t *testing.T) {
	g := newGuest(t, device.Config{})
	const w, h = 400, 300
	backing := g.surface(create2D, 1, w, h, pattern(1))
	g.do(setScanout(0, 1, rect(0, 0, w, h)), flush(1, rect(0, 0, w, h)))
	want := pattern(1)
	for i, damage := range []gpu.Rect{rect(10, 20, 30, 40), rect(390, 290, 10, 10), rect(3, 5, 390, 280)} {
		g.shows(0, w, h, want)
		g.viewer.look(func() { g.viewer.updates = nil })
		backing.write(encode(pattern(2+i), "BGRA", w, h, 4*w))
		g.do(transfer2D(1, damage, uint64(4*(damage.Y*w+damage.X))), flush(1, damage))
		want = over(want, damage, pattern(2+i), image.Pt(int(damage.X), int(damage.Y)))
		g.shows(0, w, h, want)
		g.viewer.look(func() {
			area := 0
			for _, r := range g.viewer.updates {
				area += r.Dx() * r.Dy()
			}
			// The mode set's frame may still have been on its way during the first.
			if i > 0 && area != int(damage.Width*damage.Height) {
				t.Errorf("damage %v was sent as %v", damage, g.viewer.updates)
			}
		})
	}
}

func TestSixteenOutputsShareOneResource(t *testing.T) {
	g := newGuest(t, device.Config{Outputs: 16})
	g.surface(create2D, 1, 16*20, 24, pattern(1))
	for i := range uint32(16) {
		g.do(setScanout(i, 1, rect(20*i, 4, 20, 20)))
	}
	g.do(flush(1, rect(0, 0, 16*20, 24)))
	for i := range 16 {
		g.shows(i, 20, 20, over(nil, rect(0, 0, 20, 20), pattern(1), image.Pt(20*i, 4)))
	}
	g.do(setScanout(3, 0, gpu.Rect{}))
	g.shows(3, 0, 0, nil)

	g.do(unref(1)) // while on screen
	g.shows(15, 0, 0, nil)
	if info := g.Info(); info.Memory != 0 || info.Outputs[0] != (device.OutputInfo{}) {
		t.Errorf("left behind: %+v", info)
	}
}

func TestGuestBlobIsCopiedAtFlush(t *testing.T) {
	g := newGuest(t, device.Config{})
	const w, h, stride, offset = 50, 40, 256, 64
	backing := g.alloc(offset + stride*h)
	draw := func(seed int) {
		backing.write(append(make([]byte, offset), encode(pattern(seed), "RGBA", w, h, stride)...))
	}
	draw(1)
	open := g.viewer.gate.shut(t)
	g.do(guestBlob(1, offset+stride*h, backing.entries...), setScanoutBlob(1, gpu.FormatR8G8B8X8, w, h, stride, offset),
		transfer2D(1, rect(0, 0, w, h), 0), flush(1, rect(0, 0, w, h)))
	draw(2)
	open()
	g.shows(0, w, h, pattern(1))

	g.do(flush(1, rect(5, 6, 7, 8)))
	g.shows(0, w, h, over(pattern(1), rect(5, 6, 7, 8), pattern(2), image.Pt(5, 6)))
}

func TestExportedTextureKeepsItsOwnFormat(t *testing.T) {
	g, m := withMock(t, device.Limits{})
	p := g.start(m, 1)
	memory := texture(t, pattern(4), 32, 32)
	g.share(p, 1, 5, memory)
	g.do(destroy(1)) // the texture outlives its renderer
	p.wantKilled()
	g.do(setScanoutBlob(5, gpu.FormatB8G8R8X8, 32, 32, memory.Texture.Stride, uint32(memory.Texture.Offset)), flush(5, whole))
	g.shows(0, 32, 32, pattern(4))
}

func TestSlowViewerGetsOnlyTheNewestFrame(t *testing.T) {
	g := newGuest(t, device.Config{})
	backing := g.surface(create2D, 1, 32, 32, pattern(0))
	g.do(setScanout(0, 1, whole))
	g.shows(0, 32, 32, pattern(0))

	open := g.viewer.gate.shut(t)
	g.do(flush(1, whole))
	testenv.Eventually(t, "the viewer is stuck", g.viewer.gate.holding)
	for seed := range 50 {
		backing.write(encode(pattern(seed), "BGRA", 32, 32, 128))
		g.do(transfer2D(1, whole, 0), flush(1, whole))
	}
	corner := rect(0, 0, 4, 4)
	backing.write(encode(pattern(77), "BGRA", 32, 32, 128))
	g.do(transfer2D(1, corner, 0), flush(1, corner))
	if got := g.displayInfo().Modes[0].Rect; got != rect(0, 0, 1024, 768) {
		t.Errorf("with the viewer stuck, the mode is %v, not the last known", got)
	}
	open()
	g.shows(0, 32, 32, over(pattern(49), corner, pattern(77), image.Point{}))
	if stats := g.Stats(); stats.Frames != 52 || stats.FramesSent > 3 {
		t.Errorf("%d frames flushed and %d sent, want 52 and at most 3", stats.Frames, stats.FramesSent)
	}
}

func TestFramesArePaced(t *testing.T) {
	const hz = 20
	start := time.Now()
	g := newGuest(t, device.Config{RefreshRate: hz})
	g.surface(create2D, 1, 32, 32, pattern(0))
	g.do(setScanout(0, 1, whole))
	testenv.Eventually(t, "six frames were sent", func() bool {
		g.do(flush(1, whole))
		return g.Stats().FramesSent >= 6
	})
	if took := time.Since(start); took < 4*time.Second/hz {
		t.Errorf("six frames in %v is over %d Hz", took, hz)
	}
}

func (g *guest) displayInfo() (info gpu.DisplayInfo) {
	g.t.Helper()
	gpu.Decode(g.send(bare(gpu.CmdGetDisplayInfo, 0)).expect(g.t, gpu.OKDisplayInfo), &info)
	return info
}

// preferredMode reads the first detailed timing of the EDID.
func (g *guest) preferredMode() gpu.Rect {
	g.t.Helper()
	var e gpu.EDID
	gpu.Decode(g.send(request(gpu.CmdGetEDID, 0, gpu.GetEDID{})).expect(g.t, gpu.OKEDID), &e)
	d := e.Data[54:]
	return rect(0, 0, uint32(d[2])|uint32(d[4]>>4)<<8, uint32(d[5])|uint32(d[7]>>4)<<8)
}

// The feature bits that drivers take.
const (
	tritonFeatures = gpu.FeatureVirgl | gpu.FeatureResourceUUID | gpu.FeatureResourceBlob | gpu.FeatureContextInit
	linuxFeatures  = tritonFeatures | gpu.FeatureEDID
)

// askFor resizes the viewer's first output, and waits until the guest is told of want.
func (g *guest) askFor(size image.Point, want gpu.Rect) {
	g.t.Helper()
	g.viewer.look(func() { g.viewer.modes[0].Rect.Max = size })
	testenv.Eventually(g.t, "the guest sees the new mode", func() bool {
		info := g.displayInfo()
		return info.Modes[0] == gpu.DisplayOne{Rect: want, Enabled: 1} && info.Modes[1].Enabled == 0 && g.preferredMode() == want
	})
}

func TestViewerResizes(t *testing.T) {
	for name, c := range map[string]struct {
		features uint64
		large    bool
		asked    image.Point
		want     gpu.Rect
		warnings int
	}{
		"ordinary":                 {tritonFeatures, false, image.Pt(1600, 900), rect(0, 0, 1600, 900), 0},
		"4K on Linux":              {linuxFeatures, false, image.Pt(3840, 2160), rect(0, 0, 3840, 2160), 0},
		"4K on Linux with no blob": {gpu.FeatureEDID, false, image.Pt(3840, 2160), rect(0, 0, 3840, 2160), 0},
		"over 16 MiB on Windows":   {tritonFeatures, false, image.Pt(4000, 4000), rect(0, 0, 2048, 2048), 1},
		"large modes on Windows":   {tritonFeatures, true, image.Pt(3840, 2160), rect(0, 0, 3840, 2160), 0},
		"without size":             {linuxFeatures, false, image.Point{}, rect(0, 0, 1280, 800), 0},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuest(t, device.Config{LargeModes: c.large, RefreshRate: 60, Outputs: 2})
			g.SetDriverFeatures(c.features)
			g.displayInfo()
			g.askFor(c.asked, c.want)
			if n := strings.Count(g.logged(), "--large-modes"); n != c.warnings {
				t.Errorf("the log names --large-modes %d times, want %d", n, c.warnings)
			}
		})
	}
}

func TestResolutionHoldsUntilTheViewerAsksForAnother(t *testing.T) {
	g := newGuest(t, device.Config{Resolution: image.Pt(1920, 1080), RefreshRate: 60})
	g.askFor(image.Pt(1024, 768), rect(0, 0, 1920, 1080)) // the viewer's first size
	g.askFor(image.Pt(800, 600), rect(0, 0, 800, 600))
	g.askFor(image.Pt(1024, 768), rect(0, 0, 1024, 768))
}

func (g *guest) wantCursor(output int, want fakeCursor) {
	g.t.Helper()
	testenv.Eventually(g.t, "the viewer has the cursor", func() (ok bool) {
		g.viewer.look(func() { ok = g.viewer.cursors[output] == want })
		return ok
	})
}

func TestCursor(t *testing.T) {
	g := newGuest(t, device.Config{Outputs: 2})
	send := func(kind gpu.Type, m gpu.UpdateCursor, want gpu.Type) {
		t.Helper()
		g.sendTo(g.Cursor, request(kind, 0, m), page).expect(t, want)
	}
	want := func(c fakeCursor) {
		t.Helper()
		g.wantCursor(1, c)
	}
	g.surface(create2D, 1, 64, 64, pattern(1))
	send(gpu.CmdUpdateCursor, gpu.UpdateCursor{ScanoutID: 1, X: 10, Y: 20, ResourceID: 1, HotX: 3, HotY: 4}, gpu.OKNoData)
	cursor := fakeCursor{image.Pt(10, 20), image.Pt(3, 4), true, string(encode(pattern(1), "BGRA", 64, 64, 256))}
	want(cursor)

	send(gpu.CmdMoveCursor, gpu.UpdateCursor{ScanoutID: 1, X: 0xffff_fffe, Y: 7}, gpu.OKNoData)
	cursor.pos = image.Pt(-2, 7)
	want(cursor)

	g.viewer = newViewer()
	g.SetDisplay(g.viewer)
	want(cursor)

	backing := g.alloc(64 * 256)
	backing.write(encode(pattern(2), "BGRA", 64, 64, 256))
	g.do(guestBlob(2, 64*256, backing.entries...), guestBlob(3, page, backing.entries...), create2D(4, 1, 32, 32))
	send(gpu.CmdUpdateCursor, gpu.UpdateCursor{ScanoutID: 1, ResourceID: 2}, gpu.OKNoData)
	cursor = fakeCursor{visible: true, pixels: string(backing.read())}
	want(cursor)

	// Linux passes on a hot spot that is outside the shape.
	send(gpu.CmdUpdateCursor, gpu.UpdateCursor{ScanoutID: 1, ResourceID: 2, HotX: 0xffff_ffff, HotY: 64}, gpu.OKNoData)
	cursor.hot = image.Pt(0, 63)
	want(cursor)

	send(gpu.CmdUpdateCursor, gpu.UpdateCursor{ScanoutID: 2, ResourceID: 1}, gpu.ErrInvalidScanoutID)
	send(gpu.CmdUpdateCursor, gpu.UpdateCursor{ScanoutID: 1, ResourceID: unknown}, gpu.ErrInvalidResourceID)
	send(gpu.CmdUpdateCursor, gpu.UpdateCursor{ScanoutID: 1, ResourceID: 3}, gpu.ErrInvalidParameter)
	send(gpu.CmdUpdateCursor, gpu.UpdateCursor{ScanoutID: 1, ResourceID: 4}, gpu.ErrInvalidParameter)
	send(gpu.CmdResourceFlush, gpu.UpdateCursor{}, gpu.ErrUnspec)

	send(gpu.CmdUpdateCursor, gpu.UpdateCursor{ScanoutID: 1}, gpu.OKNoData)
	cursor.visible = false
	want(cursor)
}

func TestUUIDs(t *testing.T) {
	g := newGuest(t, device.Config{})
	g.do(create2D(1, 1, 1, 1), create2D(2, 1, 1, 1))
	uuid := func(res uint32) []byte {
		return g.send(named(gpu.CmdResourceAssignUUID, 0, res)).expect(t, gpu.OKResourceUUID)
	}
	if first, again, other := uuid(1), uuid(1), uuid(2); !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Errorf("resource 1 is %x and then %x; resource 2 is %x", first, again, other)
	}
}
