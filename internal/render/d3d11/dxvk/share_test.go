package dxvk

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/exported"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/renderer"
)

const width, height = 70, 50

func window(misc uint32) layout.Resource {
	return layout.Resource{
		Kind: layout.Texture2D, Format: d3d.DXGI_FORMAT_B8G8R8A8_UNORM, Width: width, Height: height, MipLevels: 1,
		ArraySize: 1, Samples: 1, BindFlags: d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_SHADER_RESOURCE, MiscFlags: misc,
	}
}

func must[T com.Object | []byte | *os.File | *Shared | *Device](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func (d *Device) view(t *testing.T, texture com.Object, format d3d.DXGI_FORMAT) (view com.Object) {
	t.Helper()
	desc := d3d.D3D11_RENDER_TARGET_VIEW_DESC{Format: format, ViewDimension: d3d.D3D11_RTV_DIMENSION_TEXTURE2D}
	hr := d.Object.Try(d3d.SlotID3D11Device_CreateRenderTargetView, uintptr(texture), uintptr(unsafe.Pointer(&desc)), uintptr(unsafe.Pointer(&view)))
	return must(view, hr.Err())(t)
}

// fill clears a texture through a view, as a frame would, and waits for that.
func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (d *Device) fill(t *testing.T, s *Shared, format d3d.DXGI_FORMAT, rgba [4]float32) {
	t.Helper()
	view := d.view(t, s.Texture, format)
	defer view.Release()
	noError(t, d.Use(s, true))
	d.context.Call(d3d.SlotID3D11DeviceContext_ClearRenderTargetView, uintptr(view), uintptr(unsafe.Pointer(&rgba)))
	noError(t, d.finish())
}

func (d *Device) read(t *testing.T, s *Shared) []byte {
	t.Helper()
	staging := must(stagingFor(d.Object, s.Desc))(t)
	defer staging.Release()
	noError(t, d.Use(s, false))
	pixels := make([]byte, width*height*4)
	return must(pixels, readBox(d.context, s.Texture, staging, layout.Box{Right: width, Bottom: height, Back: 1}, pixels, width*4))(t)
}

// expect checks that all pixels are within 1 of bgra.
func expect(t *testing.T, what string, pixels []byte, stride uint32, bgra ...byte) {
	t.Helper()
	for y := range uint32(height) {
		for i, got := range pixels[y*stride:][:width*4] {
			if diff := int(got) - int(bgra[i%4]); diff < -1 || diff > 1 {
				t.Fatalf("%s: byte %d of row %d is %d, want %d", what, i, y, got, bgra[i%4])
			}
		}
	}
}

func closed(f *os.File) bool {
	_, err := f.Stat()
	return errors.Is(err, os.ErrClosed)
}

// offer makes the device's driver seem to have only some ways to share memory.
func (d *Device) offer(t *testing.T, memfd, opaque bool) {
	t.Helper()
	noError(t, d.attach())
	gpu := &d.interop.GPU
	gpu.ImportsMemfd, gpu.SharesOpaque, gpu.SharesDMABuf = memfd, opaque, false
}

func TestRoutes(t *testing.T) {
	for _, c := range []struct {
		name          string
		misc          uint32
		memfd, opaque bool
		want          string
	}{
		{"display", MiscLinearExport, true, true, "a twin in a memfd"},
		{"shared", d3d.D3D11_RESOURCE_MISC_SHARED, true, true, "GPU memory"},
		{"keyed mutex", d3d.D3D11_RESOURCE_MISC_SHARED_KEYEDMUTEX, true, true, "GPU memory"},
		{"display without host memory", MiscLinearExport, false, true, "a twin in a staging buffer"},
		{"shared without descriptors", d3d.D3D11_RESOURCE_MISC_SHARED, true, false, "a twin in a memfd"},
		{"shared with neither", d3d.D3D11_RESOURCE_MISC_SHARED, false, false, "a twin in a staging buffer"},
	} {
		t.Run(c.name, func(t *testing.T) {
			creator, importer, desc := newDevice(t), newDevice(t), window(c.misc)
			creator.offer(t, c.memfd, c.opaque)
			importer.offer(t, c.memfd, c.opaque)
			s := must(creator.Create(desc))(t)
			if s.Route() != c.want {
				t.Fatalf("shared through %v, want %v", s.Route(), c.want)
			}
			expect(t, "a new texture", creator.read(t, s), width*4, 0, 0, 0, 0)
			// In sRGB, a half is 188.
			creator.fill(t, s, d3d.DXGI_FORMAT_B8G8R8A8_UNORM_SRGB, [4]float32{1, 0.5, 0, 1})
			if s.HasTwin() {
				mapped := must(unixfd.MapSealed(s.Memory.File, s.Memory.Size))(t)
				defer unixfd.Unmap(mapped)
				expect(t, "the memfd", mapped, s.Memory.Texture.Stride, 0, 188, 255, 255)
			}

			opened := must(importer.Open(s.Memory, &desc))(t)
			defer opened.Texture.Release()
			expect(t, "the import", importer.read(t, opened), width*4, 0, 188, 255, 255)
			importer.fill(t, opened, d3d.DXGI_FORMAT_B8G8R8A8_UNORM, [4]float32{0, 0.2, 1, 0})
			expect(t, "the original", creator.read(t, s), width*4, 255, 51, 0, 0)

			s.Texture.Release()
			creator.awaitFree(t, s)
			expect(t, "the import, alone", importer.read(t, opened), width*4, 255, 51, 0, 0)
		})
	}
}

func (d *Device) awaitFree(t *testing.T, s *Shared) {
	t.Helper()
	testenv.Eventually(t, "the memory is freed", func() bool { return d.finish() == nil && closed(s.Memory.File) })
}

func TestOtherTexturesStayOnTheGPU(t *testing.T) {
	creator, importer := newDevice(t), newDevice(t)
	for name, change := range map[string]func(*layout.Resource){
		"mips and layers": func(r *layout.Resource) { r.MipLevels, r.ArraySize = 0, 3 },
		"multisampled":    func(r *layout.Resource) { r.Samples = 4 },
		"depth": func(r *layout.Resource) {
			r.Format, r.BindFlags = d3d.DXGI_FORMAT_D24_UNORM_S8_UINT, d3d.D3D11_BIND_DEPTH_STENCIL
		},
		"compressed": func(r *layout.Resource) {
			r.Format, r.Width, r.Height, r.BindFlags = d3d.DXGI_FORMAT_BC1_UNORM, 64, 32, d3d.D3D11_BIND_SHADER_RESOURCE
		},
	} {
		t.Run(name, func(t *testing.T) {
			desc := window(d3d.D3D11_RESOURCE_MISC_SHARED)
			change(&desc)
			s := must(creator.Create(desc))(t)
			defer s.Texture.Release()
			if s.HasTwin() {
				t.Fatalf("shared through %v", s.Route())
			}
			opened := must(importer.Open(s.Memory, &desc))(t).Texture
			defer opened.Release()
			if got, want := Describe(opened), Describe(s.Texture); got != want {
				t.Errorf("opened as %+v, made as %+v", got, want)
			}
		})
	}
}

func TestAViewKeepsMemoryAndChargeAlive(t *testing.T) {
	d := newDevice(t)
	s := must(d.Create(window(MiscLinearExport)))(t)
	meter, texture := NewMeter(), s.Texture
	if err := meter.Charge(texture, 1000); err != nil {
		t.Fatal(err)
	}
	view := d.view(t, texture, d3d.DXGI_FORMAT_B8G8R8A8_UNORM)
	texture.Release()
	if noError(t, d.finish()); closed(s.Memory.File) || meter.Total() != 1000 {
		t.Fatalf("the texture went before its view; %d is charged", meter.Total())
	}
	if info := Inspect(view, d3d.IUnknown); info.Resource.Width != width || info.Device != Inspect(d.Object, d3d.IUnknown).Device || info.Device == 0 {
		t.Errorf("the view is known as %+v", info)
	}
	if d.library.Allocated() == 0 {
		t.Error("no Vulkan memory was counted")
	}
	view.Release()
	d.awaitFree(t, s)
	testenv.Eventually(t, "the charge is gone", func() bool { return meter.Total() == 0 })
}

func TestImportMustMatch(t *testing.T) {
	d := newDevice(t)
	short := must(unixfd.Memfd("short", 4096))(t)
	defer unixfd.Close(short)
	for _, misc := range []uint32{MiscLinearExport, d3d.D3D11_RESOURCE_MISC_SHARED} {
		s := must(d.Create(window(misc)))(t)
		defer s.Texture.Release()
		for name, falsify := range map[string]func(*renderer.Memory, *layout.Resource){
			"wider":         func(_ *renderer.Memory, r *layout.Resource) { r.Width++ },
			"other format":  func(_ *renderer.Memory, r *layout.Resource) { r.Format = d3d.DXGI_FORMAT_R32_FLOAT },
			"more layers":   func(_ *renderer.Memory, r *layout.Resource) { r.ArraySize++ },
			"more bindings": func(_ *renderer.Memory, r *layout.Resource) { r.BindFlags |= d3d.D3D11_BIND_UNORDERED_ACCESS },
			"other GPU or stride": func(m *renderer.Memory, _ *layout.Resource) {
				m.Texture.GPU[0], m.Texture.Stride = ^m.Texture.GPU[0], 4
			},
			"no description": func(m *renderer.Memory, _ *layout.Resource) { m.Texture.Description = nil },
			"other kind":     func(m *renderer.Memory, _ *layout.Resource) { m.Kind = 9 },
			"short":          func(m *renderer.Memory, _ *layout.Resource) { m.File, m.Size = short, 4096 },
		} {
			memory, claim := s.Memory, window(misc)
			falsify(&memory, &claim)
			if _, err := d.Open(memory, &claim); Result(err) != d3d.E_INVALIDARG {
				t.Errorf("%s, misc flags %#x: got %v", name, misc, err)
			}
		}
	}
}

func TestATextureOfAnotherDriverBuildIsNotOpened(t *testing.T) {
	d := newDevice(t)
	s := must(d.Create(window(d3d.D3D11_RESOURCE_MISC_SHARED)))(t)
	defer s.Texture.Release()
	d.interop.GPU.Build.Version++
	if _, err := d.Open(s.Memory, nil); err == nil || !strings.Contains(err.Error(), "restart the virtual machine") {
		t.Errorf("got %v", err)
	}
}

func TestCopier(t *testing.T) {
	d := newDevice(t)
	s := must(d.Create(window(d3d.D3D11_RESOURCE_MISC_SHARED)))(t)
	d.fill(t, s, d3d.DXGI_FORMAT_B8G8R8A8_UNORM, [4]float32{1, 0, 0, 1})
	memory := s.Memory
	memory.File = must(unixfd.Dup(memory.File))(t)
	s.Texture.Release()
	d.awaitFree(t, s)

	near, far, err := renderer.Pair()
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- errors.Join(d.library.ServeCopier(far), far.Close()) }()
	file := must(unixfd.Memfd("pixels", width*height*4))(t)
	defer unixfd.Close(file, memory.File)
	pixels := must(unixfd.Map(file, 0, width*height*4))(t)
	defer unixfd.Unmap(pixels)
	request := func(write bool, x, y, w, h uint32) string {
		if err := near.Send(&renderer.Copy{Key: 1, ToTexture: write, X: x, Y: y, Width: w, Height: h, Memory: memory, Pixels: file}); err != nil {
			t.Fatal(err)
		}
		reply, err := near.Receive()
		copied, ok := reply.(*renderer.Copied)
		if !ok {
			t.Fatalf("got %v, %v", reply, err)
		}
		return copied.Error
	}

	red, patch := []byte{0, 0, 255, 255}, []byte{1, 2, 3, 4, 5, 6, 7, 8}
	copy(pixels, patch)
	if problem := request(true, 5, 9, 1, 2) + request(false, 4, 8, 2, 3); problem != "" {
		t.Fatal(problem)
	}
	if want := slices.Concat(red, red, red, patch[:4], red, patch[4:]); !bytes.HasPrefix(pixels, want) {
		t.Errorf("read %v, want %v", pixels[:len(want)], want)
	}
	for _, x := range []uint32{width - 1, 1<<32 - 1} {
		if problem := request(false, x, 0, 2, 1); !strings.Contains(problem, "no rectangle") {
			t.Errorf("a rectangle at %d gave %q", x, problem)
		}
	}
	if err := errors.Join(near.Close(), <-served); err != nil {
		t.Error(err)
	}
}

func FuzzOrigin(f *testing.F) {
	f.Add(exported.Origin{Desc: onImage(window(0))}.Encode())
	f.Add([]byte("short"))
	f.Fuzz(func(t *testing.T, data []byte) {
		o, err := originOf(renderer.Texture{Width: width, Height: height, Description: data})
		if desc := o.Desc; err == nil && (desc.Width != width || desc.Size() > 1<<36 || !bytes.Equal(o.Encode(), data)) {
			t.Errorf("accepted %+v", desc)
		}
	})
}
