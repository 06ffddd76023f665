package d3d11

import (
	"bytes"
	"errors"
	"image/color"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

func openCommand(id uint64, s *client.Shared) transport.OpenResource {
	d := s.Texture
	return transport.OpenResource{
		ObjectID: id, ResourceID: s.Blob.ID(), Width: d.Width, Height: d.Height, MipLevels: 1, ArraySize: 1, Format: uint32(d.Format),
		SampleCount: 1, BindFlags: d.BindFlags, MiscFlags: d.MiscFlags, Record: s.Record,
	}
}

// Windows sends the attach second, and resets the GPU if the open takes two seconds.
func TestOpenBeforeItsAttachAndWithoutOne(t *testing.T) {
	producer := start(t)
	shared := producer.shared(d3d.DXGI_FORMAT_R8G8B8A8_UNORM, 0)
	producer.clear(shared.ID, 10, 20, 30)
	producer.fence().finish(t, 1)
	a := producer.launch(client.Options{})

	began := time.Now()
	if hr := call(a, a.ID, openCommand(a.link.NewID(), shared)); hr != d3d.E_INVALIDARG || time.Since(began) < attachPatience {
		t.Errorf("with no attach: %v after %v", hr, time.Since(began))
	}

	// As Windows does it: no REPLY flag, and the attach comes second.
	id, reply := a.link.NewID(), a.slot(8, 0xFF)
	link.Send(a.ring, 0, transport.SetReplyStream{ResourceID: reply.Blob, Offset: reply.Offset, Size: 8})
	before := a.ring.Position()
	link.Send(a.ring, uint64(a.ID), openCommand(id, shared))
	must(t, a.ring.Poll(func() bool { return a.ring.Passed(before) }))
	blob, err := a.link.GPU().Import(vgpu.Handle{ID: shared.Blob.ID()})
	must(t, err)
	must(t, a.ring.Drain())
	if hr, _, err := transport.DecodeReply[transport.Result](reply.Bytes, transport.TypeOpenResource); hr != 0 || err != nil {
		t.Fatalf("with a late attach: %#x, %v", hr, err)
	}
	must(t, a.Client.Adopt(d3d.ID(id), layout.OfTexture2D(&shared.Texture), nil).Err())
	a.expect(d3d.ID(id), bytes.Repeat([]byte{10, 20, 30, 255}, 64*64))

	wider := openCommand(a.link.NewID(), shared)
	wider.Width = 4096
	if hr := call(a, a.ID, wider); hr != d3d.E_INVALIDARG {
		t.Errorf("with a false description: %v", hr)
	}
	must(t, blob.Close())
}

func (a *app) scanOut(s *client.Shared, format vgpu.Format) {
	a.t.Helper()
	plane := s.Record.Planes[0]
	must(a.t, a.link.GPU().Scanout(s.Blob, vgpu.Framebuffer{Width: 64, Height: 64, Format: format, Stride: uint32(plane.Pitch), Offset: uint32(plane.Offset)}))
}

func (a *app) onScreen() color.RGBA {
	a.t.Helper()
	picture, err := a.device.Screendump(0)
	must(a.t, err)
	return picture.RGBAAt(63, 63)
}

// A display that assumed BGRA would swap red and blue.
func TestRGBAAndBGRAShowTheRightColours(t *testing.T) {
	a := start(t)
	f := a.fence()
	for i, c := range []struct {
		dxgi   d3d.DXGI_FORMAT
		virtio vgpu.Format
	}{{d3d.DXGI_FORMAT_R8G8B8A8_UNORM, vgpu.FormatR8G8B8A8}, {d3d.DXGI_FORMAT_B8G8R8A8_UNORM, vgpu.FormatB8G8R8A8}} {
		shared, want := a.shared(c.dxgi, transport.MiscLinearExport), color.RGBA{200, uint8(100 + i), 50, 255}
		a.clear(shared.ID, want.R, want.G, want.B)
		f.finish(t, uint64(i+1))
		a.scanOut(shared, c.virtio)
		testenv.Eventually(t, "the colour is on the screen", func() bool { return a.onScreen() == want })
	}
}

// QEMU aborts on such a rectangle.
func TestBadScanoutRectangleIsRefused(t *testing.T) {
	a := start(t)
	shared := a.shared(d3d.DXGI_FORMAT_B8G8R8A8_UNORM, transport.MiscLinearExport)
	a.scanOut(shared, vgpu.FormatB8G8R8A8)
	for _, rect := range []virtiogpu.Rect{{}, {Width: 64}, {Width: 65, Height: 64}, {X: 1<<32 - 1, Width: 64, Height: 64}} {
		err := a.driver.Do(t.Context(), frontend.Request(virtiogpu.Header{Type: virtiogpu.CmdSetScanoutBlob}, virtiogpu.SetScanoutBlob{
			Rect: rect, ResourceID: shared.Blob.ID(), Width: 64, Height: 64, Format: uint32(vgpu.FormatB8G8R8A8),
			Strides: [4]uint32{uint32(shared.Record.Planes[0].Pitch)},
		}))
		if _, refused := errors.AsType[*frontend.ReplyError](err); !refused {
			t.Errorf("%+v: %v", rect, err)
		}
	}
}

// A frame that is shown before the GPU has finished it is black, or an older one.
func TestNumberedFramesComeInOrderAndNoneIsBlack(t *testing.T) {
	a := start(t)
	f := a.fence()
	var pool [3]*client.Shared
	for i := range pool {
		pool[i] = a.shared(d3d.DXGI_FORMAT_B8G8R8A8_UNORM, transport.MiscLinearExport)
	}
	// Two frames are in flight, and each is shown the moment its fence retires.
	var events []*link.Event
	for frame := range 102 {
		a.clear(pool[frame%3].ID, uint8(frame), 255, 0)
		f.signal(uint64(frame + 1))
		event, err := f.slot.Event(uint64(frame + 1))
		must(t, err)
		if events = append(events, event); frame < 2 {
			continue
		}
		due := frame - 2
		must(t, events[due].Wait(t.Context()))
		a.scanOut(pool[due%3], vgpu.FormatB8G8R8A8)
		if got := a.onScreen(); got != (color.RGBA{uint8(due), 255, 0, 255}) {
			t.Fatalf("frame %d shows %v", due, got)
		}
	}
}

func TestBadExportsAreRefused(t *testing.T) {
	a := start(t)
	shared, slot := a.shared(d3d.DXGI_FORMAT_B8G8R8A8_UNORM, 0), a.slot(transport.ExportRecordSize, 0)
	private, err := a.NewTexture2D(new(textureDesc(d3d.DXGI_FORMAT_B8G8R8A8_UNORM, 4, 4, d3d.D3D11_USAGE_DEFAULT)))
	must(t, err)
	for name, c := range map[string]struct {
		texture d3d.ID
		transport.ExportBlob
	}{
		"blob id 0":       {shared.ID, transport.ExportBlob{DataResourceID: slot.Blob}},
		"unknown texture": {9999, transport.ExportBlob{BlobID: 1, DataResourceID: slot.Blob}},
		"private texture": {private, transport.ExportBlob{BlobID: 1, DataResourceID: slot.Blob}},
		"bad window":      {shared.ID, transport.ExportBlob{BlobID: 1, DataResourceID: slot.Blob, DataOffset: 1<<32 - 8}},
	} {
		if hr := call(a, c.texture, c.ExportBlob); hr != d3d.E_INVALIDARG {
			t.Errorf("%s: %v", name, hr)
		}
	}
}

// waiting makes a call that the drivers send without waiting ask for its result.
func (a *app) waiting(kind transport.Type, object d3d.ID, body ...byte) d3d.HRESULT {
	size := transport.HeaderSize + len(body)
	room := a.ring.Begin(size, transport.ReplyHeaderSize)
	defer a.ring.End()
	copy(room, append(transport.Header{Type: kind, Flags: transport.FlagReply, ObjectID: uint64(object), Size: uint32(size)}.Append(nil), body...))
	hr, _, err := transport.DecodeReply[transport.Result](a.ring.Wait(), kind)
	must(a.t, err)
	return d3d.HRESULT(hr)
}

func TestKeyedMutex(t *testing.T) {
	a := start(t)
	desc := textureDesc(d3d.DXGI_FORMAT_B8G8R8A8_UNORM, 4, 4, d3d.D3D11_USAGE_DEFAULT)
	desc.MiscFlags = d3d.D3D11_RESOURCE_MISC_SHARED_KEYEDMUTEX
	texture, err := a.NewTexture2D(&desc)
	must(t, err)
	var got d3d.D3D11_TEXTURE2D_DESC
	if proxy.AsID3D11Texture2D(a.Conn, texture).GetDesc(&got); got != desc {
		t.Errorf("GetDesc gives %+v", got)
	}
	mutex, hr := a.Client.QueryInterface(texture, d3d.IDXGIKeyedMutex.IID())
	must(t, hr.Err())
	for i, step := range []struct {
		op   transport.Type
		key  byte
		want d3d.HRESULT
	}{
		{opAcquireSync + 1, 0, d3d.DXGI_ERROR_INVALID_CALL},
		{opAcquireSync, 1, waitTimeout},
		{opAcquireSync, 0, d3d.S_OK},
		{opAcquireSync + 1, 7, d3d.S_OK},
		{opAcquireSync, 0, waitTimeout},
		{opAcquireSync, 7, d3d.S_OK},
	} {
		body := []byte{0: step.key, 7: 0}
		if step.op == opAcquireSync {
			body = append(body, 0, 0, 0, 0)
		}
		if hr := a.waiting(step.op, mutex.ID, body...); hr != step.want {
			t.Errorf("step %d gave %v, want %v", i, hr, step.want)
		}
	}
}

func TestSharingFlags(t *testing.T) {
	const shared, mutex, nt = d3d.D3D11_RESOURCE_MISC_SHARED, d3d.D3D11_RESOURCE_MISC_SHARED_KEYEDMUTEX, d3d.D3D11_RESOURCE_MISC_SHARED_NTHANDLE
	a := boot(t, testOptions(t, 2)).launch(client.Options{SyncCreation: true})
	for flags, valid := range map[uint32]bool{
		0: true, shared: true, mutex: true, shared | nt: true, mutex | nt: true,
		nt: false, shared | mutex: false, shared | mutex | nt: false,
	} {
		desc := textureDesc(d3d.DXGI_FORMAT_B8G8R8A8_UNORM, 4, 4, d3d.D3D11_USAGE_DEFAULT)
		desc.MiscFlags = flags
		texture, textureErr := a.NewTexture2D(&desc)
		_, bufferErr := a.NewBuffer(&d3d.D3D11_BUFFER_DESC{ByteWidth: 16, BindFlags: d3d.D3D11_BIND_VERTEX_BUFFER, MiscFlags: flags}, nil)
		if (textureErr == nil) != valid || (bufferErr == nil) != valid {
			t.Errorf("with flags %#x, a texture gives %v and a buffer %v", flags, textureErr, bufferErr)
		}
		if textureErr != nil {
			continue
		}
		resource, hr := a.Client.QueryInterface(texture, d3d.IDXGIResource.IID())
		must(t, hr.Err())
		handle := d3d.Handle(1)
		if hr := proxy.AsIDXGIResource(a.Conn, resource.ID).GetSharedHandle(&handle); (hr == d3d.S_OK) != (flags == 0) || handle != 0 {
			t.Errorf("with flags %#x, GetSharedHandle gives %v and %#x", flags, hr, handle)
		}
	}
}
