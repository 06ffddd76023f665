// Package launcher does for the device what its sandbox forbids. Children
// inherit a sandbox, so the device starts a small helper process before it
// confines itself. That process starts the renderers, each in a sandbox of its
// own, connects to plugins that already listen, and creates the files that QMP
// names. It learns the list of plugins once, at its start, and runs nothing
// else whatever the device asks later. When the device goes, it kills the
// renderers and exits. Its parent, which does nothing else, starts it again if it dies.
//
// The package has one lock, that of the shader cache, and calls nothing while it is held.
package launcher

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

// The launcher, its parent and the stage that confines a renderer are this
// executable under other names.
const (
	self         = "/proc/self/exe"
	respawnName  = "nereid-respawn"
	launcherName = "nereid-launcher"
	confineName  = "nereid-confine"
)

// Plugin says how to reach one plugin: by Socket if that is set, else by Program.
type Plugin struct {
	// Socket is the path of a SOCK_SEQPACKET listener. Whoever started that
	// plugin is responsible for confining it.
	Socket string

	Program string
	Args    []string
	// Env comes before sandbox.Environment, and so wins over it.
	Env    []string
	Policy sandbox.Policy
	// OwnFlags is set for a program that takes --shader-cache and --log-level, which
	// the launcher then adds at each start.
	OwnFlags bool
}

// Config is all that the launcher will ever run.
type Config struct {
	Sandbox sandbox.Mode
	Plugins []Plugin
	// ShaderCache is the VM's folder for compiled shaders, or "".
	ShaderCache string
	// RemoveAtExit are the paths of sockets. Each is removed when the device ends, in
	// whatever way, unless another has taken its place.
	RemoveAtExit []string
}

// Main must come first in main, or TestMain, of a program that calls Start. In
// the launcher's own processes it never returns; otherwise it does nothing.
func Main() {
	var err error
	switch os.Args[0] {
	case respawnName:
		err = respawn()
	case launcherName:
		err = serve()
	case confineName:
		err = confineAndExec()
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, os.Args[0]+":", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Launcher is the device's handle on the launcher process. It is safe for
// concurrent use.
type Launcher struct {
	control *net.UnixConn
	plugins []Plugin
	log     *slog.Logger
	pid     int
	closing atomic.Bool
	// ended is closed when the launcher and its parent have both exited.
	ended chan struct{}
}

// Start starts the launcher. What renderers print goes to log.
func Start(config Config, log *slog.Logger) (*Launcher, error) {
	if err := sandbox.Kernel().Check(config.Sandbox); err != nil {
		return nil, err
	}
	s := setup{Config: config}
	for _, path := range config.RemoveAtExit {
		socket, err := findSocket(path)
		if err != nil {
			return nil, err
		}
		s.Sockets = append(s.Sockets, socket)
	}
	env, err := s.environment()
	if err != nil {
		return nil, err
	}
	ended, alive, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer unixfd.Close(alive)
	control, far, err := unixfd.Pair(unixfd.SeqPacket)
	if err != nil {
		unixfd.Close(ended)
		return nil, err
	}
	defer unixfd.Close(far)
	cmd := &exec.Cmd{
		Path: self, Args: []string{respawnName}, Env: env,
		Stdout: alive, Stderr: os.Stderr, ExtraFiles: []*os.File{far},
		// Out of the terminal's process group, so that Ctrl-C ends the device first.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := cmd.Start(); err != nil {
		unixfd.Close(ended)
		return nil, errors.Join(fmt.Errorf("starting the launcher: %w", explainStart(err)), control.Close())
	}
	l := &Launcher{control: control, plugins: config.Plugins, log: log, pid: cmd.Process.Pid, ended: make(chan struct{})}
	go l.logDeaths(ended)
	return l, cmd.Process.Release()
}

// logDeaths reads a pipe that the launcher and its parent hold open. A confined
// device may not wait for a process, but it may read.
func (l *Launcher) logDeaths(pipe *os.File) {
	defer close(l.ended)
	defer unixfd.Close(pipe)
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		l.log.Error("the launcher has ended and is started again; running programs go on", "cause", lines.Text())
	}
	if !l.closing.Load() {
		l.log.Error("the launcher and its parent have both ended; running programs go on, but no other can start until the VM is started again")
	}
}

// Close ends the launcher and all renderers, and waits for that.
func (l *Launcher) Close() error {
	l.closing.Store(true)
	err := l.control.Close()
	<-l.ended
	// This fails in a confined device, which is about to exit anyway.
	_, _ = syscall.Wait4(l.pid, nil, 0, nil)
	return err
}

// Source returns the source of the plugin at an index of Config.Plugins.
func (l *Launcher) Source(index int) renderer.Source {
	return source{l, index}
}

// call sends a request with a fresh socket, and reads the first reply from it.
func (l *Launcher) call(ctx context.Context, req request, wantFiles int) (*net.UnixConn, reply, []*os.File, error) {
	call, far, err := unixfd.Pair(unixfd.SeqPacket)
	if err != nil {
		return nil, reply{}, nil, err
	}
	err = send(l.control, req, far)
	unixfd.Close(far)
	var (
		rep   reply
		files []*os.File
	)
	if err == nil {
		stop := context.AfterFunc(ctx, func() { _ = call.Close() })
		rep, files, err = receive[reply](call)
		if !stop() {
			err = context.Cause(ctx)
		}
	}
	switch {
	case err != nil:
		err = noAnswer{err}
	case rep.Error != "":
		err = rep.err()
	case len(files) != wantFiles:
		err = fmt.Errorf("the launcher sent %d descriptors, not %d", len(files), wantFiles)
	default:
		return call, rep, files, nil
	}
	unixfd.Close(files...)
	_ = call.Close()
	return nil, reply{}, nil, err
}

func (p Plugin) name() string {
	if p.Socket != "" {
		return p.Socket
	}
	return filepath.Base(p.Program)
}
