package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Device returns the policy of the device process: only its own statistics,
// and the journal.
func Device() Policy {
	return Policy{
		Read:    []string{"/proc/self", "/etc/localtime"},
		Sockets: []string{"/run/systemd/journal/socket"},
	}
}

// Where distributions keep libraries, and what GPU drivers read when they start.
var driverFiles = []string{
	"/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/local/lib64", "/etc/ld.so.cache", "/etc/ld.so.preload",
	"/nix/store", "/run/opengl-driver", "/opt/amdgpu", "/usr/local/nvidia",
	"/usr/share/vulkan", "/usr/local/share/vulkan", "/etc/vulkan",
	"/usr/share/glvnd", "/etc/glvnd", "/usr/share/egl", "/usr/share/libdrm",
	"/usr/share/drirc.d", "/etc/drirc", "/usr/share/nvidia", "/etc/nvidia",
	"/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/modules", "/proc/devices",
	"/proc/driver/nvidia", "/proc/sys/vm/mmap_min_addr",
	"/sys/devices", "/sys/dev/char", "/sys/class/drm", "/sys/bus/pci", "/sys/module/nvidia",
	"/sys/kernel/mm/transparent_hugepage", "/dev/urandom",
}

// Variables that hold lists of paths which a driver or its loader will open.
var driverPathVariables = []string{
	"LD_LIBRARY_PATH", "VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES", "VK_LAYER_PATH",
	"VK_ADD_LAYER_PATH", "LIBGL_DRIVERS_PATH", "__EGL_VENDOR_LIBRARY_FILENAMES", "__EGL_VENDOR_LIBRARY_DIRS",
	"DXVK_CONFIG_FILE",
}

// Prefixes of the variables that configure renderers and GPU drivers.
var driverVariables = []string{
	"NEREID_", "LD_LIBRARY_PATH=", "VK_", "DXVK_", "VKD3D_", "MESA_", "LIBGL_", "EGL_", "GALLIUM_", "LP_", "LVP_", "RADV_", "AMD_",
	"ACO_", "ANV_", "INTEL_", "NVK_", "NOUVEAU_", "AMDGPU_GPU_ID=", "DRI_PRIME=",
	"VIRGL_", "VREND_", "VKR_", "__GL", "__NV", "__EGL", "__VK",
	"GODEBUG=", "GOGC=", "GOMAXPROCS=", "GOMEMLIMIT=", "GOTRACEBACK=", "GORACE=",
}

// Renderer returns the policy of a renderer that loads a GPU driver: libraries
// and the GPU. With renderNode set, other DRM render nodes stay out of reach.
// The caller adds the shader cache to Write, and its own libraries to Read.
func Renderer(renderNode string) Policy {
	p := Policy{
		Read:    slices.Concat(driverFiles, loaderDirectories()),
		List:    []string{"/dev/dri"},
		Devices: slices.Concat([]string{"/dev/null", "/dev/zero", "/dev/udmabuf"}, glob("/dev/nvidia*")),
	}
	if renderNode != "" {
		p.Devices = append(p.Devices, renderNode)
	} else {
		p.Devices = append(p.Devices, glob("/dev/dri/renderD*")...)
	}
	for _, name := range driverPathVariables {
		p.Read = append(p.Read, filepath.SplitList(os.Getenv(name))...)
	}
	return p
}

// Environment returns the part of this process's environment that a renderer
// has use for. The rest may hold secrets.
func Environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return !slices.ContainsFunc(driverVariables, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
}

// loaderDirectories lists the library directories that packages have added.
func loaderDirectories() []string {
	var dirs []string
	for _, name := range append(glob("/etc/ld.so.conf.d/*.conf"), "/etc/ld.so.conf") {
		text, _ := os.ReadFile(name)
		for line := range strings.Lines(string(text)) {
			if line = strings.TrimSpace(line); filepath.IsAbs(line) {
				dirs = append(dirs, line)
			}
		}
	}
	return dirs
}

func glob(pattern string) []string {
	matches, _ := filepath.Glob(pattern) // fails only on a bad pattern
	return matches
}
