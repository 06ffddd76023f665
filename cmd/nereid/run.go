package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/operator/exit"
	"github.com/nereid-gpu/nereid/internal/operator/qemu"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
	"github.com/nereid-gpu/nereid/internal/operator/supervise"
)

func init() { register("run", "Run a QEMU command line with the device added.", &runCmd{}) }

type runCmd struct {
	DryRun bool            `help:"Print QEMU's command line and start nothing."`
	Route  qemu.Route      `enum:"auto,patched,test,stock" default:"auto" placeholder:"ROUTE" help:"How to attach the device: ${enum} (${default})."`
	Device settings.Device `embed:""`

	QEMU []string `arg:"" name:"qemu" passthrough:"partial" help:"QEMU and its options, as in: nereid run -- qemu-system-x86_64 -m 8G ..."`
}

func (c *runCmd) Run(ctx context.Context) error {
	command := qemu.Command(c.QEMU)
	if command[0] == "--" {
		command = command[1:]
	}
	if len(command) == 0 {
		return exit.UsageError(errors.New("give QEMU's command line after --"))
	}
	child, err := newChild(c.Device, command.Name())
	if err != nil {
		return err
	}
	abilities, err := qemu.Probe(ctx, command)
	if err != nil {
		return err
	}
	plan, err := qemu.NewPlan(command, abilities, qemu.Wish{Route: c.Route, Socket: child.socket, Outputs: child.Outputs})
	if err != nil {
		return err
	}
	say(fmt.Sprintf("route %s (%s on QEMU %d.%d): %s", plan.Route, plan.Device, abilities.Major, abilities.Minor, plan.Notes[0]))
	for _, note := range plan.Notes[1:] {
		say(note)
	}
	if c.DryRun {
		say("the device would be: " + qemu.Command(child.argv).String())
		_, err := fmt.Println(plan.Command)
		return err
	}

	device, err := child.start(ctx)
	if err != nil {
		return err
	}
	status, err := supervise.RunQEMU(ctx, plan.Command, device)
	if err == nil && status != 0 {
		return exit.Status(status)
	}
	return err
}
