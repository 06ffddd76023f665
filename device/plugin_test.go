package device_test

import (
	"context"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

const neptune = uint32(capset.Neptune)

// A mock is a plugin whose every move a test makes.
type mock struct {
	t       tester
	hello   renderer.Hello
	started chan *process
	broken  error // from Open

	mu  sync.Mutex
	all []*process
}

// A process is one connection to a mock.
type process struct {
	t         tester
	near, far *renderer.Conn
	socket    *net.UnixConn // under far
	killed    chan struct{}
	kill      func()
	crash     chan syscall.Signal
	dying     gate
	status    *renderer.Status
	context   uint32
	limits    renderer.Limits
}

func (m *mock) Open(context.Context) (renderer.Process, error) {
	if m.broken != nil {
		return nil, m.broken
	}
	near, file, err := unixfd.Pair(unixfd.SeqPacket)
	if err != nil {
		return nil, err
	}
	far, err := unixfd.Conn(file)
	if err != nil {
		return nil, err
	}
	p := &process{t: m.t, near: renderer.NewConn(near), far: renderer.NewConn(far), socket: far, killed: make(chan struct{}), crash: make(chan syscall.Signal, 1)}
	p.kill = sync.OnceFunc(func() {
		_ = p.near.Close()
		close(p.killed)
	})
	m.mu.Lock()
	m.all = append(m.all, p)
	m.mu.Unlock()
	m.started <- p
	return p, nil
}

func (p *process) Conn() *renderer.Conn { return p.near }
func (p *process) PID() int             { return 4321 }
func (p *process) Kill()                { p.kill() }

func (p *process) Wait() error {
	select {
	case signal := <-p.crash:
		return exit(signal)
	case <-p.killed:
	}
	p.dying.pass()
	return exit(syscall.SIGKILL)
}

// An exit is the end of a process by a signal.
type exit syscall.Signal

func (e exit) Error() string          { return "signal: " + e.Signal().String() }
func (e exit) Signal() syscall.Signal { return syscall.Signal(e) }

func newMock(t tester, flags renderer.Flags) *mock {
	m := &mock{t: t, started: make(chan *process, 4096), hello: renderer.Hello{
		Version: 1, Name: "mock", Flags: flags, CallNames: []renderer.CallName{{Call: 9, Name: "Draw"}},
		Capsets: []renderer.Capset{{ID: neptune, EagerTimelines: 0xffff_ffff, Data: capset.NeptuneCaps{WireVersion: 2}.Set().Data}},
	}}
	t.Cleanup(m.close)
	return m
}

func (m *mock) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.all {
		_ = p.far.Close()
		if p.status != nil {
			p.status.Unmap()
		}
	}
	m.all = nil
}

func (m *mock) plugins() []renderer.Plugin { return []renderer.Plugin{{Source: m, Hello: m.hello}} }

// withMock returns a guest whose Neptune contexts a mock serves, with a process for each.
func withMock(t tester, limits device.Limits) (*guest, *mock) {
	m := newMock(t, renderer.ProcessPerContext|renderer.Copier)
	return newGuest(t, device.Config{Plugins: m.plugins(), Limits: limits}), m
}

// next returns the next process that the device starts, before its handshake.
func (m *mock) next() *process {
	m.t.Helper()
	select {
	case p := <-m.started:
		must(m.t, p.socket.SetDeadline(time.Now().Add(2*patience)))
		return p
	case <-time.After(patience):
		m.t.Fatalf("no renderer was started")
		return nil
	}
}

func (m *mock) accept(want renderer.Role) *process {
	m.t.Helper()
	p := m.next()
	role, err := p.far.Accept(func(renderer.Role) (renderer.Hello, error) { return m.hello, nil })
	if err != nil || role != want {
		m.t.Fatalf("handshake: role %d, want %d: %v", role, want, err)
	}
	return p
}

// serve takes the next renderer as far as its context's creation.
func (m *mock) serve() *process {
	m.t.Helper()
	p := m.accept(renderer.RoleContexts)
	p.takeContext()
	return p
}

func (p *process) takeContext() {
	p.t.Helper()
	create := receive[*renderer.CreateContext](p)
	defer renderer.CloseFiles(create)
	if p.status != nil {
		p.status.Unmap()
	}
	var err error
	p.status, err = renderer.MapStatus(create.Status)
	must(p.t, err)
	p.context, p.limits = create.Context, create.Limits
}

// start makes a context and has it start a renderer.
func (g *guest) start(m *mock, ctx uint32) *process {
	g.t.Helper()
	g.do(createContext(ctx, neptune, "game.exe"), submit(ctx, 1))
	p := m.serve()
	receive[*renderer.Submit](p)
	return p
}

