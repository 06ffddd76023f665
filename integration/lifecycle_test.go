package integration

import (
	"errors"
	"flag"
	"fmt"
	"image"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

var rebootCount = flag.Int("reboots", 20, "how often TestLifeCycle reboots its guest")

// A lifeCycle is a guest that is paused, rebooted and has its driver reloaded.
type lifeCycle struct {
	*vm.VM
	screen func(testing.TB) *image.RGBA
	began  belongings
	shown  uint8 // counts the frames that were looked at
}

// belongings is what the device holds that an earlier life could leave behind.
type belongings struct {
	testenv.Footprint
	Contexts, Resources, Fences int
	MemoryMiB, Mapped           uint64 // The bytes depend on how the guest's pages happen to lie.
}

// matches allows for the two further frames that an output makes when its viewer is slow.
// Each is a descriptor and a mapping.
func (b belongings) matches(other belongings) bool {
	frames := min(max(b.Mappings-other.Mappings, -2), 2)
	b.Descriptors, b.Mappings = b.Descriptors-frames, b.Mappings-frames
	return b == other
}

func startLifeCycle(t *testing.T, c vm.Config) *lifeCycle {
	c.Programs = append(c.Programs, "./integration/guest/pulse")
	c.NereidArgs = append(c.NereidArgs, "--hang-timeout=5m") // Renderers are stopped on purpose.
	v := vm.Start(t, c)
	return &lifeCycle{VM: v, screen: v.Screendump}
}

func (l *lifeCycle) stats(t *testing.T) qapi.Stats {
	return vm.Ask[qapi.Stats](t, l.NereidQMP, "query-stats", qapi.None{})
}

func (l *lifeCycle) belongings(t *testing.T) belongings {
	footprint, err := testenv.FootprintOf(l.Nereid.Pid)
	if err != nil {
		t.Fatal(err)
	}
	d := vm.Ask[qapi.Device](t, l.NereidQMP, "query-device", qapi.None{})
	return belongings{footprint, d.Contexts, d.Resources, l.stats(t).PendingFences, uint64(d.Memory) >> 20, uint64(d.Mapped)}
}

// begin notes what the device holds for a guest that shows only its console.
func (l *lifeCycle) begin(t *testing.T) {
	checkConsole(t, l.VM, l.screen, 1)
	since := time.Now()
	vm.Eventually(t, func() error {
		if now := l.belongings(t); now != l.began {
			l.began, since = now, time.Now()
		}
		if time.Since(since) < time.Second/2 {
			return fmt.Errorf("still changing: %+v", l.began)
		}
		return nil
	})
	t.Logf("the device began with %+v", l.began)
}

func (l *lifeCycle) wantNothingLeft(t *testing.T) {
	t.Helper()
	checkConsole(t, l.VM, l.screen, 2)
	vm.Eventually(t, func() error {
		if now := l.belongings(t); !now.matches(l.began) {
			return fmt.Errorf("the device holds %+v, but began with %+v", now, l.began)
		}
		return nil
	})
	if s := l.stats(t); s.ContextsCrashed+s.ContextsHung != 0 {
		t.Errorf("a renderer failed on the way: %+v", s)
	}
}

func order(t *testing.T, pulse *vm.Process, command, answer string) {
	t.Helper()
	pulse.Send(t, command+"\n")
	pulse.Expect(t, answer)
}

// showNext has pulse present a colour that was not on screen before, and waits to see it.
func (l *lifeCycle) showNext(t *testing.T, pulse *vm.Process) {
	t.Helper()
	l.shown++
	order(t, pulse, fmt.Sprint("show ", l.shown), "shown")
	want := spots{{0, 0}: opaqueColour(l.shown, 0xff, 0), {319, 199}: opaqueColour(l.shown, 0xff, 0)}
	vm.Eventually(t, func() error { return want.check(l.screen(t)) })
}

func (l *lifeCycle) waitForFences(t *testing.T, want int) {
	t.Helper()
	vm.Eventually(t, func() error {
		if n := l.stats(t).PendingFences; n != want {
			return fmt.Errorf("%d fences are pending, not %d", n, want)
		}
		return nil
	})
}

func (l *lifeCycle) stop(t *testing.T) {
	t.Helper()
	l.QMP(t, "stop", "")
	if !vm.Ask[qapi.Device](t, l.NereidQMP, "query-device", qapi.None{}).Paused {
		t.Error("the device does not know that the VM is stopped")
	}
}

// pauses stops the VM among frames in flight, and also with a fence that finishes meanwhile.
func (l *lifeCycle) pauses(t *testing.T, times int) {
	resets := l.stats(t).Resets
	pulse := l.Spawn(t, "pulse")
	for range times {
		order(t, pulse, "spin", "spinning")
		l.stop(t)
		l.QMP(t, "cont", "")
		l.showNext(t, pulse)
		l.pauseOverFence(t, pulse)
	}
	pulse.CloseInput(t)
	if fired := strings.Count(pulse.Succeed(t), "fired"); fired != times || l.stats(t).Resets != resets {
		t.Errorf("%d of %d fences fired, or a pause was taken for a reset", fired, times)
	}
	// Linux says so if a chain comes back twice.
	if log := l.Run(t, "dmesg"); strings.Contains(log, "is not a head") {
		t.Error(log)
	}
	l.wantNothingLeft(t)
}

func (l *lifeCycle) pauseOverFence(t *testing.T, pulse *vm.Process) {
	renderer := liveRenderer(t, l.VM)
	signal := func(s unix.Signal) {
		if err := unix.Kill(renderer, s); err != nil {
			t.Fatal(err)
		}
	}
	order(t, pulse, "arm", "armed")
	l.waitForFences(t, 1)
	signal(unix.SIGSTOP)
	order(t, pulse, "signal", "signalled")
	l.waitForFences(t, 1)
	l.stop(t)
	signal(unix.SIGCONT)
	l.waitForFences(t, 0)
	before := l.stats(t)
	l.QMP(t, "cont", "")
	pulse.Expect(t, "fired")
	if before.BytesSent == 0 {
		return // The test device has no viewer.
	}
	vm.Eventually(t, func() error {
		if now := l.stats(t); now.Frames != before.Frames || now.BytesSent-before.BytesSent < 320*200*4 {
			return fmt.Errorf("the picture was not sent again, unasked: %+v became %+v", before, now)
		}
		return nil
	})
}

// reboots resets the machine while it renders, and now and then while it is also stopped.
func (l *lifeCycle) reboots(t *testing.T, times int) {
	resets := l.stats(t).Resets
	for i := range times {
		pulse := l.Spawn(t, "pulse")
		l.showNext(t, pulse)
		order(t, pulse, "spin", "spinning")
		if i%4 == 1 {
			l.stop(t)
		}
		l.QMP(t, "system_reset", "")
		l.QMP(t, "cont", "")
		l.WaitBoot(t)
	}
	if got := l.stats(t).Resets - resets; got != uint64(times) {
		t.Errorf("the device counted %d resets in %d reboots", got, times)
	}
	l.wantNothingLeft(t)
}

func (l *lifeCycle) reloadDriver(t *testing.T) {
	resets := l.stats(t).Resets
	writeInGuest(t, l.VM, "/sys/class/vtconsole/vtcon1/bind", "0") // The console holds the driver.
	l.Run(t, "rmmod", "virtio_gpu")
	l.LoadModule(t, "virtio-gpu")
	if got := l.stats(t).Resets - resets; got != 1 {
		t.Errorf("the device counted %d resets", got)
	}
	l.wantNothingLeft(t)
}

func (l *lifeCycle) wantNoMigration(t *testing.T) {
	_, refusal := l.TryQMP(t, "migrate", fmt.Sprintf(`{"uri":"file:%s/saved"}`, l.Dir))
	answer := l.QMP(t, "human-monitor-command", `{"command-line":"savevm now"}`)
	if refusal == nil || !strings.Contains(refusal.Error(), "migratable") || !strings.Contains(string(answer), "migratable") {
		t.Errorf("migrate got %v, and savevm %s", refusal, answer)
	}
	checkConsole(t, l.VM, l.screen, 4)
}

// killQEMU ends QEMU without warning, and expects the device and all its processes to follow.
func (l *lifeCycle) killQEMU(t *testing.T) {
	children := testenv.Descendants(l.Nereid.Pid)
	if err := l.QEMU.Kill(); err != nil {
		t.Fatal(err)
	}
	l.Nereid.Succeed(t)
	for _, pid := range children {
		vm.Eventually(t, func() error {
			if f, err := testenv.FootprintOf(pid); err == nil && f.Descriptors > 0 {
				return fmt.Errorf("process %d has outlived the device", pid)
			}
			return nil
		})
	}
}

func (l *lifeCycle) killQEMUWhileRendering(t *testing.T) {
	order(t, l.Spawn(t, "pulse"), "spin", "spinning")
	l.killQEMU(t)
}

func TestLifeCycle(t *testing.T) {
	t.Parallel()
	l := startLifeCycle(t, vm.Config{Route: vm.PatchedVGA})
	l.begin(t)
	t.Run("pauses", func(t *testing.T) { l.pauses(t, 20) })
	t.Run("driver reload", l.reloadDriver)
	t.Run("reboots", func(t *testing.T) { l.reboots(t, *rebootCount) })
	t.Run("QEMU goes away", l.killQEMUWhileRendering)
}

func TestLifeCycleOfTheTestDevice(t *testing.T) {
	t.Parallel()
	l := startLifeCycle(t, vm.Config{
		Route: vm.StockTest, NoDevice: true, NereidArgs: []string{"--hostmem=1G"},
		QEMUArgs: []string{"-device", "pcie-root-port,id=gpu-port,pref64-reserve=8G"},
	})
	l.screen = func(tb testing.TB) *image.RGBA {
		path := filepath.Join(l.Dir, "device.png")
		vm.Ask[qapi.None](tb, l.NereidQMP, "screendump", qapi.Screendump{Filename: path})
		return vm.ReadPNG(tb, path)
	}
	l.QMP(t, "device_add", `{"driver":"vhost-user-test-device-pci","id":"gpu","bus":"gpu-port","chardev":"gpu",`+
		`"virtio-id":16,"num_vqs":2,"vq_size":256,"config_size":16}`)
	vm.Eventually(t, func() error {
		if l.stats(t).Frames == 0 {
			return errors.New("the guest has not taken up the hot-plugged device")
		}
		return nil
	})
	l.begin(t)
	t.Run("pauses", func(t *testing.T) { l.pauses(t, 2) })
	t.Run("driver reload", l.reloadDriver)
	t.Run("no migration", l.wantNoMigration)
	t.Run("reboots", func(t *testing.T) { l.reboots(t, 2) })
	t.Run("QEMU goes away", l.killQEMUWhileRendering)
}

// Stock QEMU's GPU device has no Direct3D, so the console does the drawing.
func TestLifeCycleOfStockQEMU(t *testing.T) {
	t.Parallel()
	l := startLifeCycle(t, vm.Config{Route: vm.StockPCI})
	l.begin(t)
	t.Run("pause", func(t *testing.T) {
		l.stop(t)
		l.QMP(t, "cont", "")
		l.wantNothingLeft(t)
	})
	t.Run("driver reload", l.reloadDriver)
	t.Run("no migration", l.wantNoMigration)
	t.Run("reboot", func(t *testing.T) {
		l.Reboot(t)
		l.wantNothingLeft(t)
	})
	t.Run("QEMU goes away", l.killQEMU)
}
