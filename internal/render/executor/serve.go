// Package executor serves one Neptune context for any graphics API. It runs the context's rings,
// events, limits, trace and watchdog, and gives each call to the back end whose API it belongs to.
//
// The guest is hostile and a graphics library trusts its caller, so every command is copied out of
// shared memory before it is checked. Only bulk data, by which nothing is decided, is read in
// place. The device is trusted.
//
// One goroutine reads the device's socket and never waits for a ring, the library or a disk. Each
// ring has a thread. The watchdog's looks and each of its two audits have goroutines of their own.
//
// Locks are taken in this order:
//
//  1. control.mu or exports.staging;
//  2. recorder.order;
//  3. the back ends' locks, in the order that each of them states;
//  4. recorder.mu, Events.mu, recounts.mu or turns.mu;
//  5. any one of the others, or ring.Set.mu and then dispatch.Table.mu;
//  6. the socket's lock for sending.
package executor

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"syscall"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/renderer"
)

// Options configure a renderer.
type Options struct {
	// WireVersion is 1 or 2.
	WireVersion int
	// Backends are the libraries to serve. All must work, or fail with ErrAbsent.
	Backends []Backend
	// Replay makes the renderer play the file of StartTrace rather than record
	// to it; see package trace.
	Replay bool
	// Linger is for a renderer that shares its process. Serve then frees the context before it
	// returns, and does not count the process's memory as the context's. Without it the caller must
	// exit, which is quicker and waits for no stuck call.
	Linger bool
	Log    *slog.Logger
}

// Serve answers one connection from the device until that closes it.
func Serve(conn *renderer.Conn, opts Options) error {
	role, err := conn.Accept(func(role renderer.Role) (renderer.Hello, error) { return announce(role, opts) })
	if err != nil || role == renderer.RoleProbe {
		return err
	}
	if copier := opts.copier(); role == renderer.RoleCopier && copier != nil {
		return copier.ServeCopier(conn)
	}
	err = serveContext(conn, opts)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return nil
	}
	return err
}

func (o Options) load() {
	for _, b := range o.Backends {
		if err := b.Load(); err != nil {
			o.Log.Error("Direct3D is not available", "error", err)
		}
	}
}

func (o Options) copier() Copier {
	for _, b := range o.Backends {
		if copier, ok := b.(Copier); ok {
			return copier
		}
	}
	return nil
}

func announce(role renderer.Role, opts Options) (renderer.Hello, error) {
	hello := renderer.Hello{Name: "d3d11", Flags: renderer.ProcessPerContext | renderer.TakesTurns | renderer.Saves}
	if opts.copier() != nil {
		hello.Flags |= renderer.Copier
	}
	if role != renderer.RoleProbe {
		return hello, nil
	}
	var flags uint32
	var descriptions []string
	for _, b := range opts.Backends {
		caps, err := b.Probe()
		if errors.Is(err, ErrAbsent) {
			descriptions = append(descriptions, caps.API+": "+err.Error())
			continue
		}
		if err != nil {
			return hello, err
		}
		if flags |= caps.Flags; caps.Software {
			hello.Flags |= renderer.Software
		}
		descriptions = append(descriptions, fmt.Sprintf("%s, wire version %d: %s", caps.API, opts.WireVersion, caps.Library))
	}
	hello.Description = strings.Join(descriptions, "; ")
	hello.Capsets, hello.CallNames = capsets(opts.WireVersion, flags), callNames()
	return hello, nil
}

func capsets(wireVersion int, flags uint32) []renderer.Capset {
	if wireVersion == 1 {
		flags &^= capset.NeptuneBoundBuffers
	}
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

func serveContext(conn *renderer.Conn, opts Options) error {
	var s *Context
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
			if s, err = newContext(conn, m, opts); err == nil {
				go opts.load() // while the guest sets its ring up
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
