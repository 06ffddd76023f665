package frontend

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// maxLog bounds what a Machine keeps of its back end's output.
const maxLog = 1 << 20

// Options describes a Machine.
type Options struct {
	ConnOptions
	DriverOptions
	// Foreign marks a back end other than nereid, which is given only --socket-path.
	Foreign bool
}

// Machine is a back end's process, with a front end and a driver attached.
type Machine struct {
	*Driver
	Conn   *Conn
	Screen *Screen
	// PID is the back end's process id.
	PID int
	// QMP is the path of its QMP socket.
	QMP string

	dir     string
	cmd     *exec.Cmd
	log     logBuffer
	exited  chan struct{}
	exitErr error
	close   func() error
}

// Launch starts cmd, which runs nereid with any flags but those that name its
// sockets, and attaches to it. The context bounds only the start. Output goes to
// Log, and also to cmd.Stderr if that is set.
func Launch(ctx context.Context, cmd *exec.Cmd, o Options) (*Machine, error) {
	dir, err := os.MkdirTemp("", "nereid")
	if err != nil {
		return nil, err
	}
	m := &Machine{dir: dir, cmd: cmd, exited: make(chan struct{})}
	m.close = sync.OnceValue(m.shutDown)
	socket := filepath.Join(dir, "gpu.sock")
	cmd.Args = append(cmd.Args, "--socket-path="+socket)
	if o.Foreign {
		o.Decline |= virtiogpu.FeatureEDID // QEMU's back end would want the Screen to make it
	} else {
		m.QMP = filepath.Join(dir, "qmp.sock")
		cmd.Args = append(cmd.Args, "--qmp="+m.QMP, "--config=none")
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &m.log
	} else {
		cmd.Stderr = io.MultiWriter(&m.log, cmd.Stderr)
	}
	cmd.WaitDelay = 5 * time.Second // a stopped renderer may hold the pipe
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	m.PID = cmd.Process.Pid
	go func() {
		m.exitErr = cmd.Wait()
		close(m.exited)
	}()
	if err := m.attach(ctx, socket, o); err != nil {
		return nil, fmt.Errorf("%w\n%s", errors.Join(err, m.Close()), m.Log())
	}
	return m, nil
}

func (m *Machine) attach(ctx context.Context, socket string, o Options) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
		if err == nil {
			if m.Conn, err = Connect(conn, o.ConnOptions); err != nil {
				return err
			}
			m.Screen = m.Conn.Screen
			m.Driver, err = NewDriver(m.Conn, o.DriverOptions)
			return err
		}
		select {
		case <-m.exited:
			return errors.New("the back end ended before it listened")
		case <-ctx.Done():
			return fmt.Errorf("waiting for the back end to listen: %w", ctx.Err())
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// Log returns the end of what the back end has written to standard error.
func (m *Machine) Log() string { return m.log.String() }

// Exited is closed when the back end's process has ended.
func (m *Machine) Exited() <-chan struct{} { return m.exited }

// Close hangs up and ends the back end. It reports a back end that crashed or had
// to be killed. Guest RAM and blobs must not be touched again. It may be called
// more than once.
func (m *Machine) Close() error { return m.close() }

func (m *Machine) shutDown() error {
	if m.Conn != nil {
		_ = m.Conn.Close()
	}
	_ = m.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-m.exited:
	case <-time.After(patience):
		_ = m.cmd.Process.Kill()
		<-m.exited
	}
	err := m.exitErr
	if state := m.cmd.ProcessState; state != nil {
		if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signal() == syscall.SIGTERM {
			err = nil
		}
	}
	if err != nil {
		err = fmt.Errorf("the back end: %w", err)
	}
	return errors.Join(err, os.RemoveAll(m.dir))
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text.Write(p)
	l.text.Next(max(l.text.Len()-maxLog, 0))
	return len(p), nil
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
