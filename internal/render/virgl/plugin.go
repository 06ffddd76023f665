// Package virgl is the renderer plugin for virglrenderer: OpenGL on capsets 1
// and 2, and Vulkan (Venus) on capset 4. One process serves all contexts, and
// maps guest RAM. Of this module it uses only the public renderer package, as a
// plugin from elsewhere would.
package virgl

import (
	"bytes"
	"errors"
	"io"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/render/virgl/library"
	"github.com/nereid-gpu/nereid/renderer"
)

const (
	capsetVirgl  = 1
	capsetVirgl2 = 2
	capsetVenus  = 4

	// backlog is how many messages may wait for the library's thread. The
	// device's queue holds the rest.
	backlog = 256
	// pollInterval is used only if the library has no thread that waits for fences.
	pollInterval = time.Millisecond
)

// plugin belongs to the library's thread.
type plugin struct {
	conn    *renderer.Conn
	options library.Options
	inbox   *inbox

	ram       ram
	contexts  map[uint32]*context
	resources map[uint32]*resource
	loans     loans
}

// Serve runs the plugin until the device goes.
func Serve(conn *renderer.Conn, options library.Options) error {
	runtime.LockOSThread()
	p := &plugin{
		conn: conn, options: options,
		contexts: map[uint32]*context{}, resources: map[uint32]*resource{},
	}
	var refusal error
	role, err := conn.Accept(func(renderer.Role) (hello renderer.Hello, _ error) {
		hello, refusal = p.announce()
		return hello, refusal
	})
	if refusal != nil {
		return nil //nolint:nilerr // The device has it, and tells the user once.
	}
	if err != nil || role == renderer.RoleProbe {
		return err
	}
	p.inbox = newInbox(conn)
	polls := pollSignals()
	for {
		m, poll, err := p.inbox.next(polls)
		switch {
		case poll:
			library.Poll()
		case err == nil:
			p.inbox.busySince.Store(int64(time.Since(started)))
			err = p.handle(m)
			p.inbox.busySince.Store(0)
			renderer.CloseFiles(m)
		}
		if errors.Is(err, io.EOF) || errors.Is(err, unix.EPIPE) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (p *plugin) announce() (renderer.Hello, error) {
	hello := renderer.Hello{Name: "virgl", Flags: renderer.OwnsResources}
	if err := library.Open(p.options, p.retire); err != nil {
		return hello, err
	}
	var served []string
	if p.options.Virgl {
		caps := library.Capset(capsetVirgl2)
		hello.Capsets = append(hello.Capsets, library.Capset(capsetVirgl), caps)
		name := openGLRenderer(caps.Data)
		served = append(served, "OpenGL on "+name)
		if lower := strings.ToLower(name); strings.Contains(lower, "llvmpipe") || strings.Contains(lower, "softpipe") {
			hello.Flags |= renderer.Software
		}
	}
	if p.options.Venus {
		caps := library.Capset(capsetVenus)
		// The capset has a size even when Venus is off, so try a context.
		const trial = 1
		if !slices.ContainsFunc(caps.Data, func(b byte) bool { return b != 0 }) || library.CreateContext(trial, capsetVenus, "trial") != nil {
			return hello, errors.New("virglrenderer cannot serve Venus; it needs a build that has it, with its render server (Debian: virgl-server)")
		}
		library.DestroyContext(trial)
		hello.Capsets = append(hello.Capsets, caps)
		served = append(served, "Vulkan through Venus")
	}
	hello.Description = strings.Join(served, "; ")
	return hello, nil
}

// openGLRenderer reads the host's GL_RENDERER from struct virgl_caps_v2.
func openGLRenderer(caps []byte) string {
	const offset, size = 696, 64
	if len(caps) < offset+size || caps[offset] == 0 {
		return "an unnamed driver"
	}
	name, _, _ := bytes.Cut(caps[offset:offset+size], []byte{0})
	return string(name)
}

// pollSignals returns a channel that is ready when library.Poll has work. Its
// goroutine lasts as long as the process.
func pollSignals() <-chan time.Time {
	fd, err := unix.FcntlInt(uintptr(library.PollFD()), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return time.Tick(pollInterval)
	}
	signals := make(chan time.Time)
	go func() {
		events := os.NewFile(uintptr(fd), "poll")
		for count := make([]byte, 8); ; signals <- (time.Time{}) {
			if _, err := events.Read(count); err != nil {
				return
			}
		}
	}()
	return signals
}

// handle returns an error only if the plugin cannot go on.
func (p *plugin) handle(m renderer.Message) error {
	switch m := m.(type) {
	case *renderer.Submit:
		return p.submit(m)
	case *renderer.Fence:
		// Without a context or such a timeline, nothing is left to wait for.
		if p.contexts[m.Context] == nil || library.Fence(m.Context, m.Timeline, m.Seq) != nil {
			p.retire(m.Context, m.Timeline, m.Seq)
		}
		return nil
	case *renderer.Transfer:
		p.transfer(m)
		return nil
	case *renderer.SetLimits:
		if c := p.contexts[m.Context]; c != nil {
			c.limits = m.Limits
		}
		return nil
	case *renderer.StartTrace:
		return p.conn.Send(&renderer.TraceEnded{Context: m.Context, Error: "OpenGL and Vulkan contexts cannot be traced"})
	}
	library.LeaveContext()
	switch m := m.(type) {
	case *renderer.CreateContext:
		return p.createContext(m)
	case *renderer.DestroyContext:
		p.destroyContext(m.Context)
	case *renderer.Bind:
		return p.bind(m)
	case *renderer.Detach:
		p.unbind(m.Context, m.Resource)
	case *renderer.AddRAM:
		return p.ram.add(m)
	case *renderer.CreateResource:
		p.createResource(m)
	case *renderer.CreateBlob:
		return p.createBlob(m)
	case *renderer.Lend:
		p.lend(m)
	case *renderer.SetBacking:
		report(m.Resource, "backing", p.setBacking(m))
	case *renderer.DestroyResource:
		p.destroyResource(m.Resource)
	case *renderer.Access:
		return p.conn.Send(&renderer.Copied{Seq: m.Seq, Error: text(p.access(m))})
	}
	return nil
}

// retire may be called on any thread.
func (p *plugin) retire(context, timeline uint32, seq uint64) {
	// If the device has gone, the reader finds out too.
	_ = p.conn.Send(&renderer.Retire{Context: context, Timeline: timeline, Seq: seq})
}

// report logs a failure that the guest has no way to hear of.
func report(resource uint32, what string, err error) {
	if err != nil {
		log.Printf("resource %d: %s refused: %v", resource, what, err)
	}
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
