package d3d11

import (
	"testing"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

const mib = 1 << 20

// target creates a render target of 16 MiB.
func (a *app) target() (id d3d.ID, hr d3d.HRESULT) {
	desc := textureDesc(d3d.DXGI_FORMAT_R8G8B8A8_UNORM, 2048, 2048, d3d.D3D11_USAGE_DEFAULT)
	desc.BindFlags |= d3d.D3D11_BIND_RENDER_TARGET
	hr = a.CreateTexture2D(&desc, nil, &id)
	return id, hr
}

func TestWhatOneProgramUnbindsAnotherGetsAtOnce(t *testing.T) {
	m := boot(t, testOptions(t, 2))
	first, second := m.launch(client.Options{SyncCreation: true}), m.launch(client.Options{SyncCreation: true})
	m.device.SetLimits(device.Limits{Memory: 160 * mib, HangTimeout: patience})
	var last, view d3d.ID
	for id, hr := first.target(); hr == d3d.S_OK; id, hr = first.target() {
		last = id
	}
	must(t, first.CreateShaderResourceView(last, nil, &view).Err())
	first.Immediate.PSSetShaderResources(0, 1, []d3d.ID{view})
	first.Client.Release(view, last)
	first.sync()
	second.limit(m.device.Limits())
	if _, hr := second.target(); hr != d3d.E_OUTOFMEMORY {
		t.Fatalf("while the first program's texture was bound, the second got %v", hr)
	}
	first.Immediate.PSSetShaderResources(0, 1, []d3d.ID{0})
	first.sync()
	if _, hr := second.target(); hr != d3d.S_OK {
		t.Errorf("after it was unbound, the second got %v", hr)
	}
}

func TestAnExportedTextureIsNoLongerTheRenderersToCount(t *testing.T) {
	a := start(t)
	a.shared(d3d.DXGI_FORMAT_B8G8R8A8_UNORM, 0)
	if got := a.s.Status.GPUMemory.Load(); got != 0 {
		t.Errorf("the renderer counts %d bytes that the device counts too", got)
	}
}

func TestAProgramIsToldOfTheMemoryThatItMayUse(t *testing.T) {
	const limit = 200 * mib
	a := start(t)
	a.limit(device.Limits{ContextMemory: limit})
	var id d3d.ID
	must(t, proxy.AsIDXGIDevice(a.Conn, a.as(a.ID, d3d.IDXGIDevice)).GetAdapter(&id).Err())
	adapter := proxy.AsIDXGIAdapter4(a.Conn, a.as(id, d3d.IDXGIAdapter4))
	var desc d3d.DXGI_ADAPTER_DESC
	var desc1 d3d.DXGI_ADAPTER_DESC1
	var desc2 d3d.DXGI_ADAPTER_DESC2
	var desc3 d3d.DXGI_ADAPTER_DESC3
	var info d3d.DXGI_QUERY_VIDEO_MEMORY_INFO
	for _, hr := range []d3d.HRESULT{
		adapter.GetDesc(&desc), adapter.GetDesc1(&desc1), adapter.GetDesc2(&desc2), adapter.GetDesc3(&desc3),
		adapter.QueryVideoMemoryInfo(0, d3d.DXGI_MEMORY_SEGMENT_GROUP_LOCAL, &info),
	} {
		must(t, hr.Err())
	}
	for call, told := range map[string]uint64{
		"GetDesc":              desc.DedicatedVideoMemory + desc.SharedSystemMemory,
		"GetDesc1":             desc1.DedicatedVideoMemory + desc1.SharedSystemMemory,
		"GetDesc2":             desc2.DedicatedVideoMemory + desc2.SharedSystemMemory,
		"GetDesc3":             desc3.DedicatedVideoMemory + desc3.SharedSystemMemory,
		"QueryVideoMemoryInfo": info.Budget,
	} {
		if told > limit || told < limit*3/4 {
			t.Errorf("%s tells of %d MiB", call, told/mib)
		}
	}
}
