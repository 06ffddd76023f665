package integration

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/integration/vnc"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/lab/scene/planet"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// spots names the colours that a picture must have at some of its pixels.
type spots map[image.Point]color.RGBA

func (s spots) check(picture *image.RGBA) error {
	for p, want := range s {
		if got := picture.RGBAAt(p.X, p.Y); got != want {
			return fmt.Errorf("pixel %v of %v is %v, want %v", p, picture.Rect.Size(), got, want)
		}
	}
	return nil
}

func opaqueColour(r, g, b uint8) color.RGBA { return color.RGBA{r, g, b, 0xff} }

// writeInGuest writes text to one of the guest's files.
func writeInGuest(t *testing.T, v *vm.VM, path, text string) {
	t.Helper()
	dd := v.Spawn(t, "dd", "of="+path)
	dd.Send(t, text)
	dd.CloseInput(t)
	dd.Succeed(t)
}

// checkConsole has the kernel's framebuffer console clear the screen to one of the VGA palette's
// colours, 1 to 6 but not 3, and put ten white blanks at the top left.
func checkConsole(t *testing.T, v *vm.VM, screen func(testing.TB) *image.RGBA, colour int) {
	t.Helper()
	writeInGuest(t, v, "/dev/tty1", fmt.Sprintf("\x1b[?25l\x1b[4%dm\x1b[2J\x1b[H\x1b[47m%10s", colour, ""))
	level := func(bit int) uint8 { return uint8(colour>>bit&1) * 0xaa }
	back, white := opaqueColour(level(0), level(1), level(2)), opaqueColour(0xaa, 0xaa, 0xaa)
	want := spots{{0, 0}: white, {79, 15}: white, {80, 15}: back, {79, 16}: back, {1279, 799}: back}
	vm.Eventually(t, func() error { return want.check(screen(t)) })
}

type vncViewer struct{ *vnc.Viewer }

func dialVNC(t *testing.T, path string) vncViewer {
	t.Helper()
	viewer, err := vnc.Dial(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = viewer.Close() })
	return vncViewer{viewer}
}

func (v vncViewer) frame(tb testing.TB) *image.RGBA {
	tb.Helper()
	frame, err := v.Frame()
	if err != nil {
		tb.Fatal(err)
	}
	return frame
}

