package triton_test

import (
	"context"
	"image"
	"path/filepath"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/integration/triton"
	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/integration/vnc"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
)

// A loaded machine must not look like a stuck copier.
const patientCopies = "--copy-timeout=60s"

func TestThroughTheFrontEnd(t *testing.T) {
	testenv.Program(t, "nereid-d3d11")
	testenv.Program(t, "nereid-virgl")
	for name, flag := range map[string]string{"own copier": "--wire-version=2", "older driver": "--wire-version=1", "virgl": "--virgl"} {
		t.Run(name, func(t *testing.T) { replay(t, flag, triton.Replay, triton.Steps()) })
	}
	t.Run("Direct3D 12", func(t *testing.T) { replay(t, "--wire-version=2", triton.Replay12, triton.Steps12()) })
}

func replay(t *testing.T, flag string, play func(context.Context, *frontend.Driver, func(triton.Step) error) error, steps []triton.Step) {
	m := frontendtest.Start(t, frontend.Options{DriverOptions: frontend.DriverOptions{Windows: true}}, patientCopies, flag)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	looks := 0
	err := play(ctx, m.Driver, func(step triton.Step) error {
		looks++
		_, err := m.Screen.WaitFrame(ctx, 0, step.Picture.Check)
		return err
	})
	if err != nil || looks != len(steps) {
		t.Fatalf("after %d steps: %v", looks, err)
	}
	wantNothingLeft(t, m.QMP)
}

func TestInAGuest(t *testing.T) {
	socket := filepath.Join(testenv.TempDir(t), "vnc")
	v := vm.Start(t, vm.Config{
		Route: vm.PatchedVGA, NoDriver: true, Programs: []string{"./integration/guest/triton"}, NereidArgs: []string{patientCopies},
		QEMUArgs: []string{"-vnc", "unix:" + socket},
	})
	v.LoadModule(t, "uio_pci_generic")
	driver := v.Spawn(t, "triton")
	for _, step := range append(triton.Steps(), triton.Steps12()...) {
		driver.Expect(t, "look at "+step.Name)
		vm.Eventually(t, func() error { return step.Picture.Check(v.Screendump(t)) })
		driver.Send(t, "\n")
	}
	driver.Expect(t, "resize the viewer")
	wantNothingLeft(t, v.NereidQMP) // before a reset could hide it

	viewer, err := vnc.Dial(socket)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = viewer.Close() }()
	if err := viewer.Resize(image.Pt(1600, 900)); err != nil {
		t.Fatal(err)
	}
	driver.Expect(t, "the monitor is 1600x900")
	driver.Succeed(t)
}

func wantNothingLeft(t *testing.T, socket string) {
	t.Helper()
	if d := vm.Ask[qapi.Device](t, socket, "query-device", qapi.None{}); d.Contexts+d.Resources != 0 || d.Memory+d.Mapped != 0 {
		t.Errorf("left on the device: %+v", d)
	}
	if s := vm.Ask[qapi.Stats](t, socket, "query-stats", qapi.None{}); s.Errors+s.ContextsCrashed+s.ContextsHung != 0 {
		t.Errorf("something failed on the way: %+v", s)
	}
}
