package vm

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"testing"
	"time"
)

// HostProcess is a process on the host, such as QEMU or nereid.
type HostProcess struct {
	*stream
	*os.Process
}

// Wait waits for the process to end and returns its exit status, or -1 if a signal ended it.
func (p *HostProcess) Wait(tb testing.TB) int {
	tb.Helper()
	return p.stream.Wait(tb)
}

// StartOnHost starts cmd and ends it with the test. A test that fails shows the end of its output.
func StartOnHost(tb testing.TB, name string, cmd *exec.Cmd) *HostProcess {
	tb.Helper()
	// Under nohup a child would inherit the ignoring of SIGHUP, which tests send. It does not inherit a handler.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	out := newStream(name)
	cmd.Stdout, cmd.Stderr = out, out
	cmd.WaitDelay = 5 * time.Second
	// A test that times out runs no cleanups. The signal follows the thread that started the
	// child, so that thread stays reserved for as long as the child lives.
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ProcessState says it all.
			out.end(cmd.ProcessState.ExitCode())
		}
	}()
	if err := <-started; err != nil {
		tb.Fatal(err)
	}
	p := &HostProcess{out, cmd.Process}
	tb.Cleanup(func() {
		p.stop(tb)
		if tb.Failed() {
			tb.Logf("%s printed:\n%s", name, p.tail())
		}
	})
	return p
}

func (p *HostProcess) stop(tb testing.TB) {
	tb.Helper()
	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if err := p.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
			tb.Error(err)
		}
		select {
		case <-p.done:
			return
		case <-time.After(Patience / 6):
			tb.Errorf("%s is still running after the signal %q", p.name, signal)
		}
	}
}
