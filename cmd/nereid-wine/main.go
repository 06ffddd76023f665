// Command nereid-wine runs a Windows program under Wine in a Linux guest, with Direct3D 10 and 11
// rendered by the host. See docs/wine.md.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu/drm"
	"github.com/nereid-gpu/nereid/internal/guest/wine"
	"github.com/nereid-gpu/nereid/internal/version"
)

const description = `Runs a 64-bit Windows program under Wine, with Direct3D 10 and 11 rendered by the host through Nereid.

WINEPREFIX names the prefix (default ~/.wine), which is made if there is none. WINE names the wine command.
Outside a VM, NEREID_SOCKET names the --socket-path of a running nereid.`

type options struct {
	Install   bool             `xor:"action" help:"Make every program in the prefix use Nereid, also when Lutris, Bottles or plain wine starts it."`
	Uninstall bool             `xor:"action" help:"Take Nereid's DLLs out of the prefix, and give back the files and settings that they replaced."`
	Version   kong.VersionFlag `help:"Print the version."`
	Program   []string         `arg:"" optional:"" passthrough:"partial" help:"The program and its arguments."`
}

func (o *options) Validate() error {
	if len(o.Program) > 0 && o.Program[0] == "--" {
		o.Program = o.Program[1:]
	}
	if (o.Install || o.Uninstall) == (len(o.Program) > 0) {
		return errors.New("give either a program, as in \"nereid-wine game.exe\", or --install, or --uninstall")
	}
	return nil
}

func main() {
	var o options
	kong.Parse(&o, kong.Name("nereid-wine"), kong.Description(description), kong.Vars{"version": "nereid-wine " + version.String()})
	if err := o.run(); err != nil {
		fmt.Fprintln(os.Stderr, "nereid-wine:", err)
		os.Exit(1)
	}
}

func (o *options) run() error {
	prefix, err := wine.UserPrefix()
	if err != nil {
		return err
	}
	if o.Uninstall {
		return uninstall(prefix)
	}
	dlls, err := findDLLs()
	if err != nil {
		return err
	}
	if !o.Install {
		return become(prefix, dlls, o.Program)
	}
	if err := prefix.Install(dlls); err != nil {
		return err
	}
	fmt.Printf("Every 64-bit program in %s now uses Nereid. Turn DXVK off for it in your launcher, or the launcher will put DXVK back.\n", prefix.Dir)
	return nil
}

func uninstall(prefix wine.Prefix) error {
	switch err := prefix.Uninstall(); {
	case errors.Is(err, wine.ErrNotInstalled):
		fmt.Printf("Nereid's DLLs are not in %s.\n", prefix.Dir)
	case err != nil:
		return err
	default:
		fmt.Printf("%s has its earlier DLLs and settings again.\n", prefix.Dir)
	}
	return nil
}

// become replaces this process with Wine, so that output, signals and the exit status are the program's own.
func become(prefix wine.Prefix, dlls string, program []string) error {
	warnings, err := prefix.CheckProgram(program[0])
	if err != nil {
		return err
	}
	if err := checkDevice(); err != nil {
		return err
	}
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, "nereid-wine: warning:", warning)
	}
	if err := prefix.Prepare(dlls); err != nil {
		return err
	}
	cmd := prefix.Command(program...)
	return fmt.Errorf("start %s: %w", cmd.Path, syscall.Exec(cmd.Path, cmd.Args, cmd.Environ()))
}

// checkDevice fails before Wine starts, since a program that finds no Direct3D may carry on without it.
func checkDevice() error {
	socket := os.Getenv("NEREID_SOCKET")
	if socket == "" {
		card, err := drm.Open(uint32(capset.Neptune))
		if err != nil {
			return err
		}
		return card.Close()
	}
	// To connect would use up a device that serves only one client.
	if _, err := os.Stat(socket); err != nil {
		return fmt.Errorf("NEREID_SOCKET: %w; start nereid with this --socket-path and --keep-listening", err)
	}
	// The program may change its folder before it connects.
	socket, err := filepath.Abs(socket)
	return errors.Join(err, os.Setenv("NEREID_SOCKET", socket))
}

// findDLLs looks where "make wine" and "make install" put them.
func findDLLs() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	built, installed := filepath.Join(self, "../wine"), filepath.Join(self, "../../lib/nereid/wine")
	for _, dir := range []string{built, installed} {
		if _, err := os.Stat(filepath.Join(dir, "nereid.dll")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf(`found nereid.dll in neither %s nor %s; run "make wine", or install the guest package again`, built, installed)
}
