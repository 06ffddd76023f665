package display

import (
	"fmt"
	"image"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/integration/spice"
	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/integration/vnc"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

const red, blue = 0xff0000, 0x0000ff

var spiceArgs = []string{"-spice", "unix=on,addr=DIR/spice,disable-ticketing=on,image-compression=off"}

// wantWholeFrames takes screendumps of a screen that flips between red and blue.
func wantWholeFrames(t *testing.T, dumps int, screendump func() ppm) {
	t.Helper()
	seen := map[uint32]int{}
	vm.Eventually(t, func() error {
		if colour, _ := screendump().colour(); colour != red && colour != blue {
			return fmt.Errorf("the screen is %06x", colour)
		}
		return nil
	})
	for n, deadline := 0, time.Now().Add(vm.Patience); n < dumps || len(seen) < 2 && time.Now().Before(deadline); n++ {
		p := screendump()
		colour, solid := p.colour()
		if !solid || p.size != image.Pt(1920, 1080) {
			t.Fatalf("screendump %d, of %v, holds parts of two frames", n, p.size)
		}
		seen[colour]++
	}
	if len(seen) != 2 || seen[red] == 0 || seen[blue] == 0 {
		t.Errorf("the screendumps had the colours %x", seen)
	}
}

func TestGuestsFramesAreWhole(t *testing.T) {
	if testing.Short() {
		t.Skip("it boots a guest")
	}
	v := vm.Start(t, vm.Config{NoDriver: true, Programs: []string{"./integration/guest/flips"}, NereidArgs: []string{"--d3d11=off"}})
	v.LoadModule(t, "uio_pci_generic")
	v.Spawn(t, "flips", "solid").Expect(t, "ready")
	path := filepath.Join(v.Dir, "screen")
	wantWholeFrames(t, 200, func() ppm {
		v.QMP(t, "screendump", fmt.Sprintf(`{"filename":%q}`, path))
		return readPPM(t, path)
	})
	if maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", v.QEMU.Pid)); err != nil || !strings.Contains(string(maps), "memfd:nereid") {
		t.Errorf("QEMU has no frame in shared memory: %v", err)
	}
}

func TestStockQEMUsFramesAreWhole(t *testing.T) {
	m := start(t, setup{stock: true})
	frames := [...]*frontend.Surface{m.solid(image.Pt(1920, 1080), red), m.solid(image.Pt(1920, 1080), blue)}
	flips := 0
	wantWholeFrames(t, 40, func() ppm { // the frame is on its way while QEMU takes the screendump
		flips++
		must(t, frames[flips%2].Flip(t.Context(), 0))
		return m.screendump(0)
	})
}

// A scene is what a test has put on an output.
type scene struct {
	surface *frontend.Surface
	size    image.Point
}

// show puts a picture of a new size on an output. It differs from pixel to pixel and from seed to seed.
func (m *machine) show(output int, size image.Point, seed int) scene {
	m.tb.Helper()
	s := scene{m.solid(size, 0), size}
	for i := range s.surface.Pixels {
		s.surface.Pixels[i] = byte(i%251 + 37*seed)
	}
	must(m.tb, s.surface.Present(m.tb.Context()))
	must(m.tb, s.surface.Flip(m.tb.Context(), uint32(output)))
	return s
}

// scribble changes a small part of the picture.
func (s scene) scribble(tb testing.TB, row int) {
	tb.Helper()
	for i := range 4 * 20 {
		s.surface.Pixels[4*(row*s.size.X+30)+i]++
	}
	must(tb, s.surface.Update(tb.Context(), virtiogpu.Rect{X: 30, Y: uint32(row), Width: 20, Height: 1}))
}

func (s scene) want(tb testing.TB, look func() ppm) {
	tb.Helper()
	vm.Eventually(tb, func() error { return look().differs(s.surface, s.size) })
}

func (m *machine) dialVNC(name string) *vnc.Viewer {
	m.tb.Helper()
	v, err := vnc.Dial(m.path(name))
	must(m.tb, err)
	m.tb.Cleanup(func() { _ = v.Close() })
	return v
}

func (m *machine) dialSPICE() *spice.Viewer {
	m.tb.Helper()
	v, err := spice.Dial(m.path("spice"))
	must(m.tb, err)
	m.tb.Cleanup(func() { _ = v.Close() })
	return v
}

