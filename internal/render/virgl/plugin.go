// Package virgl is the renderer plugin for virglrenderer: OpenGL on capsets 1
// and 2, and Vulkan (Venus) on capset 4. One process serves all contexts, and
// maps guest RAM. Of this module it uses only public packages, as a
// plugin from elsewhere would.
//
// One thread calls the library and owns the plugin's state. The only lock is that of the list of
// pending fences, and nothing is called while it is held.
package virgl

import (
	"cmp"
	"errors"
	"io"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/capset"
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

	audit audit
	// inventories is the size of all contexts' inventories.
	inventories uint64
	// vmRoom bounds inventories and audit.charged together, unless it is 0.
	vmRoom uint64

	// The library's other threads use these too.
	fences glFences
	ending atomic.Bool   // an ended context waits for its fences
	polls  chan struct{} // see wake
}

// Serve runs the plugin until the device goes.
func Serve(conn *renderer.Conn, options library.Options) error {
	runtime.LockOSThread()
	p := &plugin{
		conn: conn, options: options,
		contexts: map[uint32]*context{}, resources: map[uint32]*resource{},
		fences: glFences{pending: map[uint32][]glFence{}, ended: map[uint32]struct{}{}},
		polls:  make(chan struct{}, 1),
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
	if p.audit, err = newAudit(); err != nil {
		return err
	}
	p.inbox = newInbox(conn)
	go p.forwardPolls(library.PollFD())
	for {
		m, poll, err := p.inbox.next(p.polls)
		switch {
		case poll:
			library.Poll()
			p.destroyEnded()
		case err == nil:
			p.inbox.busySince.Store(int64(time.Since(started)))
			err = p.handle(m)
			p.inbox.busySince.Store(0)
			renderer.CloseFiles(m)
		}
		if errors.Is(err, io.EOF) || errors.Is(err, unix.EPIPE) {
			return nil
		}
		if err != nil && !errors.Is(err, errContextEnded) {
			return err
		}
	}
}

func (p *plugin) announce() (renderer.Hello, error) {
	hello := renderer.Hello{Name: "virgl", Flags: renderer.OwnsResources}
	if err := library.Open(p.options, p.fenceCompleted); err != nil {
		return hello, err
	}
	var served []string
	if p.options.Virgl {
		caps := library.Capset(capsetVirgl2)
		hello.Capsets = append(hello.Capsets, library.Capset(capsetVirgl), caps)
		name := cmp.Or(capset.VirglCaps(caps.Data).Renderer(), "an unnamed driver")
		served = append(served, "OpenGL on "+name)
		if lower := strings.ToLower(name); strings.Contains(lower, "llvmpipe") || strings.Contains(lower, "softpipe") {
			hello.Flags |= renderer.Software
			// These drivers leave max_video_memory as it was on the stack: half of a host pointer.
			capset.VirglCaps(caps.Data).ClearVideoMemory()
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

// wake has the library's thread poll the library and free ended contexts. Any thread may call it.
func (p *plugin) wake() {
	select {
	case p.polls <- struct{}{}:
	default:
	}
}

// forwardPolls calls wake whenever library.Poll has work, for as long as the process lasts.
func (p *plugin) forwardPolls(pollFD int) {
	fd, err := unix.FcntlInt(uintptr(pollFD), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		for range time.Tick(pollInterval) {
			p.wake()
		}
	}
	events := os.NewFile(uintptr(fd), "poll")
	for count := make([]byte, 8); ; p.wake() {
		if _, err := events.Read(count); err != nil {
			return
		}
	}
}

// handle returns errContextEnded, or another error if the plugin cannot go on.
func (p *plugin) handle(m renderer.Message) error {
	switch m := m.(type) {
	case *renderer.Submit:
		return p.submit(m)
	case *renderer.Fence:
		return p.fence(m)
	case *renderer.Transfer:
		p.transfer(m)
		return nil
	case *renderer.SetLimits:
		if c := p.contexts[m.Context]; c != nil {
			c.limits = m.Limits
		} else if m.Context == 0 {
			p.vmRoom = m.Limits.Memory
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
