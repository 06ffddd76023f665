package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/nereid-gpu/nereid/internal/lab/inspect"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

func init() {
	register("decode", "Print a Neptune command stream or a trace as JSON, one command a line.", &decodeCmd{})
}

type decodeCmd struct {
	WireVersion int    `enum:"1,2" default:"2" placeholder:"1|2" help:"Neptune wire version of a raw stream (${default}). A trace names its own."`
	File        string `arg:"" help:"The stream or trace; - is standard input."`
}

// Run prints the commands.
func (c *decodeCmd) Run(context.Context) error {
	// There is nothing to clean up, and a read cannot be cancelled.
	signal.Reset(syscall.SIGINT, syscall.SIGTERM)
	in, name := os.Stdin, "standard input"
	if c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }() // only read
		in, name = file, c.File
	}
	if err := inspect.Print(os.Stdout, in, wire.Version(c.WireVersion)); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
