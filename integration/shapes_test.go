package integration

import (
	"archive/zip"
	"fmt"
	"image"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/integration/vnc"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/lab/scene/planet"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

// The line has dockur's screen, which is -vga virtio on plain VNC, and Proxmox's memory, which is a
// private NUMA node and 14 private DIMMs. As in dockur's image, a link on PATH is the stand-in.
func TestStandInShowsDirect3DToTheViewer(t *testing.T) {
	if testing.Short() {
		t.Skip("it boots a guest")
	}
	o := newOperator(t)
	for link, target := range map[string]string{"qemu-system-x86_64": vm.Nereid(t), "nereid-qemu": vm.PatchedPCI.QEMU(t)} {
		if err := os.Symlink(target, filepath.Join(o.dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	options := "-name " + o.name + ",process=office -machine graphics=off -display vnc=unix:" + o.dir + "/vnc -vga virtio" +
		" -m size=512M,slots=255,maxmem=64G -object memory-backend-ram,id=base,size=512M -numa node,nodeid=0,memdev=base"
	for i := range 14 {
		options += fmt.Sprintf(" -object memory-backend-ram,id=m%d,size=128M -device pc-dimm,memdev=m%[1]d,node=0", i)
	}
	v := vm.Start(t, vm.Config{Programs: []string{scenesProgram, "nereid-guest-check"}, NoDriver: true, Launch: func(qemu []string) *exec.Cmd {
		line := qemuargs.Command(slices.Concat([]string{"qemu-system-x86_64"}, qemu[1:], strings.Fields(options)))
		return o.shell(t, fmt.Sprintf("PATH=%s:$PATH exec %s", o.dir, line))
	}})
	v.QEMU.Expect(t, "Nereid takes the place of -vga virtio")

	if check := v.Spawn(t, "nereid-guest-check"); check.Wait(t) != 1 || !strings.Contains(check.Output(), "a kernel that has the virtio-gpu driver") {
		t.Errorf("with no driver, the guest's check says:\n%s", check.Output())
	}
	v.LoadModule(t, "virtio-gpu")
	expectMatch(t, v.Run(t, "nereid-guest-check"), `(?s)ok +GPU.*ok +demo`)

	showDemo(t, v.Guest, func(tb testing.TB) *image.RGBA {
		viewer, err := vnc.Dial(o.dir + "/vnc")
		if err != nil {
			tb.Fatal(err)
		}
		defer func() { _ = viewer.Close() }()
		frame, err := viewer.Frame()
		if err != nil {
			tb.Fatal(err)
		}
		return frame
	}, planet.NewWorld(scene.DemoWidth, scene.DemoHeight), 4.5)

	t.Run("report", func(t *testing.T) {
		plain, full := o.dir+"/plain.zip", o.dir+"/full.zip"
		o.write(t, "nereid/nereid.conf", "d3d11 = off") // so that doctor renders no frame
		expectMatch(t, o.start(t, "report", plain).Succeed(t), `(?s)host.txt.*device.json.*doctor.txt.*Wrote`)
		files := readZip(t, plain)
		expectMatch(t, files["device.json"]+files["doctor.txt"]+files["settings.txt"], `(?s)"neptune".*ok +VM .*--d3d11=off`)
		if _, ok := files["screen.png"]; ok || strings.Contains(files["contents.txt"], "GUEST CONTENT") {
			t.Errorf("guest content went in unasked:\n%s", files["contents.txt"])
		}
		if info, err := os.Stat(plain); err != nil || info.Mode().Perm() != 0o600 {
			t.Error(info, err)
		}
		if again := o.start(t, "report", plain); again.Wait(t) != 1 || !strings.Contains(again.Output(), "exists already") {
			t.Error("a report replaced a file")
		}
		log := o.write(t, "own.log", "the last line")
		expectMatch(t, o.start(t, "report", full, "--screen", "--log", log).Succeed(t), `screen.png +GUEST CONTENT`)
		files = readZip(t, full)
		expectMatch(t, files["log.txt"]+files["screen.png"], `^the last line.PNG`)
	})
}

func readZip(t *testing.T, path string) map[string]string {
	t.Helper()
	archive, err := zip.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = archive.Close() }()
	files := map[string]string{}
	for _, file := range archive.File {
		contents, err := fs.ReadFile(archive, file.Name)
		if err != nil {
			t.Fatal(err)
		}
		files[file.Name] = string(contents)
	}
	return files
}

// quickemu starts its SPICE viewer a quarter of a second after QEMU, so QEMU must not wait for the device to open its sockets.
func TestStandInStartsQEMUBeforeTheDeviceIsReady(t *testing.T) {
	o := newOperator(t)
	// A plugin that never answers keeps the device from being ready.
	silent := o.script(t, "plugin", "exec sleep 600")
	p := o.start(t, "stand-in", "--d3d11=off", "--sandbox=off", "--plugin="+silent, "--qemu="+vm.PatchedPCI.QEMU(t), "--",
		"-M", "q35", "-nodefaults", "-S", "-display", "none", "-name", o.name, "-pidfile", o.dir+"/pid")
	testenv.Eventually(t, "QEMU to start", func() bool { _, err := os.Stat(o.dir + "/pid"); return err == nil })
	// The device is QEMU's one child, and QEMU reacts to no signal while it waits for it.
	children := shellOutput(t, fmt.Sprintf("cat /proc/%d/task/*/children", p.Pid))
	shellOutput(t, "kill "+children)
	p.Wait(t)
}

func shellOutput(t *testing.T, script string) string {
	t.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// These are the steps of docs/front-ends.md for Incus: the device is a service, and edits to QEMU's file attach it.
func TestServiceAndAnEditedConfigFile(t *testing.T) {
	o := newOperator(t)
	o.start(t, "--vm="+o.name, "--d3d11=off", "--socket-path="+o.dir+"/gpu.sock", "--keep-listening").Expect(t, "ready")
	config := o.write(t, "qemu.conf", `[machine]
type = "q35"
[memory]
size = "128M"
[object "mem0"]
qom-type = "memory-backend-memfd"
size = "128M"
share = "on"
[numa]
type = "node"
memdev = "mem0"
[device "qemu_pcie0"]
driver = "pcie-root-port"
addr = "1.0"
[device "qemu_gpu"]
driver = "vhost-user-vga"
bus = "qemu_pcie0"
chardev = "nereid"
[chardev "nereid"]
backend = "socket"
path = "`+o.dir+`/gpu.sock"
`)
	for range 2 { // The service outlives each start of the VM.
		p := startPaused(t, testenv.Command(t, vm.PatchedPCI.QEMU(t), append([]string{"-nodefaults", "-readconfig", config}, paused...)...))
		expectMatch(t, string(p.ask(t, "qom-get", `{"path":"/machine/peripheral/qemu_gpu","property":"hostmem"}`)), `^8589934592$`)
		p.ask(t, "quit", "{}")
		p.Succeed(t)
	}
}
