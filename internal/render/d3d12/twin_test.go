package d3d12

import (
	"bytes"
	"image"
	"image/color"
	"os"
	"path/filepath"
	"slices"
	"testing"

	virtual "github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/lab/replay"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/renderer"
)

func (a *app) companion(desc d3d.D3D12_RESOURCE_DESC) *client.Shared {
	a.t.Helper()
	shared, err := a.NewSharedTexture(desc)
	must(a.t, err)
	return shared
}

func TestHundredsOfCompanionsInAnyFormatTakeNoMemoryOfTheGPUs(t *testing.T) {
	a := start(t)
	var formats []d3d.DXGI_FORMAT
	for format := d3d.DXGI_FORMAT(1); format <= d3d.DXGI_FORMAT_B4G4R4A4_UNORM; format++ {
		if askHost(a, d3d.D3D12_FEATURE_FORMAT_SUPPORT, d3d.D3D12_FEATURE_DATA_FORMAT_SUPPORT{Format: format}).Support1&useTarget != 0 {
			formats = append(formats, format, familyOf(format))
		}
	}
	for i := range 300 {
		a.companion(client.Texture12(512, 512, formats[i%len(formats)]))
	}
	if _, charged := a.s.Charged(); charged != 0 || len(formats) < 80 {
		t.Errorf("companions in %d formats take %d bytes", len(formats), charged)
	}
}

func TestAnExportOfAResourceThatIsNotSharedFailsAndTheContextGoesOn(t *testing.T) {
	a := start(t)
	target := a.canvas()
	slot, err := a.Client.Link().Data.Get(a.ring, transport.ExportRecordSize)
	must(t, err)
	if hr := send(a, target.id, transport.ExportBlob{BlobID: 1, DataResourceID: slot.Blob, DataOffset: slot.Offset}); hr != d3d.E_INVALIDARG {
		t.Errorf("the export gave %v", hr)
	}
	a.run(func(l guestList) { l.ClearRenderTargetView(target.view, floats(red), 0, nil) })
	a.wantColour("the resource", target, red)
}

func uniform(p *image.RGBA, c color.RGBA) bool {
	return bytes.Equal(p.Pix, bytes.Repeat([]byte{c.R, c.G, c.B, c.A}, side*side))
}

func TestAFrameCopiedWithNoBarrierIsWholeForDirect3D11AfterItsGate(t *testing.T) {
	a := start(t)
	target, b, gates := a.canvas(), a.brush("ps_colour", 1), a.lane().Ring()
	companion := a.companion(client.Texture12(side, side, rgba))
	must(t, scene.WithDevice(a.driver, client.Options{}, func(compositor *client.Device) error {
		opened, err := compositor.OpenShared(vgpu.Handle{ID: companion.Blob.ID()}, companion.Description)
		must(t, err)
		for i, c := range []color.RGBA{red, green, blue} {
			a.submit(a.closed(func(l guestList) {
				aim(l, target)
				b.paint(l, c)
				barrier(l, target.id, drawnTo, 0)
				l.CopyResource(companion.ID, target.id)
				barrier(l, target.id, 0, drawnTo)
			}))
			a.queue.Signal(a.drain.ID, uint64(100+i))
			a.wantEnded("the gate", a.gate(gates, a.drain.ID, uint64(100+i)))
			seen, err := scene.ReadPicture(compositor, opened)
			if must(t, err); !uniform(seen, c) {
				t.Errorf("frame %d starts with %v, and is not all %v", i, seen.Pix[:4], c)
			}
		}
		return nil
	}))
}

func TestATraceReplaysWhatWasWrittenToSharedHeaps(t *testing.T) {
	m := boot(t, virtual.Limits{})
	path := filepath.Join(t.TempDir(), "trace")
	file, err := os.Create(path)
	must(t, err)
	must(t, m.device.StartTrace(file, virtual.TraceFilter{}))
	a := m.launch(client.Options{})
	shown, b, tint := a.canvasOf(a.companion(client.Texture12(side, side, rgba)).ID, a.descriptors(targetHeap, 1).at(0)), a.brush("ps_picture", 1), a.sharedBuffer(256)
	views := a.descriptors(viewHeap, 1)
	a.CreateShaderResourceView(a.committed(client.Texture12(1, 1, rgba)), nil, views.at(0))
	frame := a.closed(func(l guestList) {
		aim(l, shown)
		b.pickUp(l, red)
		l.SetDescriptorHeaps(1, []d3d.ID{views.id})
		l.SetGraphicsRootDescriptorTable(pictureParameter, views.table(0))
		l.SetGraphicsRootConstantBufferView(tintParameter, a.address(tint.id))
		l.DrawInstanced(4, 1, 0, 0)
	})
	colours := []color.RGBA{red, green, blue}
	for _, c := range colours {
		copy(tint.bytes, bytesOf(floats(c)[:]))
		a.submit(frame)
		a.finish()
	}
	_, err = m.device.StopTrace()
	must(t, err)

	file, err = os.Open(path)
	must(t, err)
	defer func() { must(t, file.Close()) }()
	source := m.renderers()
	source.Replay = true
	var frames []*image.RGBA
	_, err = replay.Play(t.Context(), source, file, renderer.Limits{}, func(kind uint64, p *image.RGBA) error {
		if kind == trace.PictureFrame {
			frames = append(frames, p)
		}
		return nil
	})
	if must(t, err); len(frames) != 1+len(colours) || !slices.EqualFunc(frames[1:], colours, uniform) {
		t.Errorf("the %d replayed frames are not the barrier's and then %v", len(frames), colours)
	}
}
