package vm

import (
	"bufio"
	"encoding/json"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/integration/vm/internal/control"
)

// AgentPort is the name of the virtio serial port on which the guest's agent answers.
const AgentPort = control.Port

// Guest runs commands in a guest that was booted from an Image.
type Guest struct {
	conn   *port
	booted chan struct{} // a token for each boot; closed when the connection ends

	mu      sync.Mutex
	lastID  int
	running map[int]*stream
}

// Connect takes over the host's end of the guest's AgentPort.
func Connect(tb testing.TB, conn net.Conn) *Guest {
	g := &Guest{conn: newPort(conn), booted: make(chan struct{}, 1), running: map[int]*stream{}}
	var reader sync.WaitGroup
	reader.Go(g.read)
	tb.Cleanup(func() {
		g.conn.close()
		reader.Wait()
	})
	return g
}

// ExpectMove says that QEMU is about to end, and that Follow will come with the port of a new one.
func (g *Guest) ExpectMove() { g.conn.expectMove() }

// Follow continues with the port of the QEMU that has restored the guest.
func (g *Guest) Follow(conn net.Conn) { g.conn.follow(conn) }

func (g *Guest) read() {
	defer close(g.booted)
	defer g.endAll()
	lines := bufio.NewScanner(g.conn)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		var event control.Event
		if json.Unmarshal(lines.Bytes(), &event) != nil {
			continue // cut short by a reset
		}
		if !event.Booted {
			g.deliver(event)
			continue
		}
		g.endAll()
		select {
		case g.booted <- struct{}{}:
		default:
		}
	}
}

func (g *Guest) deliver(event control.Event) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.running[event.ID]
	if s == nil {
		return
	}
	_, _ = s.Write(event.Output) // cannot fail
	if event.Exited {
		s.end(event.Status)
		delete(g.running, event.ID)
	}
}

func (g *Guest) endAll() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range g.running {
		s.end(-1)
	}
	clear(g.running)
}

func (g *Guest) send(tb testing.TB, req control.Request) {
	tb.Helper()
	conn := g.conn.current()
	err := conn.SetWriteDeadline(time.Now().Add(Patience))
	if err == nil {
		err = json.NewEncoder(conn).Encode(req)
	}
	if err != nil {
		tb.Fatalf("writing to the guest: %v", err)
	}
}

// WaitBoot waits for the guest to finish booting, once for each boot.
func (g *Guest) WaitBoot(tb testing.TB) {
	tb.Helper()
	select {
	case _, ok := <-g.booted:
		if !ok {
			tb.Fatal("QEMU ended before the guest had booted")
		}
	case <-time.After(Patience):
		tb.Fatalf("the guest did not boot in %v", Patience)
	}
}

// Process is a process in the guest.
type Process struct {
	*stream
	guest *Guest
	id    int
}

func (g *Guest) spawn(tb testing.TB, req control.Request) *Process {
	tb.Helper()
	s := newStream("the guest's " + strings.Join(req.Args, " "))
	g.mu.Lock()
	g.lastID++
	req.ID = g.lastID
	g.running[req.ID] = s
	g.mu.Unlock()
	g.send(tb, req)
	return &Process{s, g, req.ID}
}

// Spawn starts one of Config.Programs or of u-root's commands, which include the shell gosh.
func (g *Guest) Spawn(tb testing.TB, args ...string) *Process {
	tb.Helper()
	return g.spawn(tb, control.Request{Args: args})
}

// SpawnInDebian starts a command in a writable view of the rig's root, which shares /tmp with the
// guest. The command may start with NAME=VALUE settings. It needs Config.Debian.
func (g *Guest) SpawnInDebian(tb testing.TB, args ...string) *Process {
	tb.Helper()
	return g.spawn(tb, control.Request{Args: args, InDebian: true})
}

// Run runs a command as Spawn does, requires it to succeed, and returns its output.
func (g *Guest) Run(tb testing.TB, args ...string) string {
	tb.Helper()
	return g.Spawn(tb, args...).Succeed(tb)
}

// LoadModule loads a kernel module, such as "virtio-gpu" or "uio_pci_generic", and those that it needs.
func (g *Guest) LoadModule(tb testing.TB, name string) {
	tb.Helper()
	g.Run(tb, control.Agent, name)
}

// Send writes text to the process's standard input.
func (p *Process) Send(tb testing.TB, text string) {
	tb.Helper()
	p.guest.send(tb, control.Request{ID: p.id, Input: []byte(text)})
}

// CloseInput closes the process's standard input.
func (p *Process) CloseInput(tb testing.TB) {
	tb.Helper()
	p.guest.send(tb, control.Request{ID: p.id, CloseInput: true})
}

// Signal sends the process a signal.
func (p *Process) Signal(tb testing.TB, signal syscall.Signal) {
	tb.Helper()
	p.guest.send(tb, control.Request{ID: p.id, Signal: int(signal)})
}
