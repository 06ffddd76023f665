//go:build packages

package integration

import (
	"errors"
	"fmt"
	"image"
	"image/draw"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/lab/scene/planet"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// desktop is an ordinary user's X screen and session bus, with the release archive and a guest to boot.
type desktop struct {
	dir, kernelArgs string
	env             []string
	world           *planet.World
}

func newDesktop(t *testing.T) desktop {
	t.Helper()
	unpackArchive(t)
	d := desktop{dir: testenv.TempDir(t), world: planet.NewWorld(scene.DemoWidth, scene.DemoHeight)}
	d.kernelArgs = vm.Config{Programs: []string{scenesProgram}}.Image(t, d.dir).KernelArgs
	shell(t, `cp "$2/vmlinux" "$1"; chown -R ann "$1"; mount -t tmpfs tmpfs /sys/class`, d.dir, testenv.Step(t, "kernel"))
	// The X server takes the first free display, and says which.
	display := vm.StartOnHost(t, "Xvfb", annCommand("sh", "-c", `exec Xvfb -displayfd 1 -nolisten tcp -screen 0 1600x1000x24 2>/dev/null`)).Expect(t, "")
	vm.StartOnHost(t, "dbus", annCommand("dbus-daemon", "--session", "--print-address", "--address=unix:path=/run/user/ann/bus")).Expect(t, "guid")
	d.env = []string{"env", "DISPLAY=:" + strings.TrimSpace(display), "DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/ann/bus", "NO_AT_BRIDGE=1"}
	return d
}

func (d desktop) shell(t testing.TB, script string) string {
	t.Helper()
	return annShell(t, `cd "$1"; export "${@:2}"; `+script, append([]string{d.dir}, d.env[1:]...)...)
}

// connect reaches the agent of a guest whose QEMU listens in the desktop's folder.
func (d desktop) connect(t *testing.T) *vm.Guest {
	t.Helper()
	guest := vm.Connect(t, d.dialAgent(t))
	guest.WaitBoot(t)
	return guest
}

func (d desktop) dialAgent(t *testing.T) (agent net.Conn) {
	t.Helper()
	vm.Eventually(t, func() (err error) {
		agent, err = net.Dial("unix", filepath.Join(d.dir, "agent"))
		return err
	})
	return agent
}

// restart runs a script after which the domain is paused in a new QEMU, and resumes it.
func (d desktop) restart(t *testing.T, guest *vm.Guest, script string) {
	t.Helper()
	guest.ExpectMove()
	t.Log(d.shell(t, script))
	guest.Follow(d.dialAgent(t))
	d.shell(t, `virsh resume desk`)
}

// expectDemoInWindow has the guest show a frame, and looks for it at its own size, centred from left
// to right, in the X window with a name.
func (d desktop) expectDemoInWindow(t *testing.T, guest *vm.Guest, name string) {
	t.Helper()
	const seconds = 4.5
	demo := guest.Spawn(t, "scenes", "show")
	demo.Send(t, fmt.Sprintln(seconds))
	demo.Expect(t, "shown")
	vm.Eventually(t, func() error {
		d.shell(t, `window=$(timeout 60 xdotool search --sync --onlyvisible --name '`+name+`' | tail -n 1)
			xdotool windowmove "$window" 0 0 mousemove 1599 999
			xwd -silent -nobdrs -id "$window" | xwdtopnm -quiet | pamdepth 255 | pnmtopng >window.png`)
		window := vm.ReadPNG(t, d.dir+"/window.png")
		frame := image.NewRGBA(image.Rect(0, 0, scene.DemoWidth, scene.DemoHeight))
		spare := window.Rect.Size().Sub(frame.Rect.Size())
		for y := 0; y <= spare.Y && spare.X >= 0; y++ {
			draw.Draw(frame, frame.Rect, window, image.Pt(spare.X/2, y), draw.Src)
			if d.world.Check(frame, seconds, 40) == nil && d.world.Check(frame, seconds, 3) == nil {
				return nil
			}
		}
		return fmt.Errorf("the window of %v does not show the frame", window.Rect.Size())
	})
	demo.CloseInput(t)
	demo.Succeed(t)
}

// quickemu keeps its default display, which is SDL with OpenGL, and its default devices.
func TestFrontEndQuickemu(t *testing.T) {
	if !inCleanRoot(t, "front-ends") {
		return
	}
	d := newDesktop(t)
	// quickemu emulates the processor only where it takes its host for a VM of QEMU's.
	shell(t, `mkdir -p /sys/class/dmi/id; echo QEMU >/sys/class/dmi/id/sys_vendor`)
	// quickemu splits extra_args at spaces, so the kernel's arguments go in a file.
	d.shell(t, fmt.Sprintf(`mkdir linux; qemu-img create -qf qcow2 linux/disk.qcow2 1G
		printf '[machine]\nappend = "%s"\n' >kernel.conf
		cat >linux.conf <<-END
			guest_os="linux"
			boot="legacy"
			disk_img="linux/disk.qcow2"
			iso="/dev/null"
			ram="1G"
			cpu_cores="1"
			network="restrict"
			extra_args="-cpu max -kernel vmlinux -initrd initramfs.cpio -readconfig kernel.conf -device virtio-serial-pci \
				-chardev socket,id=agent,path=agent,server=on,wait=off -device virtserialport,chardev=agent,name=%s"
		END`, d.kernelArgs, vm.AgentPort))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(d.shell(t, `cat linux/linux.log`))
		}
	})
	expectMatch(t, d.shell(t, `nereid run -- quickemu --vm linux.conf 2>&1`), `(?s)route patched.*SDL, virtio-vga-gl.*Started`)
	d.expectDemoInWindow(t, d.connect(t), "QEMU")
	expectMatch(t, d.shell(t, `cat linux/linux.log; nereid ctl --vm linux capsets`), `(?s)takes the place of -device virtio-vga-gl.*virgl2`)
	d.shell(t, `quickemu --vm linux.conf --kill`)
	d.awaitNoNereid(t)
}

