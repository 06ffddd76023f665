package wine

import (
	"cmp"
	"encoding/binary"
	"flag"
	"image"
	"image/color"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

var all = flag.Bool("all", false, "run every program and every case, which takes half an hour")

// A side is whose DLLs a program runs on.
type side string

const onDXVK, onNereid side = "DXVK", "Nereid"

var replacedDLLs = []string{"d3d11.dll", "dxgi.dll", "d3d10core.dll"}

func noError(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func read(tb testing.TB, path string) []byte {
	tb.Helper()
	data, err := os.ReadFile(path)
	noError(tb, err)
	return data
}

func inCheckout(elem ...string) string {
	return filepath.Join(testenv.Root(), filepath.Join(elem...))
}

var makeWine = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("make", "-C", testenv.Root(), "wine", "out/wine/own.exe", "out/wine/others.exe").CombinedOutput()
})

// A desktop is an X server, and a Wine prefix in which DXVK's DLLs were installed.
type desktop struct {
	dir, display string
	// wines holds Wine's own DLLs, which DXVK's have replaced.
	wines map[string][]byte
}

func newDesktop(tb testing.TB) *desktop {
	tb.Helper()
	if testing.Short() {
		tb.Skip("runs Wine")
	}
	if output, err := makeWine(); err != nil {
		tb.Fatalf("make wine: %v\n%s", err, output)
	}
	testenv.Step(tb, "wine")
	d := &desktop{dir: testenv.TempDir(tb), wines: map[string][]byte{}}
	server := vm.StartOnHost(tb, "Xvfb", d.command("Xvfb", "-displayfd", "1", "-screen", "0", "1280x1024x24", "-fbdir", d.dir, "-nolisten", "tcp", "-noreset", "-nocursor"))
	// It complains of each display that is taken, and then prints the number of its own.
	for !regexp.MustCompile(`^:\d+$`).MatchString(d.display) {
		d.display = ":" + server.Expect(tb, "")
	}
	// A server that stays spares each program the start of Wine's services.
	noError(tb, os.Mkdir(d.prefix(), 0o755))
	vm.StartOnHost(tb, "wineserver", d.command("wineserver", "--foreground", "--persistent"))
	tb.Cleanup(func() { _ = d.command("wineserver", "--kill").Run() }) // it may have ended
	d.succeed(tb, "wineboot", "--init")
	for _, name := range replacedDLLs {
		d.wines[name] = read(tb, d.system(name))
		noError(tb, os.WriteFile(d.system(name), read(tb, filepath.Join(testenv.Step(tb, "wine-sources"), "dxvk", name)), 0o644))
	}
	return d
}

func (d *desktop) prefix() string { return filepath.Join(d.dir, "prefix") }

func (d *desktop) system(name string) string {
	return filepath.Join(d.prefix(), "drive_c/windows/system32", name)
}

// command runs in the rig's step that has Wine. It may start with NAME=VALUE settings.
func (d *desktop) command(args ...string) *exec.Cmd {
	cmd := exec.Command(inCheckout("bin/rig"), append([]string{"--in", "wine", "env"}, args...)...)
	cmd.Dir = d.dir
	cmd.Env = append(os.Environ(), "DISPLAY="+d.display, "WINEPREFIX="+d.prefix(), "WINEDEBUG=-all",
		"WINEDLLOVERRIDES=mscoree,mshtml,winedbg.exe=", "WINETEST_PLATFORM=windows", "EBITENGINE_GRAPHICS_LIBRARY=directx",
		"DXVK_LOG_PATH=none", "DXVK_SHADER_CACHE=0", "MESA_SHADER_CACHE_DISABLE=true")
	return cmd
}

// succeed runs a command to its end. Wine's services would keep a pipe open, so it uses a file.
func (d *desktop) succeed(tb testing.TB, args ...string) string {
	tb.Helper()
	output, status := d.outputOf(tb, d.command(args...))
	if status != 0 {
		tb.Fatalf("%s ended with status %d:\n%s", args, status, output)
	}
	return output
}

