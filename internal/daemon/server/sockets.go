package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/daemon/launcher"
	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/daemon/metrics"
	"github.com/nereid-gpu/nereid/internal/sys/listen"
)

// sockets holds what the device listens on. Exactly one of vhost and conn is set.
type sockets struct {
	vhost        net.Listener
	conn         *net.UnixConn
	qmp, metrics net.Listener
	// name is never accepted on. While it is open, no other device can take the VM's name.
	name      net.Listener
	inherited bool
}

func openSockets(cfg Config, log *slog.Logger) (_ *sockets, err error) {
	s := &sockets{inherited: cfg.SocketPath == ""}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if s.inherited {
		if err := s.inherit(cfg.FD); err != nil {
			return nil, fmt.Errorf("--fd=%d: %w", cfg.FD, err)
		}
		if s.conn != nil && cfg.KeepListening {
			log.Warn("--keep-listening has no effect, since --fd is a connected socket")
		}
	}
	if cfg.VM != "" && !cfg.Trial {
		if s.name, err = claimName(cfg.VM, log); err != nil {
			return nil, err
		}
	}
	switch {
	case cfg.QMP == Off:
	case cfg.QMP != "":
		if s.qmp, err = listen.Unix(cfg.QMP); err != nil {
			return nil, fmt.Errorf("--qmp: %w", err)
		}
	case cfg.VM != "":
		// The user did not ask for this socket, so its lack must not keep a VM from starting.
		if s.qmp, err = defaultQMP(cfg.VM); err != nil {
			log.Warn("this VM has no QMP socket; give one with --qmp", "error", err)
		}
	}
	if cfg.Metrics != "" && cfg.Metrics != Off {
		if s.metrics, err = metrics.Listen(cfg.Metrics); err != nil {
			return nil, fmt.Errorf("--metrics: %w", err)
		}
	}
	// This one is last, so that whoever waits for it finds the others too.
	if !s.inherited {
		if s.vhost, err = listen.Unix(cfg.SocketPath); err != nil {
			return nil, fmt.Errorf("--socket-path: %w", err)
		}
	}
	return s, nil
}

// claimName returns nil if the user has no folder for sockets. No client can then find the VM by its name.
func claimName(vm string, log *slog.Logger) (l net.Listener, _ error) {
	path, err := machine.Lock(vm)
	// The device of a VM that is being restarted may still be ending.
	for deadline := time.Now().Add(handover); err == nil; time.Sleep(handover / 20) {
		if l, err = listen.Unix(path); !errors.Is(err, listen.ErrInUse) {
			break
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("a VM named %q is running already; give this one another name with --vm or QEMU's -name", vm)
		}
		err = nil
	}
	if err != nil {
		log.Debug("the VM's name cannot be reserved", "error", err)
	}
	return l, nil
}

func defaultQMP(vm string) (net.Listener, error) {
	path, err := machine.Socket(vm)
	if err != nil {
		return nil, err
	}
	return listen.Unix(path)
}

func (s *sockets) inherit(fd int) error {
	option := func(name int) int {
		value, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, name)
		if err != nil {
			return -1
		}
		return value
	}
	if option(unix.SO_DOMAIN) != unix.AF_UNIX || option(unix.SO_TYPE) != unix.SOCK_STREAM {
		return errors.New("that descriptor is not an open Unix stream socket")
	}
	f := os.NewFile(uintptr(fd), "vhost-user")
	defer func() { _ = f.Close() }()
	if option(unix.SO_ACCEPTCONN) == 1 {
		var err error
		s.vhost, err = net.FileListener(f)
		return err
	}
	conn, err := net.FileConn(f)
	s.conn, _ = conn.(*net.UnixConn)
	return err
}

// startLauncher leaves the socket files to the launcher, since the confined device cannot remove them.
func (s *sockets) startLauncher(config launcher.Config, log *slog.Logger) (*launcher.Launcher, error) {
	var files []*net.UnixListener
	for _, l := range []net.Listener{s.vhost, s.qmp, s.metrics, s.name} {
		if own, ok := l.(*net.UnixListener); ok && (!s.inherited || l != s.vhost) {
			files, config.RemoveAtExit = append(files, own), append(config.RemoveAtExit, own.Addr().String())
		}
	}
	helper, err := launcher.Start(config, log)
	for _, own := range files {
		own.SetUnlinkOnClose(err != nil)
	}
	return helper, err
}

func (s *sockets) describe() []slog.Attr {
	var attrs []slog.Attr
	add := func(key string, l net.Listener) {
		if l != nil {
			attrs = append(attrs, slog.String(key, l.Addr().String()))
		}
	}
	add("socket", s.vhost)
	add("qmp", s.qmp)
	add("metrics", s.metrics)
	return attrs
}

// close ignores errors: most of the sockets have been closed by their servers.
func (s *sockets) close() {
	for _, l := range []net.Listener{s.vhost, s.qmp, s.metrics, s.name} {
		if l != nil {
			_ = l.Close()
		}
	}
	if s.conn != nil {
		_ = s.conn.Close()
	}
}
