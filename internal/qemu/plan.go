package qemu

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Wish is what the user wants of the device.
type Wish struct {
	Route Route
	// Socket is the path on which the device listens.
	Socket  string
	Outputs int
}

// Plan is a command line with the device in it.
type Plan struct {
	Command Command
	Route   Route
	// Device is QEMU's name for the device that was added.
	Device string
}

// NewPlan adds shared memory and the best device to the user's command line.
func NewPlan(c Command, a Abilities, w Wish) (Plan, error) {
	if c.has("daemonize") {
		return Plan{}, errors.New("with -daemonize QEMU would outlive its device; leave it out and put 'nereid run' in the background")
	}
	route, err := a.Choose(w.Route)
	if err != nil {
		return Plan{}, err
	}
	if c, err = c.shareMemory(); err != nil {
		return Plan{}, err
	}
	p := Plan{Route: route, Device: c.deviceFor(route, a)}
	if !slices.Contains(a.Devices, p.Device) {
		return Plan{}, fmt.Errorf("this machine type needs the device %s, which this QEMU lacks", p.Device)
	}
	device := fmt.Sprintf("%s,id=%s,chardev=%s", p.Device, deviceID, chardevID)
	if route == Test {
		device += fmt.Sprintf(",virtio-id=%d,num_vqs=%d,vq_size=%d,config_size=%d", gpuVirtioID, gpuQueues, gpuQueueSize, gpuConfigSize)
	} else if w.Outputs > 1 {
		device += fmt.Sprintf(",max_outputs=%d", w.Outputs)
	}
	p.Command = slices.Concat(c, Command{"-chardev", fmt.Sprintf("socket,id=%s,path=%s", chardevID, escape(w.Socket)), "-device", device})
	return p, nil
}

// The test device must be told what a GPU looks like (virtio 1.3, section 5.7).
const (
	gpuVirtioID   = 16
	gpuQueues     = 2
	gpuQueueSize  = 256
	gpuConfigSize = 16
)

// deviceFor prefers the VGA form, which also shows firmware and installers, but
// a machine can have only one VGA device.
func (c Command) deviceFor(route Route, a Abilities) string {
	name := gpuDevice
	if route == Test {
		name = testDevice
	}
	machine := c.merged("type", "machine", "M")
	switch {
	case machine["type"] == "microvm" && !machine.on("pcie", false):
		return strings.TrimSuffix(name, "-pci")
	case route != Test && machine["type"] != "microvm" && slices.Contains(a.Devices, vgaDevice) && !c.hasVGA():
		return vgaDevice
	}
	return name
}

func (c Command) hasVGA() bool {
	if values := c.values("vga"); len(values) > 0 && values[len(values)-1] != "none" {
		return true
	}
	return slices.ContainsFunc(c.values("device"), func(value string) bool {
		device := parseProperties(value, "driver")
		driver := strings.ToLower(device["driver"])
		return (strings.Contains(driver, "vga") && driver != "secondary-vga") || driver == "vmware-svga" || device.on("x-vga", false)
	})
}
