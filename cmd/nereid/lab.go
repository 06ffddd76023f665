package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/nereid-gpu/nereid/internal/daemon/server"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
)

func init() {
	register("bench", "Measure Nereid against baselines on this host.", &struct {
		settings.Bench
		labCmd
	}{})
	register("decode", "Print a Neptune command stream or a trace as JSON, one command a line.", &struct {
		settings.Decode
		labCmd
	}{})
	register("replay", "Render a recorded trace, with no VM.", &struct {
		settings.Replay
		labCmd
	}{})
}

// labCmd is a command that needs the Direct3D codec, which the device's program does not link.
type labCmd struct{}

// Run replaces this process with nereid-lab, which gets the same arguments.
func (labCmd) Run(context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	lab, err := server.FindProgram(server.LabProgram)
	if err == nil {
		err = syscall.Exec(lab, slices.Concat([]string{lab, "--nereid=" + self}, os.Args[1:]), os.Environ())
	}
	return fmt.Errorf("this command needs %s: %w", server.LabProgram, err)
}
