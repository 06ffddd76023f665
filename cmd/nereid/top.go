package main

import (
	"context"
	"errors"
	"time"

	"github.com/nereid-gpu/nereid/internal/operator/console"
	"github.com/nereid-gpu/nereid/internal/qapi"
)

func init() { register("top", "Show a running device's contexts, live.", &topCmd{}) }

type topCmd struct {
	Target   targetFlags  `embed:""`
	Interval qapi.Seconds `short:"d" default:"1s" placeholder:"TIME" help:"Time between updates (${default})."`
	Count    uint16       `short:"n" placeholder:"N" help:"Print this many updates as plain text, and exit."`
}

func (c *topCmd) Run(ctx context.Context) error {
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	socket, err := c.Target.socket()
	if err != nil {
		return err
	}
	client, err := console.Dial(ctx, socket, false)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	screen, err := console.OpenScreen(c.Count == 0, quit)
	if err != nil {
		return err
	}
	err = console.Top(ctx, client, time.Duration(c.Interval), int(c.Count), screen.Show)
	return errors.Join(err, screen.Close())
}
