package client_test

import (
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestClient(t *testing.T) {
	testenv.Program(t, "nereid-d3d11")
	m := frontendtest.Start(t, frontend.Options{})
	run := func(name string, options client.Options, test func(*testing.T, *client.Device)) {
		t.Run(name, func(t *testing.T) {
			if err := scene.WithDevice(m, options, func(d *client.Device) error { test(t, d); return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	empty := &d3d.D3D11_BUFFER_DESC{BindFlags: d3d.D3D11_BIND_VERTEX_BUFFER}
	run("synchronous creation reports failure", client.Options{SyncCreation: true}, func(t *testing.T, d *client.Device) {
		if _, err := d.NewBuffer(empty, nil); !errors.Is(err, d3d.Error(d3d.E_INVALIDARG)) {
			t.Errorf("got %v", err)
		}
	})
	run("asynchronous creation hides failure", client.Options{}, func(t *testing.T, d *client.Device) {
		failed := must(d.NewBuffer(empty, nil))
		d.Immediate.IASetIndexBuffer(failed, d3d.DXGI_FORMAT_R16_UINT, 0)
		d.Client.Release(failed)
		if err := scene.Run(d, "instancing"); err != nil {
			t.Error(err)
		}
	})
	run("bad updates and maps", client.Options{}, testRefusals)
	run("a very large update", client.Options{}, testLargeUpdate)
	run("allocations", client.Options{}, testAllocations)
	run("short-lived deferred contexts", client.Options{}, testDeferredContextsReturnTheirSlots)
	run("swap chains", client.Options{}, func(t *testing.T, d *client.Device) { testSwapChains(t, d, m.Screen) })
}

func testRefusals(t *testing.T, d *client.Device) {
	ctx, data := d.Immediate, client.Data{Bytes: make([]byte, 16)}
	buffer := must(d.NewBuffer(&d3d.D3D11_BUFFER_DESC{ByteWidth: 32, BindFlags: d3d.D3D11_BIND_VERTEX_BUFFER}, nil))
	_, mapped := ctx.Map(buffer, 0, d3d.D3D11_MAP_READ, 0)
	for name, hr := range map[string]d3d.HRESULT{
		"short data":          ctx.Update(buffer, 0, nil, data),
		"box outside":         ctx.Update(buffer, 0, &d3d.D3D11_BOX{Left: 24, Right: 40, Bottom: 1, Back: 1}, data),
		"no such subresource": ctx.Update(buffer, 1, nil, data),
		"not a resource":      ctx.Update(d.ID, 0, nil, data),
		"no CPU access":       mapped,
	} {
		if hr != d3d.E_INVALIDARG {
			t.Errorf("%s: got %v", name, hr)
		}
	}
}

// The update is over the host's limit on the size of one command.
func testLargeUpdate(t *testing.T, d *client.Device) {
	const width, height = 8192, 8200
	desc := d3d.D3D11_TEXTURE2D_DESC{
		Width: width, Height: height, MipLevels: 1, ArraySize: 1, Format: d3d.DXGI_FORMAT_R8G8B8A8_UNORM,
		SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: 1}, BindFlags: d3d.D3D11_BIND_SHADER_RESOURCE,
	}
	large, data := must(d.NewTexture2D(&desc)), make([]byte, 4*width*height)
	desc.Width, desc.Height = 1, 1
	small, want := must(d.NewTexture2D(&desc)), color.RGBA{1, 2, 3, 4}
	defer d.Client.Release(large, small)
	copy(data[len(data)-4:], []byte{1, 2, 3, 4})
	hr := d.Immediate.Update(large, 0, nil, client.Data{Bytes: data, RowPitch: 4 * width})
	d.Immediate.CopySubresourceRegion(small, 0, 0, 0, 0, large, 0, &d3d.D3D11_BOX{Left: width - 1, Top: height - 1, Right: width, Bottom: height, Back: 1})
	if got := must(scene.ReadPicture(d, small)).RGBAAt(0, 0); hr != d3d.S_OK || got != want {
		t.Errorf("the update gave %v, and its last pixel is %v", hr, got)
	}
}

func testAllocations(t *testing.T, d *client.Device) {
	ctx, data := d.Immediate, make([]byte, 64)
	desc := d3d.D3D11_BUFFER_DESC{ByteWidth: 64, BindFlags: d3d.D3D11_BIND_CONSTANT_BUFFER}
	updated := must(d.NewBuffer(&desc, nil))
	desc.Usage, desc.CPUAccessFlags = d3d.D3D11_USAGE_DYNAMIC, d3d.D3D11_CPU_ACCESS_WRITE
	mapped := must(d.NewBuffer(&desc, nil))
	draw := func() {
		ctx.Update(updated, 0, nil, client.Data{Bytes: data})
		slot, _ := ctx.Map(mapped, 0, d3d.D3D11_MAP_WRITE_DISCARD, 0)
		copy(slot.Bytes, data)
		ctx.Unmap(mapped, 0)
		ctx.VSSetConstantBuffers(0, 2, []d3d.ID{updated, mapped})
		ctx.Draw(0, 0)
	}
	// The average rounds down, which leaves out the odd notification of a sleeping host.
	if allocations := testing.AllocsPerRun(5000, draw); allocations != 0 {
		t.Errorf("a draw allocates %v times", allocations)
	}
}

func testDeferredContextsReturnTheirSlots(t *testing.T, d *client.Device) {
	buffer := must(d.NewBuffer(&d3d.D3D11_BUFFER_DESC{
		ByteWidth: 5000, Usage: d3d.D3D11_USAGE_DYNAMIC, BindFlags: d3d.D3D11_BIND_VERTEX_BUFFER, CPUAccessFlags: d3d.D3D11_CPU_ACCESS_WRITE,
	}, nil))
	slots := map[*byte]bool{}
	for range 5 {
		ctx := must(d.NewDeferredContext())
		data, hr := ctx.Map(buffer, 0, d3d.D3D11_MAP_WRITE_DISCARD, 0)
		ctx.Unmap(buffer, 0)
		ctx.Close()
		if err := errors.Join(hr.Err(), d.Client.Link().Primary().Drain()); err != nil {
			t.Fatal(err)
		}
		slots[&data.Bytes[0]] = true
	}
	if len(slots) != 1 {
		t.Errorf("contexts that came one after another took %d slots", len(slots))
	}
}

func testSwapChains(t *testing.T, d *client.Device, screen *frontend.Screen) {
	for i, config := range []client.SwapChainConfig{
		{},
		{Samples: 4},
		{Format: d3d.DXGI_FORMAT_R8G8B8A8_UNORM, Samples: 4},
		{Format: d3d.DXGI_FORMAT_R8G8B8A8_UNORM_SRGB},
		{Format: d3d.DXGI_FORMAT_B8G8R8A8_UNORM_SRGB, Samples: 4},
		{Format: d3d.DXGI_FORMAT_R16G16B16A16_FLOAT},
		{OffScreen: true},
	} {
		config.Width, config.Height = uint32(70+i), 50
		chain := must(d.NewSwapChain(config))
		var view d3d.ID
		d.CreateRenderTargetView(chain.BackBuffer, nil, &view)
		// More frames than the pool has images; only the last is orange.
		for green := range 7 {
			d.Immediate.ClearRenderTargetView(view, &[4]float32{1, float32(green) / 30, 0, 1})
			if err := chain.Present(); err != nil {
				t.Fatalf("%+v: %v", config, err)
			}
		}
		want := color.RGBA{255, 51, 0, 255}
		switch config.Format {
		case d3d.DXGI_FORMAT_R8G8B8A8_UNORM_SRGB, d3d.DXGI_FORMAT_B8G8R8A8_UNORM_SRGB, d3d.DXGI_FORMAT_R16G16B16A16_FLOAT:
			want.G = 124
		}
		check := func(picture *image.RGBA) error {
			got := picture.RGBAAt(int(config.Width)-1, 49)
			if picture.Rect.Dx() != int(config.Width) || got.R != want.R || got.B != want.B || max(got.G, want.G)-min(got.G, want.G) > 1 {
				return fmt.Errorf("a picture of %v has %v, want %v", picture.Rect, got, want)
			}
			return nil
		}
		err := chain.Wait()
		if config.OffScreen {
			err = errors.Join(err, check(must(scene.ReadPicture(d, chain.BackBuffer))))
		} else if err == nil {
			ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
			_, err = screen.WaitFrame(ctx, 0, check)
			cancel()
		}
		if err != nil {
			t.Errorf("%+v: %v", config, err)
		}
		d.Client.Release(view)
		chain.Close()
	}
}