// receive returns the next message of type M. It answers pings and drops all else.
func receive[M renderer.Message](p *process) M {
	p.t.Helper()
	for {
		m, err := p.far.Receive()
		if err != nil {
			p.t.Fatalf("waiting for %T: %v", *new(M), err)
		}
		if wanted, ok := m.(M); ok {
			return wanted
		}
		if ping, ok := m.(*renderer.Ping); ok {
			p.send((*renderer.Pong)(ping))
		}
		renderer.CloseFiles(m)
	}
}

func (p *process) send(m renderer.Message) {
	p.t.Helper()
	must(p.t, p.far.Send(m))
}

// recount returns the limits that the device has sent by the time it answers a Recount.
func (p *process) recount() renderer.Limits {
	p.t.Helper()
	p.send(&renderer.Recount{Context: p.context})
	for {
		switch m := receive[renderer.Message](p).(type) {
		case *renderer.SetLimits:
			if m.Context == p.context {
				p.limits = m.Limits
			}
		case *renderer.Recounted:
			return p.limits
		default:
			renderer.CloseFiles(m)
		}
	}
}

// sync returns once the device has handled all that p has sent.
func (p *process) sync() {
	p.t.Helper()
	if p.export(0, texture(p.t, pattern(0), 1, 1)) == "" {
		p.t.Fatalf("blob id 0 was accepted")
	}
}

// export closes the memory's file, and returns the device's complaint.
func (p *process) export(blobID uint64, memory renderer.Memory) string {
	p.t.Helper()
	defer unixfd.Close(memory.File)
	p.send(&renderer.Export{Context: p.context, BlobID: blobID, Memory: memory})
	return receive[*renderer.Exported](p).Error
}

func (p *process) die(signal syscall.Signal) {
	p.crash <- signal
	_ = p.far.Close()
}

func (p *process) wantKilled() {
	p.t.Helper()
	select {
	case <-p.killed:
	case <-time.After(patience):
		p.t.Fatalf("the renderer was not ended")
	}
}

func sealed(t tester, data []byte, size uint64) *os.File {
	t.Helper()
	f, err := unixfd.Memfd("nereid-test", size)
	must(t, err)
	_, err = f.WriteAt(data, 0)
	must(t, err)
	return f
}

// textureSize is enough for every texture in these tests.
const textureSize = 16 * page

// texture returns linear RGBA memory whose rows are padded, and start at an offset.
func texture(t tester, p paint, width, height int) renderer.Memory {
	const offset = 256
	stride := 4*width + 32
	return renderer.Memory{
		Kind: renderer.MemoryShared, Size: textureSize,
		File:    sealed(t, append(make([]byte, offset), encode(p, "RGBA", width, height, stride)...), textureSize),
		Texture: renderer.Texture{Width: uint32(width), Height: uint32(height), Format: gpu.FormatR8G8B8A8, Stride: uint32(stride), Offset: offset},
	}
}

// opaqueTexture returns memory that only process.copy knows the layout of.
func opaqueTexture(t tester, p paint, width, height int) renderer.Memory {
	return renderer.Memory{
		Kind: renderer.MemoryOpaque, Size: textureSize,
		File:    sealed(t, append(make([]byte, page), encode(p, "RGBA", width, height, 4*width)...), textureSize),
		Texture: renderer.Texture{Width: uint32(width), Height: uint32(height), Format: gpu.FormatR8G8B8A8},
	}
}

// copy carries out a copy as a copier would.
func (p *process) copy(m *renderer.Copy) {
	p.t.Helper()
	defer renderer.CloseFiles(m)
	row := make([]byte, 4*m.Width)
	for y := range m.Height {
		from, to := m.Memory.File, m.Pixels
		fromAt, toAt := int64(page+4*((m.Y+y)*m.Memory.Texture.Width+m.X)), int64(y*4*m.Width)
		if m.ToTexture {
			from, to, fromAt, toAt = to, from, toAt, fromAt
		}
		_, err := from.ReadAt(row, fromAt)
		must(p.t, err)
		_, err = to.WriteAt(row, toAt)
		must(p.t, err)
	}
	p.send(&renderer.Copied{Seq: m.Seq})
}

// share exports memory from p's context, and makes it resource res.
func (g *guest) share(p *process, ctx, res uint32, memory renderer.Memory) {
	g.t.Helper()
	if complaint := p.export(uint64(res), memory); complaint != "" {
		g.t.Fatalf("export: %s", complaint)
	}
	g.do(hostBlob(ctx, res, uint64(res), textureSize))
}
