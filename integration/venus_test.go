package integration

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

const (
	venusDriver = "VK_DRIVER_FILES=/usr/share/vulkan/icd.d/virtio_icd.json"
	// venusPixels are the first and last pixel of vkframe's picture: alpha 1, red 1, green 0.2 and blue 0.4.
	venusPixels = "pixels ffff3366 ffff3366"

	// nestVariable lets a test emulate a host that has /dev/udmabuf, and a guest on that.
	nestVariable = "NEREID_NESTED"
	// nestedPatience suits a guest that is emulated twice over.
	nestedPatience = 40 * time.Minute
)

// sharesVulkanMemory reports whether the host has what a driver needs to export dma-bufs.
func sharesVulkanMemory() bool {
	nodes, _ := filepath.Glob("/dev/dri/renderD*")
	f, err := os.OpenFile("/dev/udmabuf", os.O_RDWR, 0)
	return err == nil && f.Close() == nil || len(nodes) > 0
}

// venusGuest has a host with dma-bufs, or else with a stand-in for them.
func venusGuest(tb testing.TB, flags ...string) vm.Config {
	tb.Helper()
	config := vm.Config{Debian: true, NereidArgs: append(flags, "--venus"), Files: map[string][]byte{}}
	if sharesVulkanMemory() {
		return config
	}
	standIn := filepath.Join(testenv.TempDir(tb), "udmabuf.so")
	if printed, err := exec.Command("gcc", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-o", standIn, "testdata/udmabuf.c").CombinedOutput(); err != nil {
		tb.Fatalf("gcc: %v\n%s", err, printed)
	}
	config.Backend = func(socket string) *exec.Cmd {
		// The sandbox passes no LD_PRELOAD on. Changes to the rig's root vanish with the command.
		const preload = `cp "$0" /usr/lib/udmabuf.so && echo /usr/lib/udmabuf.so >/etc/ld.so.preload && exec "$@"`
		return testenv.Command(tb, "sh", append([]string{"-c", preload, standIn, vm.Nereid(tb), "--socket-path=" + socket}, config.NereidArgs...)...)
	}
	return config
}

func TestVenusRendersAFrame(t *testing.T) {
	if testing.Short() {
		t.Skip("boots a guest")
	}
	t.Parallel()
	config, nest := venusGuest(t, "--d3d11=off"), os.Getenv(nestVariable) != ""
	config.Files["/opt/vkframe"] = buildForDebian(t, "vkframe", "libvulkan.so.1")
	var guest *vm.Guest
	if nest {
		guest = startNested(t, config)
	} else {
		guest = vm.Start(t, config).Guest
	}
	guest.Run(t, "cp", "/opt/vkframe", "/tmp")
	// The shell's last line ends the wait, whether or not the program succeeds.
	p := guest.SpawnInDebian(t, venusDriver, "NODEVICE_SELECT=1", "sh", "-c", "/tmp/vkframe; echo status $?")
	for deadline := time.Now().Add(nestedPatience); nest && !strings.Contains(p.Output(), "status ") && time.Now().Before(deadline); {
		time.Sleep(time.Second)
	}
	if out := p.Succeed(t); !strings.Contains(out, venusPixels+"\nstatus 0") {
		t.Errorf("the program printed:\n%s", out)
	}
}

// startNested boots a guest that acts as the host: it runs nereid, in its sandbox, and a QEMU with
// the guest that config describes. The inner guest's agent talks through a port of the outer one.
func startNested(t *testing.T, config vm.Config) *vm.Guest {
	t.Helper()
	dir := testenv.TempDir(t)
	image := config.Image(t, dir)
	listener, err := net.Listen("unix", dir+"/agent")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	// Programs in Debian see the outer guest's /bin as /guest.
	files := map[string][]byte{}
	for name, path := range map[string]string{"qemu": config.Route.QEMU(t), "kernel": image.Kernel, "initrd": image.Initrd} {
		if files["/bin/inner-"+name], err = os.ReadFile(path); err != nil {
			t.Fatal(err)
		}
	}
	modules := filepath.Join(filepath.Dir(config.Route.QEMU(t)), "../lib/qemu")
	for _, name := range []string{"hw-display-virtio-gpu.so", "hw-display-virtio-gpu-pci.so"} {
		if files["/bin/"+name], err = os.ReadFile(filepath.Join(modules, name)); err != nil {
			t.Fatal(err)
		}
	}
	host := vm.Start(t, vm.Config{
		Debian: true, NoDriver: true, MemoryMiB: 2048, KernelArgs: "lsm=landlock", Programs: []string{"nereid", "nereid-virgl"}, Files: files,
		QEMUArgs: []string{"-chardev", "socket,id=inner,path=" + dir + "/agent", "-device", "virtserialport,chardev=inner,nr=2"},
		Launch:   func(qemu []string) *exec.Cmd { return testenv.Command(t, qemu[0], qemu[1:]...) },
	})
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}

	device := host.SpawnInDebian(t, append([]string{"nereid", "--socket-path=/run/gpu", "--sandbox=require", "--hang-timeout=1h"}, config.NereidArgs...)...)
	device.Expect(t, "msg=ready")
	qemu := host.SpawnInDebian(t, "QEMU_MODULE_DIR=/guest", "sh", "-c", `exec inner-qemu -machine q35,memory-backend=ram -accel tcg,tb-size=256 -cpu max \
		-m 512M -object memory-backend-memfd,id=ram,share=on,size=512M -nodefaults -display none -serial stdio \
		-kernel /guest/inner-kernel -initrd /guest/inner-initrd -append "$1" \
		-chardev pipe,id=agent,path=$(echo /dev/vport*p2) -device virtio-serial-pci -device virtserialport,chardev=agent,name=$2 \
		-virtfs local,security_model=none,readonly=on,multidevs=remap,id=debian,mount_tag=/debian,path=/ \
		-chardev socket,id=gpu,path=/run/gpu -device vhost-user-gpu-pci,chardev=gpu`,
		"sh", image.KernelArgs+" nosoftlockup rcupdate.rcu_cpu_stall_suppress=1", vm.AgentPort)
	t.Cleanup(func() { t.Logf("the inner QEMU:\n%s\nits nereid:\n%s", qemu.Output(), device.Output()) })

	// The agent starts with an empty line. Waiting for that here allows a longer boot than WaitBoot does.
	err = os.ErrDeadlineExceeded
	for deadline := time.Now().Add(nestedPatience); os.IsTimeout(err) && !qemu.Ended() && time.Now().Before(deadline); {
		if err = conn.SetReadDeadline(time.Now().Add(time.Second)); err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
	}
	if err == nil {
		err = conn.SetReadDeadline(time.Time{})
	}
	if err != nil {
		t.Fatalf("the inner guest did not boot: %v", err)
	}
	guest := vm.Connect(t, conn)
	guest.WaitBoot(t)
	return guest
}
