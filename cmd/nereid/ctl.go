package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/alecthomas/kong"

	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/daemon/server"
	"github.com/nereid-gpu/nereid/internal/operator/console"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/qmp"
)

func init() { register("ctl", "Query and control a running device.", &ctlCmd{}) }

// targetFlags choose a running device. With neither, it is the only one there is.
type targetFlags struct {
	VM  string `name:"vm" xor:"target" placeholder:"NAME" help:"The VM's name. Without it, ctl takes the only VM that is running, and top shows all."`
	QMP string `name:"qmp" xor:"target" placeholder:"PATH" help:"The device's QMP socket."`
}

func (t targetFlags) socket() (string, error) {
	if t.QMP != "" {
		return settings.ExpandHome(t.QMP), nil
	}
	running, err := machine.Find(t.VM)
	if err == nil {
		return running.Socket, nil
	}
	// The VM's configuration may have moved its socket.
	if s, configErr := (&settings.Device{VM: t.VM}).Resolve(); configErr == nil && s.QMP != "" && s.QMP != server.Off {
		return s.QMP, nil
	}
	return "", err
}

// ctlCmd's subcommands have the names of the QMP commands that they send.
type ctlCmd struct {
	Target targetFlags `embed:""`
	JSON   bool        `name:"json" help:"Print JSON rather than a table."`

	List               struct{} `cmd:"" help:"List the running VMs."`
	QueryDevice        struct{} `cmd:"" aliases:"device" help:"Show the device, its plugins and its limits."`
	QueryContexts      struct{} `cmd:"" aliases:"contexts" help:"List the guest's contexts. The table also has the last ones that failed."`
	QueryEndedContexts struct{} `cmd:"" aliases:"ended" help:"List the last failed contexts that the guest has destroyed."`
	QueryResources     struct{} `cmd:"" aliases:"resources" help:"List the guest's resources."`
	QueryFences        struct{} `cmd:"" aliases:"fences" help:"List the pending fences."`
	QueryCapsets       struct{} `cmd:"" aliases:"capsets" help:"List the capability sets."`
	QueryStats         struct{} `cmd:"" aliases:"stats" help:"Show the counters."`
	QueryVersion       struct{} `cmd:"" aliases:"version" help:"Show the device's version."`
	QueryCommands      struct{} `cmd:"" aliases:"commands" help:"List the QMP commands."`
	ContextKill        struct {
		ID uint32 `arg:"" help:"The context's id."`
	} `cmd:"" aliases:"kill" help:"End a context's renderer."`
	SetLimits struct {
		Limits qapi.Limits `embed:""`
	} `cmd:"" aliases:"limits" help:"Change the limits that are given, and show them all."`
	Set3D struct {
		State string `arg:"" enum:"on,off" help:"on or off."`
	} `cmd:"" name:"set-3d" aliases:"3d" help:"Turn 3D off, which ends the programs that render and keeps the screen, or on again."`
	SetLossySave struct {
		State string `arg:"" enum:"on,off" help:"on or off."`
	} `cmd:"" aliases:"lossy-save" help:"Let the VM be saved even beside programs that cannot be, or no longer."`
	SetLogLevel struct {
		Level string `arg:"" enum:"debug,info,warn,error" help:"One of ${enum}."`
	} `cmd:"" aliases:"log-level" help:"Change how much the device logs."`
	Screendump struct {
		File string `arg:"" help:"The PNG file. It may replace only another PNG file."`
		Head uint32 `placeholder:"N" help:"The output, from 0."`
	} `cmd:"" help:"Save what an output shows."`
	TraceStart struct {
		File string `arg:"" help:"A new trace file, in a folder that the device's user can write to."`
		Name string `help:"Wait for a context of this name."`
	} `cmd:"" help:"Record the next Direct3D context that the guest uses."`
	TraceStop struct{} `cmd:"" help:"End the recording."`
	Events    struct{} `cmd:"" help:"Print events as they happen, one JSON object a line."`
	Quit      struct{} `cmd:"" help:"End the device. QEMU cannot reconnect to another."`

	command string
}

