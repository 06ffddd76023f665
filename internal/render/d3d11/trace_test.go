package d3d11

import (
	"bytes"
	"errors"
	"image"
	"image/color"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	player "github.com/nereid-gpu/nereid/internal/lab/replay"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/testenv/renderertest"
	"github.com/nereid-gpu/nereid/renderer"
)

// record traces the next context to start, until stop is called.
func (m *machine) record() (stop func() *os.File) {
	m.t.Helper()
	path := filepath.Join(m.t.TempDir(), "trace")
	file, err := os.Create(path)
	must(m.t, err)
	must(m.t, m.device.StartTrace(file, device.TraceFilter{}))
	return func() *os.File {
		_, err := m.device.StopTrace()
		must(m.t, err)
		file, err := os.Open(path)
		must(m.t, err)
		m.t.Cleanup(func() { must(m.t, file.Close()) })
		reader, err := trace.OpenFile(file)
		must(m.t, err)
		must(m.t, reader.Verify())
		return file
	}
}

func play(t *testing.T, file *os.File, wireVersion int) map[uint64][]*image.RGBA {
	t.Helper()
	opts := testOptions(t, wireVersion)
	opts.Replay = true
	pictures := map[uint64][]*image.RGBA{}
	_, err := player.Play(t.Context(), renderertest.InProcess(opts), file, renderer.Limits{}, func(kind uint64, p *image.RGBA) error {
		pictures[kind] = append(pictures[kind], p)
		return nil
	})
	must(t, err)
	return pictures
}

func samePictures(a, b *image.RGBA) bool { return a.Rect == b.Rect && bytes.Equal(a.Pix, b.Pix) }

func TestRecordedDemoReplaysToTheSamePixels(t *testing.T) {
	m := boot(t, testOptions(t, 2))
	stop := m.record()
	a := m.launch(client.Options{})
	const width, height = 160, 90
	chain, err := a.NewSwapChain(client.SwapChainConfig{Width: width, Height: height})
	must(t, err)
	demo, err := scene.NewDemo(a.Device, width, height)
	must(t, err)
	var shown []*image.RGBA
	for seconds := range 5 {
		must(t, demo.Draw(chain.BackBuffer, float64(seconds)))
		must(t, chain.Present())
		must(t, chain.Wait())
		picture, err := m.device.Screendump(0)
		must(t, err)
		shown = append(shown, picture)
	}
	if samePictures(shown[0], shown[1]) {
		t.Fatal("the demo stands still")
	}
	if got := play(t, stop(), 2)[trace.PictureFrame]; !slices.EqualFunc(got, shown, samePictures) {
		t.Errorf("the %d replayed frames differ from the %d that were shown", len(got), len(shown))
	}
}

func TestReplayHasMappedDataAndImportedTextures(t *testing.T) {
	t.Run("one ring", func(t *testing.T) { replayCompositor(t, 2, client.Options{}) })
	t.Run("many rings in wire version 1", func(t *testing.T) { replayCompositor(t, 1, multiRing) })
}

