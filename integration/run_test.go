package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// pausedVM is a QEMU that never runs its guest, and has its monitor on standard input and output.
type pausedVM struct {
	*vm.HostProcess
	monitor io.Writer
	asked   int
}

// paused are the options that a pausedVM needs.
var paused = []string{"-S", "-display", "none", "-qmp", "stdio"}

// startPaused returns once QEMU answers, which is after it has set up its devices and signal handlers.
func startPaused(t *testing.T, cmd *exec.Cmd) *pausedVM {
	t.Helper()
	monitor, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	p := &pausedVM{HostProcess: vm.StartOnHost(t, "QEMU", cmd), monitor: monitor}
	p.ask(t, "qmp_capabilities", "{}")
	return p
}

// ask returns the result of a QMP command.
func (p *pausedVM) ask(t *testing.T, command, arguments string) []byte {
	t.Helper()
	p.asked++
	id := fmt.Sprintf(`"id": "call%d"`, p.asked)
	if _, err := fmt.Fprintf(p.monitor, `{"execute":%q,"arguments":%s,%s}`, command, arguments, id); err != nil {
		t.Fatal(err)
	}
	p.Expect(t, id)
	result := regexp.MustCompile(`\{"return": (.*), ` + id).FindStringSubmatch(p.Output())
	if result == nil {
		t.Fatalf("%s failed", command)
	}
	return []byte(result[1])
}

// cards returns the vendor and device ids on the root bus, by address.
func (p *pausedVM) cards(t *testing.T) map[string]string {
	t.Helper()
	var buses []struct {
		Devices []struct {
			Slot, Function int
			ID             struct{ Vendor, Device int }
		}
	}
	if err := json.Unmarshal(p.ask(t, "query-pci", "{}"), &buses); err != nil {
		t.Fatal(err)
	}
	cards := map[string]string{}
	for _, d := range buses[0].Devices {
		cards[fmt.Sprintf("%02x.%d", d.Slot, d.Function)] = fmt.Sprintf("%04x:%04x", d.ID.Vendor, d.ID.Device)
	}
	return cards
}

// networkCards returns the model and MAC address of each network card.
func (p *pausedVM) networkCards(t *testing.T) []string {
	t.Helper()
	info := p.ask(t, "human-monitor-command", `{"command-line":"info network"}`)
	found := regexp.MustCompile(`model=[\w-]+,macaddr=[\w:]+`).FindAllString(string(info), -1)
	slices.Sort(found)
	return found
}

const virtioGPU = "1af4:1050"

// runPaused returns "nereid run" for a paused QEMU, whose device starts no renderer.
func (o operator) runPaused(t *testing.T, flags []string, qemu ...string) *exec.Cmd {
	return o.command(t, slices.Concat([]string{"run", "--d3d11=off"}, flags, []string{"--"}, qemu, paused, []string{"-name", o.name})...)
}

func (o operator) devicePID(t *testing.T) int {
	t.Helper()
	var info qapi.Device
	if err := json.Unmarshal([]byte(o.ctl(t, "--json", "device")), &info); err != nil || info.PID == 0 {
		t.Fatal(info, err)
	}
	return info.PID
}

// script writes a shell script into the operator's folder.
func (o operator) script(t *testing.T, name, text string) string {
	t.Helper()
	return o.write(t, name, "#!/bin/sh\n"+text+"\n")
}

