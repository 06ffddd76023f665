// Package d3d11 is the Direct3D 11 renderer: it serves one Neptune context by
// executing its rings on DXVK.
//
// The guest is hostile and DXVK trusts its caller, so every command is copied
// out of shared memory before it is checked. Only bulk data, by which nothing
// is decided, is read in place. The device is trusted, but never waits for us.
//
// One goroutine reads the device's socket and never blocks. Each ring has a
// thread. Each Direct3D device has one goroutine that sleeps on the GPU and
// one that polls queries. A device context's lock covers every use of it.
package d3d11

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/renderer"
)

// Options configure a renderer.
type Options struct {
	// WireVersion is 1 or 2.
	WireVersion int
	// Open loads the Direct3D library. Serve calls it at most once.
	Open func() (*dxvk.Library, error)
	// HangTimeout is how long a call or the GPU may stall. Zero is a minute.
	HangTimeout time.Duration
	// Replay makes the renderer play the file of StartTrace rather than record
	// to it; see package trace.
	Replay bool
	// Linger makes Serve free the context before it returns. Without it the
	// caller must exit, which is quicker and waits for no stuck call.
	Linger bool
	Log    *slog.Logger

	// started shows a test the session.
	started func(*session)
}

type libraryFunc func() (*dxvk.Library, error)

// Serve answers one connection from the device until that closes it.
func Serve(conn *renderer.Conn, opts Options) error {
	opts.HangTimeout = cmp.Or(opts.HangTimeout, time.Minute)
	open := sync.OnceValues(opts.Open)
	role, err := conn.Accept(func(role renderer.Role) (renderer.Hello, error) { return announce(role, opts, open) })
	if err != nil || role == renderer.RoleProbe {
		return err
	}
	if role == renderer.RoleCopier {
		library, err := open()
		if err != nil {
			return err
		}
		return library.ServeCopier(conn)
	}
	// The library loads while the guest sets its ring up.
	go func() {
		if _, err := open(); err != nil {
			opts.Log.Error("Direct3D is not available", "error", err)
		}
	}()
	err = serveContext(conn, opts, open)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return nil
	}
	return err
}

func announce(role renderer.Role, opts Options, open libraryFunc) (renderer.Hello, error) {
	hello := renderer.Hello{Name: "d3d11", Flags: renderer.ProcessPerContext | renderer.Copier}
	if role != renderer.RoleProbe {
		return hello, nil
	}
	library, err := open()
	if err != nil {
		return hello, err
	}
	description, err := library.Describe()
	if err != nil {
		return hello, err
	}
	flags, err := probeCaps(library)
	if err != nil {
		return hello, err
	}
	if library.GPU.Software {
		hello.Flags |= renderer.Software
	}
	hello.Description = fmt.Sprintf("Direct3D 11, wire version %d: %s", opts.WireVersion, description)
	hello.Capsets, hello.CallNames = capsets(opts.WireVersion, flags), callNames()
	return hello, nil
}

func capsets(wireVersion int, flags uint32) []renderer.Capset {
	set := capset.NeptuneCaps{WireVersion: uint32(wireVersion), Flags: flags}.Set()
	return []renderer.Capset{{
		ID: uint32(set.ID), MaxVersion: set.MaxVersion, Data: set.Data,
		EagerTimelines: 1<<transport.FirstEventTimeline - 1,
	}}
}

func callNames() []renderer.CallName {
	var names []renderer.CallName
	for _, t := range []transport.Type{transport.TypeUpdate, transport.TypeMap, transport.TypeUnmap, transport.TypeOpenResource} {
		names = append(names, renderer.CallName{Call: uint32(t), Name: t.String()})
	}
	for call, name := range dispatch.CallNames() {
		names = append(names, renderer.CallName{Call: call, Name: name})
	}
	return names
}

func serveContext(conn *renderer.Conn, opts Options, open libraryFunc) error {
	var s *session
	defer func() {
		if s != nil {
			if s.stop(); opts.Linger {
				s.close()
			}
		}
	}()
	for {
		m, err := conn.Receive()
		if err != nil {
			return err
		}
		switch m := m.(type) {
		case *renderer.Ping:
			err = conn.Send(&renderer.Pong{Seq: m.Seq})
		case *renderer.DestroyContext:
			return nil
		case *renderer.CreateContext:
			if s != nil {
				return errors.New("this renderer serves one context, and was sent a second")
			}
			if s, err = newSession(conn, m, opts, open); err == nil && opts.started != nil {
				opts.started(s)
			}
		default:
			if s == nil {
				return fmt.Errorf("%T came before a context", m)
			}
			s.handle(m)
		}
		if err != nil {
			return err
		}
	}
}
