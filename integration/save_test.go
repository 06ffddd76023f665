package integration

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/lab/scene/planet"
	"github.com/nereid-gpu/nereid/internal/qapi"
)

// A runningDemo is a demo that stays open while its VM is saved.
type runningDemo struct {
	*vm.Process
	screen func(testing.TB) *image.RGBA
	world  *planet.World
	// frames were drawn before any save, and match the ray tracer's.
	frames map[float64]*image.RGBA
}

func startDemo(t *testing.T, g *vm.Guest, screen func(testing.TB) *image.RGBA) *runningDemo {
	t.Helper()
	d := &runningDemo{g.Spawn(t, "scenes", "show"), screen, planet.NewWorld(scene.DemoWidth, scene.DemoHeight), map[float64]*image.RGBA{}}
	for _, seconds := range []float64{1, 2} {
		order(t, d.Process, fmt.Sprint(seconds), "shown")
		vm.Eventually(t, func() error {
			d.frames[seconds] = screen(t)
			return d.world.Check(d.frames[seconds], seconds, 9)
		})
	}
	return d
}

func (d *runningDemo) expect(t *testing.T, seconds float64) {
	t.Helper()
	vm.Eventually(t, func() error {
		if !bytes.Equal(d.screen(t).Pix, d.frames[seconds].Pix) {
			return fmt.Errorf("the screen differs from the first frame at %g s", seconds)
		}
		return nil
	})
}

// drawsOn has the demo draw both frames again. Like startDemo, it leaves the second on the screen.
func (d *runningDemo) drawsOn(t *testing.T) {
	t.Helper()
	for _, seconds := range []float64{1, 2} {
		order(t, d.Process, fmt.Sprint(seconds), "shown")
		d.expect(t, seconds)
	}
}

func hmp(t *testing.T, v *vm.VM, line string) {
	t.Helper()
	if answer := v.QMP(t, "human-monitor-command", fmt.Sprintf(`{"command-line":%q}`, line)); string(answer) != `""` {
		t.Fatalf("%s: %s", line, answer)
	}
}

// addSnapshotDisk gives QEMU the qcow2 image that savevm needs.
func addSnapshotDisk(t *testing.T, v *vm.VM) {
	t.Helper()
	path := filepath.Join(v.Dir, "snapshots.qcow2")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	v.QMP(t, "blockdev-add", fmt.Sprintf(`{"driver":"file","node-name":"file","filename":%q}`, path))
	v.QMP(t, "blockdev-create", `{"job-id":"create","options":{"driver":"qcow2","file":"file","size":1048576}}`)
	vm.Eventually(t, func() error {
		_, err := v.TryQMP(t, "job-dismiss", `{"id":"create"}`)
		return err
	})
	v.QMP(t, "blockdev-add", `{"driver":"qcow2","node-name":"snapshots","file":"file"}`)
}

