package main

import (
	"context"
	"errors"
	"fmt"
	"image"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/nereid-gpu/nereid/internal/operator/exit"
	"github.com/nereid-gpu/nereid/internal/operator/qemu"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
	"github.com/nereid-gpu/nereid/internal/operator/supervise"
	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

func init() {
	register("run", "Run QEMU, or a program that starts QEMU, with the device added.", &runCmd{})
}

// planFlags say how to add the device to a command line.
type planFlags struct {
	Route  qemu.Route      `enum:"auto,patched,test,stock" default:"auto" placeholder:"ROUTE" help:"How to attach the device: ${enum} (${default})."`
	Video  string          `enum:"replace,keep" default:"replace" placeholder:"replace|keep" help:"Put the device in the place of the VM's emulated video device, or beside it (${default})."`
	QEMU   string          `name:"qemu" placeholder:"PROGRAM" help:"The QEMU that the stand-in starts. By default nereid-qemu, or else the system's."`
	Device settings.Device `embed:""`
}

// plan adds the device to the line, tells the user the outcome, and sets the device up to match.
// fd is QEMU's end of the device's socket, if that is connected already.
func (f *planFlags) plan(line *qemu.Line, abilities qemu.Abilities, c *child, fd int) (qemu.Plan, error) {
	plan, err := qemu.NewPlan(line, abilities, qemu.Wish{
		Route: f.Route, KeepVideo: f.Video == "keep", Socket: c.socket, FD: fd, Outputs: c.Outputs, Resolution: image.Point(c.Resolution),
	})
	if err != nil {
		return plan, err
	}
	say(fmt.Sprintf("route %s (%s on QEMU %d.%d): %s", plan.Route, plan.Device, abilities.Major, abilities.Minor, plan.Notes[0]))
	for _, note := range plan.Notes[1:] {
		say(note)
	}
	c.follow(plan)
	return plan, nil
}

// startFor starts the device, and makes the plan ready to run.
func (c *child) startFor(ctx context.Context, line *qemu.Line, plan *qemu.Plan) (*supervise.Process, error) {
	if err := plan.OpenCopies(); err != nil {
		return nil, err
	}
	if line.Daemonizes() {
		return c.startDetached(ctx)
	}
	return c.start(ctx)
}

type runCmd struct {
	DryRun bool      `help:"Print QEMU's command line and start nothing."`
	Flags  planFlags `embed:""`

	Command []string `arg:"" passthrough:"partial" help:"QEMU and its options, as in 'nereid run -- nereid-qemu -m 8G ...', or a front end such as quickemu."`
}

func (c *runCmd) Run(ctx context.Context) error {
	command := qemuargs.Command(afterDashes(c.Command))
	switch {
	case len(command) == 0:
		return exit.UsageError(errors.New("give QEMU's command line after --"))
	case !qemu.TakesOptions(command):
		return c.runFrontEnd(ctx, command)
	case c.Flags.QEMU != "":
		return exit.UsageError(errors.New("--qemu is for a front end, but this command line names its QEMU itself"))
	case qemu.AsksForHelp(command) && !c.DryRun:
		return become(command[0], command)
	}

	ctx, stop := supervise.UntilSignal(ctx)
	defer stop()
	line, err := qemu.Read(command)
	if err != nil {
		return err
	}
	child, err := newChild(c.Flags.Device, line.Name(), nil)
	if err != nil {
		return err
	}
	abilities, err := c.probe(ctx, command)
	if err != nil {
		return err
	}
	plan, err := c.Flags.plan(line, abilities, child, 0)
	if err != nil {
		return err
	}
	if c.DryRun {
		for _, file := range plan.CopiedFiles() {
			say("QEMU would read an edited copy of " + file)
		}
		say("the device would be: " + qemuargs.Command(slices.Concat(child.device.Argv, child.optional)).String())
		_, err := fmt.Println(plan.Command)
		return err
	}

	device, err := child.startFor(ctx, line, &plan)
	if err != nil {
		return err
	}
	status, err := supervise.RunQEMU(ctx, plan.Command, device, say)
	// After -daemonize the device serves the QEMU in the background, and ends with it.
	if err != nil || status != 0 || !line.Daemonizes() {
		_ = device.Stop() // A device that fails says why itself.
	}
	if err == nil && status != 0 {
		return exit.Status(status)
	}
	return err
}

// probe asks QEMU what it can do. A dry run executes nothing but QEMU's own binary, because a
// script or a wrapper might start a VM whatever its arguments are.
func (c *runCmd) probe(ctx context.Context, command qemuargs.Command) (qemu.Abilities, error) {
	if !c.DryRun {
		return qemu.Probe(ctx, command)
	}
	program := command.Program()
	program = program[len(program)-1:]
	if _, err := exec.LookPath(command[0]); err != nil {
		return qemu.Abilities{}, err
	}
	if qemu.IsBinary(program[0]) {
		return qemu.Probe(ctx, program)
	}
	say(program[0] + " is not QEMU's own binary, so a dry run does not start it, and assumes that it has Nereid's patches")
	return qemu.Assumed, nil
}

func afterDashes(args []string) []string {
	if len(args) > 0 && args[0] == "--" {
		return args[1:]
	}
	return args
}

// become replaces this process with a program, which it looks up on PATH.
func become(program string, argv []string) error {
	path, err := exec.LookPath(program)
	if err != nil {
		return err
	}
	return fmt.Errorf("starting %s: %w", path, syscall.Exec(path, argv, os.Environ()))
}
