package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// device is a nereid that waits for a program to be its front end.
type device struct {
	socket string
	cmd    *exec.Cmd
	exited chan error
}

// startDevice adds its own flags to cmd, and returns once the device listens.
func startDevice(cmd *exec.Cmd, wireVersion int, log io.Writer, patience time.Duration) (*device, error) {
	dir, err := os.MkdirTemp("", "conformance")
	if err != nil {
		return nil, err
	}
	d := &device{socket: filepath.Join(dir, "gpu.sock"), cmd: cmd, exited: make(chan error, 1)}
	cmd.Args = append(cmd.Args, "--socket-path="+d.socket, "--qmp="+filepath.Join(dir, "qmp.sock"),
		"--config=none", "--shader-cache=off", fmt.Sprint("--wire-version=", wireVersion))
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	go func() { d.exited <- cmd.Wait() }()
	for start := time.Now(); len(d.exited) == 0 && time.Since(start) < patience; time.Sleep(2 * time.Millisecond) {
		if _, err := os.Stat(d.socket); err == nil {
			return d, nil
		}
	}
	return nil, errors.Join(errors.New("the device did not start"), d.stop())
}

// stop fails if the device crashed. It also ends by itself, when its front end has gone.
func (d *device) stop() error {
	_ = d.cmd.Process.Signal(syscall.SIGTERM) // it may have ended
	err := <-d.exited
	if status, _ := d.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() == syscall.SIGTERM {
		err = nil
	}
	return errors.Join(err, os.RemoveAll(filepath.Dir(d.socket)))
}
