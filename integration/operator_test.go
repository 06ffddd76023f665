package integration

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/lab/scene/planet"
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
	return o.inRig(t, append([]string{vm.Nereid(t)}, args...)...)
}

func (o operator) shell(t *testing.T, script string) *exec.Cmd { return o.inRig(t, "sh", "-c", script) }

func (o operator) inRig(t *testing.T, argv ...string) *exec.Cmd {
	env := []string{"XDG_RUNTIME_DIR=" + o.dir, "XDG_CONFIG_HOME=" + o.dir, "XDG_CACHE_HOME=" + o.dir}
	return testenv.Command(t, "env", append(env, argv...)...)
}

// write makes a file, and its folders, in the operator's folder, and returns its path.
func (o operator) write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(o.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
		t.Fatal(err)
	}
	return path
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
func (o operator) run(t *testing.T, route vm.Route, flags ...string) *vm.VM {
	t.Helper()
	return vm.Start(t, vm.Config{Route: route, Programs: []string{scenesProgram}, Launch: func(qemu []string) *exec.Cmd {
		return o.command(t, slices.Concat([]string{"run"}, flags, []string{"--"}, qemu, []string{"-name", o.name})...)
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
	v := o.run(t, vm.StockTest, "--route=test")
	v.QEMU.Expect(t, "route test (vhost-user-test-device-pci")
	o.showFrame(t, v)
	v.QMP(t, "quit", "")
	v.QEMU.Succeed(t)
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
		{"scenes", []string{"--scenes"}, nil, 0, `(?s)displayed textures go through a twin.*ok +scene +tessellation.*ok +scene +compositor`},
		{"no DXVK, stock QEMU", []string{"--dxvk=" + o.dir, "--qemu=" + vm.StockTest.QEMU(t)}, nil, 1, `(?s)fail +QEMU .*cure: use nereid-qemu.*fail .*DXVK.*cure: use Nereid's release archive`},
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
