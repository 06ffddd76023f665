package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/operator/qemu"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
	"github.com/nereid-gpu/nereid/internal/operator/supervise"
)

func init() {
	register("attach", "Hot-plug a device into a running QEMU, until interrupted.", &attachCmd{})
}

type attachCmd struct {
	Monitor string          `arg:"" name:"qemu-qmp" help:"QEMU's own QMP socket."`
	Bus     string          `placeholder:"ID" help:"The PCIe port to use. By default, a free one with enough room."`
	Device  settings.Device `embed:""`
}

func (c *attachCmd) Run(ctx context.Context) error {
	ctx, stop := supervise.UntilSignal(ctx)
	defer stop()
	machine, err := qemu.Inspect(ctx, c.Monitor)
	if err != nil {
		return err
	}
	child, err := newChild(c.Device, machine.Name, nil)
	if err != nil {
		return err
	}
	bus, err := machine.Slot(c.Bus, child.Hostmem)
	if err != nil {
		return err
	}
	device, err := child.start(ctx)
	if err != nil {
		return err
	}
	if err := machine.Plug(ctx, child.socket, bus); err != nil {
		return errors.Join(err, device.Stop())
	}
	say(fmt.Sprintf("route %s: %s", qemu.Test, qemu.Test.Describe()))
	say("attached; Ctrl-C unplugs the device")
	select {
	case <-device.Done():
	case <-ctx.Done():
		say("unplugging")
		err = machine.Unplug(context.WithoutCancel(ctx))
	}
	return errors.Join(err, device.Stop())
}
