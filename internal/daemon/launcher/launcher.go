// Package launcher does for the device what its sandbox forbids. Children
// inherit a sandbox, so the device starts one small helper process before it
// confines itself. That process starts the renderers, each in a sandbox of its
// own, connects to plugins that already listen, and creates the files that QMP
// names. It learns the list of plugins once, at its start, and runs nothing
// else whatever the device asks later. When the device goes, it kills the
// renderers and exits.
package launcher

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

// The launcher, and the stage that confines a renderer, are this executable
// under other names.
const (
	self         = "/proc/self/exe"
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
}

// Config is all that the launcher will ever run.
type Config struct {
	Sandbox sandbox.Mode
	Plugins []Plugin
}

// Main must come first in main, or TestMain, of a program that calls Start. In
// the launcher's own processes it never returns; otherwise it does nothing.
func Main() {
	var err error
	switch os.Args[0] {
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
	// ended reaches its end of file when the launcher has exited. A confined
	// device may not wait for a process, but it may read.
	ended *os.File
}

// Start starts the launcher. What renderers print goes to log.
func Start(config Config, log *slog.Logger) (*Launcher, error) {
	if err := sandbox.Kernel().Check(config.Sandbox); err != nil {
		return nil, err
	}
	text, err := json.Marshal(config)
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
		Path: self, Args: []string{launcherName}, Env: append(sandbox.Environment(), configVariable+"="+string(text)),
		Stdout: alive, Stderr: os.Stderr, ExtraFiles: []*os.File{far},
		// Out of the terminal's process group, so that Ctrl-C ends the device first.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := cmd.Start(); err != nil {
		unixfd.Close(ended)
		return nil, errors.Join(fmt.Errorf("starting the launcher: %w", err), control.Close())
	}
	l := &Launcher{control: control, plugins: config.Plugins, log: log, pid: cmd.Process.Pid, ended: ended}
	return l, cmd.Process.Release()
}

// Close ends the launcher and all renderers, and waits for that.
func (l *Launcher) Close() error {
	err := l.control.Close()
	_, _ = l.ended.Read(make([]byte, 1))
	unixfd.Close(l.ended)
	// This fails in a confined device, which is about to exit anyway.
	_, _ = syscall.Wait4(l.pid, nil, 0, nil)
	return err
}

// Source returns the source of the plugin at an index of Config.Plugins.
func (l *Launcher) Source(index int) renderer.Source {
	return source{l, index}
}

// Create makes or empties a plain file that only its owner can read, and opens
// it for writing. It refuses a symbolic link, a device and a pipe.
func (l *Launcher) Create(ctx context.Context, path string) (*os.File, error) {
	call, _, files, err := l.call(ctx, request{Op: opCreate, Path: path}, 1)
	if err != nil {
		return nil, err
	}
	_ = call.Close()
	return files[0], nil
}

// RemoveAtExit has the socket now at path removed when the device ends, in
// whatever way, unless another has taken its place.
func (l *Launcher) RemoveAtExit(ctx context.Context, path string) error {
	call, _, _, err := l.call(ctx, request{Op: opRemoveAtExit, Path: path}, 0)
	if err != nil {
		return err
	}
	return call.Close()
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
		err = fmt.Errorf("the launcher did not answer: %w", err)
	case rep.Error != "":
		err = errors.New(rep.Error)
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