func (d *desktop) outputOf(tb testing.TB, cmd *exec.Cmd) (output string, status int) {
	tb.Helper()
	log, err := os.CreateTemp(d.dir, "log")
	noError(tb, err)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Run(); cmd.ProcessState == nil {
		tb.Fatal(err)
	}
	noError(tb, log.Close())
	return strings.ReplaceAll(string(read(tb, log.Name())), "\r\n", "\n"), cmd.ProcessState.ExitCode()
}

// A device is a nereid that serves one program after another.
type device struct {
	*vm.HostProcess
	setting string
}

func startDevice(tb testing.TB, flags ...string) device {
	tb.Helper()
	socket := filepath.Join(testenv.TempDir(tb), "gpu")
	p := vm.StartOnHost(tb, "nereid", testenv.Command(tb, vm.Nereid(tb), append(flags, "--socket-path="+socket, "--qmp="+socket+".qmp",
		"--keep-listening", "--config=none", "--shader-cache=off", "--log-level=debug")...))
	p.Expect(tb, "msg=ready")
	return device{p, "NEREID_SOCKET=" + socket}
}

// A program is a Windows program with its arguments.
type program struct {
	path      string
	args, env []string
	// onlyOurs is more of the environment, for Nereid's side.
	onlyOurs []string
	// dir is the folder to run in, by default the desktop's.
	dir string
}

// launch returns the command that runs a program on one side, and a check that it really did.
func (d *desktop) launch(tb testing.TB, on side, p program, before ...string) (cmd *exec.Cmd, check func(output string)) {
	tb.Helper()
	args := append(append([]string{"-C", cmp.Or(p.dir, d.dir)}, p.env...), "WINEDLLOVERRIDES=mscoree,mshtml,winedbg.exe=;d3d11,dxgi,d3d10core=n")
	check = func(output string) {
		if !strings.Contains(output, "DXVK: ") {
			tb.Fatalf("%s did not use DXVK:\n%s", p.path, output)
		}
	}
	launcher := "wine"
	if on == onNereid {
		dev := startDevice(tb)
		args, launcher = append(append(args[:len(args)-1], p.onlyOurs...), dev.setting), inCheckout("bin/nereid-wine")
		check = func(output string) {
			if !strings.Contains(dev.Output(), "name="+filepath.Base(p.path)) || strings.Contains(output, "DXVK: ") {
				tb.Fatalf("%s did not use Nereid alone:\n%s", p.path, output)
			}
		}
	}
	return d.command(append(append(append(args, before...), launcher, p.path), p.args...)...), check
}

// run returns a program's output and exit status. One that hangs is ended after the given time.
func (d *desktop) run(tb testing.TB, on side, p program, limit string) (output string, status int) {
	tb.Helper()
	cmd, check := d.launch(tb, on, p, "timeout", "--kill-after=5", limit)
	output, status = d.outputOf(tb, cmd)
	check(output)
	return output, status
}

// start runs a program until the end of the test.
func (d *desktop) start(tb testing.TB, on side, p program) *vm.HostProcess {
	tb.Helper()
	cmd, check := d.launch(tb, on, p)
	process := vm.StartOnHost(tb, filepath.Base(p.path), cmd)
	tb.Cleanup(func() { check(process.Output()) })
	return process
}

// screen returns what the X server shows, which it keeps in a file of xwd's format.
func (d *desktop) screen(tb testing.TB) *image.RGBA {
	tb.Helper()
	const headerSize, width, height, bytesPerLine, colours, colourSize = 0, 4, 5, 12, 19, 12
	data := read(tb, filepath.Join(d.dir, "Xvfb_screen0"))
	field := func(i int) int { return int(binary.BigEndian.Uint32(data[4*i:])) }
	picture, pixels := image.NewRGBA(image.Rect(0, 0, field(width), field(height))), data[field(headerSize)+field(colours)*colourSize:]
	for y := range field(height) {
		for x := range field(width) {
			p := pixels[y*field(bytesPerLine)+4*x:]
			picture.SetRGBA(x, y, color.RGBA{p[2], p[1], p[0], 0xff})
		}
	}
	return picture
}