func TestSavingAVM(t *testing.T) {
	t.Parallel()
	v := vm.Start(t, vm.Config{Route: vm.PatchedVGA, MemoryMiB: 256, Programs: []string{scenesProgram, "./integration/guest/pulse"}})
	path := filepath.Join(v.Dir, "saved")

	t.Log("the console")
	checkConsole(t, v, v.Screendump, 1)
	v.Save(t, path)
	v.Restore(t, path)
	v.QMP(t, "cont", "")
	checkConsole(t, v, v.Screendump, 2)

	t.Log("a fence in flight, and frames in flight")
	pulse := v.Spawn(t, "pulse")
	order(t, pulse, "arm", "armed")
	order(t, pulse, "spin", "spinning")
	v.Save(t, path)
	v.Restore(t, path)
	v.QMP(t, "cont", "")
	(&lifeCycle{VM: v, screen: v.Screendump}).showNext(t, pulse)
	if strings.Contains(pulse.Output(), "fired") {
		t.Error("the fence was answered before its signal")
	}
	order(t, pulse, "signal", "fired")
	pulse.CloseInput(t)
	pulse.Succeed(t)

	t.Log("the demo, twice")
	demo := startDemo(t, v.Guest, v.Screendump)
	for range 2 {
		v.Save(t, path)
		v.Restore(t, path)
		demo.expect(t, 2)
		v.QMP(t, "cont", "")
		demo.drawsOn(t)
	}

	t.Log("a save that is not used, a cancelled one, and a full disk")
	v.Save(t, path)
	v.QMP(t, "cont", "")
	demo.drawsOn(t)
	failToSave(t, v)
	demo.drawsOn(t)

	t.Log("savevm and loadvm")
	addSnapshotDisk(t, v)
	hmp(t, v, "savevm second")
	order(t, demo.Process, "1", "shown")
	demo.expect(t, 1)
	hmp(t, v, "loadvm second")
	demo.expect(t, 2)
	demo.drawsOn(t)
	if log := v.Run(t, "dmesg"); strings.Contains(log, "is not a head") || strings.Contains(log, "*ERROR*") {
		t.Error(log)
	}

	t.Log("other settings")
	if said := v.FailToRestore(t, path, "--wire-version=1"); !strings.Contains(said, "wire") {
		t.Errorf("the refusal does not name the setting:\n%s", said)
	}
}

// failToSave has two saves fail after the device has been asked for its state.
func failToSave(t *testing.T, v *vm.VM) {
	t.Helper()
	capability := func(on bool) {
		v.QMP(t, "migrate-set-capabilities", fmt.Sprintf(`{"capabilities":[{"capability":"pause-before-switchover","state":%t}]}`, on))
	}
	capability(true)
	v.Migrate(t, filepath.Join(v.Dir, "cancelled"))
	vm.Eventually(t, func() error {
		if !bytes.Contains(v.QMP(t, "query-migrate", ""), []byte("pre-switchover")) {
			return errors.New("the VM has not been stopped")
		}
		return nil
	})
	v.QMP(t, "migrate_cancel", "")
	if v.AwaitMigration(t) == nil {
		t.Error("the cancelled save succeeded")
	}
	capability(false)

	// The device's state comes after all of RAM. This disk is full where that begins.
	v.QMP(t, "migrate", `{"uri":"exec:grep -q -a NEREIDST"}`)
	if v.AwaitMigration(t) == nil {
		t.Error("the save to a full disk succeeded")
	}
}

func TestSavingUnderRun(t *testing.T) {
	t.Parallel()
	v := newOperator(t).run(t, vm.PatchedPCI)
	demo, path := startDemo(t, v.Guest, v.Screendump), filepath.Join(v.Dir, "saved")
	v.Save(t, path)
	v.Restore(t, path)
	demo.expect(t, 2)
	v.QMP(t, "cont", "")
	demo.drawsOn(t)
}

func TestAProgramThatCannotBeSavedIsNamed(t *testing.T) {
	t.Parallel()
	v := vm.Start(t, vm.Config{MemoryMiB: 256, NereidArgs: []string{"--virgl"}, Programs: []string{"./integration/guest/painter"}})
	path, painter := filepath.Join(v.Dir, "saved"), v.Spawn(t, "painter")
	order(t, painter, "", "drawn")
	v.Migrate(t, path)
	if v.AwaitMigration(t) == nil {
		t.Fatal("an OpenGL program was dropped")
	}
	device := vm.Ask[qapi.Device](t, v.NereidQMP, "query-device", qapi.None{})
	for _, said := range []string{device.SaveError, fmt.Sprint(device.SaveBlockers), v.Nereid.Output()} {
		if !strings.Contains(said, "painter") {
			t.Errorf("%q does not name the program", said)
		}
	}
	order(t, painter, "", "drawn")

	vm.Ask[qapi.None](t, v.NereidQMP, "set-lossy-save", qapi.Switch{Enable: new(true)})
	v.Save(t, path)
	v.Restore(t, path)
	v.QMP(t, "cont", "")
	painter.CloseInput(t)
	painter.Succeed(t)
	checkConsole(t, v, v.Screendump, 1)
}
