package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Route is a way to attach the device.
type Route string

// The routes, best first.
const (
	Auto    Route = "auto"
	Patched Route = "patched"
	Test    Route = "test"
	Stock   Route = "stock"
)

const (
	deviceID   = "nereid"
	chardevID  = "nereid-socket"
	testDevice = "vhost-user-test-device-pci"
	gpuDevice  = "vhost-user-gpu-pci"
	vgaDevice  = "vhost-user-vga"

	probeTimeout = time.Minute

	// PatchedProgram is the name under which the patched QEMU is installed.
	PatchedProgram = "nereid-qemu"
	// PatchCure tells how to get the route that does everything.
	PatchCure = "use " + PatchedProgram + " (from its package, or 'make qemu')"
)

// Abilities is what one QEMU program can do.
type Abilities struct {
	Major, Minor int
	Devices      []string
	// GPUProperties are the properties of vhost-user-gpu-pci.
	GPUProperties []string
}

var (
	versionLine  = regexp.MustCompile(`QEMU emulator version (\d+)\.(\d+)`)
	deviceLine   = regexp.MustCompile(`(?m)^name "([^"]+)"`)
	propertyLine = regexp.MustCompile(`(?m)^\s+([\w-]+)=`)
)

// Probe asks the command's QEMU what it can do.
func Probe(ctx context.Context, c Command) (Abilities, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	program := c.program()
	ask := func(args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, program[0], append(slices.Clone(program[1:]), args...)...)
		cmd.WaitDelay = time.Second
		out, err := cmd.CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("cannot run %s: %w", append(program, args...), errors.Join(err, outputError(out)))
		}
		return string(out), nil
	}

	var a Abilities
	out, err := ask("-version")
	if err != nil {
		return a, err
	}
	m := versionLine.FindStringSubmatch(out)
	if m == nil {
		return a, fmt.Errorf("%s is not a QEMU system emulator; name one such as qemu-system-x86_64", program)
	}
	a.Major, _ = strconv.Atoi(m[1]) // The pattern admits only digits.
	a.Minor, _ = strconv.Atoi(m[2])
	if out, err = ask("-device", "help"); err != nil {
		return a, err
	}
	if a.Devices = captures(deviceLine, out); slices.Contains(a.Devices, gpuDevice) {
		out, err = ask("-device", gpuDevice+",help")
		a.GPUProperties = captures(propertyLine, out)
	}
	return a, err
}

func outputError(out []byte) error {
	if text := strings.TrimSpace(string(out)); text != "" {
		return fmt.Errorf("%.500s", text)
	}
	return nil
}

func captures(re *regexp.Regexp, text string) []string {
	var out []string
	for _, m := range re.FindAllStringSubmatch(text, -1) {
		out = append(out, m[1])
	}
	return out
}

// hasSharedMemory says whether a version lets a back end map memory into the guest.
func hasSharedMemory(major, minor int) bool {
	return cmp.Or(major-11, minor-1) >= 0
}

// Choose returns the best route if want is Auto, and otherwise checks want.
func (a Abilities) Choose(want Route) (Route, error) {
	var open []Route
	if slices.Contains(a.GPUProperties, "hostmem") {
		open = append(open, Patched)
	}
	if slices.Contains(a.Devices, testDevice) && hasSharedMemory(a.Major, a.Minor) {
		open = append(open, Test)
	}
	if slices.Contains(a.Devices, gpuDevice) && !slices.Contains(open, Patched) {
		open = append(open, Stock)
	}
	switch {
	case len(open) == 0:
		return "", fmt.Errorf("this QEMU %d.%d has no vhost-user GPU device; install its modules (qemu-system-gui or qemu-system-modules-opengl), or %s", a.Major, a.Minor, PatchCure)
	case want == Auto:
		return open[0], nil
	case !slices.Contains(open, want):
		return "", fmt.Errorf("this QEMU %d.%d has no route %q, only %q; choose one of those, or %s", a.Major, a.Minor, want, open, PatchCure)
	}
	return want, nil
}

// Describe says what a route gives the user.
func (r Route) Describe() string {
	switch r {
	case Patched:
		return "Direct3D, shown in QEMU's display"
	case Test:
		return "Direct3D, but QEMU does not show this device's screen; 'nereid ctl screendump' does. For both, " + PatchCure
	default:
		return "2D and virgl only, since this device lacks blobs. For Direct3D, " + PatchCure
	}
}
