//go:build packages

package integration

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/lab/scene/planet"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// domainName is longer than the 20 characters that libvirt keeps in file names.
const domainName = "windows-eleven-for-the-games"

// TestInstalledUnderLibvirt takes virt-manager's Windows 11 machine, with Linux as its guest,
// through "nereid libvirt enable" and back.
func TestInstalledUnderLibvirt(t *testing.T) {
	if !inCleanRoot(t, "libvirt") {
		return
	}
	installPackages(t)
	startLibvirt(t)
	dir := testenv.TempDir(t)
	defineWindowsMachine(t, dir)
	original := shell(t, `virsh dumpxml "$1"`, domainName)

	expectMatch(t, shell(t, `nereid doctor --vm "$1" --d3d11=off --shader-cache=off || true`, domainName),
		`cure: run: sudo nereid libvirt enable \S+\nok +user .*libvirt-qemu\nok +settings`)
	t.Log(shell(t, `echo y | nereid libvirt enable "$1"`, domainName))
	shell(t, `mkdir -p /etc/nereid/vm; printf '\xef\xbb\xbf# Small\r\nhostmem = 2G\r\n' >"/etc/nereid/vm/$1.conf"; virsh start "$1"`, domainName)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(shell(t, `tail -n 30 /var/log/libvirt/qemu/*.log "$1/console" || true`, dir))
		}
	})
	agent, err := net.Dial("unix", filepath.Join(dir, "agent"))
	if err != nil {
		t.Fatal(err)
	}
	guest := vm.Connect(t, agent)
	camera := func(script string) func(testing.TB) *image.RGBA {
		return func(tb testing.TB) *image.RGBA {
			shell(tb, `cd "$1"; `+script, dir, domainName)
			return vm.ReadPNG(tb, filepath.Join(dir, "screen.png"))
		}
	}
	screenshot := camera(`virsh screenshot "$2" screen.png`)
	spice := camera(`timeout 60 spicy-screenshot --uri "spice+unix://$1/spice" -o screen.ppm; pnmtopng screen.ppm >screen.png`)

	t.Run("firmware", func(t *testing.T) {
		vm.Eventually(t, func() error { return checkFirmwareLogo(screenshot(t)) })
		vm.Eventually(t, func() error { return checkFirmwareLogo(spice(t)) })
	})
	guest.WaitBoot(t)
	guest.LoadModule(t, "virtio-gpu")
	world := planet.NewWorld(scene.DemoWidth, scene.DemoHeight)
	t.Run("virsh screenshot", func(t *testing.T) { showDemo(t, guest, screenshot, world, scene.DemoTimes...) })
	t.Run("SPICE", func(t *testing.T) { showDemo(t, guest, spice, world, scene.DemoTimes...) })

	t.Run("while rendering", func(t *testing.T) {
		demo := guest.Spawn(t, "scenes", "show")
		demo.Send(t, "1\n")
		demo.Expect(t, "shown")
		expectOutputs(t, domainName, map[string]string{
			`nereid ctl --vm "$1" query-contexts`:                       `scenes +neptune +running`,
			`nereid ctl --vm "$1" trace-start /root/a 2>&1 || true`:     `record to /var/cache/nereid/\d+/[^/]+/a`,
			`nereid ctl --vm "$1" screendump /root/a; head -c4 /root/a`: `PNG`,
			`nereid doctor --vm "$1"`:                                   `(?s)VM's user, libvirt-qemu.*ok +frame.*ok +VM`,
			`ls /var/cache/nereid/*`:                                    domainName,
			`ps -o user:20= -C nereid-d3d11`:                            `libvirt-qemu`,
			// libvirt passes next to nothing, and the window has the size that the file gives.
			`ps -o args= -C nereid | grep -e --fd`:      `^/usr/bin/nereid --fd=\d+ --render-node=\S+\n$`,
			`virsh qemu-monitor-command "$1" query-pci`: `"size":2147483648\b`,
		})
		demo.CloseInput(t)
		demo.Succeed(t)
	})
	t.Run("another domain keeps its back end", otherDomainKeepsBackend)

	shell(t, `virsh destroy "$1"; nereid libvirt disable --yes "$1"`, domainName)
	if restored := shell(t, `virsh dumpxml "$1"`, domainName); restored != original {
		t.Errorf("disable gave\n%s\nwant\n%s", restored, original)
	}
	vm.Eventually(t, func() error {
		if left := shell(t, `pgrep -a nereid || true; grep -rl nereid /etc/qemu /etc/apparmor.d/libvirt || true`); left != "" {
			return fmt.Errorf("left behind:\n%s", left)
		}
		return nil
	})
}

