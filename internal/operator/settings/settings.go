// Package settings declares the flags that nereid and nereid-lab share, and merges the
// configuration files with the command line.
package settings

import (
	"errors"
	"fmt"
	"image"
	"log/slog"
	"math/bits"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/daemon/logging"
	"github.com/nereid-gpu/nereid/internal/daemon/metrics"
	"github.com/nereid-gpu/nereid/internal/daemon/server"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
	"github.com/nereid-gpu/nereid/internal/text/bytesize"
)

// Settings are the flags that a configuration file can set too. There, the value
// of a flag with a "file" tag is relative to the file.
type Settings struct {
	SocketPath    string `group:"Sockets" file:"" placeholder:"PATH" help:"Listen for QEMU on this Unix socket."`
	KeepListening bool   `group:"Sockets" help:"When QEMU goes away, wait for another rather than exit."`
	QMP           string `group:"Sockets" file:"" name:"qmp" placeholder:"PATH|off" help:"Serve QMP on this Unix socket. A VM with a name has one by default."`
	Metrics       string `group:"Sockets" file:"address" placeholder:"ADDRESS|off" help:"Serve Prometheus metrics on HOST:PORT or unix:PATH."`

	Hostmem     bytesize.Size `group:"Device" default:"8G" placeholder:"SIZE" help:"Size of the window for host-visible memory, a power of two (${default})."`
	Outputs     int           `group:"Device" default:"1" placeholder:"N" help:"Number of monitors, up to 16 (${default})."`
	Resolution  Resolution    `group:"Device" placeholder:"WxH" help:"Size of each monitor until the viewer asks for another."`
	RefreshRate int           `group:"Device" default:"60" placeholder:"HZ" help:"Refresh rate, up to 240 (${default})."`
	LargeModes  bool          `group:"Device" help:"Offer modes whose frame is over 16 MiB, such as 4K, to the Windows driver too."`
	LossySave   bool          `group:"Device" help:"Save the VM even beside programs that cannot be saved, which then find their GPU lost."`
	DMABuf      bool          `group:"Device" name:"dmabuf" help:"Hand a renderer's own dma-bufs to QEMU, with no copy (untested)."`
	Udmabuf     string        `group:"Device" enum:"auto,on,off" default:"auto" placeholder:"auto|on|off" help:"Send frames to a display with OpenGL as dma-bufs. With auto, where that is known to be safe."`

	D3D11        string   `group:"Renderers" name:"d3d11" enum:"auto,require,off" default:"auto" placeholder:"auto|require|off" help:"Serve Direct3D 11. With auto, go on with 2D if it cannot work."`
	WireVersion  int      `group:"Renderers" enum:"1,2" default:"2" placeholder:"1|2" help:"Neptune wire version, which must match the guest's driver (${default})."`
	GPU          string   `group:"Renderers" name:"gpu" placeholder:"NAME|UUID|NODE" help:"Host GPU to render on. It wins over --render-node."`
	RenderNode   string   `group:"Renderers" file:"" placeholder:"PATH" help:"DRM render node of the host GPU."`
	DXVK         string   `group:"Renderers" file:"" name:"dxvk" placeholder:"DIR" help:"Folder of the DXVK libraries."`
	VKD3D        string   `group:"Renderers" file:"" name:"vkd3d" placeholder:"DIR|off" help:"Folder of vkd3d or vkd3d-proton, which serve Direct3D 12."`
	Game         string   `group:"Renderers" placeholder:"NAME.exe" help:"Apply DXVK's fixes for this game in a Windows guest, whose driver names no program."`
	ShaderCache  string   `group:"Renderers" file:"" placeholder:"DIR|off" help:"Folder for compiled shaders. A VM with a name has one by default."`
	Virgl        bool     `group:"Renderers" help:"Serve OpenGL through virglrenderer."`
	Venus        bool     `group:"Renderers" help:"Serve Vulkan through virglrenderer."`
	Plugin       []string `group:"Renderers" file:"program" sep:"none" placeholder:"PROGRAM[,ARG...]" help:"Start this renderer plugin too. May be repeated."`
	PluginSocket []string `group:"Renderers" file:"" sep:"none" placeholder:"PATH" help:"Connect to the plugin that listens here. May be repeated."`
	Sandbox      string   `group:"Renderers" enum:"auto,require,off" default:"auto" placeholder:"auto|require|off" help:"Confine the device and renderers. If the kernel cannot, auto serves only 2D and require does not start."`

	Limits qapi.Limits `group:"Limits" embed:""`

	LogLevel  string `group:"Logging" enum:"debug,info,warn,error" default:"info" placeholder:"LEVEL" help:"Log at this level and above: ${enum} (${default})."`
	LogFormat string `group:"Logging" enum:"text,json" default:"text" placeholder:"text|json" help:"Format of log lines (${default})."`
	LogTarget string `group:"Logging" enum:"auto,stderr,journal" default:"auto" placeholder:"auto|stderr|journal" help:"Where to log. With auto, the journal if standard error is discarded."`

	// args would set the same again, and files are the files that had a say.
	args, files []string
}

