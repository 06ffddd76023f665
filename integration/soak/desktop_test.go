package soak

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

const (
	windowSide, windowFrames = 64, 4
	// keptWindows is how many the compositor keeps open, so that most outlive their programs.
	keptWindows = 16
)

// A showing asks the compositor to read a window, which a program has handed over with Flush alone.
type showing struct {
	window *client.Shared
	want   uint32
	result chan error
}

func windowDesc() d3d.D3D11_TEXTURE2D_DESC {
	return d3d.D3D11_TEXTURE2D_DESC{
		Width: windowSide, Height: windowSide, MipLevels: 1, ArraySize: 1, Format: d3d.DXGI_FORMAT_R8G8B8A8_UNORM,
		SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: 1}, BindFlags: d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_SHADER_RESOURCE,
	}
}

// program compiles a shader that no other has, and draws a few frames in a window.
func (s *soak) program(ctx context.Context, d *client.Device, number int) error {
	const sizeOffset = 24
	code := binary.LittleEndian.AppendUint32(slices.Clone(s.shader), uint32(number))
	binary.LittleEndian.PutUint32(code[sizeOffset:], uint32(len(code)))
	testenv.SignShader(code)
	if err := d.Client.Check(d.CreatePixelShader(code, uint64(len(code)), 0, new(d3d.ID))); err != nil {
		return err
	}
	desc := windowDesc()
	if number%2 == 1 {
		desc.MiscFlags = transport.MiscLinearExport
	}
	window, err := d.NewSharedTexture(desc)
	if err != nil {
		return err
	}
	var view d3d.ID
	if err := d.Client.Check(d.CreateRenderTargetView(window.ID, nil, &view)); err != nil {
		return err
	}
	for frame := range windowFrames {
		n := uint32(number*windowFrames + frame + 1)
		d.Immediate.ClearRenderTargetView(view, &[4]float32{float32(n&0xff) / 255, float32(n>>8&0xff) / 255, float32(n>>16) / 255, 0})
		d.Immediate.Flush()
		request := showing{window, n, make(chan error, 1)}
		select {
		case s.showings <- request:
		case <-ctx.Done():
			return nil
		}
		if err := <-request.result; err != nil {
			return err
		}
	}
	if number%8 != 0 {
		return nil
	}
	return scene.Run(d, drawing)
}

// compose checks windows until there are no more.
func (s *soak) compose(d *client.Device) error {
	desc := windowDesc()
	desc.Usage, desc.BindFlags, desc.CPUAccessFlags = d3d.D3D11_USAGE_STAGING, 0, d3d.D3D11_CPU_ACCESS_READ
	staging, err := d.NewTexture2D(&desc)
	if err != nil {
		return err
	}
	opened := map[*client.Shared]d3d.ID{}
	var order []*client.Shared
	check := func(r showing) (err error) {
		if opened[r.window] == 0 {
			if opened[r.window], err = d.OpenShared(vgpu.Handle{ID: r.window.Blob.ID()}, r.window.Description); err != nil {
				return err
			}
			if order = append(order, r.window); len(order) > keptWindows {
				d.Client.Release(opened[order[0]])
				delete(opened, order[0])
				order = order[1:]
			}
		}
		d.Immediate.CopyResource(staging, opened[r.window])
		d.Immediate.Flush()
		data, hr := d.Immediate.Map(staging, 0, d3d.D3D11_MAP_READ, 0)
		if err := d.Client.Check(hr); err != nil {
			return err
		}
		defer d.Immediate.Unmap(staging, 0)
		for pixel := range slices.Chunk(data.Bytes, 4) {
			if got := binary.LittleEndian.Uint32(pixel); got != r.want {
				return fmt.Errorf("the compositor read frame %d in place of %d", got, r.want)
			}
		}
		return nil
	}
	for r := range s.showings {
		failure := check(r)
		r.result <- failure
		err = errors.Join(err, failure)
	}
	return err
}
