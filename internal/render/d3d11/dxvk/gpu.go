package dxvk

// #include "wrapper.h"
import "C"

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// GPU is a Vulkan device.
type GPU struct {
	Name, Driver string
	UUID         [16]byte
	// RenderNode is the path of its DRM render node, if it has one.
	RenderNode string
	// Software is set if it renders on the CPU.
	Software bool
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
		Software: bool(c.software),
	}
	if c.render_node != 0 {
		g.RenderNode = fmt.Sprintf("/dev/dri/renderD%d", unix.Minor(uint64(c.render_node)))
	}
	return g
}

// choose tells the wrapper which GPUs DXVK may see.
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

// noGPU explains why DXVK came up with no adapter.
func noGPU(choice string) error {
	var all, shown []string
	for i := range C.nereid_gpu_count {
		gpu := &C.nereid_gpus[i] //nolint:gocritic // the dereference is cgo's
		all = append(all, gpuFrom(gpu).String())
		if gpu.shown {
			shown = append(shown, gpuFrom(gpu).String())
		}
	}
	switch {
	case len(all) == 0:
		return errors.New("no Vulkan device; install your GPU's Vulkan driver (mesa-vulkan-drivers for AMD, Intel and software rendering), and check that this user may open /dev/dri/renderD*")
	case len(shown) == 0:
		return fmt.Errorf("no GPU matches %q; give --gpu part of a name, a UUID or a render node from this list: %s", choice, strings.Join(all, "; "))
	default:
		return fmt.Errorf("DXVK cannot use %s; update the Vulkan driver (DXVK_LOG_LEVEL=info shows what it lacks), or choose another GPU with --gpu", strings.Join(shown, " or "))
	}
}
