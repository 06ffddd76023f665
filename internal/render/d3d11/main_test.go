package d3d11

import (
	"bytes"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
	"github.com/nereid-gpu/nereid/internal/testenv/renderertest"
	"github.com/nereid-gpu/nereid/renderer"
)

const patience = time.Minute

func TestMain(m *testing.M) {
	testenv.EnterRig("validation")
	if os.Getenv(rendererVariable) != "" {
		serveInherited()
	}
	os.Exit(m.Run())
}

var openOnce = sync.OnceValues(func() (*dxvk.Library, error) { return dxvk.Open(dxvk.Options{}) })

func realLibrary(string) (*dxvk.Library, error) { return openOnce() }

// machine is the real device, with this package as its plugin.
type machine struct {
	t      testing.TB
	device *device.Device
	driver *frontend.Driver
	conn   *frontend.Conn

	mu       sync.Mutex
	events   []device.Event
	sessions []*session
}

func testOptions(t testing.TB, wireVersion int) executor.Options {
	return executor.Options{WireVersion: wireVersion, Backends: []executor.Backend{New(realLibrary)}, Linger: true, Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
}

// observed is a back end that shows a machine its sessions, and makes no device to be probed.
type observed struct {
	Backend
	m *machine
}

func (observed) Probe() (executor.Caps, error) {
	return executor.Caps{Flags: capset.NeptuneBoundBuffers}, nil
}

func (o observed) Open(c *executor.Context) executor.API {
	s := o.Backend.Open(c).(*session)
	o.m.mu.Lock()
	defer o.m.mu.Unlock()
	o.m.sessions = append(o.m.sessions, s)
	return s
}

func boot(t testing.TB, opts executor.Options) *machine {
	t.Helper()
	m := &machine{t: t}
	opts.Backends = slices.Clone(opts.Backends)
	opts.Backends[0] = observed{opts.Backends[0].(Backend), m}
	return m.boot(renderertest.InProcess(opts), opts.Log)
}

func (m *machine) boot(source renderer.Source, log *slog.Logger) *machine {
	t := m.t
	t.Helper()
	plugin, err := renderer.Probe(t.Context(), source)
	must(t, err)
	m.device, err = device.New(device.Config{
		Plugins: []renderer.Plugin{plugin}, Logger: log, Limits: device.Limits{HangTimeout: 2 * patience},
		OnEvent: func(e device.Event) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.events = append(m.events, e)
		},
	})
	must(t, err)
	t.Cleanup(func() { must(t, m.device.Close()) })
	m.driver, m.conn = frontendtest.Attach(t, m.device, log, frontend.Options{})
	return m
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (m *machine) event(kind device.EventKind) (e device.Event) {
	m.t.Helper()
	testenv.Eventually(m.t, string(kind), func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		i := slices.IndexFunc(m.events, func(e device.Event) bool { return e.Kind == kind })
		if i >= 0 {
			e = m.events[i]
			m.events = slices.Delete(m.events, i, i+1)
		}
		return i >= 0
	})
	return e
}

// app is one guest program.
type app struct {
	*machine
	*client.Device
	link *link.Link
	ring *link.Ring
	s    *session
	// closed is set by a test that ends the program itself.
	closed bool
}

// connect opens a context with no Direct3D device.
func (m *machine) connect(options client.Options) *app {
	m.t.Helper()
	conn, err := client.Open(m.driver, options)
	must(m.t, err)
	a := &app{machine: m, Device: &client.Device{Client: conn}, link: conn.Link(), ring: conn.Link().Primary()}
	m.t.Cleanup(a.quit)
	a.sync()
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.sessions) > 0 {
		a.s = m.sessions[len(m.sessions)-1]
	}
	return a
}

func (a *app) quit() {
	if !a.closed {
		a.closed = true
		a.link.Fail(link.ErrClosed) // a test may have left a ring blocked
		_ = a.Client.Close()
	}
}

func (m *machine) launch(options client.Options) *app {
	m.t.Helper()
	a := m.connect(options)
	var err error
	a.Device, err = a.Client.NewDevice()
	must(m.t, err)
	return a
}

func start(t testing.TB) *app {
	t.Helper()
	return boot(t, testOptions(t, 2)).launch(client.Options{})
}

func inBothVersions(t *testing.T, test func(t *testing.T, a *app)) {
	t.Helper()
	for name, version := range map[string]int{"wire version 1": 1, "wire version 2": 2} {
		t.Run(name, func(t *testing.T) { test(t, boot(t, testOptions(t, version)).launch(client.Options{})) })
	}
}

// sync makes a round trip through the primary ring.
func (a *app) sync() {
	a.t.Helper()
	if hr := call(a, 0, transport.CreateHeap{}); hr != d3d.E_NOTIMPL {
		a.t.Fatalf("a round trip gave %v", hr)
	}
}

