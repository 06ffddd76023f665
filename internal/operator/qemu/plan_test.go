package qemu

import (
	"fmt"
	"image"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

var (
	allDevices = []string{gpuDevice, vgaDevice, "vhost-user-gpu", testDevice, "e1000", "e1000e"}
	patched    = Abilities{11, 1, allDevices, []string{"chardev", "hostmem"}, true, true}
	stock      = Abilities{11, 1, allDevices, []string{"chardev"}, true, true}
	arm        = Abilities{11, 1, allDevices, []string{"hostmem"}, false, true}
)

func planFor(args string, a Abilities, w Wish) (Plan, error) {
	line, err := Read(strings.Fields("qemu " + args))
	if err != nil {
		return Plan{}, err
	}
	if w.Route == "" {
		w.Route = Auto
	}
	return NewPlan(line, a, w)
}

// expectPlan looks for want in the planned command, in its notes or in the error.
func expectPlan(t *testing.T, name, args string, a Abilities, w Wish, want string) {
	t.Helper()
	plan, err := planFor(args, a, w)
	if got := fmt.Sprintln(plan.Command, plan.Notes, err); !strings.Contains(got, want) {
		t.Errorf("%s:\n got %swant %s", name, got, want)
	}
}

func TestPlanSharesMemory(t *testing.T) {
	const memfd = "-object memory-backend-memfd,id=nereid-ram,size="
	for _, c := range []struct{ name, args, want string }{
		{"plain", "-m 4G -hda a", "-m 4G -hda a " + memfd + "4G,share=on -machine memory-backend=nereid-ram -chardev socket,id=nereid-socket,path=/a,,b"},
		{"default size", "", memfd + "128M,"},
		{"bare size", "--m 1536", memfd + "1536M,"},
		{"size in -machine", "-M memory.size=1048576", memfd + "1M,"},
		{"last size wins", "-m 1G -m size=2g,slots=2,maxmem=4G -m slots=3", memfd + "2G,"},
		{"size is rounded up", "-m 1.3G", memfd + "1363152K,"},
		{"kernel arguments", "-m 1G -append -m -S", memfd + "1G,"},
		{"huge pages", "-m 1G -mem-path / -S", "-m 1G -S -object memory-backend-file,id=nereid-ram,size=1G,share=on,mem-path=/ "},
		{"own shared memory", "-M q35,memory-backend=m -object memory-backend-memfd,id=m,size=1G", "size=1G -chardev"},
		{"own plain memory", `-object {"qom-type":"memory-backend-ram","id":"m"} -numa node,memdev=m`, `{"id":"m","qom-type":"memory-backend-memfd"}' -numa node,memdev=m -chardev`},
		{"private memory", "-M memory-backend=m -object memory-backend-ram,share=off,id=m,host-nodes=0,host-nodes=2", "memory-backend-memfd,id=m,host-nodes=0,host-nodes=2,share=on"},
		{"private huge pages", "-M memory-backend=m -object memory-backend-file,id=m,mem-path=/", "mem-path=/,share=on"},
		{"own private file", "-M memory-backend=m -object memory-backend-file,id=m,mem-path=f", "give it share=on"},
		{"DIMM beside -m", "-m 1G,slots=1,maxmem=2G -object memory-backend-ram,id=d,size=1G -device pc-dimm,memdev=d", "memory-backend-memfd,id=d,"},
		{"private NVDIMM", "-object memory-backend-file,id=d,mem-path=f -device nvdimm,memdev=d", "give it share=on"},
		{"memory that is not the guest's", "-object memory-backend-ram,id=d -device ivshmem-plain,memdev=d", "memory-backend-ram,id=d "},
		{"underscore", "-M memory_backend=m -object memory-backend-memfd,id=m", "id=m -chardev"},
		{"memory by its path", "-M memory-backend=/objects/m -object memory-backend-ram,id=m", "memory-backend-memfd,id=m -chardev"},
		{"NUMA nodes without objects", "-m 1G -numa node,mem=1G", memfd + "1G,"},
		{"option with no value", "-m", "-m needs a value"},
		{"bad size", "-m lots", "not a size"},
	} {
		expectPlan(t, c.name, c.args, patched, Wish{Socket: "/a,b"}, c.want)
	}
}

func TestPlanReplacesTheVideoDevice(t *testing.T) {
	const own = "id=nereid,chardev=nereid-socket"
	for _, c := range []struct{ name, args, want string }{
		{"default card", "-nic none", "qemu -vga none -device vhost-user-vga," + own + " -nic none"},
		{"-vga", "-nodefaults -vga virtio", "qemu -vga none -device vhost-user-vga," + own + " -nodefaults -object"},
		{"says so", "-vga qxl", "takes the place of -vga qxl"},
		{"place and size", "-device a -device qxl-vga,id=v,ram_size=1,bus=b,addr=2,xres=800,yres=600 -device z",
			"qemu -device a -device vhost-user-vga,bus=b,addr=2,xres=800,yres=600,id=v,chardev=nereid-socket -device z"},
		{"size in -global", "-nodefaults -vga std -global VGA.xres=640 -global driver=VGA,property=yres,value=480", "vhost-user-vga,xres=640,yres=480,"},
		{"monitors", "-device virtio-vga,max_outputs=3", own + ",max_outputs=3"},
		{"Windows has one monitor", "-cpu host,hv_relaxed -device qxl-vga,max_outputs=4", own + " -object"},
		{"JSON", `-device {"driver":"VGA","addr":8,"vgamem_mb":16,"xres":800}`, `{"addr":8,"chardev":"nereid-socket","driver":"vhost-user-vga","id":"nereid","xres":800}`},
		{"a second card stays", "-device VGA -device qxl", own + " -device qxl"},
		{"no slot to take", "-vga none -device ramfb -device z", "-vga none -device z -object"},
		{"passed-through GPU", "-vga none -device vfio-pci,x-vga=on", "-device vfio-pci,x-vga=on -object"},
		{"beside a passed-through VGA", "-vga none -device vfio-pci,x-vga=on", "-device vhost-user-gpu-pci,"},
		{"no video", "-nodefaults -device z", "-device vhost-user-vga," + own + " ["},
		{"microvm", "-M microvm", "-global virtio-mmio.force-legacy=false -chardev socket,id=nereid-socket,fd=0 -device vhost-user-gpu,"},
		{"microvm has no Direct3D", "-M microvm", "no Direct3D, since virtio-mmio"},
		{"old processor", "-cpu kvm64", "add -cpu host"},
		{"saved state", "-loadvm monday", "must keep the devices"},
	} {
		expectPlan(t, c.name, c.args, patched, Wish{}, c.want)
	}
	expectPlan(t, "kept", "-vga std", patched, Wish{KeepVideo: true}, "-device vhost-user-gpu-pci,"+own+" [Direct3D, shown in QEMU's display a viewer shows -vga std first")
	expectPlan(t, "not a PC", "-M virt -device virtio-gpu-pci,addr=3", arm, Wish{}, "virt -device vhost-user-gpu-pci,addr=3,")
	expectPlan(t, "own size", "-device VGA,xres=800,yres=600", patched, Wish{Resolution: image.Pt(1920, 1080)}, "vhost-user-vga,"+own+",xres=1920,yres=1080 ")
	expectPlan(t, "suspend", "", Assumed, Wish{}, NoSoftReset+"=on")
	if plan, err := planFor("-cpu host -device virtio-vga-gl,venus=on", patched, Wish{}); err != nil || !plan.OpenGL || !plan.Vulkan || len(plan.Notes) != 2 {
		t.Errorf("a device with OpenGL and Vulkan gave %+v, %v", plan, err)
	}
}

func TestPlanTakesTheTestDeviceOnlyOnRequest(t *testing.T) {
	onlyTest := Abilities{Major: 11, Minor: 1, Devices: []string{testDevice}}
	expectPlan(t, "stock", "-display none", stock, Wish{}, "-device vhost-user-vga,")
	expectPlan(t, "stock says how to get Direct3D", "", stock, Wish{}, "For Direct3D, "+PatchCure)
	expectPlan(t, "stock with OpenGL", "-display gtk,gl=on", stock, Wish{}, "takes the place")
	expectPlan(t, "stock keeps a screen for VNC", "-display none -vnc :0", stock, Wish{}, "a viewer shows QEMU's default VGA card first")
	expectPlan(t, "nothing else", "", onlyTest, Wish{}, "has no vhost-user GPU device")
	expectPlan(t, "closed route", "", stock, Wish{Route: Patched}, `no route "patched"`)
	expectPlan(t, "on request", "-vga std", stock, Wish{Route: Test},
		"-device vhost-user-test-device-pci,id=nereid,chardev=nereid-socket,virtio-id=16,num_vqs=2,vq_size=256,config_size=16")
}

func TestPlanEditsACopyOfAConfigFile(t *testing.T) {
	const original = `[name]
guest = "box"
[memory]
size = "2G"
[device "qemu_gpu"]
driver = "virtio-vga"
bus = "port5"
blob = "on"
`
	path := t.TempDir() + "/qemu.conf"
	if err := os.WriteFile(path, []byte(original), 0o600); err != nil {
		t.Fatal(err)
	}
	line, err := Read(qemuargs.Command{"qemu", "-readconfig", path})
	if err != nil || line.Name() != "box" {
		t.Fatal(line, err)
	}
	plan, err := NewPlan(line, patched, Wish{Route: Auto})
	if err != nil || !slices.Equal(plan.CopiedFiles(), []string{path}) || !strings.Contains(plan.Command.String(), "size=2G,share=on") {
		t.Fatal(plan, err)
	}
	if err := plan.OpenCopies(); err != nil {
		t.Fatal(err)
	}
	const want = "[device \"qemu_gpu\"]\n  bus = \"port5\"\n  chardev = \"nereid-socket\"\n  driver = \"vhost-user-vga\"\n"
	if got, err := os.ReadFile(plan.Command[2]); err != nil || !strings.HasSuffix(string(got), want) {
		t.Errorf("QEMU would read %s, %v", got, err)
	}
	if got, _ := os.ReadFile(path); string(got) != original {
		t.Errorf("the user's file became %s", got)
	}
	expectPlan(t, "endless file", "-readconfig /dev/zero", patched, Wish{}, "over the limit of 16 MiB")
}

func TestProbesAreToldFromMachines(t *testing.T) {
	for args, want := range map[string]bool{
		"--version": true, "-display help": true, "-device virtio-vga,help": true, "-nic model=help": true,
		"-S -machine none,accel=kvm:tcg -daemonize":                 true,
		"-machine pc -display none -pidfile p -S -daemonize":        true,
		"-S -nographic -nodefaults -drive file=/dev/null -cpu host": true,
		"-S -name box -readconfig f":                                false,
		"-name help -append help -hda disk":                         false,
		"disk.img":                                                  false,
	} {
		if got := IsProbe(strings.Fields("kvm " + args)); got != want {
			t.Errorf("%s: got %v", args, got)
		}
	}
}

func FuzzPlan(f *testing.F) {
	f.Add("-m 1G -mem-path / -vga std -nic model=virtio -net nic -audio pa,model=hda")
	f.Add(`-M memory-backend=m -object {"id":"m","share":true} -device pc-dimm,memdev=m -device {"driver":"VGA"}`)
	f.Fuzz(func(t *testing.T, args string) {
		if strings.Contains(args, "readconfig") {
			return // It would open the host's files. Package qemuargs fuzzes their parser.
		}
		plan, err := planFor(args, patched, Wish{Socket: "s"})
		if err == nil && !strings.Contains(plan.Command.String(), plan.Device) {
			t.Errorf("no device in %s", plan.Command)
		}
	})
}

// BenchmarkPlan shows that ten times the devices take about ten times the time and memory.
func BenchmarkPlan(b *testing.B) {
	for _, count := range []int{1000, 10000} {
		var args strings.Builder
		for i := range count {
			fmt.Fprintf(&args, " -object memory-backend-ram,id=m%d,size=1G -device pc-dimm,memdev=m%d", i, i)
		}
		b.Run(fmt.Sprint(count, " devices"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := planFor(args.String(), patched, Wish{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
