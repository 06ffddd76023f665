package device_test

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

func unsealed(t tester, size int64) *os.File {
	t.Helper()
	fd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC)
	must(t, err)
	f := os.NewFile(uintptr(fd), "test")
	must(t, f.Truncate(size))
	return f
}

// blobsHeld counts this process's descriptors and mappings of the device's shared memory.
func blobsHeld(t tester) (n int) {
	t.Helper()
	fds, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	for _, fd := range fds {
		if target, _ := os.Readlink("/proc/self/fd/" + fd.Name()); strings.Contains(target, "memfd:nereid") {
			n++
		}
	}
	maps, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	return n + strings.Count(string(maps), "memfd:nereid")
}

// A gate stops those who pass it while it is shut.
type gate struct {
	mu     sync.Mutex
	opened chan struct{}
	held   int
}

func (g *gate) shut(t tester) (open func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	opened := make(chan struct{})
	g.opened = opened
	open = sync.OnceFunc(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.opened, g.held = nil, 0
		close(opened)
	})
	t.Cleanup(open)
	return open
}

func (g *gate) pass() {
	g.mu.Lock()
	opened := g.opened
	if opened != nil {
		g.held++
	}
	g.mu.Unlock()
	if opened != nil {
		<-opened
	}
}

func (g *gate) holding() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.held > 0
}

// fakeWindow is as strict as QEMU's.
type fakeWindow struct {
	gate   gate
	mu     sync.Mutex
	blobs  map[uint64][]byte
	refuse bool
}

func (w *fakeWindow) Map(fd int, offset, size uint64) error {
	w.gate.pass()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.refuse {
		return errors.New("refused")
	}
	for at, b := range w.blobs {
		if at < offset+size && offset < at+uint64(len(b)) {
			return errors.New("overlap")
		}
	}
	b, err := unix.Mmap(fd, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err == nil {
		w.blobs[offset] = b
	}
	return err
}

func (w *fakeWindow) Unmap(offset, size uint64) error {
	w.gate.pass()
	w.mu.Lock()
	defer w.mu.Unlock()
	if uint64(len(w.blobs[offset])) != size {
		return errors.New("no such mapping")
	}
	unixfd.Unmap(w.blobs[offset])
	delete(w.blobs, offset)
	return nil
}

func (w *fakeWindow) at(offset uint64) []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.blobs[offset]
}

func (w *fakeWindow) count() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.blobs)
}

func (w *fakeWindow) clear() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, b := range w.blobs {
		unixfd.Unmap(b)
	}
	clear(w.blobs)
}

type fakeCursor struct {
	pos, hot image.Point
	visible  bool
	pixels   string
}

type fakeViewer struct {
	gate    gate
	mu      sync.Mutex
	modes   []device.Mode
	outputs [gpu.MaxScanouts]*image.RGBA
	cursors [gpu.MaxScanouts]fakeCursor
	updates []image.Rectangle
}

func newViewer() *fakeViewer {
	return &fakeViewer{modes: []device.Mode{{Rect: image.Rect(0, 0, 1024, 768), Enabled: true}}}
}

// with runs f as one call of the device's would run.
func (v *fakeViewer) with(f func()) error {
	v.gate.pass()
	v.look(f)
	return nil
}

func (v *fakeViewer) look(f func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	f()
}

func (v *fakeViewer) Modes() (modes []device.Mode, err error) {
	err = v.with(func() { modes = slices.Clone(v.modes) })
	return modes, err
}

func (v *fakeViewer) Scanout(output int, size image.Point) error {
	return v.with(func() { v.outputs[output] = image.NewRGBA(image.Rectangle{Max: size}) })
}

