// Nereid is a virtio-gpu device for QEMU, served over vhost-user, that gives
// guests Direct3D 11. This package holds its flags and wiring only.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	completion "github.com/jotaen/kong-completion"
	"github.com/posener/complete"

	"github.com/nereid-gpu/nereid/internal/daemon/launcher"
	"github.com/nereid-gpu/nereid/internal/operator/exit"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
	"github.com/nereid-gpu/nereid/internal/text/config"
	"github.com/nereid-gpu/nereid/internal/version"
)

const description = `A virtio-gpu device for QEMU that gives guests Direct3D 11.

	nereid run -- nereid-qemu ...   start a VM with the device
	nereid run -- quickemu ...      start a front end whose VM gets the device
	nereid --socket-path=PATH       serve the device alone
	nereid doctor                   check this host`

type cli struct {
	Version kong.VersionFlag `help:"Print the version and exit."`

	Serve      serveCmd              `cmd:"" default:"withargs" help:"Serve a device to QEMU. This is the default command."`
	Completion completion.Completion `cmd:"" help:"Print the shell code for tab completion."`
}

// A subcommand is a kong command struct. Its context ends on SIGINT or SIGTERM.
type subcommand interface {
	Run(ctx context.Context) error
}

var subcommands []kong.Option

// register adds a subcommand; each one's file calls it from init.
func register(name, help string, cmd subcommand, tags ...string) {
	subcommands = append(subcommands, kong.DynamicCommand(name, help, "", cmd, tags...))
}

func main() {
	launcher.Main()
	args, err := commandLine()
	if err != nil {
		os.Exit(exit.Report(err))
	}
	os.Exit(execute(args))
}

func execute(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	// A second signal gets the default action, in case cleaning up is stuck.
	context.AfterFunc(ctx, stop)

	parser := kong.Must(&cli{}, append([]kong.Option{
		kong.Name("nereid"),
		kong.Description(description),
		kong.Help(help),
		settings.Switches,
		kong.Vars{"version": "nereid " + version.String()},
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
	}, subcommands...)...)
	if done, err := completeWord(parser); done || err != nil {
		return exit.Report(err)
	}

	parsed, err := parse(parser, args)
	if err != nil {
		return exit.Report(exit.UsageError(err))
	}
	return exit.Report(parsed.Run())
}

// parse adds what kong leaves out once there is a default command, or a command with both a Run
// method and subcommands.
func parse(parser *kong.Kong, args []string) (*kong.Context, error) {
	if wantsCapabilities(args) {
		args = []string{"--print-capabilities"}
	}
	if len(args) > 0 && args[0] == "help" {
		args = append(slices.Clone(args[1:]), "--help")
	}
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") &&
		!slices.ContainsFunc(parser.Model.Children, func(c *kong.Node) bool { return c.Name == args[0] }) {
		return nil, unknownCommand(args[0], parser.Model.Node)
	}
	parsed, err := parser.Parse(args)
	if failure, ok := errors.AsType[*kong.ParseError](err); ok && commandsOf(failure.Context.Selected()) != nil {
		if word, ok := strings.CutPrefix(err.Error(), "unexpected argument "); ok && !strings.Contains(word, " ") {
			err = unknownCommand(word, failure.Context.Selected())
		}
	}
	if err != nil {
		return nil, err
	}
	if choices := commandsOf(parsed.Selected()); choices != nil {
		return nil, fmt.Errorf("%s needs one of these commands: %s", parsed.Command(), strings.Join(choices, ", "))
	}
	return parsed, nil
}

func unknownCommand(word string, parent *kong.Node) error {
	names := commandsOf(parent)
	for _, child := range parent.Children {
		names = append(names, child.Aliases...)
	}
	return fmt.Errorf("unknown command %q; the nearest is %q", word, config.Nearest(word, names))
}

func commandsOf(node *kong.Node) (names []string) {
	if node == nil {
		return nil
	}
	for _, child := range node.Children {
		if !child.Hidden {
			names = append(names, child.Name)
		}
	}
	return names
}

// completeWord answers the shell, if it is the shell that asks. Unlike
// completion.Register, it offers the default command's flags at the top.
func completeWord(parser *kong.Kong) (done bool, err error) {
	tree, err := completion.Command(parser)
	if err != nil {
		return false, err
	}
	tree.Flags = tree.Sub["serve"].GlobalFlags
	return complete.New(parser.Model.Name, tree).Complete(), nil
}

// help adds the default command's flags to the top page, since that is where they are typed.
func help(options kong.HelpOptions, parsed *kong.Context) error {
	if err := kong.DefaultHelpPrinter(options, parsed); err != nil || parsed.Selected() != nil {
		return err
	}
	serve, err := kong.Trace(parsed.Kong, []string{"serve"})
	if err != nil {
		return err
	}
	fmt.Println()
	return kong.DefaultHelpPrinter(options, serve)
}
