package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/nereid-gpu/nereid/internal/lab/inspect"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
)

type decodeCmd struct{ settings.Decode }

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
