// Package supervise runs a device as a child process, beside a QEMU. The device
// must be a process of its own because it confines itself.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	// stopTimeout is how long a process gets between SIGTERM and SIGKILL.
	stopTimeout = 30 * time.Second
	// exitGrace lets a QEMU that has closed the device's socket finish exiting by itself.
	exitGrace = 2 * time.Second
)

// Process is a child that is being waited for.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

func start(cmd *exec.Cmd) (*Process, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Stop ends the process if it still runs, and returns how it ended.
func (p *Process) Stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // It may have ended already.
	select {
	case <-p.done:
	case <-time.After(stopTimeout):
		_ = p.cmd.Process.Kill()
		<-p.done
	}
	return p.err
}

// StartDevice runs a command line that serves a device, and waits until it is
// ready. It briefly makes a socket at notifyPath, in a private folder.
func StartDevice(ctx context.Context, argv []string, notifyPath string) (*Process, error) {
	_ = os.Remove(notifyPath) // Listening reports a leftover that is in the way.
	notify, err := net.ListenPacket("unixgram", notifyPath)
	if err != nil {
		return nil, err
	}
	defer func() { _, _ = notify.Close(), os.Remove(notifyPath) }()
	ready := make(chan struct{})
	go func() {
		if _, _, err := notify.ReadFrom(make([]byte, 64)); err == nil {
			close(ready)
		}
	}()

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr = os.Stderr
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+notifyPath)
	// Ctrl-C must reach QEMU first: it misbehaves when its back end vanishes.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	device, err := start(cmd)
	if err != nil {
		return nil, err
	}
	select {
	case <-ready:
		return device, nil
	case <-device.done:
		return nil, errors.New("the device did not start")
	case <-ctx.Done():
		return nil, errors.Join(context.Cause(ctx), device.Stop())
	}
}

// RunQEMU runs QEMU until it, the device or ctx ends, and then ends the others.
// It returns QEMU's exit status as a shell would give it.
func RunQEMU(ctx context.Context, argv []string, device *Process) (status int, err error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	qemu, err := start(cmd)
	if err != nil {
		return 0, errors.Join(err, device.Stop())
	}
	select {
	case <-qemu.done:
	case <-ctx.Done():
	case <-device.done:
		if device.err == nil {
			select {
			case <-qemu.done:
			case <-time.After(exitGrace):
			}
		}
	}
	qemuErr := qemu.Stop()
	if err := device.Stop(); err != nil {
		return 0, fmt.Errorf("the device failed (%w), and QEMU cannot go on without it", err)
	}
	exit, ok := errors.AsType[*exec.ExitError](qemuErr)
	if !ok {
		return 0, qemuErr
	}
	if wait, ok := exit.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
		return 128 + int(wait.Signal()), nil
	}
	return exit.ExitCode(), nil
}
