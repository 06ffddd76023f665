package integration

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/lab/scene/planet"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// operator is a user at a shell, with folders of their own and one VM.
type operator struct {
	dir, name string
}

func newOperator(t *testing.T) operator {
	dir := testenv.TempDir(t)
	return operator{dir, filepath.Base(dir)}
}

func (o operator) command(t *testing.T, args ...string) *exec.Cmd {
	env := []string{"XDG_RUNTIME_DIR=" + o.dir, "XDG_CONFIG_HOME=" + o.dir, "XDG_CACHE_HOME=" + o.dir, vm.Nereid(t)}
	return testenv.Command(t, "env", append(env, args...)...)
}

func (o operator) start(t *testing.T, args ...string) *vm.HostProcess {
	t.Helper()
	return vm.StartOnHost(t, "nereid "+args[0], o.command(t, args...))
}

func (o operator) ctl(t *testing.T, args ...string) string {
	t.Helper()
	return o.start(t, append([]string{"ctl", "--vm", o.name}, args...)...).Succeed(t)
}

// run boots the VM with "nereid run".
func (o operator) run(t *testing.T, route vm.Route) *vm.VM {
	t.Helper()
	return vm.Start(t, vm.Config{Route: route, Programs: []string{scenesProgram}, Launch: func(qemu []string) *exec.Cmd {
		return o.command(t, slices.Concat([]string{"run", "--"}, qemu, []string{"-name", o.name})...)
	}})
}

// expectNoSockets checks that all has been cleaned up.
func (o operator) expectNoSockets(t *testing.T) {
	t.Helper()
	if left, _ := filepath.Glob(o.dir + "/nereid/*.*"); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}

// showFrame has the guest show one frame, and checks the device's own screendump of it.
func (o operator) showFrame(t *testing.T, v *vm.VM) {
	t.Helper()
	demo := v.Spawn(t, "scenes", "show")
	demo.Send(t, "4.5\n")
	demo.Expect(t, "shown")
	o.ctl(t, "screendump", o.dir+"/screen.png")
	if err := planet.NewWorld(scene.DemoWidth, scene.DemoHeight).Check(vm.ReadPNG(t, o.dir+"/screen.png"), 4.5, 7); err != nil {
		t.Error(err)
	}
	demo.CloseInput(t)
	demo.Succeed(t)
}

func expectMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("%s is not in:\n%s", pattern, text)
	}
}

func TestRunOnStockQEMU(t *testing.T) {
	o := newOperator(t)
	v := o.run(t, vm.StockTest)
	v.QEMU.Expect(t, "route test (vhost-user-test-device-pci")
	o.showFrame(t, v)
	v.QMP(t, "quit", "")
	v.QEMU.Succeed(t)
	o.expectNoSockets(t)
}

func TestRunCleansUpWhateverEnds(t *testing.T) {
	o := newOperator(t)
	qemu := []string{"run", "--d3d11=off", "--", vm.PatchedPCI.QEMU(t), "-name", o.name, "-M", "q35", "-S", "-nodefaults", "-display", "none"}
	// QEMU runs commands only once it has set up its devices and signal handlers.
	running := func(t *testing.T) *vm.HostProcess {
		cmd := o.command(t, append(qemu, "-qmp", "stdio")...)
		monitor, err := cmd.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		p := vm.StartOnHost(t, "nereid run", cmd)
		if _, err := io.WriteString(monitor, `{"execute":"qmp_capabilities"}`); err != nil {
			t.Fatal(err)
		}
		p.Expect(t, `"return"`)
		return p
	}
	t.Run("dry run", func(t *testing.T) {
		out := o.start(t, slices.Insert(slices.Clone(qemu), 1, "--dry-run")...).Succeed(t)
		expectMatch(t, out, `-display none -object memory-backend-memfd,.* -device vhost-user-vga,`)
	})
	t.Run("QEMU fails", func(t *testing.T) {
		if p := o.start(t, append(qemu, "-no-such-option")...); p.Wait(t) != 1 || !strings.Contains(p.Output(), "invalid option") {
			t.Error("QEMU's failure was not passed on")
		}
	})
	t.Run("SIGTERM", func(t *testing.T) {
		p := running(t)
		if err := p.Signal(syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		expectMatch(t, p.Succeed(t), "terminating on signal 15")
	})
	t.Run("device is killed", func(t *testing.T) {
		p := running(t)
		var info qapi.Device
		if err := json.Unmarshal([]byte(o.ctl(t, "--json", "device")), &info); err != nil || info.PID == 0 {
			t.Fatal(info, err)
		}
		if err := syscall.Kill(info.PID, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		if p.Wait(t) != 1 {
			t.Error("the failure was not reported")
		}
		expectMatch(t, p.Output(), `(?s)terminating on signal 15.*the device failed \(signal: killed\)`)
	})
	o.expectNoSockets(t)
}

func TestAttach(t *testing.T) {
	o := newOperator(t)
	monitor := o.dir + "/monitor"
	v := vm.Start(t, vm.Config{Route: vm.StockTest, NoDevice: true, Programs: []string{scenesProgram}, NereidArgs: []string{"--d3d11=off"}, QEMUArgs: []string{
		"-name", o.name, "-qmp", "unix:" + monitor + ",server=on,wait=off", "-device", "pcie-root-port,id=gpu-port,pref64-reserve=32G",
	}})
	if tooLarge := o.start(t, "attach", monitor, "--hostmem=32G"); tooLarge.Wait(t) != 1 || !strings.Contains(tooLarge.Output(), "lower --hostmem") {
		t.Error("a window that does not fit the port was not refused")
	}
	attach := o.start(t, "attach", monitor)
	attach.Expect(t, "attached")
	vm.Eventually(t, func() error {
		if v.Spawn(t, "ls", "/dev/dri/renderD128").Wait(t) != 0 {
			return errors.New("the guest has no card")
		}
		return nil
	})
	o.showFrame(t, v)
	if err := attach.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	attach.Succeed(t)
	if devices := v.QMP(t, "qom-list", `{"path":"/machine/peripheral"}`); strings.Contains(string(devices), "nereid") {
		t.Errorf("the device is still in %s", devices)
	}
	o.expectNoSockets(t)
}

func TestDoctor(t *testing.T) {
	o := newOperator(t)
	for _, c := range []struct {
		name   string
		args   []string
		env    []string
		status int
		want   string
	}{
		{"healthy", nil, nil, 0, `(?s)ok +QEMU .*Nereid's patches.*sandbox.*ok +frame`},
		{"no DXVK, stock QEMU", []string{"--dxvk=" + o.dir, "--qemu=" + vm.StockTest.QEMU(t)}, nil, 1, `(?s)warn +QEMU .*cure: use nereid-qemu.*fail .*DXVK.*cure: `},
		{"no Vulkan, no QEMU", []string{"--qemu=/missing"}, []string{"VK_DRIVER_FILES=/missing"}, 1, `(?s)fail +QEMU .*fail +d3d11 .*Vulkan.*cure: `},
	} {
		t.Run(c.name, func(t *testing.T) {
			cmd := o.command(t, append([]string{"doctor"}, c.args...)...)
			cmd.Env = append(cmd.Environ(), c.env...)
			p := vm.StartOnHost(t, "nereid doctor", cmd)
			if status := p.Wait(t); status != c.status {
				t.Errorf("the exit status is %d", status)
			}
			expectMatch(t, p.Output(), c.want)
		})
	}
}
