package launcher

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// lastWords is how long output may go on arriving after the exit.
	lastWords = time.Second
	// killPatience bounds the wait for a launcher that is being started again.
	killPatience = 10 * restartInterval
)

type source struct {
	launcher *Launcher
	index    int
}

func (s source) Open(ctx context.Context) (renderer.Process, error) { return s.open(ctx, nil) }

// OpenFor starts a renderer with the shader cache of one of the guest's programs.
func (s source) OpenFor(ctx context.Context, program string) (renderer.Process, error) {
	return s.open(ctx, &program)
}

func (s source) open(ctx context.Context, program *string) (renderer.Process, error) {
	l, plugin := s.launcher, s.launcher.plugins[s.index]
	wantFiles := 2
	if plugin.Socket != "" {
		wantFiles = 1
	}
	req := request{Op: opOpen, Plugin: s.index, Program: program, Debug: l.log.Enabled(ctx, slog.LevelDebug)}
	call, rep, files, err := l.call(ctx, req, wantFiles)
	if _, lost := errors.AsType[noAnswer](err); lost && ctx.Err() == nil {
		call, rep, files, err = l.call(ctx, req, wantFiles) // the next launcher answers
	}
	if err != nil {
		return nil, fmt.Errorf("plugin %s: %w", plugin.name(), err)
	}
	socket, err := unixfd.Conn(files[0])
	if err != nil {
		unixfd.Close(files[1:]...)
		return nil, errors.Join(err, call.Close())
	}
	p := &process{launcher: l, conn: renderer.NewConn(socket), pid: rep.PID, call: call, killed: make(chan struct{}), done: make(chan struct{})}
	if plugin.Socket != "" {
		go p.followListener()
	} else {
		go p.followProgram(files[1], l.log.With("renderer", plugin.name(), "pid", rep.PID))
	}
	return p, nil
}

type process struct {
	launcher *Launcher
	conn     *renderer.Conn
	pid      int
	call     *net.UnixConn

	kill   sync.Once
	killed chan struct{}
	done   chan struct{}
	exit   error // set before done is closed
}

// followListener waits for Kill, since a plugin that already listened is not the launcher's to end.
func (p *process) followListener() {
	defer close(p.done)
	_ = p.call.Close()
	<-p.killed
}

// followProgram logs the renderer's output, and finds out how it ends.
func (p *process) followProgram(output *os.File, log *slog.Logger) {
	defer close(p.done)
	defer unixfd.Close(output)
	var report crashReport
	silent := make(chan struct{})
	go func() {
		defer close(silent)
		report = logOutput(output, log)
	}()
	rep, _, err := receive[reply](p.call)
	_ = p.call.Close()
	if err != nil {
		rep.Ending = ending{Unknown: true}
		p.followOrphan(silent)
	}
	_ = output.SetReadDeadline(time.Now().Add(lastWords))
	<-silent
	if p.exit = rep.err(); p.exit == nil {
		p.exit = rep.Ending.with(report).err()
	}
}

// followOrphan waits for the end of a renderer whose launcher has died. The end of its output shows that.
func (p *process) followOrphan(silent <-chan struct{}) {
	select {
	case <-silent:
	case <-p.killed:
		ctx, cancel := context.WithTimeout(context.Background(), killPatience)
		defer cancel()
		// If this fails the renderer has ended, or will once it sees that its socket is closed.
		if call, _, _, err := p.launcher.call(ctx, request{Op: opKillOrphan, PID: p.pid}, 0); err == nil {
			_ = call.Close()
		}
	}
}

func (p *process) Conn() *renderer.Conn { return p.conn }

func (p *process) PID() int { return p.pid }

func (p *process) Kill() {
	p.kill.Do(func() {
		close(p.killed)
		_ = p.call.CloseWrite()
		_ = p.conn.Close()
	})
}

func (p *process) Wait() error {
	<-p.done
	return p.exit
}