func (v *fakeViewer) Update(output int, r image.Rectangle, pixels []byte) error {
	return v.with(func() {
		if !r.In(v.outputs[output].Rect) || len(pixels) != 4*r.Dx()*r.Dy() {
			panic(fmt.Sprintf("update of %v with %d bytes on %v", r, len(pixels), v.outputs[output].Rect))
		}
		v.updates = append(v.updates, r)
		for i := 0; i < len(pixels); i += 4 {
			v.outputs[output].SetRGBA(r.Min.X+i/4%r.Dx(), r.Min.Y+i/4/r.Dx(), color.RGBA{pixels[i+2], pixels[i+1], pixels[i], 0xff})
		}
	})
}

func (v *fakeViewer) ScanoutDMABuf(int, device.DMABuf) error  { return errors.ErrUnsupported }
func (v *fakeViewer) UpdateDMABuf(int, image.Rectangle) error { return errors.ErrUnsupported }

func (v *fakeViewer) CursorShape(output int, pos, hot image.Point, pixels []byte) error {
	return v.with(func() { v.cursors[output] = fakeCursor{pos, hot, true, string(pixels)} })
}

func (v *fakeViewer) CursorMove(output int, pos image.Point, visible bool) error {
	return v.with(func() { v.cursors[output].pos, v.cursors[output].visible = pos, visible })
}

// A paint gives the colour of each pixel.
type paint func(x, y int) color.RGBA

// pattern differs from pixel to pixel, from channel to channel and from seed to seed.
func pattern(seed int) paint {
	return func(x, y int) color.RGBA {
		return color.RGBA{uint8(x*3 + seed*41), uint8(y*5 + seed*17 + 1), uint8(x + y*7 + seed + 2), 0xff}
	}
}

// over returns base with r replaced by top, as top is at from.
func over(base paint, r gpu.Rect, top paint, from image.Point) paint {
	return func(x, y int) color.RGBA {
		if dx, dy := x-int(r.X), y-int(r.Y); dx >= 0 && dy >= 0 && dx < int(r.Width) && dy < int(r.Height) {
			return top(from.X+dx, from.Y+dy)
		}
		return base(x, y)
	}
}

// encode lays out a picture. The order names the bytes of a pixel, such as "BGRA".
func encode(p paint, order string, width, height, stride int) []byte {
	data := make([]byte, stride*height)
	for y := range height {
		for x := range width {
			c := p(x, y)
			for i, v := range []uint8{c.R, c.G, c.B, c.A} {
				data[y*stride+4*x+strings.IndexByte(order, "RGBA"[i])] = v
			}
		}
	}
	return data
}

func matches(img *image.RGBA, width, height int, p paint) bool {
	if img == nil { // An output that was turned off again at once may never reach the viewer.
		return width == 0
	}
	if img.Rect.Size() != image.Pt(width, height) {
		return false
	}
	for y := range height {
		for x := range width {
			if img.RGBAAt(x, y) != p(x, y) {
				return false
			}
		}
	}
	return true
}

// shows waits until the viewer has the picture, and checks the device's own screendump.
func (g *guest) shows(output, width, height int, p paint) {
	g.t.Helper()
	testenv.Eventually(g.t, fmt.Sprintf("output %d shows the picture", output), func() (ok bool) {
		g.viewer.look(func() { ok = matches(g.viewer.outputs[output], width, height, p) })
		return ok
	})
	if dump, err := g.Screendump(output); width > 0 && (err != nil || !matches(dump, width, height, p)) {
		g.t.Fatalf("the screendump differs from the viewer's picture: %v", err)
	}
}

// surface makes a BGRA resource that holds a picture.
func (g *guest) surface(create func(res, format, width, height uint32) []byte, res uint32, width, height int, p paint) pages {
	g.t.Helper()
	backing, w, h := g.alloc(4*width*height), uint32(width), uint32(height)
	backing.write(encode(p, "BGRA", width, height, 4*width))
	g.do(create(res, gpu.FormatB8G8R8A8, w, h), attachBacking(res, backing.entries...), transfer2D(res, rect(0, 0, w, h), 0))
	return backing
}