func call[B transport.Body](a *app, object d3d.ID, body B) d3d.HRESULT {
	a.t.Helper()
	hr, _, err := link.Call[transport.Result](a.ring, uint64(object), body)
	must(a.t, err)
	return d3d.HRESULT(hr)
}

// gate blocks a ring until the returned function is called.
func (a *app) gate(r *link.Ring, ringID uint64) (open func()) {
	seqno := transport.Seqno{RingID: ringID, Seqno: 1 << 20}
	link.Send(r, 0, transport.WaitVQSeqno(seqno))
	return func() { must(a.t, a.link.GPU().Submit(transport.Append(nil, 0, 0, transport.SubmitVQSeqno(seqno)))) }
}

func (a *app) slot(size int, fill byte) link.Slot {
	a.t.Helper()
	slot, err := a.link.Maps.Get(a.ring, size)
	must(a.t, err)
	copy(slot.Bytes, bytes.Repeat([]byte{fill}, size))
	return slot
}

func pattern(size int, seed byte) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(i*7+i>>8) + seed
	}
	return b
}

func (a *app) buffer(usage d3d.D3D11_USAGE, size int, initial []byte) d3d.ID {
	a.t.Helper()
	desc := d3d.D3D11_BUFFER_DESC{ByteWidth: uint32(size), Usage: usage}
	desc.BindFlags, desc.CPUAccessFlags = flagsFor(usage)
	id, err := a.NewBuffer(&desc, initial)
	must(a.t, err)
	return id
}

func flagsFor(usage d3d.D3D11_USAGE) (bind, cpu uint32) {
	switch usage {
	case d3d.D3D11_USAGE_STAGING:
		return 0, d3d.D3D11_CPU_ACCESS_READ | d3d.D3D11_CPU_ACCESS_WRITE
	case d3d.D3D11_USAGE_DYNAMIC:
		return d3d.D3D11_BIND_SHADER_RESOURCE, d3d.D3D11_CPU_ACCESS_WRITE
	}
	return d3d.D3D11_BIND_SHADER_RESOURCE, 0
}

func textureDesc(format d3d.DXGI_FORMAT, width, height uint32, usage d3d.D3D11_USAGE) d3d.D3D11_TEXTURE2D_DESC {
	desc := d3d.D3D11_TEXTURE2D_DESC{
		Width: width, Height: height, MipLevels: 1, ArraySize: 1, Format: format, SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: 1}, Usage: usage,
	}
	desc.BindFlags, desc.CPUAccessFlags = flagsFor(usage)
	return desc
}

// shared exports a render target of 64 by 64.
func (a *app) shared(format d3d.DXGI_FORMAT, miscFlags uint32) *client.Shared {
	a.t.Helper()
	desc := textureDesc(format, 64, 64, d3d.D3D11_USAGE_DEFAULT)
	desc.BindFlags |= d3d.D3D11_BIND_RENDER_TARGET
	desc.MiscFlags = d3d.D3D11_RESOURCE_MISC_SHARED | miscFlags
	shared, err := a.NewSharedTexture(desc)
	must(a.t, err)
	return shared
}

func (a *app) clear(texture d3d.ID, r, g, b uint8) {
	var view d3d.ID
	a.CreateRenderTargetView(texture, nil, &view)
	a.Immediate.ClearRenderTargetView(view, &[4]float32{float32(r) / 255, float32(g) / 255, float32(b) / 255, 1})
	a.Client.Release(view)
}

// testFence is a fence that the test signals by hand.
type testFence struct {
	proxy.ID3D11Fence
	context proxy.ID3D11DeviceContext4
	slot    *client.Fence
}

func (a *app) fence() testFence {
	a.t.Helper()
	device5, hr := a.Client.QueryInterface(a.ID, d3d.ID3D11Device5.IID())
	must(a.t, hr.Err())
	context4, hr := a.Client.QueryInterface(a.Immediate.ID, d3d.ID3D11DeviceContext4.IID())
	must(a.t, hr.Err())
	var id d3d.ID
	must(a.t, proxy.AsID3D11Device5(a.Conn, device5.ID).CreateFence(0, 0, d3d.ID3D11Fence.IID(), &id).Err())
	slot, err := a.Client.AdoptFence(id, 0)
	must(a.t, err)
	return testFence{proxy.AsID3D11Fence(a.Conn, id), proxy.AsID3D11DeviceContext4(a.Immediate.Conn, context4.ID), slot}
}

func (f testFence) signal(value uint64) { f.context.Signal(f.ID, value) }

// finish signals a value and waits for it.
func (f testFence) finish(t testing.TB, value uint64) {
	t.Helper()
	f.signal(value)
	must(t, f.slot.Wait(t.Context(), value))
}
