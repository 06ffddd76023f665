package qemu

import (
	"errors"
	"fmt"
	"regexp"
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
	// Notes say what the guest gets, and then what the user should know besides.
	Notes []string
}

// NewPlan adds shared memory and the best device to the user's command line.
func NewPlan(c Command, a Abilities, w Wish) (Plan, error) {
	if c.has("daemonize") {
		return Plan{}, errors.New("with -daemonize QEMU would outlive its device; leave it out and put 'nereid run' in the background")
	}
	// It would take the first added word for its value.
	if slices.Contains(c.find("m", "mem-path", "machine", "M", "object", "numa", "device", "vga", "name"), len(c)-1) {
		return Plan{}, fmt.Errorf("%s needs a value", c[len(c)-1])
	}
	route, err := a.Choose(w.Route)
	if err != nil {
		return Plan{}, err
	}
	// Without PCI the test device would give neither Direct3D nor a screen.
	if w.Route == Auto && route == Test && c.usesMMIO() && slices.Contains(a.Devices, gpuDevice) {
		route = Stock
	}
	if c, err = c.shareMemory(); err != nil {
		return Plan{}, err
	}
	p := Plan{Route: route, Device: c.deviceFor(route, a), Notes: c.notes(route)}
	if !slices.Contains(a.Devices, p.Device) {
		return Plan{}, fmt.Errorf("this machine type needs the device %s, which this QEMU lacks", p.Device)
	}
	device := fmt.Sprintf("%s,id=%s,chardev=%s", p.Device, deviceID, chardevID)
	if route == Test {
		device += fmt.Sprintf(",virtio-id=%d,num_vqs=%d,vq_size=%d,config_size=%d", gpuVirtioID, gpuQueues, gpuQueueSize, gpuConfigSize)
	} else if w.Outputs > 1 {
		device += fmt.Sprintf(",max_outputs=%d", w.Outputs)
	}
	if c.usesMMIO() {
		c = append(c, "-global", "virtio-mmio.force-legacy=false") // A GPU has no legacy interface.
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

// usesMMIO says whether the machine has virtio-mmio in the place of PCI.
func (c Command) usesMMIO() bool {
	machine := c.machine()
	return machine["type"] == "microvm" && !machine.on("pcie", false)
}

// deviceFor prefers the VGA form, which also shows firmware and installers, but
// a machine can have only one VGA device.
func (c Command) deviceFor(route Route, a Abilities) string {
	name := gpuDevice
	if route == Test {
		name = testDevice
	}
	switch {
	case c.usesMMIO():
		return strings.TrimSuffix(name, "-pci")
	case route != Test && c.machine()["type"] != "microvm" && slices.Contains(a.Devices, vgaDevice) && !c.hasVGA():
		return vgaDevice
	}
	return name
}

// vga returns the VGA device that -vga adds, or "".
func (c Command) vga() string {
	if values := c.values("vga"); len(values) > 0 && values[len(values)-1] != "none" {
		return values[len(values)-1]
	}
	return ""
}

func (c Command) hasVGA() bool {
	return c.vga() != "" || slices.ContainsFunc(c.devices(), func(device properties) bool {
		driver := strings.ToLower(device["driver"])
		return (strings.Contains(driver, "vga") && driver != "secondary-vga") || device.on("x-vga", false)
	})
}

var videoDriver = regexp.MustCompile(`(?i)vga|^(virtio-gpu|vhost-user-gpu|qxl|bochs-display|ramfb)`)

// notes says what the guest gets, and what stands in the way.
func (c Command) notes(route Route) []string {
	notes := []string{route.Describe()}
	if c.usesMMIO() {
		notes[0] = "no Direct3D, since virtio-mmio has no shared memory; use the machine q35"
	}
	var others []string
	if vga := c.vga(); vga != "" {
		others = append(others, "-vga "+vga)
	}
	for _, device := range c.devices() {
		if videoDriver.MatchString(device["driver"]) {
			others = append(others, "-device "+device["driver"])
		}
	}
	if route != Test && others != nil {
		notes = append(notes, "a viewer shows the VM's other video device first; remove "+strings.Join(others, " and ")+", or switch the viewer's display")
	}
	return notes
}