// AfterApply is called by kong once the command line has been parsed.
func (c *ctlCmd) AfterApply(parsed *kong.Context) error {
	c.command = parsed.Selected().Name
	return nil
}

func (c *ctlCmd) Run(ctx context.Context) error {
	if c.command == "list" {
		return show(c, console.Machines)(machine.List(), nil)
	}
	socket, err := c.Target.socket()
	if err != nil {
		return err
	}
	client, err := console.Dial(ctx, socket, c.command == "events")
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()

	var none qapi.None
	switch c.command {
	case "query-contexts":
		if c.JSON {
			return show(c, console.ContextTable)(console.Contexts(ctx, client))
		}
		return show(c, console.ContextTable)(console.AllContexts(ctx, client))
	case "query-ended-contexts":
		return show(c, console.ContextTable)(console.EndedContexts(ctx, client))
	case "query-resources":
		return show(c, console.ResourceTable)(console.Resources(ctx, client))
	case "query-fences":
		return show(c, console.FenceTable)(console.Fences(ctx, client))
	case "query-capsets":
		return send(ctx, c, client, none, console.CapsetTable)
	case "query-commands":
		return send(ctx, c, client, none, console.CommandTable)
	case "query-device":
		return send(ctx, c, client, none, console.Members[qapi.Device])
	case "query-stats":
		return send(ctx, c, client, none, console.Members[qapi.Stats])
	case "query-version":
		return send(ctx, c, client, none, func(v qapi.Version) console.Table { return console.Table{{v.Package}} })
	case "context-kill":
		return send(ctx, c, client, qapi.ContextKill{ID: &c.ContextKill.ID}, console.Members[qapi.None])
	case "set-limits":
		return send(ctx, c, client, c.SetLimits.Limits, console.Members[qapi.Limits])
	case "set-3d":
		return send(ctx, c, client, qapi.Switch{Enable: new(c.Set3D.State == "on")}, console.Members[qapi.None])
	case "set-lossy-save":
		return send(ctx, c, client, qapi.Switch{Enable: new(c.SetLossySave.State == "on")}, console.Members[qapi.None])
	case "set-log-level":
		return send(ctx, c, client, qapi.SetLogLevel{Level: c.SetLogLevel.Level}, console.Members[qapi.None])
	case "screendump":
		return show(c, console.Members[qapi.None])(none, console.Screendump(ctx, client, socket, settings.ExpandHome(c.Screendump.File), c.Screendump.Head))
	case "trace-start":
		return show(c, console.Members[qapi.None])(none, console.TraceStart(ctx, client, socket, settings.ExpandHome(c.TraceStart.File), c.TraceStart.Name))
	case "trace-stop":
		return send(ctx, c, client, none, console.TraceTable)
	case "events":
		for event, err := range client.Events(ctx) {
			if err == nil {
				err = json.NewEncoder(os.Stdout).Encode(event)
			}
			if err != nil {
				return err
			}
		}
		return nil
	default:
		return send(ctx, c, client, none, console.Members[qapi.None])
	}
}

func send[Args, Result any](ctx context.Context, c *ctlCmd, client *qmp.Client, args Args, table func(Result) console.Table) error {
	return show(c, table)(console.Call[Result](ctx, client, c.command, args))
}

// show returns a function that prints the outcome of a call.
func show[Result any](c *ctlCmd, table func(Result) console.Table) func(Result, error) error {
	return func(result Result, err error) error {
		if err != nil {
			return err
		}
		if !c.JSON {
			_, err = fmt.Print(table(result))
			return err
		}
		out := json.NewEncoder(os.Stdout)
		out.SetIndent("", "  ")
		return out.Encode(result)
	}
}
