package qmp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/qapi"
)

// target is the part of a device that commands use.
type target interface {
	Info() device.Info
	Capsets() []device.CapsetInfo
	Contexts() []device.ContextInfo
	EndedContexts() []device.ContextInfo
	ResourcesAfter(after uint32, n int) []device.ResourceInfo
	Fences() []device.FenceInfo
	Stats() device.Stats
	Limits() device.Limits
	SetLimits(device.Limits)
	Set3D(on bool)
	SetLossySave(on bool)
	KillContext(id uint32) error
	Screendump(output int) (*image.RGBA, error)
	StartTrace(*os.File, device.TraceFilter) error
	StopTrace() (uint32, error)
}

type handler func(context.Context, *session, json.RawMessage) (json.RawMessage, error)

func typed[A, R any](f func(*session, context.Context, A) (R, error)) handler {
	return func(ctx context.Context, c *session, arguments json.RawMessage) (json.RawMessage, error) {
		args, err := parseArguments[A](arguments)
		if err != nil {
			return nil, err
		}
		result, err := f(c, ctx, args)
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	}
}

// query adapts a command that cannot fail.
func query[A, R any](f func(*session, A) R) handler {
	return typed(func(c *session, _ context.Context, args A) (R, error) { return f(c, args), nil })
}

func commands() map[string]handler {
	return map[string]handler{
		negotiate:              typed((*session).capabilities),
		"query-version":        query(func(*session, qapi.None) qapi.Version { return ownVersion() }),
		"query-commands":       query((*session).queryCommands),
		"query-device":         query((*session).queryDevice),
		"query-capsets":        query((*session).queryCapsets),
		"query-contexts":       typed((*session).queryContexts),
		"query-ended-contexts": typed((*session).queryEndedContexts),
		"query-resources":      typed((*session).queryResources),
		"query-fences":         typed((*session).queryFences),
		"query-stats":          query((*session).queryStats),
		"context-kill":         typed((*session).contextKill),
		"set-limits":           typed((*session).setLimits),
		"set-lossy-save":       typed((*session).setLossySave),
		"set-3d":               typed((*session).set3D),
		"set-events":           typed((*session).setEvents),
		"set-log-level":        typed((*session).setLogLevel),
		"screendump":           typed((*session).screendump),
		"trace-start":          typed((*session).traceStart),
		"trace-stop":           typed((*session).traceStop),
		"quit":                 typed((*session).quit),
	}
}

type capabilities struct {
	Enable []string `json:"enable"`
}

func (c *session) capabilities(_ context.Context, args capabilities) (qapi.None, error) {
	if len(args.Enable) > 0 {
		return qapi.None{}, fmt.Errorf("the capability '%.60s' is not available", args.Enable[0])
	}
	c.negotiated = true
	c.subscribed.Store(true)
	return qapi.None{}, nil
}

func (c *session) queryCommands(qapi.None) []qapi.Command {
	return convert(slices.Sorted(maps.Keys(commands())), func(name string) qapi.Command { return qapi.Command{Name: name} })
}

func (c *session) setEvents(_ context.Context, args qapi.Switch) (qapi.None, error) {
	if args.Enable == nil {
		return qapi.None{}, missing("enable")
	}
	c.subscribed.Store(*args.Enable)
	return qapi.None{}, nil
}

func (c *session) contextKill(_ context.Context, args qapi.ContextKill) (qapi.None, error) {
	if args.ID == nil {
		return qapi.None{}, missing("id")
	}
	err := c.dev.KillContext(*args.ID)
	if errors.Is(err, device.ErrNoContext) {
		err = &Error{classDeviceNotFound, fmt.Sprintf("there is no context %d; query-contexts lists them", *args.ID)}
	}
	return qapi.None{}, err
}

func (c *session) setLimits(_ context.Context, args qapi.Limits) (qapi.Limits, error) {
	c.changing.Lock()
	defer c.changing.Unlock()
	limits, err := args.Apply(c.dev.Limits())
	if err != nil {
		return qapi.Limits{}, err
	}
	c.dev.SetLimits(limits)
	return qapi.LimitsOf(c.dev.Limits()), nil
}

