// Nereid-guest-check runs in a Linux guest. It checks that the guest's GPU is a Nereid that serves
// Direct3D, renders a frame off screen, and compares its pixels with those worked out on the CPU.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu/drm"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/version"
)

const hostCure = "on the host, run 'nereid doctor --vm NAME' and read the device's log"

func main() {
	var flags struct {
		Version kong.VersionFlag `help:"Print the version and exit."`
		Scenes  bool             `help:"Run every self-checking scene, and not only the demo's frames."`
	}
	kong.Parse(&flags, kong.Description("Check that this Linux guest has Direct3D 11 from Nereid."), kong.Vars{"version": version.String()})
	names := []string{"demo"}
	if flags.Scenes {
		names = scene.Names()
	}
	if !check(names) {
		os.Exit(1)
	}
}

func check(scenes []string) (ok bool) {
	card, err := drm.Open(uint32(capset.Neptune))
	if err != nil {
		return fail("GPU", err, cardCure(err))
	}
	defer func() { _ = card.Close() }()
	pass("GPU", "a virtio-gpu card serves Direct3D")
	ok = true
	var options client.Options
	options.Name = "nereid-guest-check"
	err = scene.WithDevice(card, options, func(device *client.Device) error {
		pass("Direct3D", "the host made a device")
		for _, name := range scenes {
			if err := scene.Run(device, name); err != nil {
				ok = fail(name, err, hostCure)
			} else {
				pass(name, "rendered on the host, and read back with the right pixels")
			}
		}
		return nil
	})
	if err != nil {
		return fail("Direct3D", err, hostCure)
	}
	return ok
}

func cardCure(err error) string {
	nodes, _ := filepath.Glob("/dev/dri/renderD*") // The pattern is well formed.
	switch {
	case errors.Is(err, fs.ErrPermission):
		return "add this user to the group that owns /dev/dri/renderD*, usually render, and log in again"
	case nodes == nil:
		return "start the VM with Nereid, and use a kernel that has the virtio-gpu driver, which kernels for the cloud often lack"
	}
	return hostCure
}

func pass(check, detail string) { fmt.Printf("ok   %-15s%s\n", check, detail) }

func fail(check string, err error, cure string) bool {
	const indent = "\n                    "
	fmt.Printf("fail %-15s%s%scure: %s\n", check, strings.ReplaceAll(err.Error(), "\n", indent), indent, cure)
	return false
}
