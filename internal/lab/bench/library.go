package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// A guest is the C program on the guest library, with a device of its own.
type guest struct {
	*native
	device *exec.Cmd
	log    strings.Builder
}

// startGuest returns once the program's first frame is finished. The library takes QEMU's place.
func (a *arena) startGuest(ctx context.Context, w work) (*guest, error) {
	if _, err := os.Stat(filepath.Join(a.GuestLibrary, "libdxvk_d3d11.so.0")); err != nil {
		return nil, skip(fmt.Sprintf("no guest library in %s; \"make build\" builds it, and --guest-library names its folder", a.GuestLibrary))
	}
	socket := filepath.Join(a.dir, "guest.sock")
	g := &guest{device: a.device(ctx, "--d3d11=require", "--socket-path="+socket)}
	g.device.Stderr = &g.log
	if err := g.device.Start(); err != nil {
		return nil, err
	}
	starting, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("the device did not start"))
	defer cancel()
	var err error
	for _, absent := os.Stat(socket); absent != nil && err == nil; _, absent = os.Stat(socket) {
		err = pause(starting, 5*time.Millisecond)
	}
	program := a.Baseline
	if a.direct3D12 {
		program += "12-guest"
	}
	if err == nil {
		g.native, err = a.startProgram(ctx, program, w, a.GuestLibrary, "NEREID_SOCKET="+socket)
	}
	if err != nil {
		return nil, g.stopDevice(err)
	}
	return g, nil
}

func (g *guest) close() error { return g.stopDevice(g.native.close()) }

// stopDevice adds the device's log to err, if that is a failure.
func (g *guest) stopDevice(err error) error {
	// The device may have ended already, with its front end.
	_ = g.device.Process.Signal(syscall.SIGTERM)
	_ = g.device.Wait()
	if err != nil {
		return fmt.Errorf("%w\nthe log of the program's device:\n%s", err, &g.log)
	}
	return nil
}
