package qemu

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

var (
	// emulatedVideo matches the devices whose place Nereid can take. It leaves out a
	// passed-through GPU, and a device that has a back end of its own.
	emulatedVideo = regexp.MustCompile(`^(VGA|(secondary|cirrus|isa|isa-cirrus|ati|qxl)-vga|vmware-svga|qxl|bochs-display|ramfb|virtio-(vga|gpu)(-.*)?)$`)
	// hidesBoardVGA matches the devices beside which a PC has no VGA card unless -vga asks for one.
	hidesBoardVGA = regexp.MustCompile(`^(VGA|(cirrus|isa|isa-cirrus|ati|qxl|vhost-user)-vga|vmware-svga|virtio-vga(-.*)?)$`)

	// boardDrivers gives the device behind each value of -vga that adds a PCI card.
	boardDrivers = map[string]string{"std": "VGA", "cirrus": "cirrus-vga", "vmware": "vmware-svga", "qxl": "qxl-vga", "virtio": "virtio-vga"}

	// sizeKeys mean the same to Nereid's device as to the one that it replaces, and so do placeKeys.
	sizeKeys  = []string{"xres", "yres", "max_outputs"}
	placeKeys = []string{"id", "bus", "addr", "multifunction", "acpi-index"}
)

// screen is an emulated video device.
type screen struct {
	driver string
	// label names it for the user.
	label string
	// device is nil for the card that the machine creates by itself.
	device *item
}

// boardScreen returns the card that the machine creates by itself, if there is one.
func (l *Line) boardScreen(isPC bool) (screen, bool) {
	if kind := l.merged("vga")["type"]; kind != "" {
		return screen{driver: boardDrivers[kind], label: "-vga " + kind}, kind != "none"
	}
	hidden := slices.ContainsFunc(l.all("device"), func(it *item) bool { return hidesBoardVGA.MatchString(it.props["driver"]) })
	return screen{driver: "VGA", label: "QEMU's default VGA card"}, isPC && !hidden && !l.has("nodefaults")
}

// screens returns the emulated video devices. A viewer shows the first.
func (l *Line) screens(isPC bool) []screen {
	var screens []screen
	if board, ok := l.boardScreen(isPC); ok {
		screens = append(screens, board)
	}
	for _, device := range l.devices() {
		if driver := device.props["driver"]; emulatedVideo.MatchString(driver) {
			screens = append(screens, screen{driver, "-device " + driver, device})
		}
	}
	return screens
}

// keepsVGA says whether a device that stays answers at the VGA addresses, as only one may.
func (l *Line) keepsVGA(kept []screen) bool {
	return slices.ContainsFunc(kept, func(s screen) bool { return s.device == nil || hidesBoardVGA.MatchString(s.driver) }) ||
		slices.ContainsFunc(l.all("device"), func(it *item) bool { return it.props["driver"] == vgaDevice || it.props.On("x-vga", false) })
}

// size returns the sizeKeys that the screen has, from its own option or from -global.
func (l *Line) size(s screen) qemuargs.Properties {
	size := qemuargs.Properties{}
	for _, key := range sizeKeys {
		var value string
		for _, global := range l.all("global") {
			value = cmp.Or(global.props[s.driver+"."+key], value)
			if global.props["driver"] == s.driver && global.props["property"] == key {
				value = global.props["value"]
			}
		}
		if s.device != nil {
			value = cmp.Or(s.device.props[key], value)
		}
		// These devices take 0 for "no wish".
		if value != "" && value != "0" {
			size[key] = value
		}
	}
	return size
}

// takePlace removes the screen and returns an empty device in its place. It
// returns nil if the screen had no place on the bus that Nereid's device goes on.
func (l *Line) takePlace(s screen, a Abilities) *item {
	if s.device == nil {
		for _, vga := range l.all("vga") {
			vga.drop()
		}
		// QEMU gives each card the first free slot. The VGA card came before all others.
		device := newOption("device", "")
		l.items = slices.Concat([]*item{newOption("vga", "none"), device}, l.takeBoardCards(a), l.items)
		return device
	}
	onMMIO := strings.HasSuffix(s.driver, "-device") || l.usesMMIO()
	if s.driver == "ramfb" || strings.HasPrefix(s.driver, "isa-") || onMMIO != l.usesMMIO() {
		s.device.drop()
		return nil
	}
	s.device.filter(func(key string) bool { return slices.Contains(placeKeys, key) })
	return s.device
}

// addLast returns an empty device that QEMU creates after all the others, so
// that none of them gets another address.
func (l *Line) addLast() *item {
	// QEMU appends the disks of if=virtio to the plain devices, and creates the devices in JSON after all of those.
	needsJSON := slices.ContainsFunc(l.all("drive"), func(it *item) bool { return it.props["if"] == "virtio" }) ||
		slices.ContainsFunc(l.all("device"), func(it *item) bool { return qemuargs.IsJSON(it.value()) })
	device := newOption("device", "")
	if needsJSON {
		device = newOption("device", "{}")
	}
	l.items = append(l.items, device)
	return device
}

// viewerLacksGL says whether the VM has a display, and none that uses OpenGL.
func (l *Line) viewerLacksGL() bool {
	for _, it := range l.all("display", "spice") {
		if it.props["type"] == "egl-headless" || cmp.Or(it.props["gl"], "off") != "off" {
			return false
		}
	}
	headless := l.has("nographic") || l.merged("display")["type"] == "none"
	return !headless || l.has("vnc", "spice") || l.merged("display")["vnc"] != ""
}
