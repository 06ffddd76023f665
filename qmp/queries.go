package qmp

import (
	"context"
	"encoding/json"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/text/bytesize"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
	"github.com/nereid-gpu/nereid/internal/version"
	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// pageBytes leaves room for an id under 64 KiB, above which go-qemu drops a line.
	pageBytes = 60 << 10
	// pageResources is about as many as fit in a page.
	pageResources = 448
	// maxAttached keeps one resource within a page.
	maxAttached = 4096
)

// convert never returns nil, which JSON would show as null.
func convert[T, U any](list []T, f func(T) U) []U {
	out := make([]U, len(list))
	for i, item := range list {
		out[i] = f(item)
	}
	return out
}

// page encodes the start of a list: as much as fits, and no more than limit if that is set.
func page[T, U any](list []T, limit uint32, f func(T) U) ([]json.RawMessage, error) {
	out, size := []json.RawMessage{}, 0
	for _, item := range list {
		encoded, err := marshalASCII(f(item))
		if err != nil {
			return nil, err
		}
		if size += len(encoded) + 1; len(out) > 0 && (size > pageBytes || len(out) == int(limit)) {
			break
		}
		out = append(out, encoded)
	}
	return out, nil
}

func ownVersion() qapi.Version {
	return qapi.Version{
		QEMU:    qapi.Release{Major: version.Major, Minor: version.Minor, Micro: version.Micro},
		Package: "nereid " + version.String(),
	}
}

func (c *session) queryDevice(qapi.None) qapi.Device {
	info := c.dev.Info()
	level := ""
	if c.cfg.Level != nil {
		level = strings.ToLower(c.cfg.Level.Level().String())
	}
	return qapi.Device{
		LogLevel:     level,
		VM:           c.cfg.VM,
		PID:          os.Getpid(),
		Paused:       info.Paused,
		Off3D:        info.Off3D,
		LossySave:    info.LossySave,
		SaveBlockers: info.SaveBlockers,
		SaveError:    info.SaveError,
		Renderers:    info.Renderers,
		HostMemory:   bytesize.Size(info.HostMemory),
		Mapped:       bytesize.Size(info.Mapped),
		Memory:       bytesize.Size(info.Memory),
		RefreshRate:  info.RefreshRate,
		Contexts:     info.Contexts,
		Resources:    info.Resources,
		Outputs: convert(info.Outputs, func(o device.OutputInfo) qapi.Output {
			return qapi.Output{Resource: o.Resource, Width: o.Width, Height: o.Height}
		}),
		Plugins: convert(c.cfg.Plugins, func(p renderer.Plugin) qapi.Plugin {
			return qapi.Plugin{
				Name:        safetext.Escape(p.Hello.Name),
				Description: safetext.Escape(p.Hello.Description),
				Software:    p.Hello.Flags&renderer.Software != 0,
			}
		}),
		Limits: qapi.LimitsOf(c.dev.Limits()),
	}
}

func (c *session) queryCapsets(qapi.None) []qapi.Capset {
	return convert(c.dev.Capsets(), func(s device.CapsetInfo) qapi.Capset {
		out := qapi.Capset{
			ID: uint32(s.ID), Name: s.ID.String(), MaxVersion: s.MaxVersion,
			Size: len(s.Data), Plugin: safetext.Escape(s.Plugin), Reads: s.Reads,
		}
		if caps, err := capset.ParseNeptune(s.Data); s.ID == capset.Neptune && err == nil {
			out.WireVersion = caps.WireVersion
		}
		return out
	})
}

func (c *session) queryContexts(_ context.Context, p qapi.Page) ([]json.RawMessage, error) {
	list := slices.DeleteFunc(c.dev.Contexts(), func(x device.ContextInfo) bool { return x.ID <= p.After })
	return page(list, p.Limit, describeContext)
}

func (c *session) queryEndedContexts(_ context.Context, p qapi.OffsetPage) ([]json.RawMessage, error) {
	list := c.dev.EndedContexts()
	return page(list[min(int(p.Offset), len(list)):], p.Limit, describeContext)
}

func describeContext(x device.ContextInfo) qapi.Context {
	var ended int64
	if !x.Ended.IsZero() {
		ended = x.Ended.UnixMicro()
	}
	return qapi.Context{
		ID:            x.ID,
		Name:          safetext.Escape(x.Name),
		Capset:        uint32(x.Capset),
		State:         string(x.State),
		Cause:         safetext.Escape(x.Cause),
		Signal:        x.Signal,
		LastCall:      safetext.Escape(x.LastCall),
		Ended:         ended,
		Gone:          x.Gone,
		PID:           x.PID,
		Created:       x.Created.UnixMicro(),
		Memory:        bytesize.Size(min(x.Memory, math.MaxInt64)),
		Resources:     x.Resources,
		Objects:       x.Objects,
		Rings:         x.Rings,
		PendingFences: x.PendingFences,
		Calls:         x.Calls,
		Frames:        x.Frames,
		GPUTime:       x.GPUTime.Microseconds(),
		FenceLatency:  latency(x.FenceLatency),
		Tracing:       x.Tracing,
	}
}

func (c *session) queryResources(_ context.Context, p qapi.Page) ([]json.RawMessage, error) {
	return page(c.dev.ResourcesAfter(p.After, pageResources), p.Limit, func(r device.ResourceInfo) qapi.Resource {
		return qapi.Resource{
			ID:       r.ID,
			Kind:     r.Kind,
			Size:     bytesize.Size(r.Size),
			Width:    r.Width,
			Height:   r.Height,
			Format:   r.Format,
			Creator:  r.Creator,
			Contexts: append([]uint32{}, r.Contexts[:min(len(r.Contexts), maxAttached)]...),
			Backing:  bytesize.Size(r.Backing),
			Mapped:   r.Mapped,
			Offset:   r.Offset,
		}
	})
}

func (c *session) queryFences(_ context.Context, p qapi.OffsetPage) ([]json.RawMessage, error) {
	list := c.dev.Fences()
	return page(list[min(int(p.Offset), len(list)):], p.Limit, func(f device.FenceInfo) qapi.Fence {
		return qapi.Fence{ID: f.ID, Context: f.Context, Timeline: f.Timeline, Age: f.Age.Microseconds()}
	})
}

func (c *session) queryStats(qapi.None) qapi.Stats {
	s := c.dev.Stats()
	return qapi.Stats{
		Commands:        s.Commands,
		Errors:          s.Errors,
		Fences:          s.Fences,
		PendingFences:   s.PendingFences,
		FenceLatency:    latency(s.FenceLatency),
		Frames:          s.Frames,
		FramesSent:      s.FramesSent,
		BytesSent:       s.BytesSent,
		ContextsCreated: s.ContextsCreated,
		ContextsCrashed: s.ContextsCrashed,
		ContextsHung:    s.ContextsHung,
		LimitsReached:   s.LimitsReached,
		LogLinesLost:    c.cfg.LostLines(),
		Resets:          s.Resets,
	}
}

func latency(l device.Latency) qapi.Latency {
	return qapi.Latency{
		Count: l.Count, Sum: l.Sum.Microseconds(),
		Median: l.Median.Microseconds(), P99: l.P99.Microseconds(), Max: l.Max.Microseconds(),
	}
}
