// Package dxvk opens stock DXVK at run time, with no window system, and adds what it lacks on Linux:
// textures that are shared between processes, and ways around its faults.
//
// An executable that imports this package exports the few functions of SDL that DXVK looks for, and
// replaces some of the C library's; see sdl.c, process.c and wake.c.
//
// DXVK trusts its caller and does no locking. The caller of any method that uses a device context
// must have that context to itself. That context's lock comes before Sharing.mu.
package dxvk

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
)

// Options are the settings of Open. The zero value uses the system's DXVK on
// the best GPU, with no shader cache.
type Options struct {
	// Dir holds libdxvk_dxgi.so.0 and libdxvk_d3d11.so.0. If it is empty, the
	// dynamic linker looks for them.
	Dir string
	// GPU is part of a GPU's name, its UUID, or the path of its render node.
	GPU string
	// ShaderCache is a folder that the renderers of one program share.
	ShaderCache string
	// Program is the name of the guest's executable, by which DXVK picks its fixes for a game.
	Program string
}

// Library is DXVK, loaded for the life of the process.
type Library struct {
	// CreateDXGIFactory1 and D3D11CreateDevice are the addresses of those
	// functions.
	CreateDXGIFactory1, D3D11CreateDevice uintptr
	// GPU is where a device is made unless its creator names another adapter.
	GPU vulkan.GPU

	loader *vulkan.Loader
	cache  cacheSlot
}

// deviceFilters are the variables by which DXVK hides GPUs.
var deviceFilters = []string{"DXVK_FILTER_DEVICE_NAME", "DXVK_FILTER_DEVICE_UUID"}

var opened atomic.Bool

// Open loads DXVK and starts Vulkan. A process may call it once, and before it
// has other threads that read the environment from C. Its errors name a cure.
func Open(o Options) (*Library, error) {
	if opened.Swap(true) {
		return nil, errors.New("DXVK has been opened in this process already")
	}
	l := Library{cache: claimCacheSlot(o.ShaderCache)}
	err := configure(o, l.cache)
	if err != nil {
		return nil, err
	}
	if path := programPath(o.Program); path != "" {
		setProgram(path)
	}
	// The second library needs the first, which is thus taken from the same folder.
	if l.CreateDXGIFactory1, err = entryPoint(o.Dir, "libdxvk_dxgi.so.0", "CreateDXGIFactory1"); err != nil {
		return nil, err
	}
	if l.D3D11CreateDevice, err = entryPoint(o.Dir, "libdxvk_d3d11.so.0", "D3D11CreateDevice"); err != nil {
		return nil, err
	}
	if l.loader, err = vulkan.Open(o.GPU); err != nil {
		return nil, err
	}
	if l.GPU, err = l.start(); err != nil {
		return nil, l.loader.ExplainNoGPU("DXVK", deviceFilters, "it needs a driver with Vulkan 1.3, and DXVK_LOG_LEVEL=info shows what is missing")
	}
	return &l, nil
}

// programPath returns a Windows path for a guest's name for its program, or "". DXVK matches it
// against patterns such as \Game.exe, and names files after it.
func programPath(name string) string {
	name = name[strings.LastIndexAny(name, `/\`)+1:]
	name = strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '_'
		}
		return r
	}, name)
	const maxName = 128
	if name == "" || len(name) > maxName {
		return ""
	}
	// DXVK takes the part after the last slash for the name in a configuration file's sections,
	// and looks for a backslash before that in its own list. No path has both.
	return `C:\` + name
}

// start makes a factory and never releases it, so that all devices share its
// Vulkan instance. It returns the first adapter's GPU.
func (l *Library) start() (vulkan.GPU, error) {
	factory, err := l.createFactory()
	if err != nil {
		return vulkan.GPU{}, err
	}
	adapter, err := firstAdapter(factory)
	if err != nil {
		return vulkan.GPU{}, err
	}
	defer adapter.Release()
	if gpu, ok := l.gpuOf(adapter); ok {
		return gpu, nil
	}
	return vulkan.GPU{Name: "a GPU that the Direct3D library chose"}, nil
}

// Loader returns the Vulkan loader under DXVK.
func (l *Library) Loader() *vulkan.Loader { return l.loader }

// Allocated returns the bytes of Vulkan memory that DXVK holds. It takes them in
// large chunks. Shared textures are not among them.
func (l *Library) Allocated() uint64 { return l.loader.Allocated() }

// Result returns what a guest should be told of an error from this package.
func Result(err error) d3d.HRESULT {
	if err == nil {
		return d3d.S_OK
	}
	if hr, ok := errors.AsType[d3d.Error](err); ok {
		return d3d.HRESULT(hr)
	}
	if errors.Is(err, vulkan.ErrOutOfMemory) {
		return d3d.E_OUTOFMEMORY
	}
	return d3d.E_FAIL
}

func entryPoint(dir, library, function string) (uintptr, error) {
	if dir != "" {
		library = dir + "/" + library
	}
	object, err := vulkan.Load(library)
	if err != nil {
		return 0, fmt.Errorf("cannot load DXVK (%w); install libdxvk-d3d11-0 and libdxvk-dxgi0, or name their folder with --dxvk", err)
	}
	entry := object.Symbol(function)
	if entry == 0 {
		return 0, fmt.Errorf("%s has no %s; name the folder of DXVK-native with --dxvk", library, function)
	}
	return entry, nil
}

// configure sets DXVK's environment. The user's own log level stays.
func configure(o Options, slot cacheSlot) error {
	settings := map[string]string{
		"DXVK_WSI_DRIVER":   "SDL3",
		"DXVK_NO_VR":        "1",
		"DXVK_LOG_PATH":     "none",
		"DXVK_STATE_CACHE":  "0", // DXVK 2 would write it to the working folder
		"DXVK_SHADER_CACHE": "0",
	}
	// A guest can make DXVK log without end, and Open has better words for the
	// errors that matter.
	if os.Getenv("DXVK_LOG_LEVEL") == "" {
		settings["DXVK_LOG_LEVEL"] = "none"
	}
	if slot != "" {
		settings["DXVK_SHADER_CACHE"], settings["DXVK_SHADER_CACHE_PATH"] = "1", string(slot)
	}
	// The Vulkan drivers' caches would otherwise be the same for all VMs.
	if o.ShaderCache == "" {
		settings["MESA_SHADER_CACHE_DISABLE"], settings["__GL_SHADER_DISK_CACHE"] = "true", "0"
	} else {
		settings["MESA_SHADER_CACHE_DIR"], settings["__GL_SHADER_DISK_CACHE_PATH"] = o.ShaderCache, o.ShaderCache
	}
	if o.GPU != "" { // the choice of GPU wins over a variable that was left set
		for _, name := range deviceFilters {
			settings[name] = ""
		}
	}
	for name, value := range settings {
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("setting %s: %w", name, err)
		}
	}
	return nil
}
