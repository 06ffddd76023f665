package main

import (
	"context"
	"os"

	"github.com/alecthomas/kong"

	"github.com/nereid-gpu/nereid/internal/operator/manpage"
)

func init() {
	register("manual", "Print the manual page's source.", &manualCmd{}, `hidden:""`)
}

type manualCmd struct {
	model *kong.Application
}

// AfterApply is called by kong once the command line has been parsed.
func (c *manualCmd) AfterApply(parsed *kong.Context) error {
	c.model = parsed.Model
	return nil
}

func (c *manualCmd) Run(context.Context) error { return manpage.Write(os.Stdout, c.model) }
