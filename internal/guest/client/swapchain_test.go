package client_test

import (
	"context"
	"errors"
	"fmt"
	"image"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
)

// A slowScreen holds every scan-out but the first until done is closed.
type slowScreen struct {
	vgpu.Device
	vgpu.Context
	done  <-chan struct{}
	shows bool
}

func (s *slowScreen) NewContext(capset uint32, timelines int, name string) (_ vgpu.Context, err error) {
	s.Context, err = s.Device.NewContext(capset, timelines, name)
	return s, err
}

func (s *slowScreen) Scanout(blob vgpu.Blob, fb vgpu.Framebuffer) error {
	if s.shows {
		<-s.done
	}
	s.shows = true
	return s.Context.Scanout(blob, fb)
}

func TestASlowScreenDoesNotHoldUpAProgramThatDoesNotSynchronize(t *testing.T) {
	const frames = 12
	testenv.Program(t, "nereid-d3d11")
	m := frontendtest.Start(t, frontend.Options{})
	held, release := context.WithTimeout(t.Context(), testenv.Patience)
	defer release()
	err := scene.WithDevice(&slowScreen{Device: m, done: held.Done()}, client.Options{}, func(d *client.Device) error {
		chain, timeline := must(d.NewSwapChain(client.SwapChainConfig{Width: 64, Height: 64})), must(d.NewTimeline())
		defer chain.Close()
		defer timeline.Close()
		var view d3d.ID
		d.CreateRenderTargetView(chain.BackBuffer, nil, &view)
		defer d.Client.Release(view)
		for red := range frames {
			d.Immediate.ClearRenderTargetView(view, &[4]float32{float32(red+1) / 255, 0, 0, 1})
			if err := errors.Join(chain.Present(), timeline.Finish(t.Context())); err != nil {
				return err
			}
			time.Sleep(10 * time.Millisecond) // Each frame is then the newest when the swap chain sees it end.
		}
		if held.Err() != nil {
			t.Error("the program waited for the screen")
		}
		release()
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
		defer cancel()
		_, err := m.Screen.WaitFrame(ctx, 0, func(picture *image.RGBA) error {
			if red := picture.RGBAAt(0, 0).R; red != frames {
				return fmt.Errorf("the screen shows frame %d, and the last was %d", red, frames)
			}
			return nil
		})
		return err
	})
	if err != nil {
		t.Error(err)
	}
}
