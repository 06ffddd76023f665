package triton

import (
	"context"
	"errors"
	"fmt"
	"image"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

type replay struct {
	*desktop
	steps []Step
	look  func(Step) error
}

// Replay runs the driver's life on a device that was just reset, whose viewer is
// 1280 by 800. It calls look at each of Steps, which must wait until the screen
// shows that picture. It frees all that it makes.
func Replay(ctx context.Context, driver *frontend.Driver, look func(Step) error) error {
	return run(ctx, driver, Steps(), look, (*replay).gdi, (*replay).direct3D)
}

func run(ctx context.Context, driver *frontend.Driver, steps []Step, look func(Step) error, parts ...func(*replay) error) error {
	k := newKernel(ctx, driver)
	mode, err := k.start()
	if err != nil {
		return fmt.Errorf("start: %w", err)
	}
	if mode != wire(wallpaper.bounds()) {
		return fmt.Errorf("the monitor is %+v, not %v", mode, screenSize)
	}
	r := &replay{desktop: &desktop{kernel: k, seen: map[uint32]bool{}}, steps: steps, look: look}
	r.contexts = [2]uint32{k.take(k.contexts), k.take(k.contexts)}
	for _, part := range append(parts, (*replay).shutDown) {
		if err := part(r); err != nil {
			return err
		}
	}
	return k.settle()
}

// step has the screen looked at.
func (r *replay) step() error {
	next := r.steps[0]
	r.steps = r.steps[1:]
	err := r.settle()
	if err == nil {
		err = r.look(next)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", next.Name, err)
	}
	return nil
}

func (r *replay) paint(p Picture) {
	p.drawBGRA(r.shadow.memory.Bytes)
	r.blt(r.primary, r.shadow, image.Point{}, p.bounds())
	r.tick()
}

func (r *replay) gdi() error {
	r.setMode(screenSize)
	r.paint(wallpaper)
	if err := r.step(); err != nil {
		return err
	}

	// Windows moves the pages of both surfaces, and the host's contents survive.
	for _, s := range []*surface{r.primary, r.shadow} {
		r.unback(s)
		r.back(s, 0)
	}
	redrawn.drawBGRA(r.shadow.memory.Bytes)
	r.tick() // before the copy, which must then show by itself
	r.blt(r.primary, r.shadow, image.Point{}, dirtyRects()...)
	r.blank()
	want := r.steps[0].Picture
	if err := r.step(); err != nil {
		return err
	}

	staging := r.new3D(screenSize, gpu.FormatB8G8R8X8, longestChain)
	defer r.free(staging)
	r.blt(staging, r.primary, image.Point{}, staging.bounds())
	if err := r.settle(); err != nil {
		return err
	}
	if err := want.checkPixels(staging.memory.Bytes, 4*screenSize.X, 2, 0); err != nil {
		return fmt.Errorf("the primary, read back: %w", err)
	}
	return nil
}

func texture(size image.Point, format d3d.DXGI_FORMAT, flags uint32) d3d.D3D11_TEXTURE2D_DESC {
	return d3d.D3D11_TEXTURE2D_DESC{
		Width: uint32(size.X), Height: uint32(size.Y), MipLevels: 1, ArraySize: 1, Format: format, MiscFlags: flags,
		SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: 1}, BindFlags: d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_SHADER_RESOURCE,
	}
}

// direct3D runs a program with one window, and the compositor that shows it.
func (r *replay) direct3D() error {
	// A program that shares nothing never creates two of the contexts that it destroys.
	if err := scene.WithDevice(r.kernel, client.Options{}, func(*client.Device) error { return nil }); err != nil {
		return err
	}
	return scene.WithDevice(r.kernel, client.Options{}, func(app *client.Device) error {
		window, err := app.NewSharedTexture(texture(windowSize, d3d.DXGI_FORMAT_B8G8R8A8_UNORM, 0))
		if err != nil {
			return err
		}
		done, err := app.NewTimeline()
		if err != nil {
			return err
		}
		pixels := content.drawBGRA(make([]byte, 4*windowSize.X*windowSize.Y))
		if err := errors.Join(app.Immediate.Update(window.ID, 0, nil, client.Data{Bytes: pixels}).Err(), done.Finish(r.ctx)); err != nil {
			return err
		}
		err = scene.WithDevice(r.kernel, client.Options{}, func(compositor *client.Device) error { return r.compose(compositor, window) })
		if err != nil {
			return err
		}
		return r.drawIntoWindow(app, window)
	})
}

