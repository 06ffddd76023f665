//go:build packages

package integration

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/testenv"
)

// bootedVariable tells the test that it runs in the Debian 13 that it booted.
const bootedVariable = "NEREID_BOOTED"

// TestInstalledUnderConfinement needs a host with AppArmor, systemd and render nodes, whatever this
// machine has. So it boots Debian 13 with the packages, and runs again there.
func TestInstalledUnderConfinement(t *testing.T) {
	if os.Getenv(bootedVariable) == "" {
		if inCleanRoot(t, "libvirt") {
			installPackages(t)
			shell(t, `cp "$1" /usr/local/bin`, testenv.Program(t, scenesProgram))
			bootThisRoot(t)
		}
		return
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(shell(t, `journalctl -n 40 -t nereid; journalctl -k -o cat -g DENIED || true`))
		}
	})
	// The render nodes have no Vulkan driver here. The domain stays paused, since a guest would be
	// emulated twice over.
	shell(t, `adduser libvirt-qemu render; mkdir /etc/nereid; echo 'gpu = llvmpipe' >/etc/nereid/nereid.conf
		systemctl start basic.target; virsh define /dev/stdin <<<"$1"
		nereid libvirt enable --yes --render-node=/dev/dri/renderD128 confined; virsh start --paused confined`,
		`<domain type='qemu'><name>confined</name><memory unit='MiB'>64</memory><os><type arch='x86_64' machine='q35'>hvm</type></os></domain>`)
	launcher := strings.TrimSpace(shell(t, `pgrep -f '^nereid-launcher'`))

	t.Run("domain", func(t *testing.T) {
		expectOutputs(t, launcher, map[string]string{
			`cat /proc/$1/attr/current`:        `^libvirt-[-0-9a-f]{36} \(enforce\)`,
			`cat /proc/$1/cgroup`:              `^0::/machine.slice/machine-qemu.*confined`,
			`ps -o user:20= $1`:                `^libvirt-qemu`,
			`journalctl NEREID_VM=confined`:    `msg=ready`,
			`nereid ctl --vm confined capsets`: `neptune`,
			`nereid ctl trace-start "/var/cache/nereid/$(id -u libvirt-qemu)/confined/a.trace"; nereid ctl trace-stop`: `a.trace`,
			joinCgroup + `for node in /dev/dri/renderD*; do (: <$node && echo $node opens) 2>&1 || true; done`:         `renderD128 opens\n.*renderD129: Operation not permitted`,
		})
	})
	// The front end stands in for QEMU and the guest, beside a device with the domain's user, cgroup and
	// profile. The one added rule is for the front end's folder of sockets.
	t.Run("rendering", func(t *testing.T) {
		got := shell(t, `profile=libvirt-$(virsh domuuid confined); mkdir /etc/apparmor.d/abstractions/nereid.d
			echo 'owner /run/nereid/*/*/{,*} rwk,' >/etc/apparmor.d/abstractions/nereid.d/test
			apparmor_parser --replace --skip-cache "/etc/apparmor.d/libvirt/$profile"
			`+joinCgroup+`TMPDIR=/run/nereid/$(id -u libvirt-qemu) setpriv --reuid=libvirt-qemu --regid=libvirt-qemu --init-groups \
				scenes --frames=2 --nereid="aa-exec -p $profile nereid --vm=confined --trial --hang-timeout=10m" instancing compute compositor
			find /var/cache/nereid/*/confined -type f`, launcher)
		expectMatch(t, got, `(?s)ok +instancing.*ok +compute.*ok +compositor.*/mesa_shader_cache`)
	})
	shell(t, `virsh destroy confined`)
	if denials := shell(t, `journalctl -k -o cat | grep 'DENIED.*profile="libvirt-' || true`); denials != "" {
		t.Errorf("AppArmor refused:\n%s", denials)
	}

	t.Run("systemd unit", func(t *testing.T) {
		got := shell(t, `systemctl start nereid@unit; test -S /run/nereid-unit/gpu.sock; nereid ctl --vm unit capsets
			systemctl stop nereid@unit; systemctl show -p Result nereid@unit`)
		expectMatch(t, got, `(?s)neptune.*Result=success`)
	})
}

// joinCgroup starts a script, and moves it into the cgroup of the process $1.
const joinCgroup = `echo $$ >"/sys/fs/cgroup$(cut -d: -f3 /proc/$1/cgroup)/cgroup.procs"; `

// bootThisRoot starts a VM from a copy of the current root, with two render nodes, and runs the calling test in it.
func bootThisRoot(t *testing.T) {
	t.Helper()
	disk := testenv.TempDir(t) + "/disk"
	// Compiling other programs' profiles and probing another emulator would take most of the time.
	shell(t, `find /etc/apparmor.d -maxdepth 1 -type f -not -name '*libvirt*' -delete; rm /usr/bin/qemu-system-i386
		cp "$2" /usr/local/bin/installed.test; mount --bind / /mnt; mkfs.ext4 -q -O ^has_journal -d /mnt "$1" 4G`, disk, testProgram(t))
	kernelArgs := fmt.Sprintf(`root=/dev/vda rw console=ttyS0 quiet no_timer_check cryptomgr.notests mitigations=off panic=-1`+
		` systemd.condition_needs_update=false systemd.condition_first_boot=false`+
		` systemd.default_timeout_start_sec=1h systemd.run_success_action=poweroff-immediate systemd.run_failure_action=poweroff-immediate`+
		` systemd.run="/bin/sh -c '%s=1 installed.test -test.v -test.run=%s >/dev/console 2>&1'"`, bootedVariable, t.Name())
	var console strings.Builder
	// The guest's clock counts instructions, so that no deadline there depends on this machine's load.
	cmd := exec.CommandContext(t.Context(), "qemu-system-x86_64", "-machine", "q35", "-cpu", "Nehalem", "-m", "3G", "-icount", "shift=2",
		"-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio", "-kernel", "/vmlinuz", "-initrd", "/initrd.img", "-append", kernelArgs,
		"-drive", "format=raw,if=virtio,cache=unsafe,file="+disk, "-device", "virtio-gpu-pci", "-device", "virtio-gpu-pci")
	cmd.Stdout, cmd.Stderr = io.MultiWriter(os.Stdout, &console), os.Stderr
	if err := cmd.Run(); err != nil || !strings.Contains(console.String(), "--- PASS: "+t.Name()+" (") {
		t.Fatal("the test did not pass in the VM: ", err)
	}
}