func replayCompositor(t *testing.T, wireVersion int, options client.Options) {
	producer := boot(t, testOptions(t, wireVersion)).launch(client.Options{})
	shared, done := producer.shared(d3d.DXGI_FORMAT_R8G8B8A8_UNORM, 0), producer.fence()
	stop := producer.record()
	a := producer.launch(options)
	imported, err := a.OpenShared(vgpu.Handle{ID: shared.Blob.ID()}, shared.Description)
	must(t, err)
	screen, f := a.shared(d3d.DXGI_FORMAT_R8G8B8A8_UNORM, transport.MiscLinearExport), a.fence()
	dynamic, err := a.NewTexture2D(new(textureDesc(d3d.DXGI_FORMAT_R8G8B8A8_UNORM, 1, 1, d3d.D3D11_USAGE_DYNAMIC)))
	must(t, err)
	const frames = 3
	for frame := range uint8(frames) {
		producer.clear(shared.ID, 100+frame, 0, 0)
		done.finish(t, uint64(frame)+1)
		data, hr := a.Immediate.Map(dynamic, 0, d3d.D3D11_MAP_WRITE_DISCARD, 0)
		must(t, hr.Err())
		copy(data.Bytes, []byte{0, 200 + frame, 0, 255})
		a.Immediate.Unmap(dynamic, 0)
		a.Immediate.CopyResource(screen.ID, imported)
		a.Immediate.CopySubresourceRegion(screen.ID, 0, 0, 0, 0, dynamic, 0, nil)
		f.finish(t, uint64(frame)+1)
	}
	last, err := scene.ReadPicture(a.Device, screen.ID)
	must(t, err)

	pictures := play(t, stop(), wireVersion)
	if got := pictures[trace.PictureReadBack]; len(got) != 1 || !samePictures(got[0], last) {
		t.Errorf("the %d read-backs are not the guest's one", len(got))
	}
	if len(pictures[trace.PictureFrame]) != frames {
		t.Fatalf("%d frames were replayed", len(pictures[trace.PictureFrame]))
	}
	for i, p := range pictures[trace.PictureFrame] {
		if p.RGBAAt(0, 0) != (color.RGBA{0, 200 + uint8(i), 0, 255}) || p.RGBAAt(9, 9) != (color.RGBA{100 + uint8(i), 0, 0, 255}) {
			t.Errorf("frame %d has %v and %v", i, p.RGBAAt(0, 0), p.RGBAAt(9, 9))
		}
	}
}

// openingTrace makes a trace of one frame, in which a compositor opens many windows.
func openingTrace(tb testing.TB, windows int) *os.File {
	tb.Helper()
	const deviceID = 1
	file, err := os.Create(filepath.Join(tb.TempDir(), "trace"))
	must(tb, err)
	tb.Cleanup(func() { must(tb, file.Close()) })
	w, coder := trace.NewWriter(file, 2), wire.Coder{Version: wire.V2}
	create := &msg.D3D11CreateDevice{DriverType: d3d.D3D_DRIVER_TYPE_HARDWARE, Device: new(d3d.ID(deviceID))}
	body, err := coder.EncodeCommand(create)
	header := transport.Header{Type: create.Op(), Size: uint32(transport.HeaderSize + len(body))}
	must(tb, errors.Join(err, w.Commands(header.Append(nil), body)))
	for i := range uint64(windows) {
		must(tb, w.Commands(transport.Append(nil, deviceID, 0, transport.OpenResource{
			ObjectID: 2 + i, Width: 4, Height: 4, MipLevels: 1, ArraySize: 1, SampleCount: 1,
			Format: uint32(d3d.DXGI_FORMAT_R8G8B8A8_UNORM), BindFlags: d3d.D3D11_BIND_SHADER_RESOURCE,
		}), nil))
	}
	for i := range uint64(windows) {
		must(tb, w.Texture(2+i, 16, pattern(64, byte(i))))
	}
	must(tb, errors.Join(w.Mark(trace.Boundary), w.Close()))
	return file
}

func countReplayedCalls(tb testing.TB, file *os.File) uint64 {
	tb.Helper()
	opts := testOptions(tb, 2)
	opts.Replay = true
	calls, err := player.Play(tb.Context(), renderertest.InProcess(opts), file, renderer.Limits{}, nil)
	must(tb, err)
	return calls
}

func TestReplayLoadsEachOpenedTextureOnceInAFrame(t *testing.T) {
	const windows = 100
	if calls := countReplayedCalls(t, openingTrace(t, windows)); calls != 1+2*windows {
		t.Errorf("a device and %d windows, each opened and loaded, took %d calls", windows, calls)
	}
}

// BenchmarkReplayOpenedTextures shows that time follows the number of textures.
func BenchmarkReplayOpenedTextures(b *testing.B) {
	for _, windows := range []int{600, 6000} {
		b.Run(strconv.Itoa(windows), func(b *testing.B) {
			file := openingTrace(b, windows)
			b.ReportAllocs()
			for b.Loop() {
				countReplayedCalls(b, file)
			}
		})
	}
}
