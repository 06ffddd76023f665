package d3d12

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	virtual "github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d11"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
	"github.com/nereid-gpu/nereid/internal/testenv/renderertest"
	"github.com/nereid-gpu/nereid/renderer"
)

func TestMain(m *testing.M) {
	testenv.EnterRig("validation")
	if err := vkd3d.Configure(); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var (
	openDXVK   = sync.OnceValues(func() (*dxvk.Library, error) { return dxvk.Open(dxvk.Options{}) })
	direct3D11 = d3d11.New(func(string) (*dxvk.Library, error) { return openDXVK() })
	direct3D12 = New(func() (*vkd3d.Library, error) {
		loader, gpu, err := direct3D11.Vulkan()
		if err != nil {
			return nil, err
		}
		return vkd3d.Open(vkd3d.Options{Loader: loader, GPU: gpu})
	})
	probed = sync.OnceValues(direct3D12.Probe)
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// machine is the real device, with this package as its plugin.
type machine struct {
	t      testing.TB
	device *virtual.Device
	driver *frontend.Driver
	conn   *frontend.Conn
	// latest is the session of the last context.
	latest atomic.Pointer[session]

	mu  sync.Mutex
	log []byte
}

func (m *machine) Write(line []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.log = append(m.log, line...)
	return len(line), nil
}

// logged counts a text in the log, which has the first 16 refusals of each context.
func (m *machine) logged(text string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return bytes.Count(m.log, []byte(text))
}

// observed is the back end, and shows a machine its sessions.
type observed struct {
	Backend
	m *machine
}

func (observed) Probe() (executor.Caps, error) { return probed() }

func (o observed) Open(c *executor.Context) executor.API {
	s := o.Backend.Open(c).(*session)
	o.m.latest.Store(s)
	return s
}

// unprobed makes no device of Direct3D 11 until a guest asks for one.
type unprobed struct{ d3d11.Backend }

func (unprobed) Probe() (executor.Caps, error) { return executor.Caps{}, nil }

func (m *machine) renderers() renderertest.InProcess {
	return renderertest.InProcess{
		WireVersion: 2, Backends: []executor.Backend{unprobed{direct3D11}, observed{direct3D12, m}}, Linger: true,
		Log: slog.New(slog.NewTextHandler(io.MultiWriter(m, m.t.Output()), nil)),
	}
}

// boot has the habits of Triton's kernel driver, whose fences each take several descriptors.
func boot(t testing.TB, limits virtual.Limits) *machine {
	t.Helper()
	m := &machine{t: t}
	source := m.renderers()
	plugin, err := renderer.Probe(t.Context(), source)
	must(t, err)
	limits.HangTimeout = 2 * testenv.Patience
	m.device, err = virtual.New(virtual.Config{Plugins: []renderer.Plugin{plugin}, Logger: source.Log, Limits: limits})
	must(t, err)
	t.Cleanup(func() { must(t, m.device.Close()) })
	m.driver, m.conn = frontendtest.Attach(t, m.device, source.Log, frontend.Options{DriverOptions: frontend.DriverOptions{Windows: true}})
	return m
}

// app is one guest program, with a device and a direct queue.
type app struct {
	*machine
	client.Device12
	s     *session
	ring  *link.Ring
	queue proxy.ID3D12CommandQueue
	// drain has the value last when the queue is idle.
	drain *client.Fence
	last  uint64
	quit  func()
}

func start(t testing.TB) *app {
	t.Helper()
	return boot(t, virtual.Limits{}).launch(client.Options{SyncCreation: true})
}

func (m *machine) launch(options client.Options) *app {
	m.t.Helper()
	c, err := client.Open(m.driver, options)
	must(m.t, err)
	a := &app{machine: m, ring: c.Link().Primary(), quit: sync.OnceFunc(func() {
		c.Link().Fail(link.ErrClosed) // a test may have left a ring blocked
		_ = c.Close()
	})}
	m.t.Cleanup(a.quit)
	var id d3d.ID
	must(m.t, proxy.D3D12CreateDevice(c.Conn(), 0, d3d.D3D_FEATURE_LEVEL_11_0, d3d.ID3D12Device9.IID(), &id).Err())
	a.Device12 = c.AdoptDevice12(id)
	a.queue, a.drain = a.newQueue(d3d.D3D12_COMMAND_LIST_TYPE_DIRECT), a.newFence()
	a.sync()
	a.s = m.latest.Load()
	return a
}

// sync makes a round trip through the primary ring.
func (a *app) sync() {
	a.t.Helper()
	if a.GetNodeCount() != 1 {
		a.t.Fatalf("a round trip failed: %v", a.Client.Err())
	}
}

// refuses fails the test unless the host refuses one of the calls that send makes.
func (a *app) refuses(what string, send func()) {
	a.t.Helper()
	a.sync()
	before := a.logged("refused")
	send()
	if a.sync(); a.logged("refused") == before {
		a.t.Errorf("%s was not refused", what)
	}
}

func send[B transport.Body](a *app, object d3d.ID, body B) d3d.HRESULT {
	a.t.Helper()
	hr, _, err := link.Call[transport.Result](a.ring, uint64(object), body)
	must(a.t, err)
	return d3d.HRESULT(hr)
}

// patiently is the context of a wait that should end at once.
func (a *app) patiently() context.Context {
	ctx, cancel := context.WithTimeout(a.t.Context(), testenv.Patience)
	a.t.Cleanup(cancel)
	return ctx
}

// ending runs a wait by itself, and returns what closes when it ends without an error.
func (a *app) ending(wait func(context.Context) error) <-chan struct{} {
	ended, ctx := make(chan struct{}), a.patiently()
	var waiting sync.WaitGroup
	a.t.Cleanup(waiting.Wait)
	waiting.Go(func() {
		if wait(ctx) == nil {
			close(ended)
		}
	})
	return ended
}

func (a *app) wantEnded(what string, ended <-chan struct{}) {
	a.t.Helper()
	select {
	case <-ended:
	case <-a.patiently().Done():
		a.t.Fatalf("%s has not ended", what)
	}
}

// wantPending can only miss a fault on a slow machine, and never invents one.
func (a *app) wantPending(what string, ended <-chan struct{}) {
	a.t.Helper()
	a.sync()
	select {
	case <-ended:
		a.t.Fatalf("%s has ended early", what)
	case <-time.After(50 * time.Millisecond):
	}
}
