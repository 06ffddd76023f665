package vulkan

// #include "interposer.h"
//
// static const nereid_gpu *find_gpu(uintptr_t physical) { return nereid_find_gpu((VkHandle)physical); }
import "C"

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// GPU is a Vulkan device.
type GPU struct {
	Name, Driver string
	UUID         [16]byte
	// Build tells whether another process's driver lays opaque memory out in the same way.
	Build DriverBuild
	// RenderNode is the path of its DRM render node, if it has one.
	RenderNode string
	// Software is set if it renders on the CPU.
	Software bool

	// These say what the driver offers. Only trying shows whether it works.
	ImportsMemfd, SharesOpaque, SharesDMABuf bool
}

// DriverBuild identifies a Vulkan driver. RADV's UUID does not change with its version, so it has both.
type DriverBuild struct {
	UUID    [16]byte
	Version uint32
}

// Find returns the GPU behind a VkPhysicalDevice of the library's first instance.
func (l *Loader) Find(physical Handle) (GPU, bool) {
	gpu := C.find_gpu(C.uintptr_t(physical))
	if gpu == nil {
		return GPU{}, false
	}
	return gpuFrom(gpu), true
}

// String names the GPU for a person, with everything that --gpu accepts.
func (g GPU) String() string {
	u := g.UUID
	details := []string{g.Driver, fmt.Sprintf("UUID %x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])}
	if g.RenderNode != "" {
		details = append(details, g.RenderNode)
	}
	if g.Software {
		details = append(details, "software rendering")
	}
	return g.Name + " [" + strings.Join(details, ", ") + "]"
}

func gpuFrom(c *C.nereid_gpu) GPU {
	g := GPU{
		Name:     C.GoString(&c.name[0]),
		Driver:   strings.TrimSpace(C.GoString(&c.driver[0]) + " " + C.GoString(&c.driver_info[0])),
		UUID:     *(*[16]byte)(unsafe.Pointer(&c.uuid)),
		Build:    DriverBuild{*(*[16]byte)(unsafe.Pointer(&c.driver_uuid)), uint32(c.driver_version)},
		Software: bool(c.software),

		ImportsMemfd: c.host_alignment != 0 && int(c.host_alignment) <= os.Getpagesize(),
		SharesOpaque: bool(c.memory_fd),
		SharesDMABuf: bool(c.memory_fd && c.dma_buf),
	}
	if c.render_node != 0 {
		g.RenderNode = fmt.Sprintf("/dev/dri/renderD%d", unix.Minor(uint64(c.render_node)))
	}
	return g
}

// choose tells the interposer which GPUs a library may see.
func choose(choice string) error {
	wanted := &C.nereid_wanted
	if strings.HasPrefix(choice, "/") {
		var node unix.Stat_t
		if unix.Stat(choice, &node) == nil && node.Rdev != 0 {
			wanted.render_node = C.uint64_t(node.Rdev)
			return nil
		}
		// As a name it matches nothing, which leads to the list of GPUs.
	}
	// nvidia-smi prints UUIDs with this prefix.
	uuid, err := hex.DecodeString(strings.ReplaceAll(strings.TrimPrefix(choice, "GPU-"), "-", ""))
	if err == nil && len(uuid) == len(wanted.uuid) && [16]byte(uuid) != [16]byte{} {
		*(*[16]byte)(unsafe.Pointer(&wanted.uuid)) = [16]byte(uuid)
		return nil
	}
	if len(choice) >= len(wanted.name) {
		return fmt.Errorf("--gpu has %d bytes, more than any GPU's name", len(choice))
	}
	for i := range len(choice) {
		wanted.name[i] = C.char(choice[i])
	}
	return nil
}

// loaderFilters are the variables by which the Vulkan loader, or a layer of Mesa, hides drivers.
var loaderFilters = []string{
	"VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_LOADER_DRIVERS_SELECT", "VK_LOADER_DRIVERS_DISABLE",
	"VK_LOADER_DEVICE_ID_FILTER", "VK_LOADER_VENDOR_ID_FILTER", "VK_LOADER_DRIVER_ID_FILTER", "MESA_VK_DEVICE_SELECT",
}

// blameVariables names those of the variables that are set, and returns nil if none is.
func blameVariables(what string, names []string) error {
	var set []string
	for _, name := range names {
		if value := os.Getenv(name); value != "" {
			set = append(set, fmt.Sprintf("%s=%q", name, value))
		}
	}
	if set == nil {
		return nil
	}
	return fmt.Errorf("%s, and nereid's environment has %s, which can hide GPUs; unset or correct that", what, strings.Join(set, " and "))
}

// ExplainNoGPU says why a library came up with no adapter. filters are the library's own variables
// that can hide a GPU, and cure is what to try if it has turned down those that it was shown.
func (l *Loader) ExplainNoGPU(library string, filters []string, cure string) error {
	var all, shown []string
	for i := range C.nereid_gpu_count {
		gpu := &C.nereid_gpus[i] //nolint:gocritic // the dereference is cgo's
		all = append(all, gpuFrom(gpu).String())
		if gpu.shown {
			shown = append(shown, gpuFrom(gpu).String())
		}
	}
	var what string
	suspects := loaderFilters
	switch {
	case len(all) == 0:
		what = "no Vulkan device"
		cure = "install your GPU's Vulkan driver (mesa-vulkan-drivers for AMD, Intel and software rendering), and check that this user may open /dev/dri/renderD*"
	case len(shown) == 0:
		what = fmt.Sprintf("no GPU matches %q", l.choice)
		cure = "give --gpu part of a name, a UUID or a render node from this list: " + strings.Join(all, "; ")
	default:
		what, suspects = library+" cannot use "+strings.Join(shown, " or "), slices.Concat(filters, suspects)
	}
	if err := blameVariables(what, suspects); err != nil {
		return fmt.Errorf("%w, or else %s", err, cure)
	}
	return errors.New(what + "; " + cure)
}
