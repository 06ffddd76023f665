package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/journal"

	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/daemon/server"
	"github.com/nereid-gpu/nereid/internal/operator/qemu"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
	"github.com/nereid-gpu/nereid/internal/operator/supervise"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
)

// child is a device that "run", "attach" or the stand-in is about to start.
type child struct {
	*settings.Settings
	vm     string
	device supervise.Device
	// socket is where the device listens, unless it gets a connected socket.
	socket string
	// optional holds flags without which the device is started again if it fails with them.
	optional []string
}

// newChild prepares a device for the VM that QEMU calls guest, which may be "".
// The device listens on a path, or else uses connected.
func newChild(f settings.Device, guest string, connected *os.File) (*child, error) {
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
	c := &child{Settings: s, vm: f.VM, device: supervise.Device{
		Argv: append([]string{self}, f.Forward("")...), NotifyPath: own + ".ready", Stderr: os.Stderr, Socket: connected,
	}}
	if connected != nil {
		c.addFlags("--socket-path=", "--fd=3")
	} else {
		// QEMU may have another working folder.
		if c.socket, err = filepath.Abs(cmp.Or(s.SocketPath, own+".sock")); err != nil {
			return nil, err
		}
		c.addFlags("--socket-path=" + c.socket)
	}
	// No other QEMU will come, and the device's end is how "attach" learns of this one's.
	if s.KeepListening {
		c.addFlags("--keep-listening=off")
	}
	// A made-up name gives ctl something to find, but its cache would never be used again.
	if c.vm == "" {
		c.vm = fmt.Sprint("vm", os.Getpid())
		c.addFlags("--vm="+c.vm, "--shader-cache="+cmp.Or(s.ShaderCache, server.Off))
	}
	return c, nil
}

func (c *child) addFlags(flags ...string) { c.device.Argv = append(c.device.Argv, flags...) }

// follow gives the device the monitors and the graphics APIs of the video device
// that it replaces. A setting of the user's about an API wins.
func (c *child) follow(plan qemu.Plan) {
	if plan.Outputs != c.Outputs {
		c.addFlags(fmt.Sprint("--outputs=", plan.Outputs))
	}
	isSet := func(flag string) bool {
		return slices.ContainsFunc(c.Args(), func(arg string) bool { return strings.HasPrefix(arg, flag+"=") })
	}
	if plan.OpenGL && !isSet("--virgl") {
		c.optional = append(c.optional, "--virgl")
	}
	if plan.Vulkan && !isSet("--venus") {
		c.optional = append(c.optional, "--venus")
	}
}

func (c *child) start(ctx context.Context) (*supervise.Process, error) {
	if c.optional != nil {
		with := c.device
		with.Argv = slices.Concat(with.Argv, c.optional)
		if device, err := with.Start(ctx); err == nil || ctx.Err() != nil {
			return device, err
		}
		say("trying again without " + strings.Join(c.optional, " and ") + ", which stood for what the replaced video device offered")
	}
	return c.device.Start(ctx)
}

// startDetached starts a device that outlives this command. It must not keep
// standard error open, because a front end may read that to its end.
func (c *child) startDetached(ctx context.Context) (*supervise.Process, error) {
	socket, err := machine.Socket(c.vm)
	if err != nil {
		return nil, err
	}
	where := logBeside(socket)
	log, err := os.OpenFile(where, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	start, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	if c.LogTarget != "stderr" && journal.Enabled() {
		c.addFlags("--log-target=journal")
		where = "the journal"
	}
	c.device.Stderr = log
	device, err := c.start(ctx)
	if err != nil {
		_, _ = io.Copy(os.Stderr, io.NewSectionReader(log, start, 1<<20)) // The error below is reported anyway.
		return nil, err
	}
	say("the device logs to " + where)
	return device, nil
}

// logBeside returns where a detached device with this QMP socket logs, if there is no journal.
func logBeside(socket string) string {
	return strings.TrimSuffix(socket, filepath.Ext(socket)) + ".log"
}

// say tells the user what is happening, leaving standard output to QEMU.
func say(text string) {
	fmt.Fprintln(os.Stderr, "nereid:", safetext.Escape(text))
}
