package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/nereid-gpu/nereid/integration/vm"
)

// mapsRAM reports whether the device has mapped a memory backend of that size,
// which it does when the guest first gives it an address there.
func mapsRAM(t *testing.T, v *vm.VM, size uintptr) bool {
	t.Helper()
	proc, err := procfs.NewProc(v.Nereid.Pid)
	if err != nil {
		t.Fatal(err)
	}
	maps, err := proc.ProcMaps()
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range maps {
		if strings.Contains(m.Pathname, "memory-backend-memfd") && m.EndAddr-m.StartAddr == size {
			return true
		}
	}
	return false
}

// TestDIMMsAndSuspend lays memory out as Proxmox does for hot-plug: a small base, and the rest as DIMMs.
func TestDIMMsAndSuspend(t *testing.T) {
	if testing.Short() {
		t.Skip("it boots a guest")
	}
	t.Parallel()
	const dimms, dimmSize, addedSize = 14, 128 << 20, 256 << 20
	args := []string{
		"-m", "size=512M,slots=255,maxmem=16G", "-global", "ICH9-LPC.disable_s3=0",
		"-global", "virtio-serial-pci.x-pcie-pm-no-soft-reset=on", // so that the agent's port stays open
	}
	for i := range dimms {
		args = append(args,
			"-object", fmt.Sprintf("memory-backend-memfd,id=m%d,size=%d,share=on", i, dimmSize), "-device", fmt.Sprintf("pc-dimm,memdev=m%d", i))
	}
	v := vm.Start(t, vm.Config{
		Route: vm.PatchedVGA, Programs: []string{scenesProgram, "./integration/guest/flips"}, KernelArgs: "memhp_default_state=online_kernel", QEMUArgs: args,
	})

	t.Run("14 DIMMs", func(t *testing.T) {
		runScenes(t, v, "--notify-by-clock", []string{"blending"})
		checkConsole(t, v, v.Screendump, 1)
		if !mapsRAM(t, v, dimmSize) {
			t.Error("the guest gave the device no memory of a DIMM")
		}
	})

	t.Run("suspend", func(t *testing.T) {
		// Under emulation this kernel faults in its own wake-up code, with a stock QEMU too. So it
		// suspends and resumes its devices, and leaves the processor on.
		writeInGuest(t, v, "/sys/power/pm_test", "platform")
		writeInGuest(t, v, "/sys/power/state", "mem")
		if log := v.Run(t, "dmesg"); !strings.Contains(log, "Waking up from system sleep state S3") {
			t.Fatalf("the guest has not suspended:\n%s", log)
		}
		checkConsole(t, v, v.Screendump, 2)
		runScenes(t, v, "--notify-by-clock", []string{"blending"})
	})

	t.Run("a DIMM added live", func(t *testing.T) {
		// A program's pages come from movable memory first, and flips gives the device its own pages.
		writeInGuest(t, v, "/sys/devices/system/memory/auto_online_blocks", "online_movable")
		v.QMP(t, "object-add", fmt.Sprintf(`{"qom-type":"memory-backend-memfd","id":"added","size":%d,"share":true}`, addedSize))
		v.QMP(t, "device_add", `{"driver":"pc-dimm","memdev":"added"}`)
		vm.Eventually(t, func() error {
			if !strings.Contains(v.Run(t, "cat", "/proc/buddyinfo"), "Movable") {
				return errors.New("the guest has not taken the memory")
			}
			return nil
		})
		v.LoadModule(t, "uio_pci_generic")
		v.Spawn(t, "flips", "solid").Expect(t, "ready")
		vm.Eventually(t, func() error { return spots{{1919, 1079}: opaqueColour(0xff, 0, 0)}.check(v.Screendump(t)) })
		if !mapsRAM(t, v, addedSize) {
			t.Error("the guest gave the device no memory of the new DIMM")
		}
	})

	if out := v.Nereid.Output(); strings.Contains(out, "ERROR") {
		t.Errorf("nereid logged:\n%s", out)
	}
}
