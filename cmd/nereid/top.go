package main

import (
	"context"
	"errors"
	"time"

	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/operator/console"
	"github.com/nereid-gpu/nereid/internal/qapi"
)

func init() { register("top", "Show the programs of all running VMs, or of one, live.", &topCmd{}) }

type topCmd struct {
	Target   targetFlags  `embed:""`
	Interval qapi.Seconds `short:"d" default:"1s" placeholder:"TIME" help:"Time between updates (${default})."`
	Count    uint16       `short:"n" placeholder:"N" help:"Print this many updates as plain text, and exit."`
}

func (c *topCmd) Run(ctx context.Context) error {
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	interval, count := time.Duration(c.Interval), int(c.Count)
	top := func(show func(string) error) error { return console.TopAll(ctx, machine.List, interval, count, show) }
	// With no VM in the usual places, the configuration may still name a socket.
	if c.Target != (targetFlags{}) || len(machine.List()) == 0 {
		socket, err := c.Target.socket()
		if err != nil {
			return err
		}
		client, err := console.Dial(ctx, socket, false)
		if err != nil {
			return err
		}
		defer func() { _ = client.Close() }()
		top = func(show func(string) error) error { return console.Top(ctx, client, interval, count, show) }
	}
	screen, err := console.OpenScreen(c.Count == 0, quit)
	if err != nil {
		return err
	}
	return errors.Join(top(screen.Show), screen.Close())
}
