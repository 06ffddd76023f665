package launcher

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

type source struct {
	launcher *Launcher
	index    int
}

func (s source) Open(ctx context.Context) (renderer.Process, error) {
	plugin := s.launcher.plugins[s.index]
	wantFiles := 2
	if plugin.Socket != "" {
		wantFiles = 1
	}
	call, rep, files, err := s.launcher.call(ctx, request{Op: opOpen, Plugin: s.index}, wantFiles)
	if err != nil {
		return nil, fmt.Errorf("plugin %s: %w", plugin.name(), err)
	}
	socket, err := unixfd.Conn(files[0])
	if err != nil {
		unixfd.Close(files[1:]...)
		return nil, errors.Join(err, call.Close())
	}
	p := &process{conn: renderer.NewConn(socket), pid: rep.PID, call: call, done: make(chan struct{})}
	var output sync.WaitGroup
	if plugin.Socket == "" {
		output.Go(func() { logOutput(files[1], s.launcher.log.With("renderer", plugin.name(), "pid", rep.PID)) })
	}
	go func() {
		defer close(p.done)
		p.exit = awaitExit(call)
		_ = call.Close()
		if plugin.Socket == "" {
			finishOutput(files[1], &output)
		}
	}()
	return p, nil
}

func awaitExit(call *net.UnixConn) error {
	rep, _, err := receive[reply](call)
	switch {
	case err != nil:
		return fmt.Errorf("the launcher has gone: %w", err)
	case rep.Error != "":
		return errors.New(rep.Error)
	default:
		return nil
	}
}

type process struct {
	conn *renderer.Conn
	pid  int
	call *net.UnixConn

	done chan struct{}
	exit error // set before done is closed
}

func (p *process) Conn() *renderer.Conn { return p.conn }

func (p *process) PID() int { return p.pid }

func (p *process) Kill() {
	_ = p.call.CloseWrite()
	_ = p.conn.Close()
}

func (p *process) Wait() error {
	<-p.done
	return p.exit
}
