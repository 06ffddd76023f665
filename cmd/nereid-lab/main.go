// Command nereid-lab runs those of nereid's commands that need the Direct3D codec or a guest
// client: bench, decode, replay and the test frame of doctor. Users reach it through nereid.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/nereid-gpu/nereid/internal/daemon/launcher"
	"github.com/nereid-gpu/nereid/internal/operator/exit"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
)

type cli struct {
	Nereid string `default:"nereid" placeholder:"PROGRAM" help:"The device's program."`

	Bench  benchCmd  `cmd:"" help:"See 'nereid bench'."`
	Decode decodeCmd `cmd:"" help:"See 'nereid decode'."`
	Replay replayCmd `cmd:"" help:"See 'nereid replay'."`
	Trial  trialCmd  `cmd:"" help:"Render a frame for 'nereid doctor', and print the results as JSON."`
}

func main() {
	launcher.Main()
	os.Exit(exit.Report(execute(os.Args[1:])))
}

func execute(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	// A second signal gets the default action, in case cleaning up is stuck.
	context.AfterFunc(ctx, stop)

	var app cli
	parsed, err := kong.Must(&app, settings.Switches, kong.BindTo(ctx, (*context.Context)(nil))).Parse(args)
	if err != nil {
		return exit.UsageError(err)
	}
	return parsed.Run(&app)
}