func (c *session) set3D(_ context.Context, args qapi.Switch) (qapi.None, error) {
	return flip(args, c.dev.Set3D)
}

func (c *session) setLossySave(_ context.Context, args qapi.Switch) (qapi.None, error) {
	return flip(args, c.dev.SetLossySave)
}

func flip(args qapi.Switch, set func(on bool)) (qapi.None, error) {
	if args.Enable == nil {
		return qapi.None{}, missing("enable")
	}
	set(*args.Enable)
	return qapi.None{}, nil
}

func (c *session) setLogLevel(_ context.Context, args qapi.SetLogLevel) (qapi.None, error) {
	level, known := logLevels[args.Level]
	switch {
	case args.Level == "":
		return qapi.None{}, missing("level")
	case !known:
		return qapi.None{}, genericf("Parameter 'level' does not accept value '%.60s'; the levels are debug, info, warn and error", args.Level)
	case c.cfg.Level == nil:
		return qapi.None{}, errors.New("this device's log level cannot be changed")
	}
	c.cfg.Level.Set(level)
	return qapi.None{}, nil
}

var logLevels = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}

// checkFilename returns why no file of that name can be asked for, or nil.
func (c *session) checkFilename(name string) error {
	switch {
	case name == "":
		return missing("filename")
	case c.cfg.Files == nil:
		return errors.New("this device writes no files")
	}
	return nil
}

func (c *session) screendump(ctx context.Context, args qapi.Screendump) (qapi.None, error) {
	if err := c.checkFilename(args.Filename); err != nil {
		return qapi.None{}, err
	}
	if args.Format != "" && args.Format != "png" {
		return qapi.None{}, genericf("Parameter 'format' does not accept value '%.60s'; the only format is 'png'", args.Format)
	}
	select {
	case c.pictures <- struct{}{}:
		defer func() { <-c.pictures }()
	case <-ctx.Done():
		return qapi.None{}, context.Cause(ctx)
	}
	// The picture comes first, so that failing to get one leaves the file alone.
	picture, err := c.dev.Screendump(int(args.Head))
	if err != nil {
		return qapi.None{}, err
	}
	encoder := png.Encoder{CompressionLevel: png.BestSpeed}
	return qapi.None{}, c.cfg.Files.WritePNG(ctx, args.Filename, func(w io.Writer) error { return encoder.Encode(w, picture) })
}

func (c *session) traceStart(ctx context.Context, args qapi.TraceStart) (qapi.None, error) {
	if err := c.checkFilename(args.Filename); err != nil {
		return qapi.None{}, err
	}
	c.changing.Lock()
	defer c.changing.Unlock()
	// Checked here, before a second trace-start could leave an empty file.
	if c.traceFile != "" {
		return qapi.None{}, fmt.Errorf("a trace is already being recorded to %s; end it with trace-stop", c.traceFile)
	}
	f, err := c.cfg.Files.Create(ctx, args.Filename)
	if err != nil {
		return qapi.None{}, err
	}
	if err := c.dev.StartTrace(f, device.TraceFilter{Capset: capset.Neptune, Name: args.Name}); err != nil {
		return qapi.None{}, err
	}
	c.traceFile = args.Filename
	return qapi.None{}, nil
}

func (c *session) traceStop(context.Context, qapi.None) (qapi.Trace, error) {
	c.changing.Lock()
	defer c.changing.Unlock()
	filename := c.traceFile
	if filename == "" {
		return qapi.Trace{}, errors.New("no trace is being recorded; begin one with trace-start")
	}
	c.traceFile = ""
	id, err := c.dev.StopTrace()
	return qapi.Trace{Filename: filename, Context: id}, err
}

func (c *session) quit(context.Context, qapi.None) (qapi.None, error) {
	if c.cfg.Quit == nil {
		return qapi.None{}, errors.New("this device cannot be ended through QMP")
	}
	c.quitting = true
	return qapi.None{}, nil
}
