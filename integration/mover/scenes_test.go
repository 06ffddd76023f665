package mover_test

import (
	"bytes"
	"flag"
	"fmt"
	"image"
	"math/rand/v2"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/integration/mover"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
)

var (
	seed   = flag.Uint64("seed", 1, "picks the moments of the saves")
	all    = flag.Bool("all", false, "run every scene, and not one in six")
	moves  = flag.Int("moves", 2, "how often each scene is saved and restored, at least")
	nereid = flag.String("nereid", "", "run this `command` on the host's GPU, and not one that is built for the rig")
)

func start(t testing.TB, flags ...string) *frontend.Machine {
	t.Helper()
	if testing.Short() {
		t.Skip("starts renderers again and again")
	}
	if command := append(strings.Fields(*nereid), flags...); *nereid != "" {
		return frontendtest.StartCommand(t, exec.Command(command[0], command[1:]...), frontend.Options{})
	}
	testenv.Program(t, "nereid-d3d11")
	return frontendtest.Start(t, frontend.Options{}, flags...)
}

// whileMoving repeats run until it has been moved often enough. The first run is left alone, and
// gives the time within which the moments are picked.
func whileMoving(t *testing.T, m *frontend.Machine, run func() error) {
	t.Helper()
	began := time.Now()
	if err := run(); err != nil {
		t.Fatal(err)
	}
	took := time.Since(began)
	var moved atomic.Int64
	defer mover.Start(m.Conn, *seed, took/2, 4*took, func(err error) {
		if moved.Add(1); err != nil {
			t.Error(err)
		}
	})()
	for moved.Load() < int64(*moves) && !t.Failed() {
		if err := run(); err != nil {
			t.Fatalf("after %d moves: %v", moved.Load(), err)
		}
	}
}

func TestEverySceneSurvivesSavesInsideIt(t *testing.T) {
	for i, name := range scene.Names() {
		// The seed gives each scene one of the three ways to drive the wire.
		way := (uint64(i) + *seed) % 3
		t.Run(name, func(t *testing.T) {
			if !*all && i%6 != 1 {
				t.Skip("'make test-saving' runs it")
			}
			m := start(t, fmt.Sprint("--wire-version=", 2-way/2))
			err := scene.WithDevice(m, client.Options{Options: link.Options{MultiRing: way > 0}}, func(device *client.Device) error {
				whileMoving(t, m, func() error { return scene.Run(device, name) })
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestTheCompositorSurvivesSavesInsideIt(t *testing.T) {
	const frames = 30
	m := start(t)
	whileMoving(t, m, func() error {
		return scene.RunCompositor(m, client.Options{}, frames, nil, func(shown uint32) error {
			if shown != frames {
				return nil
			}
			_, err := m.Screen.WaitFrame(t.Context(), 0, func(picture *image.RGBA) error {
				if frame, err := scene.FrameNumber(picture); err != nil || frame != frames {
					return fmt.Errorf("the screen shows frame %d: %w", frame, err)
				}
				return nil
			})
			return err
		})
	})
}

// A large upload takes several commands and a blob of its own, so many moments lie inside it.
func TestUploadsSurviveSavesInsideThem(t *testing.T) {
	const width, height = 1280, 720
	desc := d3d.D3D11_TEXTURE2D_DESC{
		Width: width, Height: height, MipLevels: 1, ArraySize: 1, Format: d3d.DXGI_FORMAT_R8G8B8A8_UNORM,
		SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: 1}, Usage: d3d.D3D11_USAGE_IMMUTABLE, BindFlags: d3d.D3D11_BIND_SHADER_RESOURCE,
	}
	pixels, random := make([]byte, 4*width*height), rand.NewChaCha8([32]byte{})
	m := start(t, fmt.Sprint("--wire-version=", 1+*seed%2))
	err := scene.WithDevice(m, client.Options{Options: link.Options{MultiRing: true}}, func(device *client.Device) error {
		whileMoving(t, m, func() error {
			_, _ = random.Read(pixels[:4*width]) // it cannot fail
			for filled := 4 * width; filled < len(pixels); filled *= 2 {
				copy(pixels[filled:], pixels[:filled])
			}
			texture, err := device.NewTexture2D(&desc, client.Data{Bytes: pixels})
			if err != nil {
				return err
			}
			defer device.Client.Release(texture)
			got, err := scene.ReadBack(device, texture)
			var wrong []int
			for y := 0; y < height && err == nil; y++ {
				if !bytes.Equal(got[0][4*width*y:][:4*width], pixels[:4*width]) {
					wrong = append(wrong, y)
				}
			}
			if wrong != nil {
				return fmt.Errorf("%d rows from %d on differ; the first starts with %x", len(wrong), wrong[0], got[0][4*width*wrong[0]:][:16])
			}
			return err
		})
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}
