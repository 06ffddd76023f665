package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/nereid-gpu/nereid/internal/daemon/server"
	"github.com/nereid-gpu/nereid/internal/operator/exit"
	"github.com/nereid-gpu/nereid/internal/operator/libvirt"
	"github.com/nereid-gpu/nereid/internal/operator/qemu"
	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
)

func init() {
	register("libvirt", "Make one libvirt domain use Nereid, or restore it.", &libvirtCmd{})
}

type libvirtCmd struct {
	Enable  libvirtEnableCmd  `cmd:"" help:"Set the domain's emulator, shared memory and video device, after showing the change."`
	Disable libvirtDisableCmd `cmd:"" help:"Restore what enable changed, after showing the change."`
	Select  libvirtSelectCmd  `cmd:"" hidden:"" passthrough:""`
}

// Run does nothing: kong calls it after the subcommand's.
func (*libvirtCmd) Run(context.Context) error { return nil }

type domainFlags struct {
	Domain  string `arg:"" help:"The domain's name or UUID."`
	Connect string `short:"c" env:"LIBVIRT_DEFAULT_URI" default:"qemu:///system" placeholder:"URI" help:"Which libvirt: ${default} or qemu:///session."`
	Yes     bool   `short:"y" xor:"ask" help:"Make the change without asking."`
	DryRun  bool   `short:"n" xor:"ask" help:"Only show the change."`
}

// apply shows the change and, if the user agrees, makes it.
func (f *domainFlags) apply(ctx context.Context, change *libvirt.Change) error {
	text, err := change.Describe()
	if err != nil {
		return err
	}
	for line := range strings.SplitSeq(cmp.Or(text, "Nothing to change."), "\n") {
		fmt.Println(safetext.Escape(line))
	}
	for _, note := range change.Notes {
		fmt.Println("Note:", safetext.Escape(note))
	}
	if f.DryRun || text == "" {
		return nil
	}
	if !f.Yes && !agreed(ctx) {
		return errors.New("nothing was changed; answer y, or give --yes")
	}
	if err := change.Apply(ctx); err != nil {
		return err
	}
	fmt.Println("Done. It takes effect when the domain next starts from shut off, so shut down a guest that is running or saved.")
	return nil
}

func agreed(ctx context.Context) bool {
	fmt.Print("Make this change? [y/N] ")
	answer := make(chan string, 1)
	go func() { // ends with the process, if no line comes
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case line := <-answer:
		return line == "y" || line == "yes"
	case <-ctx.Done():
		return false
	}
}

type libvirtEnableCmd struct {
	Flags      domainFlags `embed:""`
	Emulator   string      `default:"nereid-qemu" placeholder:"PROGRAM" help:"The QEMU that has Nereid's patches (${default})."`
	RenderNode string      `type:"path" placeholder:"PATH" help:"DRM render node of the host GPU. By default, libvirt picks any."`
}

func (c *libvirtEnableCmd) Run(ctx context.Context) error {
	conn, err := libvirt.Connect(c.Flags.Connect)
	if err != nil {
		return exit.UsageError(err)
	}
	emulator, err := qemu.FindInstalled(c.Emulator)
	if err != nil {
		return fmt.Errorf("%w; %s", err, qemu.PatchCure)
	}
	abilities, err := qemu.Probe(ctx, qemuargs.Command{emulator})
	if err != nil {
		return err
	}
	if _, err := abilities.Choose(qemu.Patched); err != nil {
		return fmt.Errorf("%s lacks Nereid's patches; %s", emulator, qemu.PatchCure)
	}
	selector, err := qemu.FindInstalled(libvirt.SelectorProgram)
	if err != nil {
		return fmt.Errorf("%w; libvirt needs Nereid installed, from its package or by 'make install'", err)
	}
	if c.RenderNode != "" {
		if err := server.CheckRenderNode(c.RenderNode); err != nil {
			return err
		}
	}
	nodes, _ := filepath.Glob("/dev/dri/renderD*") // The pattern is well formed.
	change, err := conn.PlanEnable(ctx, c.Flags.Domain, libvirt.Host{
		Emulator: emulator, Selector: selector, RenderNode: c.RenderNode, HasRenderNode: len(nodes) > 0, Properties: abilities.GPUProperties,
	})
	if err != nil {
		return err
	}
	return c.Flags.apply(ctx, change)
}

type libvirtDisableCmd struct {
	Flags domainFlags `embed:""`
}

func (c *libvirtDisableCmd) Run(ctx context.Context) error {
	conn, err := libvirt.Connect(c.Flags.Connect)
	if err != nil {
		return exit.UsageError(err)
	}
	change, err := conn.PlanDisable(ctx, c.Flags.Domain)
	if errors.Is(err, libvirt.ErrNotEnabled) {
		fmt.Println("Nothing to change:", libvirt.ErrNotEnabled)
		return nil
	}
	if err != nil {
		return err
	}
	return c.Flags.apply(ctx, change)
}

// libvirtSelectCmd is what libvirt.SelectorProgram runs.
type libvirtSelectCmd struct {
	Args []string `arg:"" optional:""`
}

func (c *libvirtSelectCmd) Run(context.Context) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	other, args := libvirt.Backend(libvirt.DescriptorDirs(libvirt.InSession()), "/proc/self/fd", c.Args)
	program = cmp.Or(other, program)
	return fmt.Errorf("starting %s: %w", program, syscall.Exec(program, slices.Concat([]string{program}, args), os.Environ()))
}
