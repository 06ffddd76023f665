//go:build packages

package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/lab/scene/planet"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// cleanRootVariable tells a test that it has been started again in a clean Debian 13.
const cleanRootVariable = "NEREID_CLEAN_ROOT"

// inCleanRoot runs the calling test again in a throwaway copy of a step's Debian 13, with processes
// and a /run of its own, and returns false. There it returns true.
func inCleanRoot(t *testing.T, step string) bool {
	t.Helper()
	if os.Getenv(cleanRootVariable) != "" {
		if err := syscall.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"); err != nil {
			t.Fatal(err)
		}
		return true
	}
	// The two NEREID_ settings let package testenv reach the host's compilers from there. The shell
	// stays as process 1, to collect orphans.
	cmd := exec.Command(filepath.Join(testenv.Root(), "bin", "rig"), "--in", step,
		"unshare", "--pid", "--fork", "--kill-child", "--mount-proc",
		"env", cleanRootVariable+"=1", "NEREID_RIG=/", "NEREID_HOST_PATH="+os.Getenv("PATH"), "DEBIAN_FRONTEND=noninteractive",
		"bash", "-ec", `"$@"; exit`, "-", testProgram(t), "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
	return false
}

func testProgram(t *testing.T) string {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return self
}

// shell runs a script away from the checkout and returns its standard output.
func shell(t testing.TB, script string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "-"}, args...)...)
	cmd.Dir, cmd.Stderr = "/", &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, out[max(0, len(out)-3000):], &stderr)
	}
	return string(out)
}

// expectOutputs runs each script with one argument, and matches what it prints against a pattern.
func expectOutputs(t *testing.T, arg string, patterns map[string]string) {
	t.Helper()
	for script, pattern := range patterns {
		expectMatch(t, shell(t, script, arg), pattern)
	}
}

func installPackages(t *testing.T, others ...string) {
	t.Helper()
	shell(t, `apt-get update; apt-get install "$1"/out/deb/*.deb "${@:2}"`, append([]string{testenv.Root()}, others...)...)
}

func demoThroughRun(t *testing.T) {
	t.Helper()
	v := vm.Start(t, vm.Config{
		Programs: []string{scenesProgram},
		Launch: func(qemu []string) *exec.Cmd {
			cmd := exec.Command("nereid", append([]string{"run", "--", "nereid-qemu", "-sandbox", "on"}, qemu[1:]...)...)
			cmd.Dir = "/"
			return cmd
		},
	})
	showDemo(t, v.Guest, v.Screendump, planet.NewWorld(scene.DemoWidth, scene.DemoHeight), scene.DemoTimes...)
}

func TestInstalledFromPackages(t *testing.T) {
	if !inCleanRoot(t, "base") {
		return
	}
	installPackages(t, "man-db", "python3-qemu-qmp")
	t.Run("demo", demoThroughRun)
	t.Run("displays", func(t *testing.T) {
		for option, wants := range map[string][]string{
			"-display": {"gtk", "sdl", "egl-headless", "spice-app"}, "-accel": {"kvm"}, "-audiodev": {"pa", "alsa", "pipewire"},
		} {
			help := shell(t, `nereid-qemu "$1" help`, option)
			for _, want := range wants {
				if !strings.Contains(help, "\n"+want+"\n") {
					t.Errorf("%s offers no %s:\n%s", option, want, help)
				}
			}
		}
	})
	t.Run("manual page", func(t *testing.T) {
		if warnings := shell(t, `man --warnings nereid 2>&1 >/dev/null`); warnings != "" {
			t.Error(warnings)
		}
	})
	t.Run("qmp-shell", func(t *testing.T) {
		device := vm.StartOnHost(t, "nereid", exec.Command("nereid", "--socket-path=/run/gpu", "--qmp=/run/qmp"))
		device.Expect(t, "ready")
		got := shell(t, `printf '%s\n' query-capsets 'set-limits contexts=7' 'context-kill id=9' | qmp-shell /run/qmp`)
		expectMatch(t, got, `(?s)"neptune".*"contexts": 7,.*DeviceNotFound`)
	})
	t.Run("Direct3D 12", func(t *testing.T) {
		expectMatch(t, shell(t, `nereid doctor || true`), `Direct3D 12, wire version 2: vkd3d,`)
	})
	t.Run("guest library", func(t *testing.T) { shell(t, `ldd /usr/lib/nereid/guest/libdxvk_{d3d11,dxgi}.so.0`) })
	t.Run("Wine's DLLs", func(t *testing.T) {
		expectMatch(t, shell(t, `ldd /usr/lib/nereid/wine/nereid.so && nereid-wine game.exe 2>&1 || true`), `cannot find Wine`)
	})
	t.Run("guest's check", func(t *testing.T) { expectMatch(t, shell(t, `nereid-guest-check || true`), `fail +GPU`) })
	t.Run("removal", func(t *testing.T) {
		expectMatch(t, shell(t, `mkdir -p /etc/libvirt/qemu; echo "$1" >/etc/libvirt/qemu/games.xml; apt-get remove nereid-qemu 2>&1`,
			`<nereid:original xmlns:nereid='https://github.com/nereid-gpu/nereid/libvirt/1'/><emulator>/usr/bin/nereid-qemu</emulator>`),
			`sudo nereid libvirt disable games\s+They need the packages`)
		if left := shell(t, `apt-get purge 'nereid*' >/dev/null; find /etc /usr /var/cache -name '*nereid*' -not -path '/var/cache/man/*'`); left != "" {
			t.Errorf("purging left\n%s", left)
		}
	})
}

// TestInstalledFromSource builds on the host and installs without Go, as "sudo make install" does.
// It borrows the packages' QEMU, which the script behind "make qemu" has built.
func TestInstalledFromSource(t *testing.T) {
	if !inCleanRoot(t, "base") {
		return
	}
	clone := t.TempDir()
	shell(t, `"$1/bin/rig" --host sh -ec 'git clone -q "file://$1" "$2"; make -C "$2" build dxvk' - "$1" "$2"
		install -D -t "$2/out/qemu" "$1/out/deb/qemu/nereid-qemu"
		apt-get update
		apt-get satisfy "make, mesa-vulkan-drivers, qemu-system-data, seabios, ipxe-qemu, $(<"$1/out/deb/qemu/depends")"
		make -C "$2" install`, testenv.Root(), clone)
	shell(t, `mv "$1" "$1.away"`, clone)
	t.Run("demo", demoThroughRun)
	shell(t, `echo '{"binary": "/usr/local/bin/nereid-libvirt-gpu"}' >/etc/qemu/vhost-user/00-nereid-selector.json`)
	if left := shell(t, `mv "$1.away" "$1"; make -C "$1" uninstall >/dev/null; find /etc /usr -name '*nereid*'`, clone); left != "" {
		t.Errorf("uninstalling left\n%s", left)
	}
}
