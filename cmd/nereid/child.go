package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/daemon/server"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
	"github.com/nereid-gpu/nereid/internal/operator/supervise"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
)

// child is a device that "run" or "attach" is about to start.
type child struct {
	*settings.Settings
	argv           []string
	socket, notify string
}

// newChild prepares a device for the VM that QEMU calls guest, which may be "".
func newChild(f settings.Device, guest string) (*child, error) {
	f.VM = cmp.Or(f.VM, guest)
	s, err := f.Resolve()
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir, err := machine.RuntimeDir()
	if err != nil {
		return nil, err
	}
	own := filepath.Join(dir, fmt.Sprint(os.Getpid()))
	c := &child{Settings: s, argv: append([]string{self}, f.Forward("")...), notify: own + ".ready"}
	// QEMU may have another working folder.
	if c.socket, err = filepath.Abs(cmp.Or(s.SocketPath, own+".sock")); err != nil {
		return nil, err
	}
	c.argv = append(c.argv, "--socket-path="+c.socket)
	// No other QEMU will come, and the device's end is how "attach" learns of this one's.
	if s.KeepListening {
		c.argv = append(c.argv, "--keep-listening=off")
	}
	// A made-up name gives ctl something to find, but its cache would never be used again.
	if f.VM == "" {
		c.argv = append(c.argv, fmt.Sprint("--vm=vm", os.Getpid()), "--shader-cache="+cmp.Or(s.ShaderCache, server.Off))
	}
	return c, nil
}

func (c *child) start(ctx context.Context) (*supervise.Process, error) {
	return supervise.StartDevice(ctx, c.argv, c.notify)
}

// say tells the user what is happening, leaving standard output to QEMU.
func say(text string) {
	fmt.Fprintln(os.Stderr, "nereid:", safetext.Escape(text))
}
