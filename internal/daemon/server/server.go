// Package server puts a running device together: its sockets, the launcher and
// the plugins, QMP and metrics, and then the device's own sandbox.
package server

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/daemon/logging"
	"github.com/nereid-gpu/nereid/internal/daemon/metrics"
	"github.com/nereid-gpu/nereid/internal/daemon/vhostuser"
	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
	"github.com/nereid-gpu/nereid/internal/sys/threads"
	"github.com/nereid-gpu/nereid/internal/version"
	"github.com/nereid-gpu/nereid/qmp"
)

// Off turns off a path that would otherwise have a default.
const Off = "off"

// The device runs at most so many goroutines at once, and keeps threads for so many more that are in
// system calls. It then needs no new thread, which a limit on tasks could refuse.
const (
	runningThreads = 8
	blockedThreads = 24
)

// Log messages that the doctor recognizes.
const (
	MessageGap      = "the sandbox is incomplete"
	MessageNoCache  = "this VM has no shader cache; give one with --shader-cache"
	MessageSoftware = "rendering in software, which is slow; 'nereid doctor' checks for a GPU"
)

// Config describes one device process.
type Config struct {
	// VM is the machine's name. With one, QMP and ShaderCache have defaults.
	VM string

	// SocketPath is where to listen for QEMU. If it is empty, FD is an
	// inherited socket, connected or listening.
	SocketPath string
	FD         int
	// KeepListening waits for another QEMU when one goes away.
	KeepListening bool
	// Trial is set for a device that only tries a VM's settings, and may run beside that VM's own.
	Trial bool

	QMP     string
	Metrics string
	Sandbox sandbox.Mode
	// Udmabuf is auto, on or off: whether frames go to a display with OpenGL as dma-bufs.
	Udmabuf string

	// Device lacks the logger, the event handler and the plugins.
	Device    device.Config
	Renderers Renderers
}

// Run serves a device until ctx ends, QEMU goes away or QMP says quit. It
// confines the calling process for good.
func Run(ctx context.Context, cfg Config, output *logging.Log) error {
	log := output.Logger
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	var attached atomic.Bool // QEMU has spoken, and not yet gone
	defer onHangUp(&attached, quit, log)()
	threads.Reserve(runningThreads, blockedThreads)
	if err := checkSandbox(cfg.Sandbox, log); err != nil {
		return err
	}
	// The sockets come first: QEMU may connect while the plugins are probed.
	socks, err := openSockets(cfg, log)
	if err != nil {
		return err
	}
	defer socks.close()

	wanted, err := cfg.Renderers.plugins(cfg.Sandbox, log)
	if err != nil {
		return err
	}
	launch := launcherConfig(cfg.Sandbox, wanted)
	if launch.ShaderCache, err = cfg.Renderers.shaderCache(cfg.VM, log); err != nil {
		return err
	}
	helper, err := socks.startLauncher(launch, log)
	if err != nil {
		return err
	}
	defer closeAndLog(helper, "launcher", log)
	frames, closeUdmabuf, err := openUdmabuf(cfg.Udmabuf, log)
	if err != nil {
		return err
	}
	defer closeUdmabuf()
	// Plugins are not trusted, so the sandbox closes before any of them speaks.
	notify := dialNotify(log)
	if err := sandbox.Confine(cfg.Sandbox, sandbox.Device()); err != nil {
		return fmt.Errorf("cannot confine the device: %w; --sandbox=off runs without", err)
	}
	plugins, err := probe(ctx, helper, wanted, log)
	if err != nil {
		return interrupted(ctx, err)
	}

	monitor := qmp.NewServer(qmp.Config{VM: cfg.VM, Plugins: plugins, Files: helper, Level: output.Level, LostLines: output.Lost, Quit: quit})
	cfg.Device.Logger, cfg.Device.OnEvent, cfg.Device.Plugins = log, monitor.Emit, plugins
	dev, err := device.New(cfg.Device)
	if err != nil {
		return err
	}
	defer closeAndLog(dev, "device", log)

	var wg sync.WaitGroup
	defer wg.Wait()
	defer quit()
	if socks.qmp != nil {
		wg.Go(func() { monitor.Serve(ctx, socks.qmp, dev) })
	}
	if socks.metrics != nil {
		wg.Go(func() { metrics.Serve(ctx, socks.metrics, dev, output.Lost, log) })
	}
	log.LogAttrs(ctx, slog.LevelInfo, "ready", append(socks.describe(), slog.String("version", version.String()))...)
	if notify != nil {
		_, _ = notify.Write([]byte(daemon.SdNotifyReady)) // Whoever asked has its own deadline.
		_ = notify.Close()
	}
	return socks.serveQEMU(ctx, vhostuser.Options{Display: frames}, dev, cfg.KeepListening, &attached, log)
}

// onHangUp handles SIGHUP until the result is called. QEMU cannot reconnect, so the loss of a
// terminal must not take the device from a running VM. A device that has no VM ends cleanly.
func onHangUp(attached *atomic.Bool, quit func(), log *slog.Logger) (stop func()) {
	signals, done := make(chan os.Signal, 1), make(chan struct{})
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		for {
			select {
			case <-done:
				return
			case <-signals:
			}
			if attached.Load() {
				log.Warn("SIGHUP is ignored, since the VM needs its device; SIGTERM ends it")
			} else {
				log.Warn("ending on SIGHUP, since no VM is attached")
				quit()
			}
		}
	}()
	// The signal stays caught, so that a late one cannot cut off the last lines of the log.
	return func() { close(done) }
}

// interrupted makes SIGTERM during start-up a clean end too.
func interrupted(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}

func checkSandbox(mode sandbox.Mode, log *slog.Logger) error {
	if mode == sandbox.Off {
		log.Warn("the sandbox is off, so a guest that takes over a renderer has this user's rights")
		return nil
	}
	support := sandbox.Kernel()
	if err := support.Check(mode); err != nil {
		return err
	}
	for _, gap := range support.Gaps() {
		log.Warn(MessageGap, "gap", gap)
	}
	return nil
}

// dialNotify connects to systemd, or to "nereid run", while the sandbox still allows it.
func dialNotify(log *slog.Logger) net.Conn {
	path := os.Getenv("NOTIFY_SOCKET")
	if path == "" {
		return nil
	}
	conn, err := net.Dial("unixgram", path)
	if err != nil {
		log.Debug("readiness cannot be announced", "error", err)
		return nil
	}
	return conn
}

func closeAndLog(c io.Closer, what string, log *slog.Logger) {
	if err := c.Close(); err != nil {
		log.Warn("unclean end", "of", what, "error", err)
	}
}
