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
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// stopTimeout is how long the device gets between SIGTERM and SIGKILL. QEMU never gets SIGKILL.
var stopTimeout = 30 * time.Second

// exitGrace is how long QEMU usually takes to exit. Only after that is the user told what it waits for or lacks.
const exitGrace = 2 * time.Second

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

// Device says how to start a device.
type Device struct {
	Argv []string
	// NotifyPath is in a private folder. A socket is there until the device is ready.
	// If it is empty, Start does not wait.
	NotifyPath string
	Stderr     *os.File
	// Socket, if it is set, becomes the device's descriptor 3.
	Socket *os.File
}

// Start starts the device and waits until it is ready.
func (d Device) Start(ctx context.Context) (*Process, error) {
	if d.NotifyPath == "" {
		return d.spawn()
	}
	_ = os.Remove(d.NotifyPath) // Listening reports a leftover that is in the way.
	notify, err := net.ListenPacket("unixgram", d.NotifyPath)
	if err != nil {
		return nil, err
	}
	defer func() { _, _ = notify.Close(), os.Remove(d.NotifyPath) }()
	ready := make(chan struct{})
	go func() {
		if _, _, err := notify.ReadFrom(make([]byte, 64)); err == nil {
			close(ready)
		}
	}()

	device, err := d.spawn()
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

// spawn gives the device none of the descriptors that this process has inherited, which are meant for QEMU.
func (d Device) spawn() (*Process, error) {
	cmd := exec.Command(d.Argv[0], d.Argv[1:]...)
	cmd.Stderr = d.Stderr
	if d.Socket != nil {
		cmd.ExtraFiles = []*os.File{d.Socket}
	}
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+d.NotifyPath)
	// The terminal's signals must reach only QEMU, and the device ends when QEMU has.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	restore, err := withholdInherited()
	if err != nil {
		return nil, err
	}
	defer restore()
	return start(cmd)
}

// withholdInherited keeps the descriptors that this process has inherited from
// the programs that it starts, until restore is called.
func withholdInherited() (restore func(), err error) {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return nil, err
	}
	var inherited []uintptr
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name()) // Every name there is a number.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > syscall.Stderr && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.CloseOnExec(fd)
			inherited = append(inherited, uintptr(fd))
		}
	}
	return func() {
		for _, fd := range inherited {
			_, _ = unix.FcntlInt(fd, unix.F_SETFD, 0) // It cannot fail on an open descriptor.
		}
	}, nil
}

// RunQEMU runs QEMU to its end, and returns its exit status as a shell would give it.
//
// When ctx ends, QEMU gets SIGTERM and then as long as it needs, since it may
// still be writing its disks. When the device ends first, the VM runs on, and
// say tells the user.
func RunQEMU(ctx context.Context, argv []string, device *Process, say func(string)) (status int, err error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	qemu, err := start(cmd)
	if err != nil {
		return 0, err
	}
	var abandoned, slow <-chan time.Time
	for stop, deviceDone := ctx.Done(), device.done; ; {
		select {
		case <-qemu.done:
			return shellStatus(qemu.err)
		case <-stop:
			_ = cmd.Process.Signal(syscall.SIGTERM) // It may have ended already.
			stop, slow = nil, time.After(exitGrace)
		case <-slow:
			say(fmt.Sprintf("waiting for QEMU (pid %d) to finish", cmd.Process.Pid))
		case <-deviceDone:
			deviceDone, abandoned = nil, time.After(exitGrace)
		case <-abandoned:
			if ctx.Err() == nil {
				say(fmt.Sprintf("the device has ended (%s), and the guest runs on without its GPU; shut it down and start it again to get one", device.cmd.ProcessState))
			}
		}
	}
}

func shellStatus(waitErr error) (int, error) {
	exit, ok := errors.AsType[*exec.ExitError](waitErr)
	if !ok {
		return 0, waitErr
	}
	if wait, ok := exit.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
		return 128 + int(wait.Signal()), nil
	}
	return exit.ExitCode(), nil
}

// UntilSignal returns a context that ends on SIGINT, SIGTERM or SIGHUP. Until stop
// is called, further signals do nothing, so they cannot leave the children
// behind. SIGHUP stays ignored if it was, as under nohup.
func UntilSignal(parent context.Context) (ctx context.Context, stop func()) {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(parent, signals...)
}