func (d desktop) awaitNoNereid(t *testing.T) {
	t.Helper()
	vm.Eventually(t, func() error {
		if left := d.shell(t, `pgrep -a -r D,R,S nereid || true`); left != "" {
			return errors.New("these still run:\n" + left)
		}
		return nil
	})
}

// defineInSession starts the user's libvirt, defines a domain named desk that boots the guest, and returns its XML.
func (d desktop) defineInSession(t *testing.T, top, devices string) string {
	t.Helper()
	vm.StartOnHost(t, "libvirtd", annCommand(append(d.env, "/usr/sbin/libvirtd")...))
	vm.Eventually(t, func() error { return exec.Command("test", "-S", "/run/user/ann/libvirt/libvirt-sock").Run() })
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(d.shell(t, `tail -n 20 ~/.cache/libvirt/qemu/log/* || true`))
		}
		d.shell(t, `virsh list --name | xargs -r -n1 virsh destroy`)
	})
	return d.shell(t, fmt.Sprintf(`virsh define /dev/stdin >/dev/null <<-END
		<domain type='qemu' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
		<name>desk</name><memory unit='MiB'>512</memory><cpu mode='maximum'/><features><acpi/></features>%s
		<os><type arch='x86_64' machine='q35'>hvm</type><kernel>$PWD/vmlinux</kernel><initrd>$PWD/initramfs.cpio</initrd><cmdline>%s</cmdline></os>
		<devices>%s<channel type='unix'><source mode='bind' path='$PWD/agent'/><target type='virtio' name='%s'/></channel></devices>
		</domain>
		END
		virsh dumpxml desk`, top, d.kernelArgs, devices, vm.AgentPort))
}

