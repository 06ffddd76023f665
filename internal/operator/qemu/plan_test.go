package qemu

import (
	"strings"
	"testing"
)

var (
	allDevices = []string{gpuDevice, vgaDevice, "vhost-user-gpu", testDevice}
	patched    = Abilities{11, 1, allDevices, []string{"chardev", "hostmem"}}
	stock      = Abilities{11, 1, allDevices, []string{"chardev"}}
	older      = Abilities{10, 2, allDevices, []string{"chardev"}}
)

func TestPlan(t *testing.T) {
	const memfd = "-object memory-backend-memfd,id=nereid-ram,size="
	for _, c := range []struct {
		name  string
		qemu  Abilities
		route Route
		args  string
		want  string
	}{
		{"everything", patched, Auto, "-m 4G -hda a",
			"qemu -m 4G -hda a " + memfd + "4G,share=on -machine memory-backend=nereid-ram -chardev socket,id=nereid-socket,path=/a,,b -device vhost-user-vga,id=nereid,chardev=nereid-socket"},
		{"default size", patched, Auto, "", memfd + "128M,"},
		{"bare size", patched, Auto, "--m 1536", memfd + "1536M,"},
		{"last size wins", patched, Auto, "-m 1G -m size=2g,slots=2,maxmem=4G -m slots=3", memfd + "2G,"},
		{"size is rounded up", patched, Auto, "-m 1.3G", memfd + "1363152K,"},
		{"kernel arguments", patched, Auto, "-m 1G -append -m -S", memfd + "1G,"},
		{"huge pages", patched, Auto, "-m 1G -mem-path / -S", "qemu -m 1G -S -object memory-backend-file,id=nereid-ram,size=1G,share=on,mem-path=/ "},
		{"own shared memory", patched, Auto, "-M q35,memory-backend=m -object memory-backend-memfd,id=m,size=1G", "size=1G -chardev"},
		{"own plain memory", patched, Auto, `-object {"qom-type":"memory-backend-ram","id":"m"} -numa node,memdev=m`, `"memory-backend-memfd","id":"m"}' -numa node,memdev=m -chardev`},
		{"own private file", patched, Auto, "-M memory-backend=m -object memory-backend-file,id=m,mem-path=f", "give it share=on"},
		{"DIMM beside -m", patched, Auto, "-m 1G,slots=1,maxmem=2G -object memory-backend-ram,id=d,size=1G -device pc-dimm,memdev=d", "memory-backend-memfd,id=d,"},
		{"private NVDIMM", patched, Auto, "-object memory-backend-file,id=d,mem-path=f -device nvdimm,memdev=d", "give it share=on"},
		{"memory that is not the guest's", patched, Auto, "-object memory-backend-ram,id=d -device ivshmem-plain,memdev=d", "memory-backend-ram,id=d "},
		{"underscore", patched, Auto, "-M memory_backend=m -object memory-backend-memfd,id=m", "id=m -chardev"},
		{"memory by its path", patched, Auto, "-M memory-backend=/objects/m -object memory-backend-ram,id=m", "memory-backend-memfd,id=m -chardev"},
		{"legacy NUMA", patched, Auto, "-numa node,mem=1G", "memdev="},
		{"own VGA", patched, Auto, "-vga std", "-device vhost-user-gpu-pci,"},
		{"own VGA device", patched, Auto, "-vga none -device qxl-vga", "-device vhost-user-gpu-pci,"},
		{"no VGA", patched, Auto, "-vga none", "-device vhost-user-vga,"},
		{"microvm", patched, Auto, "-M microvm", "-device vhost-user-gpu,"},
		{"microvm has legacy virtio", patched, Auto, "-M microvm", "-global virtio-mmio.force-legacy=false"},
		{"the test device is no use on microvm", stock, Auto, "-M microvm", "-device vhost-user-gpu,"},
		{"option with no value", patched, Auto, "-m", "-m needs a value"},
		{"stock", stock, Auto, "", "-device vhost-user-test-device-pci,id=nereid,chardev=nereid-socket,virtio-id=16,num_vqs=2,vq_size=256,config_size=16"},
		{"stock with a screen", stock, Stock, "", "-device vhost-user-vga,"},
		{"before shared memory regions", older, Auto, "", "-device vhost-user-vga,"},
		{"route that is closed", stock, Patched, "", `no route "patched"`},
		{"no device", Abilities{Major: 9}, Auto, "", "has no vhost-user GPU device"},
		{"daemon", patched, Auto, "-daemonize", "would outlive"},
		{"bad size", patched, Auto, "-m lots", "not a size"},
	} {
		plan, err := NewPlan(strings.Fields("qemu "+c.args), c.qemu, Wish{Route: c.route, Socket: "/a,b"})
		got := plan.Command.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestPlanSaysWhatTheGuestGets(t *testing.T) {
	for _, c := range []struct {
		qemu       Abilities
		args, want string
	}{
		{patched, "-vga none", "Direct3D, shown in QEMU's display"},
		{patched, "-M microvm,pcie=on", "Direct3D, shown in QEMU's display"},
		{patched, "-M microvm", "no Direct3D, since virtio-mmio has no shared memory; use the machine q35"},
		{patched, "-vga virtio", "remove -vga virtio, or switch the viewer's display"},
		{patched, "-device virtio-gpu-pci,id=x", "remove -device virtio-gpu-pci, or switch the viewer's display"},
		{older, "-device qxl-vga", "remove -device qxl-vga, or switch the viewer's display"},
		{stock, "-vga std", PatchCure},
	} {
		plan, err := NewPlan(strings.Fields("qemu "+c.args), c.qemu, Wish{Route: Auto})
		if got := strings.Join(plan.Notes, "\n"); err != nil || !strings.HasSuffix(got, c.want) {
			t.Errorf("%s: got %q, %v", c.args, got, err)
		}
	}
}

func TestProgram(t *testing.T) {
	for line, want := range map[string]int{
		"qemu-system-x86_64 -accel kvm":                    1,
		"/opt/qemu-11 -name kvm -m 1G":                     1,
		"./vm.sh -accel kvm -name kvm":                     1,
		"./vm.sh -D /tmp/qemu-system-x86_64.log":           1,
		"./vm.sh -drive file=/vms/kvm":                     1,
		"taskset -c 1 kvm -accel kvm":                      4,
		"sudo -g kvm nereid-qemu -S":                       4,
		"sudo -E qemu-system-x86_64 -S":                    3,
		"env A=/bin/qemu-system-arm /usr/libexec/qemu-kvm": 3,
	} {
		if got := Command(strings.Fields(line)).program(); len(got) != want {
			t.Errorf("%s: the program is %s", line, got)
		}
	}
}

func TestName(t *testing.T) {
	for line, want := range map[string]string{
		"qemu -S":               "",
		"qemu -name a,,b":       "a,b",
		"qemu -accel kvm -name": "",
		"taskset -c 1 qemu-system-x86_64 -name guest=win11,debug-threads=on": "win11",
	} {
		if got := Command(strings.Fields(line)).Name(); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func FuzzPlan(f *testing.F) {
	f.Add("-m 1G -mem-path / -mem-path")
	f.Add(`-M memory-backend=m -object {"id":"m","share":true} -object -device pc-dimm,memdev=m`)
	f.Fuzz(func(t *testing.T, args string) {
		plan, err := NewPlan(strings.Fields("qemu "+args), patched, Wish{Route: Auto, Socket: "s"})
		if err == nil && !strings.HasPrefix(plan.Command[len(plan.Command)-1], plan.Device+",") {
			t.Errorf("no device in %s", plan.Command)
		}
	})
}
