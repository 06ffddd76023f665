package device_test

import (
	"bytes"
	"image"
	"math/rand/v2"
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// A keepingViewer is like a display with OpenGL: it reads a frame until it has the next.
type keepingViewer struct {
	*fakeViewer
	t tester

	// These are guarded by fakeViewer.mu.
	files  map[uint64]*os.File // by frame id, as a monitor that never unmaps holds them
	kept   *os.File
	pixels []byte // that kept had when it came
	// closing says that the device is about to free its frames, perhaps while it sends one.
	closing bool
}

func (g *guest) keepFrames() *keepingViewer {
	g.viewer = newViewer()
	v := &keepingViewer{fakeViewer: g.viewer, t: g.t, files: map[uint64]*os.File{}}
	g.t.Cleanup(func() {
		v.look(func() { v.closing = true })
		must(g.t, g.Close())
		for _, f := range v.files {
			unixfd.Close(f)
		}
	})
	g.SetDisplay(v)
	return v
}

func (v *keepingViewer) Scanout(output int, size image.Point) error {
	if size == (image.Point{}) {
		v.look(func() { v.kept = nil })
	}
	return v.fakeViewer.Scanout(output, size)
}

func (v *keepingViewer) ShowFrame(output int, f device.Frame, _ []image.Rectangle) (bool, error) {
	v.gate.pass()
	v.look(func() {
		if v.kept != nil && !v.closing {
			now := make([]byte, len(v.pixels))
			if _, err := v.kept.ReadAt(now, 0); err != nil || !bytes.Equal(now, v.pixels) {
				v.t.Errorf("a frame changed while the viewer still read it (%v)", err)
			}
		}
		if v.files[f.ID] == nil {
			v.files[f.ID], _ = unixfd.Dup(f.File)
		}
		v.kept, v.pixels = v.files[f.ID], bytes.Clone(f.Pixels)
	})
	var packed []byte
	for y := range f.Size.Y {
		packed = append(packed, f.Pixels[y*f.Stride:][:4*f.Size.X]...)
	}
	return true, v.Update(output, image.Rectangle{Max: f.Size}, packed)
}

// resident returns the bytes of memory behind all the frames that the viewer was given.
func (v *keepingViewer) resident() (bytes int64) {
	v.look(func() {
		for _, f := range v.files {
			info, err := f.Stat()
			must(v.t, err)
			if st, ok := info.Sys().(*syscall.Stat_t); ok {
				bytes += 512 * st.Blocks
			}
		}
	})
	return bytes
}

func TestEachFrameInSharedMemoryHoldsTheWholePicture(t *testing.T) {
	g := newGuest(t, device.Config{})
	v := g.keepFrames()
	const w, h = 70, 40
	backing, want := g.surface(create2D, 1, w, h, pattern(0)), pattern(0)
	g.do(setScanout(0, 1, rect(0, 0, w, h)))
	random := rand.New(rand.NewPCG(1, 2))
	for seed := range 60 {
		x, y := random.Uint32N(w), random.Uint32N(h)
		damage := rect(x, y, 1+random.Uint32N(w-x), 1+random.Uint32N(h-y))
		backing.write(encode(pattern(seed), "BGRA", w, h, 4*w))
		g.do(transfer2D(1, damage, uint64(4*(y*w+x))), flush(1, damage))
		if want = over(want, damage, pattern(seed), image.Pt(int(x), int(y))); seed%3 == 0 {
			g.shows(0, w, h, want)
		}
	}
	g.shows(0, w, h, want)
	v.look(func() {
		if len(v.files) > device.FrameSlots {
			t.Errorf("one mode took %d frames", len(v.files))
		}
	})
}

func TestChangesOfModeStayWithinTheMemoryLimit(t *testing.T) {
	const side, frame = 512, 4 * 512 * 512
	const limit = 4 * frame // the resource and its output
	g := newGuest(t, device.Config{Limits: device.Limits{Memory: limit + frame/2}})
	v := g.keepFrames()
	g.surface(create2D, 1, side, side, pattern(1))
	for i := range 20 {
		width := side - i%2
		g.do(setScanout(0, 1, rect(0, 0, uint32(width), side)))
		g.shows(0, width, side, pattern(1))
		if got := v.resident(); got > limit-frame {
			t.Fatalf("after %d changes of mode, frames take %d bytes", i+1, got)
		}
	}

	// What a stalled viewer holds of an earlier mode still counts, and the guest can still draw.
	open := g.viewer.gate.shut(t)
	g.do(flush(1, rect(0, 0, 8, 8)))
	testenv.Eventually(t, "the viewer is stuck", g.viewer.gate.holding)
	g.do(setScanout(0, 1, rect(0, 0, 16, 16)), flush(1, rect(0, 0, 16, 16)))
	large := create2D(2, gpu.FormatB8G8R8A8, side, 2*side)
	g.send(large).expect(t, gpu.ErrOutOfMemory)
	open()
	g.shows(0, 16, 16, pattern(1))
	testenv.Eventually(t, "the memory is free", func() bool {
		h, _ := g.send(large).wait(t)
		return h.Type == gpu.OKNoData
	})
}

func TestScreendumpsTakeNoFrames(t *testing.T) {
	g := newGuest(t, device.Config{})
	v := g.keepFrames()
	g.surface(create2D, 1, 32, 32, pattern(1))
	g.surface(create2D, 2, 32, 32, pattern(2))
	g.do(setScanout(0, 1, whole), flush(1, whole))
	var dumps sync.WaitGroup
	for range 32 {
		dumps.Go(func() {
			if dump, err := g.Screendump(0); err != nil || !matches(dump, 32, 32, pattern(1)) && !matches(dump, 32, 32, pattern(2)) {
				t.Errorf("a screendump is neither frame: %v", err)
			}
		})
		g.do(setScanout(0, 1, whole), flush(1, whole), setScanout(0, 2, whole), flush(2, whole))
	}
	dumps.Wait()
	g.shows(0, 32, 32, pattern(2))
	if got := v.resident(); got > device.FrameSlots*256*32 {
		t.Errorf("frames take %d bytes", got)
	}
}
