package integration

import (
	"fmt"
	"image"
	"image/color"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/screen/edid"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

func TestOpenGLOnStockQEMU(t *testing.T) {
	t.Parallel()
	v := startOpenGLGuest(t, openGLGuest(vm.StockPCI))
	runOpenGLPrograms(t, v)
	const cause, cure = "this QEMU does not pass blob resources", "use a QEMU with Nereid's patches"
	if log := v.Nereid.Output(); strings.Count(log, cause) != 1 || !strings.Contains(log, cure) {
		t.Errorf("want one message on why there is no Direct3D:\n%s", log)
	}
}

func TestOpenGLVulkanAndDirect3DTogether(t *testing.T) {
	t.Parallel()
	lender, err := os.ReadFile(testenv.Program(t, "./integration/guest/lender"))
	if err != nil {
		t.Fatal(err)
	}
	config := openGLGuest(vm.PatchedPCI)
	config.NereidArgs = append(config.NereidArgs, "--venus")
	config.Files["/opt/lender"] = lender
	config.Files["/opt/glview"] = buildForDebian(t, "glview", "libEGL.so.1", "libGLESv2.so.2", "libgbm.so.1", "libdrm.so.2")
	config.Files["/opt/vkframe"] = buildForDebian(t, "vkframe", "libvulkan.so.1")
	v := startOpenGLGuest(t, config)
	v.Run(t, "cp", "/opt/lender", "/opt/glview", "/opt/vkframe", "/tmp")
	runOpenGLPrograms(t, v)

	for _, memory := range []string{"linear", "private"} {
		t.Run("OpenGL shows a "+memory+" Direct3D texture", func(t *testing.T) {
			p := v.SpawnInDebian(t, "/tmp/lender", memory, "/tmp/glview")
			for _, blue := range []uint8{255, 90, 170} {
				p.Send(t, fmt.Sprintln(blue))
				p.Expect(t, fmt.Sprint("shown ", blue))
				expectOpenGLScreen(t, v, 0, func(x, y int) color.RGBA {
					if x < openGLWidth/2 && y < openGLHeight/2 {
						return color.RGBA{255, 0, 0, 255}
					}
					return color.RGBA{0, 0, blue, 255}
				})
			}
			p.CloseInput(t)
			if out := p.Succeed(t); !strings.Contains(out, "renderer virgl") {
				t.Errorf("the viewer did not use virgl:\n%s", out)
			}
		})
	}

	t.Run("vulkaninfo", func(t *testing.T) {
		out := v.SpawnInDebian(t, venusDriver, "NODEVICE_SELECT=1", "vulkaninfo", "--summary").Succeed(t)
		if !strings.Contains(out, "Virtio-GPU Venus (") {
			t.Errorf("no Venus device is listed:\n%s", out)
		}
	})
	t.Run("Venus says why it cannot map memory", func(t *testing.T) {
		if sharesVulkanMemory() {
			t.Skip("this host may be able to map it; see TestVenusRendersAFrame")
		}
		const noMemory = 2
		if p := v.SpawnInDebian(t, venusDriver, "/tmp/vkframe"); p.Wait(t) != noMemory {
			t.Errorf("the program did not fail for lack of memory:\n%s", p.Output())
		}
		v.Nereid.Expect(t, "the host's driver cannot hand this memory over for mapping")
	})
}

// The screen has the size of glmark2's picture, so that each pixel is one texel.
const openGLWidth, openGLHeight = 800, 600

func openGLGuest(route vm.Route) vm.Config {
	monitor := edid.Generate(edid.Options{Width: openGLWidth, Height: openGLHeight, MaxPixels: openGLWidth * openGLHeight})
	return vm.Config{
		Route: route, Debian: true, NoDriver: true, NereidArgs: []string{"--virgl"},
		Files: map[string][]byte{"/lib/firmware/monitor.bin": monitor, "/modules/drm.list": []byte("drm.ko\n")},
	}
}

// startOpenGLGuest gives the guest a monitor with no larger mode, because glmark2 takes the largest.
func startOpenGLGuest(tb testing.TB, config vm.Config) *vm.VM {
	tb.Helper()
	v := vm.Start(tb, config)
	v.LoadModule(tb, "drm")
	v.Run(tb, "gosh", "-c", "printf monitor.bin >/sys/module/drm/parameters/edid_firmware")
	v.LoadModule(tb, "virtio-gpu")
	return v
}

// glmark2 returns its command line. The kernel's driver shows no format with alpha. The picture
// fills the screen whatever --size says, but glmark2 2023.01 does not start if the two agree.
func glmark2(args ...string) []string {
	return append([]string{"glmark2-es2-drm", "--visual-config", "alpha=0", "--size", "640x480"}, args...)
}

func runOpenGLPrograms(t *testing.T, v *vm.VM) {
	t.Helper()
	t.Run("kmscube", func(t *testing.T) {
		p := v.SpawnInDebian(t, "kmscube")
		defer kill(t, p)
		var first *image.RGBA
		vm.Eventually(t, func() error {
			first = v.Screendump(t)
			return checkCube(first)
		})
		vm.Eventually(t, func() error {
			next := v.Screendump(t)
			if string(next.Pix) == string(first.Pix) {
				return fmt.Errorf("the cube stands still:\n%s", p.Output())
			}
			return checkCube(next)
		})
	})
	t.Run("glmark2", func(t *testing.T) {
		// This filter kernel leaves the picture as it is.
		p := v.SpawnInDebian(t, glmark2("-b", "effect2d:kernel=0,0,0;0,1,0;0,0,0:duration=600")...)
		defer kill(t, p)
		if line := p.Expect(t, "GL_RENDERER"); !strings.Contains(line, "virgl") {
			t.Errorf("Mesa reports %q", line)
		}
		if line := p.Expect(t, "Surface Size"); !strings.Contains(line, "800x600") {
			t.Fatalf("glmark2 chose another mode: %s", line)
		}
		want := vm.ReadPNG(t, filepath.Join(testenv.Step(t, "root"), "usr/share/glmark2/textures/effect-2d.png"))
		expectOpenGLScreen(t, v, 2, want.RGBAAt)
	})
}

func kill(t *testing.T, p *vm.Process) {
	t.Helper()
	p.Signal(t, syscall.SIGKILL)
	p.Wait(t)
}

// checkCube wants what kmscube's source describes: a lit cube with corners of
// pure colours, in the middle of a mid-grey screen.
func checkCube(screen *image.RGBA) error {
	size := screen.Rect.Size()
	grey := func(x, y int) bool { return withinSteps(screen.RGBAAt(x, y), color.RGBA{128, 128, 128, 255}, 1) }
	colours, covered := map[color.RGBA]bool{}, 0
	for y := range size.Y {
		for x := range size.X {
			if grey(x, y) {
				continue
			}
			// The cube's corners are at most 1.73 from a centre that is 8 away.
			if dx, dy := x-size.X/2, y-size.Y/2; dx*dx+dy*dy > size.X*size.X/16 {
				return fmt.Errorf("(%d,%d), outside the cube's reach, is %v", x, y, screen.RGBAAt(x, y))
			}
			colours[screen.RGBAAt(x, y)] = true
			covered++
		}
	}
	if covered < size.X*size.X/16 || len(colours) < 1000 {
		return fmt.Errorf("the cube has %d pixels of %d colours", covered, len(colours))
	}
	return nil
}

func withinSteps(a, b color.RGBA, steps uint8) bool {
	near := func(p, q uint8) bool { return max(p, q)-min(p, q) <= steps }
	return near(a.R, b.R) && near(a.G, b.G) && near(a.B, b.B)
}

func expectOpenGLScreen(t *testing.T, v *vm.VM, steps uint8, want func(x, y int) color.RGBA) {
	t.Helper()
	vm.Eventually(t, func() error {
		screen := v.Screendump(t)
		for i := range openGLWidth * openGLHeight {
			if x, y := i%openGLWidth, i/openGLWidth; !withinSteps(screen.RGBAAt(x, y), want(x, y), steps) {
				return fmt.Errorf("(%d,%d) is %v, want %v", x, y, screen.RGBAAt(x, y), want(x, y))
			}
		}
		return nil
	})
}

// buildForDebian compiles a C program in testdata against libraries of the rig.
func buildForDebian(t *testing.T, name string, needs ...string) []byte {
	t.Helper()
	root := testenv.Step(t, "root")
	libraries, err := filepath.Glob(filepath.Join(root, "usr/lib/*-linux-gnu"))
	if err != nil || len(libraries) == 0 {
		t.Fatalf("the rig has no libraries: %v", err)
	}
	path := filepath.Join(t.TempDir(), name)
	args := []string{"-Wall", "-Werror", "-o", path, "testdata/" + name + ".c", "-idirafter", root + "/usr/include", "-Wl,--allow-shlib-undefined"}
	for _, library := range needs {
		args = append(args, filepath.Join(libraries[0], library))
	}
	if out, err := exec.CommandContext(t.Context(), "gcc", args...).CombinedOutput(); err != nil {
		t.Fatalf("gcc: %v\n%s", err, out)
	}
	program, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return program
}
