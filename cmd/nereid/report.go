package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/operator/report"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
)

func init() {
	register("report", "Write one file for a bug report, and list what it holds.", &reportCmd{})
}

type reportCmd struct {
	File   string      `arg:"" optional:"" help:"The zip file to make. By default, a new one in this folder."`
	Target targetFlags `embed:""`
	Log    string      `type:"path" placeholder:"FILE" help:"Add the end of this log, for a device that logs to standard error."`
	Screen bool        `help:"Add a picture of the guest's screen."`
	Trace  string      `type:"path" placeholder:"FILE" help:"Add this trace, which holds all that its program drew."`
}

func (c *reportCmd) Run(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	vm := c.Target.VM
	running, err := machine.Find(vm)
	if err == nil && c.Target.QMP == "" {
		vm = cmp.Or(vm, running.Name)
	} else if vm != "" {
		running.Socket, _ = machine.Socket(vm) // A device that has ended may have left its log there.
	}
	var flags []string
	s, err := (&settings.Device{VM: vm}).Resolve()
	if err == nil {
		flags = s.Args()
	}
	parts := []report.Part{
		report.Host(), report.Settings(flags, err), report.Device(c.Target.socket),
		report.Doctor([]string{self, "doctor", "--vm=" + vm}), report.Journal(vm),
	}
	if _, err := os.Lstat(logBeside(running.Socket)); c.Log != "" || vm != "" && err == nil {
		parts = append(parts, report.LogFile(cmp.Or(c.Log, logBeside(running.Socket)), c.Log != ""))
	}
	if c.Screen {
		parts = append(parts, report.Screen(c.Target.socket))
	}
	if c.Trace != "" {
		parts = append(parts, report.Trace(c.Trace))
	}
	file := cmp.Or(c.File, time.Now().Format("nereid-report-20060102-150405.zip"))
	list, err := report.Write(ctx, file, parts)
	if err != nil {
		return err
	}
	_, err = fmt.Printf("%s\nWrote %s. Nothing was sent. Read it, and attach it to your report.\n", list, safetext.Escape(file))
	return err
}
