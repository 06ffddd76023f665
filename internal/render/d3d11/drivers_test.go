package d3d11

import (
	"bytes"
	"encoding/binary"
	"math"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// The tests in this file send what the real drivers may, and package guest does not.

func (a *app) as(id d3d.ID, of d3d.Interface) d3d.ID {
	a.t.Helper()
	ref, hr := a.Client.QueryInterface(id, of.IID())
	must(a.t, hr.Err())
	return ref.ID
}

func (a *app) encode(object d3d.ID, flags uint32, m wire.Message) []byte {
	a.t.Helper()
	body, err := (&wire.Coder{Version: wire.Version(a.link.Version())}).EncodeCommand(m)
	must(a.t, err)
	header := transport.Header{Type: m.Op(), Flags: flags, ObjectID: uint64(object), Size: uint32(transport.HeaderSize + len(body))}
	return append(header.Append(nil), body...)
}

func (a *app) keyedTexture() d3d.ID {
	a.t.Helper()
	desc := textureDesc(d3d.DXGI_FORMAT_B8G8R8A8_UNORM, 4, 4, d3d.D3D11_USAGE_DEFAULT)
	desc.MiscFlags = d3d.D3D11_RESOURCE_MISC_SHARED_KEYEDMUTEX
	texture, err := a.NewTexture2D(&desc)
	must(a.t, err)
	return texture
}

func TestFenceRegisteredWithNoAPIField(t *testing.T) {
	a := start(t)
	f, slot := a.fence(), a.slot(transport.FenceSlotSize, 0)
	cmd := transport.Append(nil, uint64(f.ID), 0, transport.RegisterFence{ResourceID: slot.Blob, Offset: slot.Offset})[:32]
	binary.LittleEndian.PutUint32(cmd[16:], 32)
	a.ring.Write(cmd)
	f.signal(7)
	must(t, a.ring.Poll(func() bool { return transport.Word64(slot.Bytes, 0).Load() == 7 }))
}

// The drivers' encoder reserves nothing for a reply that it cannot describe.
func TestRefusedCallWithNoRoomForItsReply(t *testing.T) {
	a := start(t)
	surface, slot := a.as(a.keyedTexture(), d3d.IDXGISurface1), a.slot(8, 0xAA)
	link.Send(a.ring, 0, transport.SetReplyStream{ResourceID: slot.Blob, Offset: slot.Offset})
	a.ring.Write(a.encode(surface, transport.FlagReply, &msg.IDXGISurface1_GetDC{}))
	a.sync()
	if !bytes.Equal(slot.Bytes, bytes.Repeat([]byte{0xAA}, 8)) {
		t.Errorf("%x was written outside the window", slot.Bytes)
	}
}

func TestQueryInterfaceThatGetsNoRefFilesTheMintedID(t *testing.T) {
	m := boot(t, testOptions(t, 2))
	stop := m.record()
	a := m.launch(client.Options{})
	cmd := transport.QueryInterface{}
	_, err := binary.Encode(cmd.IID[:], binary.LittleEndian, d3d.ID3D11Device1.IID())
	must(t, err)
	for name, send := range map[string]func(){
		"no reply":      func() { link.Send(a.ring, uint64(a.ID), cmd) },
		"a short reply": func() { call(a, a.ID, cmd) },
	} {
		cmd.GuestID = a.link.NewID()
		send()
		if level := proxy.AsID3D11Device(a.Conn, d3d.ID(cmd.GuestID)).GetFeatureLevel(); level != a.Level {
			t.Fatalf("with %s, the new id has level %#x: %v", name, level, a.Client.Err())
		}
	}
	play(t, stop(), 2)
}

func TestKeyedMutexIsOneObjectWithItsTexture(t *testing.T) {
	a := start(t)
	texture := a.keyedTexture()
	surface := a.as(texture, d3d.IDXGISurface)
	first, hr := a.Client.QueryInterface(surface, d3d.IDXGIKeyedMutex.IID())
	if again := a.as(texture, d3d.IDXGIKeyedMutex); hr != d3d.S_OK || first.Primary != texture || again != first.ID {
		t.Errorf("texture %d gave %+v (%v), and then %d", texture, first, hr, again)
	}

	other := a.keyedTexture()
	a.sync()
	a.limit(device.Limits{ContextObjects: a.s.Status.Objects.Load()})
	if _, hr := a.Client.QueryInterface(other, d3d.IDXGIKeyedMutex.IID()); hr != d3d.E_OUTOFMEMORY {
		t.Errorf("at the limit of objects: %v", hr)
	}
}

func TestCallThatWaitsForAnotherRingLetsHeadPassEarlierOnes(t *testing.T) {
	a := start(t)
	f, mutex := a.fence(), a.as(a.keyedTexture(), d3d.IDXGIKeyedMutex)
	waiter, err := a.link.NewRing()
	must(t, err)
	a.ring.Write(a.encode(mutex, 0, &msg.IDXGIKeyedMutex_AcquireSync{}))
	for _, c := range []struct{ wait, end []byte }{
		{
			a.encode(f.ID, 0, &msg.ID3D11Fence_SetEventOnCompletion{Value: 1}),
			a.encode(f.context.ID, 0, &msg.ID3D11DeviceContext4_Signal{Fence: f.ID, Value: 1}),
		},
		{
			a.encode(mutex, 0, &msg.IDXGIKeyedMutex_AcquireSync{Key: 1, DwMilliseconds: math.MaxUint32}),
			a.encode(mutex, 0, &msg.IDXGIKeyedMutex_ReleaseSync{Key: 1}),
		},
	} {
		a.sync()
		earlier := transport.Append(nil, 0, 0, transport.EventRegister{})
		seqno := waiter.Position() + uint32(len(earlier))
		waiter.Write(append(earlier, c.wait...))
		testenv.Eventually(t, "head passes the earlier command", func() bool { return waiter.Passed(seqno) })
		testenv.Eventually(t, "the watchdog sees no call that could hang", func() bool { return !a.s.Watchdog.Running() })
		a.ring.Write(c.end)
		must(t, waiter.Drain())
	}
}

func TestRegisteredEventDoesNotHoldItsTimeline(t *testing.T) {
	a := start(t)
	var adapter d3d.ID
	must(t, proxy.AsIDXGIDevice(a.Conn, a.as(a.ID, d3d.IDXGIDevice)).GetAdapter(&adapter).Err())
	a.arm(5, 32)
	registration := a.submitFence(32)
	var cookie uint32
	must(t, proxy.AsIDXGIAdapter3(a.Conn, a.as(adapter, d3d.IDXGIAdapter3)).RegisterVideoMemoryBudgetChangeNotificationEvent(5, &cookie).Err())
	a.held(a.fence(), 32, 0)
	a.retired(registration)
}

func TestUpdateOfAsMuchDataAsTheCommandLimit(t *testing.T) {
	for _, size := range []int{1 << 10, 64 << 10, 1 << 20} {
		a := start(t)
		a.limit(device.Limits{CommandSize: uint64(size)})
		data := pattern(size, 1)
		a.expect(a.buffer(d3d.D3D11_USAGE_DEFAULT, size, data), data)
	}
}

// A driver reserves a map's slot before it knows the pitch, and a trace is played on other GPUs.
func TestMapsHaveTightRows(t *testing.T) {
	inBothVersions(t, func(t *testing.T, a *app) {
		for _, usage := range []d3d.D3D11_USAGE{d3d.D3D11_USAGE_DYNAMIC, d3d.D3D11_USAGE_STAGING} {
			for _, size := range [][2]uint32{{5, 3}, {1001, 601}} {
				width, height := size[0], size[1]
				texture, err := a.NewTexture2D(new(textureDesc(d3d.DXGI_FORMAT_R8G8B8A8_UNORM, width, height, usage)))
				must(t, err)
				how := d3d.D3D11_MAP(d3d.D3D11_MAP_WRITE_DISCARD)
				if usage == d3d.D3D11_USAGE_STAGING {
					how = d3d.D3D11_MAP_READ_WRITE
				}
				// The second map of a dynamic texture is the form that has no MAP.
				for round := range byte(2) {
					m, hr := a.Immediate.Map(texture, 0, how, 0)
					must(t, hr.Err())
					want := pattern(int(4*width*height), round)
					if m.RowPitch != 4*width || int(m.DepthPitch) != len(want) || len(m.Bytes) != len(want) {
						t.Fatalf("usage %d at %v has pitches %d and %d, and %d bytes", usage, size, m.RowPitch, m.DepthPitch, len(m.Bytes))
					}
					copy(m.Bytes, want)
					a.Immediate.Unmap(texture, 0)
					a.expect(texture, want)
				}
			}
		}
	})
}

func TestOpenedTextureTakesSRGBViews(t *testing.T) {
	producer := boot(t, testOptions(t, 2)).launch(client.Options{})
	a := producer.launch(client.Options{SyncCreation: true})
	const srgb = d3d.DXGI_FORMAT_R8G8B8A8_UNORM_SRGB
	for _, flags := range []uint32{0, transport.MiscLinearExport} {
		shared := producer.shared(d3d.DXGI_FORMAT_R8G8B8A8_UNORM, flags)
		texture, err := a.OpenShared(vgpu.Handle{ID: shared.Blob.ID()}, shared.Description)
		must(t, err)
		var source, target d3d.ID
		sampled := d3d.D3D11_SHADER_RESOURCE_VIEW_DESC{Format: srgb, ViewDimension: d3d.D3D11_SRV_DIMENSION_TEXTURE2D}
		sampled.Texture2D().MipLevels = 1
		must(t, a.CreateShaderResourceView(texture, &sampled, &source).Err())
		must(t, a.CreateRenderTargetView(texture, &d3d.D3D11_RENDER_TARGET_VIEW_DESC{Format: srgb, ViewDimension: d3d.D3D11_RTV_DIMENSION_TEXTURE2D}, &target).Err())
		a.Immediate.ClearRenderTargetView(target, &[4]float32{1, 0.503, 0, 1})
		a.expect(texture, bytes.Repeat([]byte{255, 188, 0, 255}, 64*64))
	}
}