// Smaller windows hold no ring; larger ones exceed what CPUs can address.
const (
	minHostmem = 1 << 20
	maxHostmem = 1 << 40
)

// check judges each value by itself, so it can be run on one line of a file.
func (s *Settings) check() error {
	switch {
	case bits.OnesCount64(uint64(s.Hostmem)) != 1 || s.Hostmem < minHostmem || s.Hostmem > maxHostmem:
		return fmt.Errorf("--hostmem must be a power of two from 1M to 1T, such as 4G, not %s", s.Hostmem)
	case s.Outputs < 1 || s.Outputs > 16:
		return fmt.Errorf("--outputs must be from 1 to 16, not %d", s.Outputs)
	case s.RefreshRate < 1 || s.RefreshRate > 240:
		return fmt.Errorf("--refresh-rate must be from 1 to 240, not %d", s.RefreshRate)
	case slices.Contains(s.Plugin, ""), slices.Contains(s.PluginSocket, ""):
		return errors.New("--plugin and --plugin-socket need a value")
	}
	for flag, value := range map[string]string{"--qmp": s.QMP, "--shader-cache": s.ShaderCache} {
		if value != server.Off && slices.Contains(switchWords, value) {
			return fmt.Errorf("%s takes a path or off, not %s", flag, value)
		}
	}
	if s.Metrics != "" && s.Metrics != server.Off {
		if _, err := metrics.SocketPath(s.Metrics); err != nil {
			return fmt.Errorf("--metrics: %w", err)
		}
	}
	_, err := s.Limits.Apply(device.Limits{})
	return err
}

// Args returns flags that would give another device the same settings.
func (s *Settings) Args() []string { return s.args }

// Files returns the configuration files that were read.
func (s *Settings) Files() []string { return s.files }

// Logging returns the options of the log for the named VM.
func (s *Settings) Logging(vm string) (logging.Options, error) {
	var level slog.Level
	err := level.UnmarshalText([]byte(s.LogLevel))
	return logging.Options{Level: level, JSON: s.LogFormat == "json", Target: s.LogTarget, VM: vm}, err
}

// Server returns the configuration of the device process for the named VM.
func (s *Settings) Server(vm string) (server.Config, error) {
	limits, err := s.Limits.Apply(device.DefaultLimits())
	cfg := server.Config{
		VM: vm, SocketPath: s.SocketPath, KeepListening: s.KeepListening,
		QMP: s.QMP, Metrics: s.Metrics, Sandbox: sandbox.Mode(s.Sandbox), Udmabuf: s.Udmabuf,
		Device: device.Config{
			HostMemory: uint64(s.Hostmem), Outputs: s.Outputs, RefreshRate: s.RefreshRate,
			Resolution: image.Point(s.Resolution), LargeModes: s.LargeModes, DMABuf: s.DMABuf, LossySave: s.LossySave, Limits: limits,
		},
		Renderers: server.Renderers{
			D3D11: s.D3D11, WireVersion: s.WireVersion, GPU: s.GPU, RenderNode: s.RenderNode, DXVK: s.DXVK, VKD3D: s.VKD3D, Game: s.Game,
			ShaderCache: s.ShaderCache, Virgl: s.Virgl, Venus: s.Venus, Sockets: s.PluginSocket,
		},
	}
	for _, plugin := range s.Plugin {
		cfg.Renderers.Programs = append(cfg.Renderers.Programs, strings.Split(plugin, ","))
	}
	return cfg, err
}
