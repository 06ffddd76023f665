package renderer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
)

// A Source gives the device connections to one plugin, by starting it or by
// connecting to it. Several goroutines may use it at once.
type Source interface {
	// Open returns a new connection on which nothing has been sent. The
	// context bounds the call, not the life of the process.
	Open(ctx context.Context) (Process, error)
}

// A ProgramSource is a Source that keeps files, such as a shader cache, for each
// guest program. The device uses OpenFor for a process that serves one context.
type ProgramSource interface {
	Source
	// OpenFor is Open for the context of that name. The guest chose the name.
	OpenFor(ctx context.Context, program string) (Process, error)
}

// A Process is the far end of a connection. Its owner must call Kill in the
// end, and then Wait. All methods are safe for concurrent use.
type Process interface {
	Conn() *Conn
	// PID returns the host's process id, or 0 if there is none to tell.
	PID() int
	// Kill closes the connection, and ends the process if the Source started
	// it. It never blocks and may be called again.
	Kill()
	// Wait blocks until the process has ended, or Kill has been called on one
	// that the Source did not start. It says how: nil for a clean exit. An
	// error with a method Signal() syscall.Signal names the signal that ended it.
	Wait() error
}

// SignalOf returns the signal that an error from Process.Wait names, or 0. The error may be wrapped.
func SignalOf(err error) syscall.Signal {
	type signalled interface {
		error
		Signal() syscall.Signal
	}
	if ending, ok := errors.AsType[signalled](err); ok {
		return ending.Signal()
	}
	return 0
}

// Plugin is a Source together with what it announced.
type Plugin struct {
	Source Source
	Hello  Hello
}

// Probe asks a plugin what it serves. If the plugin refuses, the error is its
// *Fault.
func Probe(ctx context.Context, source Source) (Plugin, error) {
	process, err := source.Open(ctx)
	if err != nil {
		return Plugin{}, err
	}
	defer context.AfterFunc(ctx, process.Kill)()
	conn := process.Conn()
	var hello *Hello
	if err = conn.Send(&Setup{Version: Version, Role: RoleProbe}); err == nil {
		hello, err = conn.ReceiveHello()
	}
	process.Kill()
	exit := process.Wait()
	switch {
	case err == nil:
		return Plugin{Source: source, Hello: *hello}, nil
	case ctx.Err() != nil:
		return Plugin{}, fmt.Errorf("the plugin did not announce itself: %w", context.Cause(ctx))
	case errors.Is(err, io.EOF), errors.Is(err, syscall.EPIPE), errors.Is(err, syscall.ECONNRESET):
		if exit != nil {
			err = exit
		}
		return Plugin{}, fmt.Errorf("the plugin ended before it announced itself: %w", err)
	default:
		return Plugin{}, err
	}
}
