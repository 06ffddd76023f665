package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strings"

	"github.com/nereid-gpu/nereid/internal/daemon/server"
	"github.com/nereid-gpu/nereid/internal/operator/doctor"
	"github.com/nereid-gpu/nereid/internal/operator/exit"
	"github.com/nereid-gpu/nereid/internal/operator/libvirt"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
	"github.com/nereid-gpu/nereid/internal/sys/sandbox"
)

func init() {
	register("doctor", "Check this host, render a frame, and say how to cure what fails.", &doctorCmd{})
}

type doctorCmd struct {
	QEMU   string          `name:"qemu" placeholder:"PROGRAM" help:"The QEMU to check. By default the VM's, or the best on PATH."`
	JSON   bool            `name:"json" help:"Print one JSON object for each check."`
	Scenes bool            `help:"Also run every self-checking scene and the compositor."`
	Device settings.Device `embed:""`

	// AsOwner says that root has looked the VM up, which its own user could not.
	AsOwner bool `hidden:""`
	// These two are what it found of the VM's libvirt domain.
	DomainState     libvirt.State `hidden:""`
	DomainHugePages bool          `hidden:""`

	failed bool
}

func (c *doctorCmd) Run(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if c.Device.VM != "" && !c.AsOwner {
		owner := doctor.OwnerOf(c.Device.VM)
		c.follow(owner.Domain)
		for _, result := range owner.Results(c.Device.VM) {
			c.print(result)
		}
		if owner.User != nil && os.Geteuid() == 0 && owner.User.Uid != "0" {
			return c.runAs(ctx, self, owner.User)
		}
	}
	c.check(ctx, self)
	if c.failed || ctx.Err() != nil {
		return exit.Failure
	}
	return nil
}

// follow makes the checks use what libvirt would start for the domain.
func (c *doctorCmd) follow(domain libvirt.Stored) {
	c.QEMU, c.DomainState, c.DomainHugePages = cmp.Or(c.QEMU, domain.Emulator), domain.State, domain.HugePages
	if domain.RenderNode != "" && c.Device.Typed.RenderNode == "" {
		c.Device.Set("render-node", domain.RenderNode)
	}
	for _, flag := range domain.Flags {
		name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		c.Device.Set(name, cmp.Or(value, "on"))
	}
}

func (c *doctorCmd) check(ctx context.Context, self string) {
	s, err := c.Device.Resolve()
	if err != nil {
		c.print(doctor.Result{Check: "settings", Status: doctor.Fail, Detail: err.Error(), Cure: "correct the file; 'nereid serve --help' lists the keys"})
		return
	}
	c.print(doctor.Result{Check: "settings", Status: doctor.OK, Detail: cmp.Or(strings.Join(s.Files(), ", "), "no configuration file")})
	for result := range doctor.Run(ctx, doctor.Config{
		VM: c.Device.VM, QEMU: settings.ExpandHome(c.QEMU), QMP: s.QMP, Nereid: append([]string{self, "--trial", "--vm=" + c.Device.VM}, s.Args()...),
		Sandbox: sandbox.Mode(s.Sandbox), D3D11: s.D3D11 != server.Off, Venus: s.Venus,
		Scenes: c.Scenes, State: c.DomainState, HugePages: c.DomainHugePages,
	}) {
		c.print(result)
	}
}

func (c *doctorCmd) print(r doctor.Result) {
	c.failed = c.failed || r.Status == doctor.Fail
	if c.JSON {
		_ = json.NewEncoder(os.Stdout).Encode(r) // The exit status still tells the outcome.
	} else {
		fmt.Print(r)
	}
}

func (c *doctorCmd) runAs(ctx context.Context, self string, u *user.User) error {
	dir, _ := os.Getwd() // Without one, no relative path has a meaning anyway.
	if strings.Contains(c.QEMU, "/") {
		c.QEMU = settings.StartAt(dir, c.QEMU)
	}
	cmd, err := doctor.CommandAs(ctx, u, append([]string{
		self, "doctor", "--as-owner", "--qemu=" + c.QEMU, fmt.Sprint("--json=", c.JSON), fmt.Sprint("--scenes=", c.Scenes),
		fmt.Sprint("--domain-state=", c.DomainState), fmt.Sprint("--domain-huge-pages=", c.DomainHugePages),
	}, c.Device.Forward(dir)...))
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	err = cmd.Run()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		return exit.Failure
	}
	if err != nil {
		return fmt.Errorf("the VM's user, %s, cannot run nereid (%w); install it with 'make install' or the package", u.Username, err)
	}
	return nil
}
