package d3d11

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/renderertest"
	"github.com/nereid-gpu/nereid/renderer"
)

// limit changes the limits, and waits until the renderer has them.
func (a *app) limit(l device.Limits) {
	a.t.Helper()
	l.HangTimeout = patience
	a.device.SetLimits(l)
	mem := a.bareRing(1000, time.Hour)
	testenv.Eventually(a.t, "a later message has been handled", func() bool { return status(mem) != 0 })
}

func (m *machine) expectLimit(name string) {
	m.t.Helper()
	if e := m.event(device.EventLimitReached); e.Limit != name {
		m.t.Errorf("the limit reported is %q, want %q", e.Limit, name)
	}
}

func TestMemoryLimitFollowsTrueLifetimes(t *testing.T) {
	a := boot(t, testOptions(t, 2)).launch(client.Options{SyncCreation: true})
	a.limit(device.Limits{ContextMemory: 40 << 20})
	desc := textureDesc(d3d.DXGI_FORMAT_R8G8B8A8_UNORM, 2048, 2048, d3d.D3D11_USAGE_DEFAULT)
	var first, second, third, view d3d.ID
	must(t, a.CreateTexture2D(&desc, nil, &first).Err())
	must(t, a.CreateTexture2D(&desc, nil, &second).Err())
	if got := a.s.Status.GPUMemory.Load(); got != 32<<20 {
		t.Errorf("two textures of 16 MiB count as %d", got)
	}
	must(t, a.CreateShaderResourceView(first, nil, &view).Err())
	a.Client.Release(first)
	if hr := a.CreateTexture2D(&desc, nil, &third); hr != d3d.E_OUTOFMEMORY {
		t.Fatalf("with a view keeping a texture alive, a third gave %v", hr)
	}
	a.expectLimit("context-memory")
	a.Client.Release(view)
	must(t, a.CreateTexture2D(&desc, nil, &third).Err())
}

func TestObjectLimit(t *testing.T) {
	a := boot(t, testOptions(t, 2)).launch(client.Options{SyncCreation: true})
	a.limit(device.Limits{ContextObjects: a.s.Status.Objects.Load() + 1})
	desc := d3d.D3D11_QUERY_DESC{Query: d3d.D3D11_QUERY_EVENT}
	var first, second d3d.ID
	must(t, a.CreateQuery(&desc, &first).Err())
	if hr := a.CreateQuery(&desc, &second); hr != d3d.E_OUTOFMEMORY {
		t.Fatalf("an object past the limit gave %v", hr)
	}
	a.expectLimit("context-objects")
	a.Client.Release(first)
	must(t, a.CreateQuery(&desc, &second).Err())
}

func TestRingAndCommandSizeLimits(t *testing.T) {
	m := boot(t, testOptions(t, 2))
	for name, exceed := range map[string]func(a *app){
		"context-rings": func(a *app) { a.bareRing(100, 0) },
		"command-size":  func(a *app) { a.ring.Write(transport.AppendUpdate(nil, 2, 1, transport.Update{}, make([]byte, 5000))) },
	} {
		m.device.SetLimits(device.Limits{})
		a := m.connect(client.Options{})
		a.limit(device.Limits{ContextRings: 2, CommandSize: 4096})
		exceed(a)
		m.expectLimit(name)
		if e := m.event(device.EventContextCrashed); !strings.Contains(e.Cause, "--"+name) {
			t.Errorf("%s: reported as %+v", name, e)
		}
	}
}

func TestHangIsReportedWithItsCall(t *testing.T) {
	a := start(t)
	f := a.fence()
	a.sync()
	a.device.SetLimits(device.Limits{HangTimeout: 3 * time.Second})
	f.SetEventOnCompletion(1, 0)
	e := a.event(device.EventContextHung)
	if !strings.Contains(e.Cause, "ring 1") || e.LastCall != "ID3D11Fence.SetEventOnCompletion" {
		t.Errorf("reported as %+v", e)
	}
	if err := a.ring.Drain(); !errors.Is(err, link.ErrFatal) {
		t.Errorf("the guest saw %v", err)
	}
}

func TestWaitingForAPeerIsNoHang(t *testing.T) {
	a := boot(t, testOptions(t, 2)).connect(client.Options{})
	before := a.ring.Position()
	link.Send(a.ring, 0, transport.EventRegister{})
	open := a.gate(a.ring, 1)
	must(t, a.ring.Poll(func() bool { return a.ring.Passed(before + 32) }))
	testenv.Eventually(t, "the watchdog has gone to sleep", func() bool { return !a.s.Watchdog.Running() })
	open()
	a.sync()
}

func TestCounters(t *testing.T) {
	a := start(t)
	f := a.fence()
	a.sync()
	before := a.device.Contexts()[0]
	// Waking a ring is no call.
	woken, err := a.link.GPU().SubmitFenced(0, transport.Append(nil, 0, 0, transport.RingNotify{RingID: 1}))
	must(t, err)
	must(t, woken.Wait(t.Context()))
	for range 100 {
		a.Immediate.Draw(0, 0)
	}
	a.CreateBuffer(&d3d.D3D11_BUFFER_DESC{ByteWidth: 1 << 20, BindFlags: d3d.D3D11_BIND_VERTEX_BUFFER}, nil, new(d3d.ID))
	f.signal(1)
	must(t, a.ring.Drain())
	after := a.device.Contexts()[0]
	if after.Calls-before.Calls != 102 || after.Frames-before.Frames != 1 || after.Objects-before.Objects != 1 || after.Memory-before.Memory != 1<<20 {
		t.Errorf("from %+v\nto %+v", before, after)
	}
	if f.finish(t, 2); a.device.Contexts()[0].GPUTime <= before.GPUTime {
		t.Error("the GPU's work took no time")
	}
}

func TestProbe(t *testing.T) {
	opts := testOptions(t, 1)
	plugin, err := renderer.Probe(t.Context(), renderertest.InProcess(opts))
	must(t, err)
	if h := plugin.Hello; len(h.Capsets) != 1 || h.Capsets[0].Data[0] != 1 || !strings.Contains(h.Description, "wire version 1") {
		t.Errorf("announced %q with %+v", h.Description, h.Capsets)
	}
	if flags := plugin.Hello.Capsets[0].Data[4]; flags&^capExtendedSharing != capForcedSampleCountOne|capMapDefaultBuffers {
		t.Errorf("the capset's flags are %#x", flags)
	}

	const cause = "cannot load DXVK; install it"
	opts.Backends = []executor.Backend{New(func(string) (*dxvk.Library, error) { return nil, errors.New(cause) })}
	if _, err := renderer.Probe(t.Context(), renderertest.InProcess(opts)); err == nil || err.Error() != cause {
		t.Errorf("with no library the probe gave %v", err)
	}
	a := boot(t, opts).connect(client.Options{})
	if _, err := a.Client.NewDevice(); !errors.Is(err, d3d.E_FAIL.Err()) {
		t.Errorf("with no library a device gave %v", err)
	}
}
