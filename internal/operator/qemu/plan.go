// Package qemu attaches the device to QEMU: to a command line before it runs,
// or through QMP to a machine that is running.
package qemu

import (
	"cmp"
	"fmt"
	"image"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

// Wish is what the user wants of the device.
type Wish struct {
	Route Route
	// KeepVideo adds the device beside the line's video devices, and replaces none.
	KeepVideo bool
	// Socket is the path on which the device listens. If it is empty, QEMU
	// inherits a connected socket as the descriptor FD.
	Socket string
	FD     int
	// Outputs is the least number of monitors.
	Outputs int
	// Resolution is the screen's first size. If it is zero, the replaced video device's size stays.
	Resolution image.Point
}

// Plan is a command line with the device in it.
type Plan struct {
	Command qemuargs.Command
	Route   Route
	// Device is QEMU's name for the device that was added.
	Device string
	// Outputs is the number of monitors that QEMU expects of the device.
	Outputs int
	// OpenGL and Vulkan say that the replaced video device gave the guest these.
	OpenGL, Vulkan bool
	// Notes say what the guest gets, and then what the user should know besides.
	Notes []string

	// copies holds the text that QEMU must read in the place of a file, by the index of the file's name in Command.
	copies map[int]string
}

// The test device must be told what a GPU looks like (virtio 1.3, section 5.7).
const (
	gpuVirtioID   = 16
	gpuQueues     = 2
	gpuQueueSize  = 256
	gpuConfigSize = 16
)

// maxOutputs is the most scanouts that a virtio GPU can have.
const maxOutputs = 16

// NoSoftReset is the property with which a device behind a PCIe port keeps its state while the
// guest is suspended. Linux otherwise resets the device, and does not restore the screen.
const NoSoftReset = "x-pcie-pm-no-soft-reset"

// NewPlan adds shared memory and the best device to the line, which it uses up.
// No other device changes its address.
func NewPlan(l *Line, a Abilities, w Wish) (Plan, error) {
	route, err := a.Choose(w.Route)
	if err != nil {
		return Plan{}, err
	}
	if err := l.shareMemory(); err != nil {
		return Plan{}, err
	}
	p := Plan{Route: route, Outputs: max(w.Outputs, 1), Notes: []string{route.Describe()}}
	if l.LoadsState() {
		p.Notes = append(p.Notes, "a saved VM must keep the devices that it had; if it was saved without Nereid, QEMU refuses it, so start it once without Nereid and shut it down")
	}
	if l.usesMMIO() {
		p.Notes[0] = "no Direct3D, since virtio-mmio has no shared memory; use the machine q35"
		l.items = append(l.items, newOption("global", "virtio-mmio.force-legacy=false")) // A GPU has no legacy interface.
	}
	chardev := "fd=" + strconv.Itoa(w.FD)
	if w.Socket != "" {
		chardev = "path=" + qemuargs.Escape(w.Socket)
	}
	l.items = append(l.items, newOption("chardev", "socket,id="+chardevID+","+chardev))

	device := p.place(l, a, w)
	if !slices.Contains(a.Devices, p.Device) {
		return Plan{}, fmt.Errorf("this machine type needs the device %s, which this QEMU lacks", p.Device)
	}
	p.configure(device, a)
	if w.Resolution != (image.Point{}) && route != Test {
		device.set("xres", strconv.Itoa(w.Resolution.X))
		device.set("yres", strconv.Itoa(w.Resolution.Y))
	}
	if l.isPC(a) && oldProcessor.MatchString(l.last("cpu")) {
		p.Notes = append(p.Notes, "the guest's processor model lacks SSE4.2 and POPCNT, which Windows 11 and many games need; add -cpu host")
	}
	p.Command, p.copies = l.build()
	return p, nil
}

// oldProcessor matches a value of -cpu, or the lack of one, that gives the guest only the first x86-64 instructions.
var oldProcessor = regexp.MustCompile(`^((qemu|kvm)64)?$`)

// hyperV matches a value of -cpu with Hyper-V's features, which front ends give to Windows guests.
var hyperV = regexp.MustCompile(`,\+?hv[-_]`)

// place chooses the device's kind, and returns an option for it at the right place in the line.
func (p *Plan) place(l *Line, a Abilities, w Wish) (device *item) {
	isPC := l.isPC(a)
	kept := l.screens(isPC)
	// Stock QEMU refuses to show this device on a display without OpenGL.
	unshown := p.Route == Stock && l.viewerLacksGL()
	if unshown {
		p.Notes = append(p.Notes, "stock QEMU shows this device only on a display with OpenGL; give -display the property gl=on")
	}
	// Only on a PC is it known which slots the machine's own cards take.
	if len(kept) > 0 && !w.KeepVideo && p.Route != Test && !unshown && (kept[0].device != nil || isPC && kept[0].driver != "") {
		device, kept = p.replace(l, kept[0], a), kept[1:]
	} else {
		device = l.addLast()
		if len(kept) > 0 && p.Route != Test {
			p.Notes = append(p.Notes, "a viewer shows "+kept[0].label+" first; switch the viewer's display to see Nereid's screen")
		}
	}

	p.Device = gpuDevice
	if p.Route == Test {
		p.Device = testDevice
	}
	switch {
	case l.usesMMIO():
		p.Device = strings.TrimSuffix(p.Device, "-pci")
	case p.Route != Test && isPC && slices.Contains(a.Devices, vgaDevice) && !l.keepsVGA(kept):
		p.Device = vgaDevice // This form also shows firmware and installers.
	}
	return device
}

// replace returns an option for the device that has the screen's place and size.
func (p *Plan) replace(l *Line, old screen, a Abilities) *item {
	size := l.size(old)
	if outputs, err := strconv.Atoi(size["max_outputs"]); err == nil && outputs > p.Outputs {
		if hyperV.MatchString(l.last("cpu")) {
			p.Notes = append(p.Notes, "this looks like a Windows guest, whose driver crashes with several monitors, so only --outputs gives it more")
		} else {
			p.Outputs = min(outputs, maxOutputs)
		}
	}
	p.OpenGL = strings.Contains(old.driver, "-gl")
	p.Vulkan = old.device != nil && old.device.props.On("venus", false)
	p.Notes = append(p.Notes, "Nereid takes the place of "+old.label+"; --video=keep keeps that")

	device := l.takePlace(old, a)
	if device == nil {
		device = l.addLast()
	}
	for _, key := range []string{"xres", "yres"} {
		if size[key] != "" {
			device.set(key, size[key])
		}
	}
	return device
}

func (p *Plan) configure(device *item, a Abilities) {
	device.set("driver", p.Device)
	device.set("id", cmp.Or(device.props["id"], deviceID))
	device.set("chardev", chardevID)
	if p.Route == Test {
		device.set("virtio-id", strconv.Itoa(gpuVirtioID))
		device.set("num_vqs", strconv.Itoa(gpuQueues))
		device.set("vq_size", strconv.Itoa(gpuQueueSize))
		device.set("config_size", strconv.Itoa(gpuConfigSize))
		return
	}
	if p.Outputs > 1 {
		device.set("max_outputs", strconv.Itoa(p.Outputs))
	}
	if (p.Device == gpuDevice || p.Device == vgaDevice) && slices.Contains(a.GPUProperties, NoSoftReset) {
		device.set(NoSoftReset, "on")
	}
}

// CopiedFiles returns the -readconfig files of which QEMU gets an edited copy.
func (p *Plan) CopiedFiles() []string {
	var names []string
	for i := range p.copies {
		names = append(names, p.Command[i])
	}
	slices.Sort(names)
	return names
}

// OpenCopies puts the edited -readconfig files in memory and names them in
// Command. They last as long as this process, even if it becomes QEMU.
func (p *Plan) OpenCopies() error {
	for i, text := range p.copies {
		fd, err := unix.MemfdCreate("readconfig", 0)
		if err != nil {
			return fmt.Errorf("copying %s: %w", p.Command[i], err)
		}
		path := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd)
		if err := os.WriteFile(path, []byte(text), 0); err != nil {
			return fmt.Errorf("copying %s: %w", p.Command[i], err)
		}
		p.Command[i] = path
	}
	return nil
}

// usesMMIO says whether the machine has virtio-mmio in the place of PCI.
func (l *Line) usesMMIO() bool {
	machine := l.merged("machine")
	return machine["type"] == "microvm" && !machine.On("pcie", false)
}

var pcMachine = regexp.MustCompile(`^$|^pc($|-)|^ubuntu|q35`)

// isPC says whether the machine is an x86 one of the i440FX or Q35 kind.
func (l *Line) isPC(a Abilities) bool {
	return a.X86 && pcMachine.MatchString(l.merged("machine")["type"])
}
