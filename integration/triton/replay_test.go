package triton_test

import (
	"context"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/integration/triton"
	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/frontend"
	"github.com/nereid-gpu/nereid/internal/frontend/frontendtest"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/qmp"
)

// A loaded machine must not look like a stuck copier.
const patientCopies = "--copy-timeout=60s"

func TestThroughTheFrontEnd(t *testing.T) {
	testenv.Program(t, "nereid-d3d11")
	testenv.Program(t, "nereid-virgl")
	for name, flag := range map[string]string{"own copier": "--wire-version=2", "older driver": "--wire-version=1", "virgl": "--virgl"} {
		t.Run(name, func(t *testing.T) { replay(t, flag) })
	}
}

func replay(t *testing.T, flag string) {
	m := frontendtest.Start(t, frontend.Options{DriverOptions: frontend.DriverOptions{Windows: true}}, patientCopies, flag)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	looks := 0
	err := triton.Replay(ctx, m.Driver, func(step triton.Step) error {
		looks++
		_, err := m.Screen.WaitFrame(ctx, 0, step.Picture.Check)
		return err
	})
	if err != nil || looks != len(triton.Steps()) {
		t.Fatalf("after %d steps: %v", looks, err)
	}
	wantNothingLeft(t, m.QMP)
}

func TestInAGuest(t *testing.T) {
	v := vm.Start(t, vm.Config{
		Route: vm.PatchedVGA, NoDriver: true, Programs: []string{"./integration/guest/triton"}, NereidArgs: []string{patientCopies},
	})
	v.LoadModule(t, "uio_pci_generic")
	driver := v.Spawn(t, "triton")
	for _, step := range triton.Steps() {
		driver.Expect(t, "look at "+step.Name)
		vm.Eventually(t, func() error { return step.Picture.Check(v.Screendump(t)) })
		driver.Send(t, "\n")
	}
	driver.Succeed(t)
	wantNothingLeft(t, v.NereidQMP)
}

func wantNothingLeft(t *testing.T, socket string) {
	t.Helper()
	client, err := qmp.Dial(t.Context(), socket)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = client.Close() }()
	device, err := qmp.Call[qapi.Device](t.Context(), client, "query-device", qapi.None{})
	if err != nil || device.Contexts+device.Resources != 0 || device.Memory+device.Mapped != 0 {
		t.Errorf("left on the device: %+v, %v", device, err)
	}
	stats, err := qmp.Call[qapi.Stats](t.Context(), client, "query-stats", qapi.None{})
	if err != nil || stats.Errors+stats.ContextsCrashed+stats.ContextsHung != 0 {
		t.Errorf("something failed on the way: %+v, %v", stats, err)
	}
}
