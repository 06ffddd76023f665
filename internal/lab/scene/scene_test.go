package scene_test

import (
	"fmt"
	"image"
	"slices"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
)

func start(t *testing.T, wireVersion int) *frontend.Machine {
	t.Helper()
	testenv.Program(t, "nereid-d3d11")
	return frontendtest.Start(t, frontend.Options{}, fmt.Sprint("--wire-version=", wireVersion))
}

// The guests run the scenes on one ring, with asynchronous creation. These are the other ways.
func TestScenes(t *testing.T) {
	for _, c := range []struct {
		name        string
		wireVersion int
		options     client.Options
	}{
		{"version 2 synchronous", 2, client.Options{SyncCreation: true}},
		{"version 2 multi-ring", 2, client.Options{Options: link.Options{MultiRing: true}}},
		{"version 1 multi-ring", 1, client.Options{Options: link.Options{MultiRing: true}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			err := scene.WithDevice(start(t, c.wireVersion), c.options, func(device *client.Device) error {
				for _, name := range scene.Names() {
					t.Run(name, func(t *testing.T) {
						if err := scene.Run(device, name); err != nil {
							t.Error(err)
						}
					})
				}
				if err := scene.Run(device, "teapot"); err == nil || !strings.Contains(err.Error(), "instancing") {
					t.Errorf("an unknown scene gave %v, want the list of scenes", err)
				}
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
}

// The check must tell one moment from another, or a frozen picture would pass.
func TestDemoReachesTheScreen(t *testing.T) {
	m := start(t, 2)
	err := scene.WithDevice(m, client.Options{}, func(device *client.Device) error {
		return scene.ShowDemo(device, slices.Values(scene.DemoTimes), func(d *scene.Demo, seconds float64) error {
			picture, err := m.Screen.WaitFrame(t.Context(), 0, func(picture *image.RGBA) error { return d.World.Check(picture, seconds, 5) })
			if err == nil && d.World.Check(picture, seconds+0.05, 5) == nil {
				t.Errorf("the frame at %g s also passes for a twentieth of a second later", seconds)
			}
			return err
		})
	})
	if err != nil {
		t.Error(err)
	}
}

func TestCompositor(t *testing.T) {
	const frames = 200
	m := start(t, 2)
	err := scene.RunCompositor(m, client.Options{}, frames, nil, func(shown uint32) error {
		if shown != frames {
			return nil
		}
		picture, err := m.Screen.WaitFrame(t.Context(), 0, func(picture *image.RGBA) error {
			if frame, err := scene.FrameNumber(picture); err != nil || frame != frames {
				return fmt.Errorf("the screen shows frame %d: %w", frame, err)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if _, err := scene.FrameNumber(image.NewRGBA(picture.Rect)); err == nil {
			t.Error("a black frame passes")
		}
		picture.Pix[len(picture.Pix)-4]--
		if _, err := scene.FrameNumber(picture); err == nil {
			t.Error("a frame with one stale pixel passes")
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

// lavapipe can report a query that it has only begun as finished, with no samples. That takes a
// submission in the middle of a poll, so it takes many tries.
func TestQueriesAreNeverReadEarly(t *testing.T) {
	err := scene.WithDevice(start(t, 2), client.Options{}, func(device *client.Device) (err error) {
		for round := 0; round < 200 && err == nil; round++ {
			err = scene.Run(device, "queries")
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}