// A chain is the compositor's primaries.
type chain struct {
	device *client.Device
	done   *client.Timeline
}

func framebuffer(s *client.Shared) vgpu.Framebuffer {
	fb := vgpu.Framebuffer{
		Width: s.Texture.Width, Height: s.Texture.Height, Format: vgpu.FormatB8G8R8A8,
		Stride: uint32(s.Record.Planes[0].Pitch), Offset: uint32(s.Record.Planes[0].Offset),
	}
	if s.Texture.Format == d3d.DXGI_FORMAT_R8G8B8A8_UNORM {
		fb.Format = vgpu.FormatR8G8B8A8
	}
	return fb
}

// flip clears a primary, draws the window on it unless that is 0, and shows it
// when its event fence is answered.
func (r *replay) flip(c chain, primary *client.Shared, frame int, window d3d.ID) error {
	var view d3d.ID
	if err := c.device.Client.Check(c.device.CreateRenderTargetView(primary.ID, nil, &view)); err != nil {
		return err
	}
	defer c.device.Client.Release(view)
	colour, at := flipColour(frame), flipPosition(frame)
	c.device.Immediate.ClearRenderTargetView(view, &[4]float32{float32(colour.R) / 255, float32(colour.G) / 255, float32(colour.B) / 255, 1})
	if window != 0 {
		c.device.Immediate.CopySubresourceRegion(primary.ID, 0, uint32(at.X), uint32(at.Y), 0, window, 0, nil)
	}
	event, err := c.done.Event(c.done.Signal())
	if err == nil {
		err = event.Wait(r.ctx)
	}
	if err != nil {
		return err
	}
	return c.device.Client.Link().GPU().Scanout(primary.Blob, framebuffer(primary))
}

func (r *replay) compose(device *client.Device, window *client.Shared) error {
	opened, err := device.OpenShared(vgpu.Handle{ID: window.Blob.ID()}, window.Description)
	if err != nil {
		return err
	}
	c := chain{device: device}
	if c.done, err = device.NewTimeline(); err != nil {
		return err
	}
	const rgba = d3d.DXGI_FORMAT_R8G8B8A8_UNORM
	var primaries [4]*client.Shared
	for i, format := range []d3d.DXGI_FORMAT{bgra, bgra, bgra, rgba} {
		if primaries[i], err = device.NewSharedTexture(texture(screenSize, format, transport.MiscLinearExport)); err != nil {
			return err
		}
	}
	for frame := 1; frame <= flips; frame++ {
		if err = r.flip(c, primaries[frame%3], frame, opened); err == nil && (frame == 1 || frame == flips) {
			err = r.step()
		}
		if err != nil {
			return err
		}
	}
	if err = r.flip(c, primaries[3], 1, 0); err == nil {
		err = r.step()
	}
	if err != nil {
		return err
	}

	// Back to GDI, with blts from both kinds of blob. Only a primary is described.
	last := primaries[flips%3]
	fb := framebuffer(last)
	frame := &surface{id: last.Blob.ID(), setType: [4]uint32{uint32(fb.Format), fb.Width, fb.Height, fb.Stride}}
	pane := &surface{id: window.Blob.ID()}
	r.blt(r.primary, pane, windowAt, content.bounds())
	r.blt(r.primary, frame, image.Point{}, cutOut)
	r.tick()
	r.forget(frame)
	return r.step()
}

// drawIntoWindow blts into the program's texture, which then goes full screen.
func (r *replay) drawIntoWindow(app *client.Device, window *client.Shared) error {
	pane, want := &surface{id: window.Blob.ID()}, r.steps[0].Picture
	r.blt(pane, r.shadow, image.Point{}, caption)
	r.forget(pane)
	seen, err := scene.ReadPicture(app, window.ID)
	if err == nil {
		err = errors.Join(r.settle(), want.Check(seen))
	}
	if err != nil {
		return fmt.Errorf("the window, as its program sees it: %w", err)
	}
	if err := app.Client.Link().GPU().Scanout(window.Blob, framebuffer(window)); err != nil {
		return err
	}
	return r.step() // and the program closes with its window on screen
}

func (r *replay) shutDown() error {
	r.setMode(laterSize)
	r.paint(r.steps[0].Picture)
	if err := r.step(); err != nil {
		return err
	}
	r.post(frontend.Request(plain(gpu.CmdSetScanout, 0), gpu.SetScanout{}))
	r.free(r.frame, r.shadow, r.primary)
	r.destroyContexts(r.contexts)
	return nil
}