func TestFrontEndLibvirtSession(t *testing.T) {
	if !inCleanRoot(t, "front-ends") {
		return
	}
	shell(t, `apt-get install virgl-server`)
	d := newDesktop(t)
	d.shell(t, `qemu-img create -f qcow2 disk 1M`)
	original := d.defineInSession(t, `<qemu:override><qemu:device alias='video0'><qemu:frontend>
		<qemu:property name='venus' type='bool' value='true'/><qemu:property name='hostmem' type='unsigned' value='2147483648'/>
		</qemu:frontend></qemu:device></qemu:override>`,
		`<disk type='file'><driver name='qemu' type='qcow2'/><source file='$PWD/disk'/><target dev='sda' bus='sata'/></disk>
		<graphics type='vnc'><listen type='socket'/></graphics><video><model type='virtio' heads='2'><acceleration accel3d='yes'/></model></video>`)
	t.Log(d.shell(t, `nereid libvirt enable --yes --connect=qemu:///session desk; virsh start desk`))
	guest := d.connect(t)
	demo := startDemo(t, guest, func(tb testing.TB) *image.RGBA {
		d.shell(tb, `virsh screenshot desk screen.png`)
		return vm.ReadPNG(tb, d.dir+"/screen.png")
	})
	d.restart(t, guest, `virsh managedsave desk; ! nereid libvirt disable --yes --connect=qemu:///session desk; virsh start --paused desk`)
	demo.expect(t, 2)
	demo.drawsOn(t)
	d.shell(t, `virsh snapshot-create-as desk second`)
	order(t, demo.Process, "1", "shown")
	demo.expect(t, 1)
	d.restart(t, guest, `virsh destroy desk; virsh snapshot-revert --paused desk second; virsh snapshot-delete desk second`)
	demo.expect(t, 2)
	demo.drawsOn(t)
	for script, want := range map[string]string{
		`nereid ctl --vm desk --json device`: `(?s)"hostmem": ?2147483648.*"width".*"width"`,
		`nereid ctl --vm desk capsets`:       `(?s)virgl2.*venus`,
		`nereid doctor --vm desk`:            `(?s)ok +frame.*ok +VM`,
	} {
		expectMatch(t, d.shell(t, script), want)
	}
	if restored := d.shell(t, `{ virsh destroy desk; nereid libvirt disable --yes --connect=qemu:///session desk; } >/dev/null; virsh dumpxml desk`); restored != original {
		t.Errorf("disable gave\n%s\nwant\n%s", restored, original)
	}
	d.awaitNoNereid(t)
}

// Boxes rewrites each domain that it loads, starts this one itself, and shows it over SPICE.
func TestFrontEndBoxes(t *testing.T) {
	if !inCleanRoot(t, "front-ends") {
		return
	}
	d := newDesktop(t)
	d.defineInSession(t, `<title>desk</title><metadata><boxes:gnome-boxes xmlns:boxes='https://wiki.gnome.org/Apps/Boxes'><os-state>installed</os-state></boxes:gnome-boxes></metadata>`,
		`<graphics type='spice'><listen type='none'/></graphics><video><model type='qxl'/></video>`)
	d.shell(t, `nereid libvirt enable --yes --connect=qemu:///session desk`)
	d.shell(t, `mkdir -p ~/.config/glib-2.0/settings; printf '[org/gnome/boxes]\nfirst-run=false\nwindow-size=[1500, 950]\n' >~/.config/glib-2.0/settings/keyfile`)
	open := func() *vm.HostProcess {
		return vm.StartOnHost(t, "Boxes", annCommand(append(d.env, "GSETTINGS_BACKEND=keyfile", "gnome-boxes", "--open-uuid", strings.TrimSpace(d.shell(t, `virsh domuuid desk`)))...))
	}
	boxes := open()
	guest := d.connect(t)
	d.expectDemoInWindow(t, guest, "desk|Boxes")

	// Boxes saves a VM in this way when it quits, and restores it when it is opened again.
	guest.ExpectMove()
	d.shell(t, `virsh managedsave desk; pkill -x gnome-boxes`)
	boxes.Wait(t)
	open()
	guest.Follow(d.dialAgent(t))
	d.expectDemoInWindow(t, guest, "desk|Boxes")
}