// TestLinuxDesktop runs programs that know nothing of Nereid on a device with two outputs.
func TestLinuxDesktop(t *testing.T) {
	t.Parallel()
	dir := testenv.TempDir(t)
	sockets := [2]string{filepath.Join(dir, "vnc0"), filepath.Join(dir, "vnc1")}
	v := vm.Start(t, vm.Config{
		Debian: true, MemoryMiB: 1024, Programs: []string{scenesProgram}, NereidArgs: []string{"--outputs=2"}, DeviceOptions: "max_outputs=2",
		QEMUArgs: []string{
			"-vnc", "unix:" + sockets[0] + ",id=first,display=gpu,head=0",
			"-vnc", "unix:" + sockets[1] + ",id=second,display=gpu,head=1",
		},
	})

	t.Run("console", func(t *testing.T) { checkConsole(t, v, v.Screendump, 1) })

	t.Run("edid-decode", func(t *testing.T) {
		out := v.SpawnInDebian(t, "edid-decode", "--check", "/sys/class/drm/card0-Virtual-1/edid").Succeed(t)
		if !strings.Contains(out, "'Nereid'") || !strings.Contains(out, "EDID conformity: PASS") {
			t.Error(out)
		}
	})

	t.Run("Direct3D over VNC", func(t *testing.T) {
		if maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", v.QEMU.Pid)); err != nil || regexp.MustCompile(`lib(E?GL|epoxy)`).Match(maps) {
			t.Fatalf("this QEMU may have OpenGL: %v", err)
		}
		showDemo(t, v.Guest, dialVNC(t, sockets[0]).frame, planet.NewWorld(scene.DemoWidth, scene.DemoHeight), scene.DemoTimes[0])
	})

	t.Run("weston", func(t *testing.T) {
		writeInGuest(t, v, "/tmp/weston.ini", "[core]\nrequire-input=false\n[shell]\nbackground-color=0xff2060a0\n"+
			"panel-position=top\npanel-color=0xffc04000\nstartup-animation=none\nlocking=false\n")
		weston := v.SpawnInDebian(t, "XDG_RUNTIME_DIR=/tmp", "SEATD_VTBOUND=0", "LIBSEAT_BACKEND=builtin",
			"weston", "--backend=drm", "--renderer=gl", "--config=/tmp/weston.ini")
		if line := weston.Expect(t, "GL renderer:"); !strings.Contains(line, "llvmpipe") {
			t.Errorf("Mesa did not fall back to software: %s", line)
		}
		want := spots{{640, 8}: opaqueColour(0xc0, 0x40, 0), {900, 700}: opaqueColour(0x20, 0x60, 0xa0)}
		vm.Eventually(t, func() error { return want.check(v.Screendump(t)) })
		weston.Signal(t, syscall.SIGTERM)
		weston.Succeed(t)
	})

	t.Run("a viewer plugs in and sizes the second output", func(t *testing.T) {
		viewer := dialVNC(t, sockets[1])
		for _, size := range []image.Point{{1000, 700}, {960, 600}} {
			if err := viewer.Resize(size); err != nil {
				t.Fatal(err)
			}
			vm.Eventually(t, func() error {
				modes := v.Run(t, "cat", "/sys/class/drm/card0-Virtual-2/modes")
				if !strings.HasPrefix(modes, fmt.Sprintf("%dx%d\n", size.X, size.Y)) {
					return fmt.Errorf("the guest does not prefer %v:\n%s", size, modes)
				}
				return nil
			})
		}
	})

	t.Run("modetest", func(t *testing.T) {
		viewer := dialVNC(t, sockets[0])
		modetest := v.SpawnInDebian(t, "modetest", "-M", "virtio_gpu", "-s", "Virtual-1:1280x800", "-s", "Virtual-2:960x600", "-C")
		// SMPTE's seven bars span both outputs, so each is 320 pixels wide.
		first := spots{{0, 0}: opaqueColour(192, 192, 192), {320, 9}: opaqueColour(192, 192, 0), {959, 9}: opaqueColour(0, 192, 192), {1279, 9}: opaqueColour(0, 192, 0)}
		second := spots{{0, 0}: opaqueColour(192, 0, 192), {320, 9}: opaqueColour(192, 0, 0), {959, 9}: opaqueColour(0, 0, 192)}
		vm.Eventually(t, func() error { return first.check(v.ScreendumpOutput(t, 0)) })
		vm.Eventually(t, func() error { return second.check(v.ScreendumpOutput(t, 1)) })
		vm.Eventually(t, func() error {
			viewer.frame(t)
			// modetest fills its cursor with the byte 0x77.
			if c := viewer.Cursor; c == nil || c.Rect.Dx() != 64 || !bytes.Equal(c.Pix[:3], []byte{0x77, 0x77, 0x77}) {
				return errors.New("the viewer's cursor is not modetest's")
			}
			return nil
		})
		modetest.Send(t, "\n")
		modetest.Succeed(t)
	})
}

func TestMicroVM(t *testing.T) {
	t.Parallel()
	deviceTests, err := os.ReadFile(testenv.Tests(t, "./device"))
	if err != nil {
		t.Fatal(err)
	}
	// With no reference timer on this board, an emulated kernel cannot calibrate its clock.
	v := vm.Start(t, vm.Config{
		Route: vm.MicroVM, KernelArgs: "tsc_early_khz=2000000 tsc=reliable", Files: map[string][]byte{"/device.test": deviceTests},
	})
	checkConsole(t, v, v.Screendump, 2)
	v.QMP(t, "stop", "")
	v.QMP(t, "cont", "")
	checkConsole(t, v, v.Screendump, 4)

	// The guest's kernel can make real dma-bufs, which the host's may not.
	t.Run("dma-bufs", func(t *testing.T) {
		if out := v.Run(t, "/device.test", "-test.v", "-test.run=DMABuf", "-udmabuf"); !strings.Contains(out, "PASS: TestDMABufsOnTheDisplaySocket") {
			t.Error(out)
		}
	})
}

func TestUnsharedRAMIsDiagnosed(t *testing.T) {
	t.Parallel()
	v := vm.PowerOn(t, vm.Config{PrivateMemory: true})
	if line := v.Nereid.Expect(t, "guest RAM is not shared"); !strings.Contains(line, "share=on") {
		t.Errorf("the message names no cure: %s", line)
	}
}
