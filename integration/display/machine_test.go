// Package display tests and measures what a real QEMU's displays show. Most of it
// needs no guest: the test itself is the driver, through package qtest.
package display

import (
	"bytes"
	"flag"
	"fmt"
	"image"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/digitalocean/go-qemu/qmp"

	"github.com/nereid-gpu/nereid/integration/qtest"
	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

var inGuest = flag.String("in-guest", "", "in a guest: the `folder` that has nereid, and the patched QEMU under qemu")

// A setup describes a machine.
type setup struct {
	stock  bool
	device string // with its options; the default is vhost-user-gpu-pci
	nereid []string
	// backend, if set, listens on socket in place of nereid.
	backend func(socket string)
	qemu    []string // in which DIR stands for the machine's folder
}

// A machine is a QEMU with its device started.
type machine struct {
	*qtest.Machine
	tb           testing.TB
	dir          string
	qemu, nereid *vm.HostProcess
	monitor      *qmp.SocketMonitor
	driver       *frontend.Driver
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func command(tb testing.TB, name string, args ...string) *exec.Cmd {
	if *inGuest != "" {
		return exec.Command(name, args...)
	}
	return testenv.Command(tb, name, args...)
}

// builtIn is QEMU's own device, which has no back end.
const builtIn = "virtio-gpu-pci"

func start(tb testing.TB, s setup) *machine {
	tb.Helper()
	m := &machine{tb: tb, dir: testenv.TempDir(tb)}
	var err error
	m.Machine, err = qtest.New(m.dir)
	must(tb, err)
	tb.Cleanup(m.Close)

	args := append(m.Args(), "-display", "none", "-qmp", "unix:"+m.path("qmp")+",server=on,wait=off")
	if s.device == "" {
		s.device = "vhost-user-gpu-pci"
	}
	if s.device != builtIn {
		m.startBackend(s)
		args = append(args, "-chardev", "socket,id=gpu,path="+m.path("gpu"))
		s.device += ",chardev=gpu"
	}
	args = append(args, "-device", fmt.Sprintf("%s,id=gpu,addr=%d", s.device, qtest.Slot))
	for _, arg := range s.qemu {
		args = append(args, string(bytes.ReplaceAll([]byte(arg), []byte("DIR"), []byte(m.dir))))
	}
	m.qemu = vm.StartOnHost(tb, "QEMU", qemuCommand(tb, s.stock, args))
	must(tb, m.Accept())
	m.monitor, err = qmp.NewSocketMonitor("unix", m.path("qmp"), vm.Patience)
	must(tb, err)
	must(tb, m.monitor.Connect())
	tb.Cleanup(func() { _ = m.monitor.Disconnect() })
	m.driver, err = frontend.NewDriver(m, frontend.DriverOptions{})
	must(tb, err)
	return m
}

func qemuCommand(tb testing.TB, stock bool, args []string) *exec.Cmd {
	if stock {
		return command(tb, "/usr/bin/qemu-system-x86_64", args...)
	}
	prefix := filepath.Join(*inGuest, "qemu")
	if *inGuest == "" {
		prefix = testenv.Step(tb, "qemu")
	}
	return command(tb, "env", append([]string{"LD_LIBRARY_PATH=" + prefix + "/lib/spice", prefix + "/bin/qemu-system-x86_64"}, args...)...)
}

func (m *machine) startBackend(s setup) {
	if s.backend != nil {
		s.backend(m.path("gpu"))
		return
	}
	program := filepath.Join(*inGuest, "nereid")
	if *inGuest == "" {
		program = testenv.Program(m.tb, "nereid")
	}
	m.nereid = vm.StartOnHost(m.tb, "nereid", exec.Command(program, append([]string{"--d3d11=off", "--socket-path=" + m.path("gpu")}, s.nereid...)...))
	m.nereid.Expect(m.tb, "ready")
}

func (m *machine) path(name string) string { return filepath.Join(m.dir, name) }

func (m *machine) qmp(command, arguments string) {
	m.tb.Helper()
	_, err := m.monitor.Run(fmt.Appendf(nil, `{"execute":%q,"arguments":{%s}}`, command, arguments))
	must(m.tb, err)
}

// reboot resets the machine, and starts the driver again.
func (m *machine) reboot() {
	m.tb.Helper()
	m.qmp("system_reset", "")
	m.qmp("query-status", "") // QEMU resets between two commands
	must(m.tb, m.PlaceBARs())
	must(m.tb, m.driver.Reset())
}

func (m *machine) solid(size image.Point, colour uint32) *frontend.Surface {
	m.tb.Helper()
	s, err := m.driver.NewSolid(m.tb.Context(), uint32(size.X), uint32(size.Y), colour)
	must(m.tb, err)
	return s
}

func (m *machine) screendump(output int) ppm {
	m.tb.Helper()
	m.qmp("screendump", fmt.Sprintf(`"filename":%q,"device":"gpu","head":%d`, m.path("screen"), output))
	return readPPM(m.tb, m.path("screen"))
}

// A ppm is a picture of three bytes to a pixel, which QEMU writes much faster than PNG.
type ppm struct {
	size image.Point
	rgb  []byte
}

// readPPM also removes the file, so that it is never written to the disk.
func readPPM(tb testing.TB, path string) (p ppm) {
	tb.Helper()
	data, err := os.ReadFile(path)
	must(tb, err)
	must(tb, os.Remove(path))
	_, err = fmt.Fscanf(bytes.NewReader(data), "P6\n%d %d\n255\n", &p.size.X, &p.size.Y)
	must(tb, err)
	p.rgb = data[len(data)-3*p.size.X*p.size.Y:]
	return p
}

func toPPM(picture *image.RGBA) ppm {
	p := ppm{picture.Rect.Size(), make([]byte, 0, len(picture.Pix))}
	for pix := picture.Pix; len(pix) > 0; pix = pix[4:] {
		p.rgb = append(p.rgb, pix[:3]...)
	}
	return p
}

// colour returns the XRGB8888 colour of a picture, and whether it has only one.
func (p ppm) colour() (uint32, bool) {
	return uint32(p.rgb[0])<<16 | uint32(p.rgb[1])<<8 | uint32(p.rgb[2]), bytes.Equal(p.rgb[3:], p.rgb[:len(p.rgb)-3])
}

// differs says how a picture differs from what a surface holds, if it does.
func (p ppm) differs(s *frontend.Surface, size image.Point) error {
	if p.size != size {
		return fmt.Errorf("the picture is %v, want %v", p.size, size)
	}
	for i := range size.X * size.Y {
		if got, want := p.rgb[3*i:], s.Pixels[4*i:]; got[0] != want[2] || got[1] != want[1] || got[2] != want[0] {
			return fmt.Errorf("pixel (%d,%d) is RGB %x, want BGR %x", i%size.X, i/size.X, got[:3], want[:3])
		}
	}
	return nil
}