// Debian's QEMU is the judge here, since it has every machine type and card.
func TestRunMovesNoOtherDevice(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts QEMU many times")
	}
	const (
		ownCards = " -netdev hubport,id=w,hubid=0 -device virtio-net-pci,netdev=w -device virtio-scsi-pci"
		disk     = " -drive if=virtio,file=null-co://,format=raw"
	)
	for _, c := range []struct{ name, flag, args, gpuAt string }{
		{"q35 with cards of its own", "", "-M q35" + ownCards, "01.0"},
		{"q35 with the default network card", "", "-M q35" + disk, "01.0"},
		{"pc with every card that it makes itself", "", "-M pc -vga cirrus -audio none,model=hda -net nic,model=rtl8139 -net user " +
			"-nic user,model=virtio,mac=52:54:00:00:00:07 -nic user" + ownCards, "02.0"},
		{"a video device between others", "", "-M q35 -nodefaults -device AC97 -device virtio-vga -device ES1370 -audio none", "02.0"},
		{"no video device", "", `-M q35 -nodefaults -device {"driver":"virtio-rng-pci"}` + disk, "03.0"},
		{"the video device is kept", "--video=keep", "-M pc" + disk, "05.0"},
		{"the test device", "--route=test", "-M q35" + disk, "04.0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			qemu := append([]string{vm.StockPCI.QEMU(t)}, strings.Fields(c.args)...)
			plain := startPaused(t, testenv.Command(t, qemu[0], slices.Concat(qemu[1:], paused)...))
			with := startPaused(t, newOperator(t).runPaused(t, strings.Fields(c.flag), qemu...))
			want := plain.cards(t)
			want[c.gpuAt] = virtioGPU
			if diff := cmp.Diff(want, with.cards(t)) + cmp.Diff(plain.networkCards(t), with.networkCards(t)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestRunNeverEndsTheVMUnasked(t *testing.T) {
	o := newOperator(t)
	qemu := []string{vm.PatchedPCI.QEMU(t), "-M", "q35", "-nodefaults"}
	t.Run("QEMU fails", func(t *testing.T) {
		p := vm.StartOnHost(t, "nereid run", o.runPaused(t, nil, append(qemu, "-no-such-option")...))
		if p.Wait(t) != 1 || !strings.Contains(p.Output(), "invalid option") {
			t.Error("QEMU's failure was not passed on")
		}
	})
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			p := startPaused(t, o.runPaused(t, nil, qemu...))
			if err := p.Signal(signal); err != nil {
				t.Fatal(err)
			}
			expectMatch(t, p.Succeed(t), "terminating on signal 15")
			o.expectNoSockets(t)
		})
	}
	t.Run("the device is killed", func(t *testing.T) {
		p := startPaused(t, o.runPaused(t, nil, qemu...))
		if err := syscall.Kill(o.devicePID(t), syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		p.Expect(t, "the device has ended (signal: killed), and the guest runs on")
		p.ask(t, "quit", "{}")
		p.Succeed(t)
	})
}

func TestDryRunStartsNoVM(t *testing.T) {
	o := newOperator(t)
	binary, mark := vm.PatchedPCI.QEMU(t), o.dir+"/started"
	for name, c := range map[string]struct {
		command []string
		want    string
	}{
		"QEMU":                  {[]string{binary, "-M", "q35"}, `-device vhost-user-vga,.* -object memory-backend-memfd,`},
		"a start script":        {[]string{o.script(t, "start-vm", "touch "+mark)}, `gets a stand-in`},
		"a wrapper":             {[]string{o.script(t, "wrapper", `touch `+mark+` "$@"`), "-m", "1G"}, `does not start it(?s).*size=1G`},
		"a script with a name":  {[]string{o.script(t, "qemu-kvm", "touch "+mark)}, `does not start it`},
		"a script before QEMU ": {[]string{o.dir + "/start-vm", binary}, `start-vm \S+ -vga none`},
	} {
		expectMatch(t, o.start(t, append([]string{"run", "--dry-run", "--"}, c.command...)...).Succeed(t), c.want)
		if os.Remove(mark) == nil {
			t.Errorf("%s was started", name)
		}
	}
}

// A start script takes no options, finds QEMU on PATH, and relies on its process id, name and descriptors.
func TestStandInBecomesQEMU(t *testing.T) {
	o := newOperator(t)
	script := o.script(t, "start-vm", fmt.Sprintf(`cd %s; qemu-system-x86_64 --version >version; exec 7>inherited
		exec qemu-system-x86_64 -nodefaults -machine type=q35,graphics=off -m 64M -name %s,process=office -vga virtio -pidfile pid %s`,
		o.dir, o.name, strings.Join(paused, " ")))
	p := startPaused(t, o.command(t, "run", "--d3d11=off", "--qemu="+vm.PatchedPCI.QEMU(t), "--", script))
	if cards := p.cards(t); cards["01.0"] != virtioGPU || cards["02.0"] != "" {
		t.Errorf("the cards are %v", cards)
	}
	for file, pattern := range map[string]string{
		o.dir + "/version":                     `^QEMU emulator version 11`,
		o.dir + "/pid":                         fmt.Sprintf(`^%d\n`, p.Pid),
		fmt.Sprintf("/proc/%d/cmdline", p.Pid): `^[^\0]*qemu-system-x86_64\0.*vhost-user-vga`,
	} {
		text, _ := os.ReadFile(file) // A missing file does not match.
		expectMatch(t, string(text), pattern)
	}
	holds := func(pid int) bool {
		target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/7", pid))
		return target == o.dir+"/inherited"
	}
	if device := o.devicePID(t); !holds(p.Pid) || holds(device) {
		t.Errorf("QEMU has the inherited descriptor: %v; the device has it: %v", holds(p.Pid), holds(device))
	}
	p.ask(t, "quit", "{}")
	p.Succeed(t)
	o.awaitNoDevice(t)

	t.Run("the device ends if QEMU fails before it connects", func(t *testing.T) {
		p := o.start(t, "stand-in", "--d3d11=off", "--qemu="+vm.PatchedPCI.QEMU(t), "--", "-M", "q35", "-name", o.name, "-no-such-option")
		if p.Wait(t) != 1 {
			t.Error("QEMU's status was lost")
		}
		o.awaitNoDevice(t)
	})
}

func (o operator) awaitNoDevice(t *testing.T) {
	t.Helper()
	testenv.Eventually(t, "the device to end", func() bool {
		left, _ := filepath.Glob(o.dir + "/nereid/*.qmp")
		return left == nil
	})
}

// Proxmox and Incus describe the VM in files, give it NUMA nodes, and read QEMU's output to its end while it goes into the background.
func TestDaemonizedVMFromConfigFiles(t *testing.T) {
	o := newOperator(t)
	qemu := vm.StockPCI.QEMU(t)
	config := o.write(t, "qemu.conf", `[machine]
type = "q35"
[memory]
size = "128M"
[object "node0"]
qom-type = "memory-backend-ram"
size = "128M"
[numa]
type = "node"
memdev = "node0"
[device "port5"]
driver = "pcie-root-port"
addr = "1.0"
[device "qemu_gpu"]
driver = "virtio-vga"
bus = "port5"
`)
	options := []string{"-S", "-accel", "tcg", "-name", o.name, "-nodefaults", "-display", "none", "-readconfig", config, "-daemonize", "-pidfile", o.dir + "/pid"}
	standIn := []string{"stand-in", "--d3d11=off", "--qemu=" + qemu, "--as=/usr/bin/kvm", "--only-configured", "--"}
	start := func(t *testing.T, args ...string) (cmdline string) {
		if out, err := o.command(t, append(args, options...)...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		text, _ := os.ReadFile(o.dir + "/pid") // Atoi reports its absence.
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			_ = syscall.Kill(pid, syscall.SIGTERM) // The waits below fail if this does.
			testenv.Eventually(t, "QEMU to end", func() bool { _, err := os.Stat(o.dir + "/pid"); return err != nil })
			o.awaitNoDevice(t)
		})
		text, _ = os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // The callers match it.
		return strings.ReplaceAll(string(text), "\x00", " ")
	}
	t.Run("run", func(t *testing.T) {
		start(t, "run", "--d3d11=off", "--", qemu)
		o.devicePID(t)
	})
	t.Run("a VM with no file of its own is left alone", func(t *testing.T) {
		if got, want := start(t, standIn...), "/usr/bin/kvm "+strings.Join(options, " ")+" "; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	})
	t.Run("stand-in", func(t *testing.T) {
		o.write(t, "nereid/vm/"+o.name+".conf", "")
		expectMatch(t, start(t, standIn...), `^/usr/bin/kvm -S .*nereid-socket,fd=`)
		o.devicePID(t)
	})
}
