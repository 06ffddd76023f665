package integration

import (
	"bytes"
	"flag"
	"fmt"
	"image"
	"image/png"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/lab/scene/planet"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/qmp"
)

const scenesProgram = "./integration/guest/scenes"

var demoPicture = flag.String("demo-picture", "", "write QEMU's screendump of the demo to this PNG `file`")

// TestDirect3D is the main route: patched QEMU and wire version 2.
func TestDirect3D(t *testing.T) {
	t.Parallel()
	t.Log("building the programs and booting the guest")
	v := vm.Start(t, vm.Config{Programs: []string{scenesProgram}})
	world := planet.NewWorld(scene.DemoWidth, scene.DemoHeight)

	t.Run("killed renderer", func(t *testing.T) {
		spinning := v.Spawn(t, "scenes", "spin")
		spinning.Expect(t, "shown")
		if err := unix.Kill(liveRenderer(t, v), unix.SIGKILL); err != nil {
			t.Fatal(err)
		}
		if status := spinning.Wait(t); status != 1 || !strings.Contains(spinning.Output(), "marked the context fatal") {
			t.Errorf("the program ended with status %d, want 1 and a lost device:\n%s", status, spinning.Output())
		}
	})
	// This is also the next context after the killed one.
	t.Run("demo", func(t *testing.T) {
		picture := showDemo(t, v.Guest, v.Screendump, world, scene.DemoTimes...)
		if *demoPicture != "" {
			savePicture(t, *demoPicture, picture)
		}
	})
	t.Run("scenes", func(t *testing.T) {
		runScenes(t, v, "--notify-by-clock", slices.DeleteFunc(scene.Names(), func(name string) bool { return name == "demo" }))
	})
	t.Run("compositor", func(t *testing.T) {
		const frames = 1000
		compositor := v.Spawn(t, "scenes", fmt.Sprint("--frames=", frames), "--hold", "compositor")
		for frame := 100; frame <= frames; frame += 100 {
			compositor.Expect(t, fmt.Sprint("composed ", frame))
		}
		compositor.Expect(t, "holding the last frame")
		vm.Eventually(t, func() error {
			frame, err := scene.FrameNumber(v.Screendump(t))
			if err == nil && frame != frames {
				err = fmt.Errorf("QEMU shows frame %d, not %d", frame, frames)
			}
			return err
		})
		compositor.CloseInput(t)
		t.Log(compositor.Succeed(t))
	})
}

// TestDirect3DOnStockQEMU has no screen, so the demo is read back. It is also the boot that
// speaks wire version 1.
func TestDirect3DOnStockQEMU(t *testing.T) {
	t.Parallel()
	v := vm.Start(t, vm.Config{Route: vm.StockTest, Programs: []string{scenesProgram}, NereidArgs: []string{"--wire-version=1"}})
	runScenes(t, v, "--notify-by-clock=false", scene.Names())
	t.Log(v.Run(t, "scenes", "--frames=60", "compositor"))
}

func runScenes(t *testing.T, v *vm.VM, flag string, names []string) {
	t.Helper()
	output := v.Run(t, append([]string{"scenes", flag}, names...)...)
	t.Log(output)
	for _, name := range names {
		if !strings.Contains(output, "ok   "+name+" ") {
			t.Errorf("scene %s did not run", name)
		}
	}
}

// showDemo has the guest present the demo at each time, compares QEMU's screendump with the
// ray tracer, and returns the last.
func showDemo(t *testing.T, g *vm.Guest, screen func(testing.TB) *image.RGBA, world *planet.World, times ...float64) (picture *image.RGBA) {
	t.Helper()
	demo := g.Spawn(t, "scenes", "show")
	for _, seconds := range times {
		t.Logf("rendering the frame at %g s", seconds)
		demo.Send(t, fmt.Sprintln(seconds))
		demo.Expect(t, "shown")
		// The coarse check waits for the frame, and the fine one judges it.
		vm.Eventually(t, func() error { return world.Check(screen(t), seconds, 9) })
		picture = screen(t)
		if err := world.Check(picture, seconds, 2); err != nil {
			t.Error(err)
		}
	}
	demo.CloseInput(t)
	demo.Succeed(t)
	return picture
}

// liveRenderer returns the process id of the newest context's renderer.
func liveRenderer(t *testing.T, v *vm.VM) int {
	t.Helper()
	client, err := qmp.Dial(t.Context(), v.NereidQMP)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = client.Close() }()
	contexts, err := qmp.Call[[]qapi.Context](t.Context(), client, "query-contexts", qapi.Page{})
	var newest qapi.Context
	for _, c := range contexts {
		if c.PID > 0 && c.Created > newest.Created {
			newest = c
		}
	}
	if newest.PID == 0 {
		t.Fatalf("no context has a renderer: %+v, %v", contexts, err)
	}
	return newest.PID
}

func savePicture(t *testing.T, path string, picture image.Image) {
	t.Helper()
	var encoded bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.BestCompression}).Encode(&encoded, picture); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, encoded.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
}
