// Package vm boots a Linux guest in the rig's QEMU, with a real nereid as its GPU, and lets a test
// run commands in it. Every method that can fail takes the test that it should fail, so subtests
// can share one boot. Every wait has a deadline.
package vm

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm/internal/control"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// Route is a QEMU build together with a way to attach the device.
type Route int

// The routes. On each, the device's id is "gpu" and so is its chardev's.
const (
	PatchedPCI Route = iota // vhost-user-gpu-pci with Nereid's patches
	PatchedVGA              // vhost-user-vga with Nereid's patches
	MicroVM                 // the bare vhost-user-gpu on virtio-mmio, with Nereid's patches
	StockTest               // Debian's vhost-user-test-device-pci: blobs, but no screen
	StockPCI                // Debian's vhost-user-gpu-pci: a screen, but no blobs
)

var routes = [...]struct {
	name, machine, device string
	patched               bool
}{
	PatchedPCI: {"patched-pci", "q35", "vhost-user-gpu-pci", true},
	PatchedVGA: {"patched-vga", "q35", "vhost-user-vga", true},
	MicroVM:    {"microvm", "microvm", "vhost-user-gpu", true},
	StockTest:  {"stock-test-device", "q35", "vhost-user-test-device-pci,virtio-id=16,num_vqs=2,vq_size=256,config_size=16", false},
	StockPCI:   {"stock-pci", "q35", "vhost-user-gpu-pci", false},
}

// String returns a name that suits a subtest.
func (r Route) String() string { return routes[r].name }

// QEMU returns the path of the route's QEMU inside the rig.
func (r Route) QEMU(tb testing.TB) string {
	tb.Helper()
	if routes[r].patched {
		return filepath.Join(testenv.Step(tb, "qemu"), "bin", "qemu-system-x86_64")
	}
	return "/usr/bin/qemu-system-x86_64"
}

// Config describes a VM. The zero value is a guest on PatchedPCI with its GPU driver loaded.
type Config struct {
	Route Route

	// Programs are put on the guest's PATH. They are named as for testenv.Program.
	Programs []string
	// Files are put into the guest, executable, by their absolute paths.
	Files map[string][]byte
	// NoDriver boots without virtio-gpu. See Guest.LoadModule.
	NoDriver bool
	// Debian gives the guest the rig's root. See Guest.SpawnInDebian.
	Debian bool
	// DebianDisk is the path of a SquashFS image to be that root. Unlike a shared folder, it lets QEMU save the VM.
	DebianDisk string
	// Keyboard lets the kernel find the PS/2 keyboard, which makes it boot more slowly.
	Keyboard bool
	// KernelArgs is added to the kernel's command line.
	KernelArgs string
	// MemoryMiB defaults to 512, and CPUs to 1.
	MemoryMiB, CPUs int

	// NereidArgs follow --socket-path and --qmp on nereid's command line.
	NereidArgs []string
	// Backend, if set, returns the command to start instead of nereid, which must listen on socket.
	Backend func(socket string) *exec.Cmd

	// DeviceOptions is added to the -device option, as in "max_outputs=2,xres=800".
	DeviceOptions string
	// NoDevice leaves the device out but keeps its chardev, for device_add.
	NoDevice bool
	// PrivateMemory gives the guest RAM that a back end cannot map.
	PrivateMemory bool
	// QEMUArgs are added to QEMU's command line.
	QEMUArgs []string

	// Launch, if set, returns the only command to start, such as "nereid run". It gets the command
	// line of a QEMU that has neither a GPU nor shared memory.
	Launch func(qemu []string) *exec.Cmd
}

// machineArgs returns QEMU's command line without the GPU. Its sockets and image are in dir.
func (c Config) machineArgs(tb testing.TB, dir string) []string {
	tb.Helper()
	accel, bus := "tcg", "pci"
	if haveKVM() {
		accel = "kvm"
	}
	if c.Route == MicroVM {
		bus = "device"
	}
	image := c.Image(tb, dir)
	args := []string{
		c.Route.QEMU(tb), "-machine", routes[c.Route].machine, "-accel", accel, "-cpu", "max",
		"-m", c.memory(), "-smp", strconv.Itoa(cmp.Or(c.CPUs, 1)),
		"-nodefaults", "-display", "none", "-serial", "stdio",
		"-kernel", image.Kernel, "-initrd", image.Initrd, "-append", image.KernelArgs,
		// QEMU opens these in order, so QMP listens by the time that the agent's port connects.
		"-qmp", "unix:" + filepath.Join(dir, qmpSocket) + ",server=on,wait=off",
		"-chardev", "socket,id=agent,path=" + filepath.Join(dir, agentSocket),
		"-device", "virtio-serial-" + bus, "-device", "virtserialport,chardev=agent,name=" + control.Port,
	}
	if c.Route == MicroVM {
		args = append(args, "-global", "virtio-mmio.force-legacy=false") // A GPU has no legacy interface.
	}
	if c.DebianDisk != "" {
		args = append(args, "-drive", "if=none,id=debian,format=raw,file="+c.DebianDisk, "-device", "ide-hd,drive=debian")
	}
	if c.Debian {
		args = append(args,
			"-fsdev", "local,id=debian,security_model=none,readonly=on,multidevs=remap,path="+testenv.Step(tb, "root"),
			"-device", fmt.Sprintf("virtio-9p-%s,fsdev=debian,mount_tag=%s", bus, control.Debian))
	}
	return append(args, c.QEMUArgs...)
}

// gpuArgs returns the QEMU options that attach the back end on socket.
func (c Config) gpuArgs(socket string) []string {
	args := []string{"-chardev", "socket,id=gpu,path=" + socket}
	if !c.PrivateMemory {
		args = append(args, "-object", "memory-backend-memfd,id=ram,share=on,size="+c.memory(), "-machine", "memory-backend=ram")
	}
	if c.NoDevice {
		return args
	}
	device := routes[c.Route].device + ",id=gpu,chardev=gpu"
	if c.DeviceOptions != "" {
		device += "," + c.DeviceOptions
	}
	return append(args, "-device", device)
}

func (c Config) memory() string { return fmt.Sprintf("%dM", cmp.Or(c.MemoryMiB, 512)) }

// haveKVM checks the CPU as well, because some sandboxes have a /dev/kvm that opens but cannot run a guest.
func haveKVM() bool {
	cpus, err := os.ReadFile("/proc/cpuinfo")
	if err != nil || !regexp.MustCompile(`\b(vmx|svm)\b`).Match(cpus) {
		return false
	}
	kvm, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	return err == nil && kvm.Close() == nil
}