// wantAt reads what a SPICE client is sent until that adds up to the scene.
func (s scene) wantAt(tb testing.TB, v *spice.Viewer) {
	tb.Helper()
	for differs := toPPM(v.Frame()).differs(s.surface, s.size); differs != nil; differs = toPPM(v.Frame()).differs(s.surface, s.size) {
		if _, err := v.Next(); err != nil {
			tb.Fatalf("%v, and then: %v", differs, err)
		}
	}
}

// lifeOfAScreen takes the outputs through all that makes QEMU and the device start
// afresh, and calls check whenever a picture must be right. The widths are
// multiples of 4, since QEMU pads the rows of other screendumps.
func (m *machine) lifeOfAScreen(outputs int, check func(output int, s scene)) {
	scenes := make([]scene, outputs)
	step := func(name string, change func(output int)) {
		m.tb.Log(name)
		for i := range scenes {
			change(i)
		}
		for i, s := range scenes {
			check(i, s)
		}
	}
	step("first mode", func(i int) { scenes[i] = m.show(i, image.Pt(320+i*48, 200), i) })
	step("small damage", func(i int) { scenes[i].scribble(m.tb, 7) })
	step("change of mode", func(i int) { scenes[i] = m.show(i, image.Pt(416, 300-i*50), 2+i) })
	step("flip", func(i int) { scenes[i] = m.show(i, scenes[i].size, 4+i) })
	for _, s := range scenes { // this may be on its way when the socket closes
		s.scribble(m.tb, 8)
	}
	m.qmp("stop", "")
	m.qmp("cont", "")
	step("stop and cont", func(int) {})
	step("small damage after cont", func(i int) { scenes[i].scribble(m.tb, 9) })
	m.reboot()
	step("reboot", func(i int) { scenes[i] = m.show(i, scenes[i].size, 6+i) })
}

func TestPictureIsRightThroughout(t *testing.T) {
	for _, outputs := range []int{1, 2} {
		s := setup{device: fmt.Sprint("vhost-user-vga,max_outputs=", outputs), nereid: []string{fmt.Sprint("--outputs=", outputs)}}
		t.Run(fmt.Sprint("stock QEMU with ", outputs), func(t *testing.T) {
			s := s
			s.stock = true
			m := start(t, s)
			m.lifeOfAScreen(outputs, func(i int, s scene) { s.want(t, func() ppm { return m.screendump(i) }) })
		})
		t.Run(fmt.Sprint("patched QEMU with ", outputs), func(t *testing.T) {
			s.qemu = spiceArgs
			for i := range outputs {
				s.qemu = append(s.qemu, "-vnc", fmt.Sprintf("unix:DIR/vnc%d,id=vnc%[1]d,display=gpu,head=%[1]d,share=force-shared", i))
			}
			m := start(t, s)
			var staying *spice.Viewer
			m.lifeOfAScreen(outputs, func(i int, s scene) {
				s.want(t, func() ppm { return m.screendump(i) })
				late := m.dialVNC(fmt.Sprint("vnc", i))
				s.want(t, func() ppm {
					frame, err := late.Frame()
					must(t, err)
					return toPPM(frame)
				})
				if staying == nil {
					staying = m.dialSPICE()
				}
				if i == 0 {
					s.wantAt(t, staying)
				}
			})
			if out := m.qemu.Output(); strings.Contains(out, "vhost") {
				t.Errorf("QEMU complained:\n%s", out)
			}
		})
	}
}

func TestFourKIsOfferedAndShown(t *testing.T) {
	m := start(t, setup{device: "vhost-user-gpu-pci,xres=3840,yres=2160"})
	offered := func() image.Point {
		info, err := frontend.Query[virtiogpu.DisplayInfo](t.Context(), m.driver, virtiogpu.Append(nil, virtiogpu.Header{Type: virtiogpu.CmdGetDisplayInfo}))
		must(t, err)
		return image.Pt(int(info.Modes[0].Rect.Width), int(info.Modes[0].Rect.Height))
	}
	size := offered()
	if size != image.Pt(3840, 2160) {
		t.Fatalf("a driver like Linux's is offered %v", size)
	}
	m.show(0, size, 1).want(t, func() ppm { return m.screendump(0) })

	must(t, m.Reset())
	var err error
	m.driver, err = frontend.NewDriver(m, frontend.DriverOptions{Windows: true})
	must(t, err)
	if size := offered(); size != image.Pt(2730, 1536) {
		t.Errorf("a driver like Triton's is offered %v", size)
	}
	m.nereid.Expect(t, "--large-modes")
}
