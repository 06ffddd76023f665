package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/operator/qemu"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

func init() {
	register("stand-in", "Take QEMU's options, start the device, and become QEMU.", &standInCmd{})
}

// standInFlags is the variable in which "run" hands its flags, as a JSON array, through a front end.
const standInFlags = "NEREID_STAND_IN_FLAGS"

// commandLine returns this program's arguments. Under one of QEMU's names, it is the stand-in.
func commandLine() ([]string, error) {
	if !slices.Contains(qemu.Names, filepath.Base(os.Args[0])) {
		return os.Args[1:], nil
	}
	var flags []string
	if err := json.Unmarshal([]byte(cmp.Or(os.Getenv(standInFlags), "[]")), &flags); err != nil {
		return nil, fmt.Errorf("%s: %w", standInFlags, err)
	}
	return slices.Concat([]string{"stand-in", "--as=" + os.Args[0]}, flags, []string{"--"}, os.Args[1:]), nil
}

type standInCmd struct {
	As             string    `placeholder:"NAME" help:"QEMU's argument 0, by which some front ends recognize their VMs."`
	OnlyConfigured bool      `help:"Add the device only to a VM that has a configuration file of its own."`
	Flags          planFlags `embed:""`

	Options []string `arg:"" optional:"" passthrough:"partial" help:"QEMU's options."`
}

// Run ends by becoming QEMU, so the front end's process id, descriptors and exit status are QEMU's.
func (c *standInCmd) Run(ctx context.Context) error {
	program, err := c.Flags.findQEMU()
	if err != nil {
		return err
	}
	options := afterDashes(c.Options)
	// The name in front keeps the parser from taking one of the options for the program.
	command := slices.Concat(qemuargs.Command{qemu.PatchedProgram}, options)
	if !qemu.IsProbe(command) {
		if command, err = c.addDevice(ctx, program, command); err != nil {
			return err
		}
	}
	command[0] = cmp.Or(c.As, program)
	return become(program, command)
}

// addDevice starts the device and returns the command line that uses it, unless the VM is to have none.
func (c *standInCmd) addDevice(ctx context.Context, program string, command qemuargs.Command) (qemuargs.Command, error) {
	line, err := qemu.Read(command)
	if err != nil {
		return nil, err
	}
	if line.HasDevice() || c.OnlyConfigured && !hasOwnConfig(cmp.Or(c.Flags.Device.VM, line.Name())) {
		return line.Unchanged()
	}
	// With a connected pair, the device sees QEMU's end even if QEMU fails before it would connect.
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	devicesEnd := os.NewFile(uintptr(pair[0]), "the device's socket")
	defer func() { _ = devicesEnd.Close() }()
	child, err := newChild(c.Flags.Device, line.Name(), devicesEnd)
	if err != nil {
		return nil, err
	}
	abilities, err := qemu.Probe(ctx, qemuargs.Command{program})
	if err != nil {
		return nil, err
	}
	plan, err := c.Flags.plan(line, abilities, child, pair[1])
	if err != nil {
		return nil, err
	}
	// A front end may start its viewer a quarter of a second after QEMU. QEMU opens its sockets at once,
	// and waits for the device by itself, so wait here only to try again or to pass on the device's log.
	if child.optional == nil && !line.Daemonizes() {
		child.device.NotifyPath = ""
	}
	_, err = child.startFor(ctx, line, &plan)
	return plan.Command, err
}

func hasOwnConfig(vm string) bool {
	own := machine.ConfigFiles(vm)[len(machine.ConfigFiles("")):]
	return slices.ContainsFunc(own, func(file string) bool {
		_, err := os.Stat(file)
		return err == nil
	})
}

func (f *planFlags) findQEMU() (string, error) {
	if f.QEMU != "" {
		return qemu.FindInstalled(settings.ExpandHome(f.QEMU))
	}
	program, err := qemu.FindBest()
	if err != nil {
		return "", fmt.Errorf("%w; %s, or name yours with --qemu", err, qemu.PatchCure)
	}
	return program, nil
}

// runFrontEnd becomes a program that starts QEMU, with the stand-in first on its PATH.
func (c *runCmd) runFrontEnd(ctx context.Context, command qemuargs.Command) error {
	frontEnd, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	// The front end may hide what the stand-in prints, so look for mistakes now.
	if _, err := c.Flags.Device.Resolve(); err != nil {
		return err
	}
	program, err := c.Flags.findQEMU()
	if err != nil {
		return err
	}
	abilities, err := c.probe(ctx, qemuargs.Command{program})
	if err != nil {
		return err
	}
	route, err := abilities.Choose(c.Flags.Route)
	if err != nil {
		return err
	}
	say(fmt.Sprintf("%s is not QEMU, so it gets a stand-in for QEMU on its PATH, which adds the device and starts %s", command[0], program))
	say(fmt.Sprintf("route %s: %s", route, route.Describe()))
	if c.DryRun {
		_, err := fmt.Println(command)
		return err
	}

	links, err := linkStandIns()
	if err != nil {
		return err
	}
	dir, _ := os.Getwd() // Without one, no relative path has a meaning anyway.
	flags, err := json.Marshal(append(c.Flags.Device.Forward(dir), "--qemu="+program, "--route="+string(route), "--video="+c.Flags.Video))
	if err != nil {
		return err
	}
	if err := errors.Join(os.Setenv(standInFlags, string(flags)), os.Setenv("PATH", links+":"+os.Getenv("PATH"))); err != nil {
		return err
	}
	return become(frontEnd, command)
}

// linkStandIns returns a private folder in which each of QEMU's names is a link to this program.
// The folder stays, since a front end may start QEMU long after its own first process has ended.
func linkStandIns() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	dir, err := machine.RuntimeDir()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(self))
	dir = filepath.Join(dir, fmt.Sprintf("stand-in-%x", sum[:8]))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	for _, name := range qemu.Names {
		if err := os.Symlink(self, filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return dir, nil
}
