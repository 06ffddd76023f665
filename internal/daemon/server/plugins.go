package server

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nereid-gpu/nereid/internal/daemon/launcher"
	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
)

// LabProgram is the program that runs bench, decode, replay and the test frame of doctor.
const LabProgram = "nereid-lab"

const (
	d3d11Program = "nereid-d3d11"
	virglProgram = "nereid-virgl"
)

// Renderers says which plugins to use, and how.
type Renderers struct {
	// D3D11 is "auto", "require" or Off. With "auto" the device serves 2D if
	// Direct3D cannot work, unless GPU or DXVK asks for something specific.
	D3D11       string
	WireVersion int
	GPU         string
	RenderNode  string
	DXVK        string
	// VKD3D is the folder of the Direct3D 12 library, Off, or empty to look for one.
	VKD3D       string
	ShaderCache string
	// Game stands in for the name that Triton gives to every context.
	Game string

	Virgl, Venus bool

	// Programs are other plugins, each a program followed by its arguments.
	Programs [][]string
	// Sockets are other plugins that already listen.
	Sockets []string
}

type plugin struct {
	launcher.Plugin
	name string
	// loss says what the guest goes without if the plugin fails. If it is
	// empty, the device does not start.
	loss string
}

func (p plugin) failed(err error, log *slog.Logger) error {
	if p.loss == "" {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	log.Error(p.loss+" is unavailable", "plugin", p.name, "error", err)
	return nil
}

// CheckRenderNode refuses a value of --render-node that names no device.
func CheckRenderNode(path string) error {
	if info, err := os.Stat(path); err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return fmt.Errorf("--render-node: %s is not a device; 'nereid doctor' lists the render nodes", path)
	}
	return nil
}

// plugins returns those that are wanted, installed and can be confined.
func (r Renderers) plugins(mode sandbox.Mode, log *slog.Logger) ([]plugin, error) {
	// libvirt insists on a render node, so a host without one names /dev/null.
	if r.RenderNode == os.DevNull {
		r.RenderNode = ""
	}
	if r.RenderNode != "" {
		if err := CheckRenderNode(r.RenderNode); err != nil {
			return nil, err
		}
	}
	var found []plugin
	unconfinable := sandbox.Kernel().CheckRenderer(mode)
	for _, p := range r.wanted() {
		if p.Socket == "" {
			err := unconfinable
			if err == nil {
				p.Program, err = FindProgram(p.name)
			}
			if err != nil {
				if err := p.failed(err, log); err != nil {
					return nil, err
				}
				continue
			}
			r.confine(&p.Plugin)
		}
		found = append(found, p)
	}
	return found, nil
}

func (r Renderers) wanted() []plugin {
	var list []plugin
	for _, argv := range r.Programs {
		list = append(list, plugin{name: argv[0], Plugin: launcher.Plugin{Args: argv[1:]}})
	}
	for _, path := range r.Sockets {
		list = append(list, plugin{name: path, Plugin: launcher.Plugin{Socket: path}})
	}
	if r.D3D11 != Off {
		p := plugin{name: d3d11Program, Plugin: launcher.Plugin{OwnFlags: true}}
		if r.D3D11 != "require" && r.GPU == "" && r.DXVK == "" {
			p.loss = "Direct3D"
		}
		// Large copies are uploads, which this core will not read again. From 256 KiB
		// on, glibc is to write them past the cache, and to prefetch their source.
		p.Env = []string{"GLIBC_TUNABLES=glibc.cpu.x86_non_temporal_threshold=0x40000"}
		library, vkd3d := cmp.Or(r.DXVK, packaged("libdxvk_d3d11.so.0")), packaged("libvkd3d.so.1")
		p.Args = arguments(
			"--wire-version", strconv.Itoa(r.WireVersion), "--gpu", cmp.Or(r.GPU, r.RenderNode),
			"--library", library, "--game", r.Game, "--vkd3d", r.VKD3D, "--packaged", vkd3d)
		for _, dir := range []string{library, r.VKD3D, vkd3d} {
			if info, err := os.Stat(dir); err == nil && info.IsDir() {
				p.Policy.Read = append(p.Policy.Read, dir)
			}
		}
		list = append(list, p)
	}
	if r.Virgl || r.Venus {
		// vhost-user's conventions want a back end to exit if a feature that was asked for cannot work.
		p := plugin{name: virglProgram}
		p.Args = append(arguments("--render-node", r.node()), fmt.Sprint("--virgl=", r.Virgl), fmt.Sprint("--venus=", r.Venus))
		if r.Venus {
			// virglrenderer runs Venus in a server program, which forks for each context.
			p.Policy.Programs = []string{"/usr/libexec/virgl_render_server", "/usr/lib/virgl_render_server", "/usr/local/libexec/virgl_render_server"}
		}
		list = append(list, p)
	}
	return list
}

// packaged returns the folder of a library that was installed with this program, or "".
func packaged(library string) string {
	self, err := os.Executable()
	if err != nil {
		return ""
	}
	dir := filepath.Join(filepath.Dir(self), "../lib/nereid")
	if _, err := os.Stat(filepath.Join(dir, library)); err != nil {
		return ""
	}
	return dir
}

// arguments takes flags and values in turn, and leaves out those that are empty.
func arguments(pairs ...string) []string {
	var args []string
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			args = append(args, pair[0]+"="+pair[1])
		}
	}
	return args
}

// node returns the one render node that plugins may open, or "" for any.
func (r Renderers) node() string {
	if strings.HasPrefix(r.GPU, "/") {
		return r.GPU
	}
	if r.GPU != "" {
		return ""
	}
	return r.RenderNode
}

func (r Renderers) confine(p *launcher.Plugin) {
	own := p.Policy
	p.Policy = sandbox.Renderer(r.node())
	p.Policy.Read = append(p.Policy.Read, own.Read...)
	p.Policy.Programs = own.Programs
}

// shaderCache returns the cache's folder, or "" for none.
func (r Renderers) shaderCache(vm string, log *slog.Logger) (string, error) {
	switch {
	case r.ShaderCache == Off, r.ShaderCache == "" && vm == "":
		return "", nil
	case r.ShaderCache == "":
		dir, err := machine.ShaderCache(vm)
		if err != nil {
			log.Warn(MessageNoCache, "error", err)
		}
		return dir, nil
	}
	if err := os.MkdirAll(r.ShaderCache, 0o700); err != nil {
		return "", fmt.Errorf("--shader-cache: %w", err)
	}
	return filepath.Abs(r.ShaderCache)
}

// FindProgram returns the path of a plugin or of nereid-lab. A bare name is looked for
// beside this program and in its installation's libexec, but not on PATH, where
// another version may be.
func FindProgram(name string) (string, error) {
	if strings.Contains(name, "/") {
		path, err := filepath.Abs(name)
		if err != nil {
			return "", err
		}
		return exec.LookPath(path)
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	bin := filepath.Dir(self)
	libexec := filepath.Join(bin, "../libexec/nereid")
	for _, dir := range []string{bin, libexec, filepath.Join(bin, "../libexec"), filepath.Join(bin, "../lib/nereid")} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("the program is in neither %s nor %s; install it there ('make build' or 'make install')", bin, libexec)
}

func launcherConfig(mode sandbox.Mode, wanted []plugin) launcher.Config {
	cfg := launcher.Config{Sandbox: mode}
	for _, p := range wanted {
		cfg.Plugins = append(cfg.Plugins, p.Plugin)
	}
	return cfg
}
