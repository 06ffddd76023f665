package display

import (
	"bytes"
	"flag"
	"fmt"
	"image"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/integration/spice"
	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

var openGL = flag.String("opengl", "", "run the tests of displays with OpenGL that match this `pattern`, which takes minutes")

// renderNode is vgem's, on which Mesa renders in software.
const renderNode = "rendernode=/dev/dri/renderD128"

// TestDisplaysWithOpenGL runs the tests below, and so QEMU and the device, inside a
// guest. Its kernel has /dev/udmabuf and a render node, which the host may lack.
func TestDisplaysWithOpenGL(t *testing.T) {
	if *openGL == "" {
		t.Skip(`"make test-opengl-displays" runs it`)
	}
	files := map[string][]byte{}
	add := func(name, from string) (err error) {
		files["/bin/"+name], err = os.ReadFile(from)
		return err
	}
	must(t, add("display.test", testenv.Tests(t, "./integration/display")))
	qemu := testenv.Step(t, "qemu")
	must(t, fs.WalkDir(os.DirFS(qemu), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return add("qemu/"+name, filepath.Join(qemu, name))
	}))
	v := vm.Start(t, vm.Config{
		Debian: true, NoDriver: true, NoDevice: true, MemoryMiB: 1536, Programs: []string{"nereid"}, Files: files, NereidArgs: []string{"--d3d11=off"},
	})
	v.LoadModule(t, "vgem")
	tests := v.SpawnInDebian(t, "/guest/display.test", "-in-guest=/guest", "-test.v", "-test.run=^TestInGuest.*"+*openGL)
	for line := ""; line != "PASS" && line != "FAIL"; line = strings.TrimSpace(tests.Expect(t, "")) {
		t.Log(line)
	}
	if out := tests.Succeed(t); !strings.Contains(out, "--- PASS") {
		t.Error("no test ran")
	}
}

func needGuest(t *testing.T) {
	if *inGuest == "" {
		t.Skip("TestDisplaysWithOpenGL runs it in a guest")
	}
}

// TestInGuestSPICE is a display with OpenGL and no setting. The client reads the dma-bufs itself.
func TestInGuestSPICE(t *testing.T) {
	needGuest(t)
	m := start(t, setup{device: "vhost-user-vga", qemu: []string{"-spice", spiceArgs[1] + ",gl=on," + renderNode}})
	var client *spice.Viewer
	m.lifeOfAScreen(1, func(_ int, s scene) {
		if client == nil {
			client = m.dialSPICE()
			s.scribble(t, 0) // SPICE tells a new client of the dma-buf, and to draw it only at a change
		}
		s.wantAt(t, client)
		m.wantDMABuf(true)
	})
	if client.DMABufs == 0 {
		t.Error("the client got no dma-buf")
	}
}

// wantDMABuf checks whether the console shows a dma-buf, which leaves it with no surface.
func (m *machine) wantDMABuf(want bool) {
	m.tb.Helper()
	_, err := m.monitor.Run(fmt.Appendf(nil, `{"execute":"screendump","arguments":{"filename":%q}}`, m.path("screen")))
	if got := err != nil && strings.Contains(err.Error(), "no surface"); got != want {
		m.tb.Errorf("the screendump gave %v; a dma-buf is wanted: %v", err, want)
	}
}

// readBack returns the console's surface of the given size, into which egl-headless reads each dma-buf.
func (m *machine) readBack(size image.Point) ppm {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", m.qemu.Pid))
	for _, path := range descriptors {
		if target, _ := os.Readlink(path); !strings.Contains(target, "displaysurface") {
			continue
		}
		if pixels, _ := os.ReadFile(path); len(pixels) == 4*size.X*size.Y {
			p := ppm{size: size}
			for ; len(pixels) > 0; pixels = pixels[4:] {
				p.rgb = append(p.rgb, pixels[2], pixels[1], pixels[0])
			}
			return p
		}
	}
	return ppm{}
}

// TestInGuestHeadless has Mesa import the dma-bufs.
func TestInGuestHeadless(t *testing.T) {
	needGuest(t)
	headless := []string{"-display", "egl-headless," + renderNode}
	for name, c := range map[string]struct {
		setup
		dmabufs bool
	}{
		"patched":            {setup{qemu: headless}, false},
		"patched, when told": {setup{device: "vhost-user-vga", qemu: headless, nereid: []string{"--udmabuf=on"}}, true},
		"stock, when told":   {setup{stock: true, qemu: headless, nereid: []string{"--udmabuf=on"}}, true},
	} {
		t.Run(name, func(t *testing.T) {
			m := start(t, c.setup)
			m.lifeOfAScreen(1, func(_ int, s scene) {
				s.want(t, func() ppm { return m.readBack(s.size) })
				m.wantDMABuf(c.dmabufs)
			})
		})
	}
}

// TestInGuestStockVGA shows why a stock QEMU gets no dma-bufs unless told.
func TestInGuestStockVGA(t *testing.T) {
	needGuest(t)
	m := start(t, setup{stock: true, device: "vhost-user-vga", qemu: []string{"-display", "egl-headless," + renderNode}, nereid: []string{"--udmabuf=on"}})
	s := m.show(0, image.Pt(320, 200), 1)
	s.want(t, func() ppm { return m.readBack(s.size) })
	m.wantDMABuf(true)
	_ = m.Reset()
	if status := m.qemu.Wait(t); status != -1 {
		t.Errorf("QEMU ended with status %d", status)
	}
	_ = bytes.MinRead
}