// startLibvirt starts the daemons, out of reach of the host's network and cgroups.
func startLibvirt(t *testing.T) {
	t.Helper()
	shell(t, `umount -l /sys/fs/cgroup /host/sys/fs/cgroup; mount -t tmpfs tmpfs /sys/fs/cgroup
		systemd-tmpfiles --create nereid.conf; chown tss /var/lib/swtpm-localca`)
	for _, daemon := range []string{"virtlogd", "libvirtd"} {
		vm.StartOnHost(t, daemon, exec.Command("unshare", "--net", "env", "-i", "PATH="+os.Getenv("PATH"), daemon))
	}
	vm.Eventually(t, func() error { return exec.Command("virsh", "--connect=qemu:///system", "version").Run() })
	t.Cleanup(func() { shell(t, `virsh list --name | xargs -r -n1 virsh destroy`) })
}

func defineWindowsMachine(t *testing.T, dir string) {
	t.Helper()
	boot := vm.Config{Programs: []string{scenesProgram}, NoDriver: true}.Image(t, dir)
	shell(t, `cd "$1"; chmod 777 .; cp "$3" vmlinuz
		virt-install --name "$2" --osinfo win11 --virt-type qemu --cpu mode=maximum --memory 1024 --vcpus 1 --import --disk none \
			--network user --graphics "spice,listen=socket,listens0.socket=$1/spice" --serial "file,path=$1/console" \
			--channel "unix,mode=bind,path=$1/agent,target.type=virtio,target.name=$6" \
			--boot "uefi,kernel=$1/vmlinuz,initrd=$4,kernel_args=$5,firmware.feature0.name=enrolled-keys,firmware.feature0.enabled=no,firmware.feature1.name=secure-boot,firmware.feature1.enabled=yes" \
			--print-xml >domain.xml
		virsh define domain.xml`,
		dir, domainName, filepath.Join(testenv.Step(t, "kernel"), "vmlinuz"), boot.Initrd, boot.KernelArgs, vm.AgentPort)
	text := shell(t, `virsh dumpxml "$1"`, domainName)
	for _, want := range []string{"<smm state='on'", "<tpm ", "<sound ", "<redirdev ", "e1000e", "type='qxl'"} {
		if !strings.Contains(text, want) {
			t.Errorf("the machine has no %s:\n%s", want, text)
		}
	}
}

// checkFirmwareLogo looks for OVMF's boot screen: black, with a logo in the middle.
func checkFirmwareLogo(screen *image.RGBA) error {
	if size := screen.Rect.Size(); size != image.Pt(1280, 800) {
		return fmt.Errorf("the screen is %v", size)
	}
	black, lit := color.RGBA{A: 255}, 0
	for y := 350; y < 450; y++ {
		for x := 540; x < 740; x++ {
			if screen.RGBAAt(x, y) != black {
				lit++
			}
		}
	}
	if lit < 1000 || screen.RGBAAt(300, 400) != black {
		return errors.New("the screen shows no logo on black")
	}
	return nil
}

func otherDomainKeepsBackend(t *testing.T) {
	shell(t, `virsh create --paused /dev/stdin <<<"$1"`, `<domain type='qemu'>
		<name>other</name><memory unit='MiB'>64</memory><os><type arch='x86_64' machine='q35'>hvm</type></os>
		<memoryBacking><source type='memfd'/><access mode='shared'/></memoryBacking>
		<devices><video><driver name='vhostuser'/><model type='virtio'><acceleration rendernode='/dev/null'/></model></video></devices>
	</domain>`)
	defer shell(t, `virsh destroy other`)
	got := shell(t, `readlink "/proc/$(cat /run/libvirt/qemu/*-other-video0-vhost-user-gpu.pid)/exe"`)
	if got != "/usr/lib/qemu/vhost-user-gpu\n" {
		t.Errorf("its back end is %s", got)
	}
}
