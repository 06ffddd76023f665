package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/nereid-gpu/nereid/internal/daemon/logging"
	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/daemon/server"
	"github.com/nereid-gpu/nereid/internal/operator/exit"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
)

// capabilities is the answer that QEMU's vhost-user.json schema prescribes.
const capabilities = `{"type": "gpu", "features": ["render-node", "virgl"]}`

type serveCmd struct {
	FD                *int `name:"fd" placeholder:"N" help:"Use this inherited socket, connected or listening, instead of --socket-path."`
	PrintCapabilities bool `help:"Print the back end's capabilities as JSON and exit."`
	Trial             bool `hidden:"" help:"Try a VM's settings without taking its name, as the doctor does."`

	Device settings.Device `embed:""`
}

// wantsCapabilities reports whether a command line has the serve command's --print-capabilities.
// vhost-user's conventions then want all other arguments ignored, unknown ones too.
func wantsCapabilities(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.Contains(args, "--print-capabilities") && (args[0] == "serve" || strings.HasPrefix(args[0], "-"))
}

func (c *serveCmd) Run(ctx context.Context) error {
	if c.PrintCapabilities {
		_, err := fmt.Println(capabilities)
		return err
	}
	// The reader of the log going away must not end the device.
	signal.Ignore(syscall.SIGPIPE)
	if c.FD != nil {
		c.Device.VM = cmp.Or(c.Device.VM, machine.AwaitLibvirt(ctx, *c.FD))
	}

	// Even a bad configuration must reach the journal, since libvirt shows nothing else.
	s, startErr := c.Device.Resolve()
	if startErr != nil {
		s = &c.Device.Typed
	}
	opts, err := s.Logging(c.Device.VM)
	if err != nil {
		return err
	}
	log, err := logging.New(opts)
	if err != nil {
		return err
	}
	defer log.Close()
	for _, file := range s.Files() {
		log.Info("configuration read", "file", file)
	}
	if startErr == nil {
		startErr = c.serve(ctx, s, log)
	}
	if startErr != nil && (log.Journal || opts.JSON) {
		log.Error("the device has failed", "error", startErr)
		if !log.Journal {
			return exit.Failure
		}
	}
	return startErr
}

func (c *serveCmd) serve(ctx context.Context, s *settings.Settings, log *logging.Log) error {
	cfg, err := s.Server(c.Device.VM)
	switch {
	case err != nil:
		return err
	case c.FD != nil && c.Device.Typed.SocketPath != "":
		return exit.UsageError(errors.New("give either --socket-path or --fd, not both"))
	case c.FD != nil:
		cfg.SocketPath, cfg.FD = "", *c.FD
	case cfg.SocketPath == "":
		return exit.UsageError(errors.New("give --socket-path=PATH for QEMU to connect to, or let 'nereid run -- qemu-system-x86_64 ...' start both"))
	}
	cfg.Trial = c.Trial
	return server.Run(ctx, cfg, log)
}
