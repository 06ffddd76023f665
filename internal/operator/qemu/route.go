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
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

// Route is a way to attach the device.
type Route string

// The routes. Auto never chooses Test, because QEMU can crash if the VM is paused
// while that device maps a blob.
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
	PatchCure = "use " + PatchedProgram + ", which docs/install.md says how to get"
)

// Abilities is what one QEMU program can do.
type Abilities struct {
	Major, Minor int
	Devices      []string
	// GPUProperties are the properties of vhost-user-gpu-pci.
	GPUProperties []string
	// X86 says that it emulates PCs, and UserNetwork that it has -netdev user.
	X86, UserNetwork bool
}

// Assumed is what a usual build of the patched QEMU can do.
var Assumed = Abilities{
	Major: 11, Minor: 1, X86: true, UserNetwork: true,
	Devices:       []string{gpuDevice, vgaDevice, "vhost-user-gpu", testDevice, "e1000", "e1000e"},
	GPUProperties: []string{"hostmem", NoSoftReset},
}

var (
	versionLine  = regexp.MustCompile(`QEMU emulator version (\d+)\.(\d+)`)
	deviceLine   = regexp.MustCompile(`(?m)^name "([^"]+)"`)
	propertyLine = regexp.MustCompile(`(?m)^\s+([\w-]+)=`)
)

// Probe runs the command's QEMU, with the wrappers in front of it, to ask what it can do.
func Probe(ctx context.Context, c qemuargs.Command) (Abilities, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	program := c.Program()
	ask := func(args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, program[0], append(slices.Clone(program[1:]), args...)...)
		cmd.WaitDelay = time.Second
		out, err := cmd.CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("cannot run %s: %w", slices.Concat(program, args), errors.Join(err, outputError(out)))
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
	// The stand-in delays the VM by as long as this takes, so the questions run side by side.
	var properties, networks string
	var propertiesErr, networksErr error
	var others sync.WaitGroup
	others.Go(func() { properties, propertiesErr = ask("-device", gpuDevice+",help") })
	// Some targets have no default machine, and list their network back ends only with one.
	others.Go(func() { networks, networksErr = ask("-machine", "none", "-netdev", "help") })
	out, err = ask("-device", "help")
	others.Wait()
	a.Devices = captures(deviceLine, out)
	a.X86 = slices.Contains(a.Devices, "base-x86_64-cpu") || slices.Contains(a.Devices, "base-i386-cpu")
	if err != nil || !slices.Contains(a.Devices, gpuDevice) {
		return a, err
	}
	a.GPUProperties, a.UserNetwork = captures(propertyLine, properties), slices.Contains(strings.Fields(networks), "user")
	return a, cmp.Or(propertiesErr, networksErr)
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
	} else if slices.Contains(a.Devices, gpuDevice) {
		open = append(open, Stock)
	}
	if want == Auto && open != nil {
		return open[0], nil
	}
	if slices.Contains(a.Devices, testDevice) && hasSharedMemory(a.Major, a.Minor) {
		open = append(open, Test)
	}
	switch {
	case slices.Contains(open, want):
		return want, nil
	case want == Auto || open == nil:
		return "", fmt.Errorf("this QEMU %d.%d has no vhost-user GPU device; install QEMU's modules for displays with OpenGL, or %s", a.Major, a.Minor, PatchCure)
	}
	return "", fmt.Errorf("this QEMU %d.%d has no route %q, only %q; choose one of those, or %s", a.Major, a.Minor, want, open, PatchCure)
}

// Describe says what a route gives the user.
func (r Route) Describe() string {
	switch r {
	case Patched:
		return "Direct3D, shown in QEMU's display"
	case Test:
		return "Direct3D, but only 'nereid ctl screendump' shows its screen, and pausing the VM can crash this QEMU. To avoid both, " + PatchCure
	default:
		return "2D and OpenGL only, since this QEMU passes on no blobs. For Direct3D, " + PatchCure
	}
}
