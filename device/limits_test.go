package device_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

func TestLimits(t *testing.T) {
	blob := func(ctx, i uint32) []byte { return hostBlob(ctx, 10*ctx+i, 0, page) }
	context := func(_, i uint32) []byte { return createContext(10+i, neptune, "") }
	bigger := func(ctx, i uint32) []byte { return submit(ctx, make([]byte, 100*i)...) }
	// Each limit allows two of its commands.
	for name, c := range map[string]struct {
		limits  device.Limits
		command func(ctx, i uint32) []byte
	}{
		"memory":            {device.Limits{Memory: 2 * page}, blob},
		"context-memory":    {device.Limits{ContextMemory: 2 * page}, blob},
		"resources":         {device.Limits{Resources: 2}, blob},
		"context-resources": {device.Limits{ContextResources: 2}, blob},
		"contexts":          {device.Limits{Contexts: 4}, context},
		"command-size":      {device.Limits{CommandSize: 200}, bigger},
	} {
		t.Run(name, func(t *testing.T) {
			g, _ := withMock(t, c.limits)
			g.do(createContext(1, neptune, ""), createContext(2, neptune, ""))
			allowed := []*command{g.send(c.command(1, 0)), g.send(c.command(1, 1))}
			refused := g.send(c.command(1, 2))
			if !refused.answered() {
				t.Fatal("the refusal was not immediate")
			}
			refused.expect(t, gpu.ErrOutOfMemory)
			if e := g.event(device.EventLimitReached); e.Limit != name {
				t.Errorf("event: %+v", e)
			}
			g.wantLog("--" + name + " ")

			if strings.HasPrefix(name, "context-") {
				allowed = append(allowed, g.send(c.command(2, 0)))
			}
			g.SetLimits(device.Limits{HangTimeout: time.Hour})
			allowed = append(allowed, g.send(c.command(1, 2)))
			g.do(destroy(1), destroy(2))
			for _, c := range allowed {
				c.expect(t, gpu.OKNoData)
			}
		})
	}
}

func TestRendererGetsItsShareOfTheLimits(t *testing.T) {
	limits := device.Limits{
		Memory: 2*device.ProcessReserve + 100*page, ContextMemory: 60 * page, Objects: 100, ContextObjects: 70, Rings: 3, ContextRings: 2,
		CommandSize: 5000, HangTimeout: time.Hour,
	}
	g, m := withMock(t, limits)
	first := g.start(m, 1)
	if want := (renderer.Limits{Memory: 60 * page, CommandSize: 5000, Objects: 70, Rings: 2, Budget: limits.ContextMemory, HangTimeout: time.Hour, TraceSize: 16 << 30}); first.limits != want {
		t.Errorf("alone: %+v", first.limits)
	}
	g.do(hostBlob(1, 1, 0, 10*page))
	if got := receive[*renderer.SetLimits](first).Limits.Memory; got != 50*page {
		t.Errorf("beside a blob of 10 pages it may have %d", got/page)
	}
	first.status.GPUMemory.Store(45 * page)
	first.status.Objects.Store(60)
	first.send(&renderer.Mark{Context: 1, Resource: 1, Offset: 0, Bits: 2})
	first.send(&renderer.Mark{Context: 1, Resource: 1, Offset: 4, Bits: 2})
	if complaint := first.export(1, texture(t, pattern(0), 1, 1)); !strings.Contains(complaint, "context-memory") {
		t.Errorf("an export over the limit got %q", complaint)
	}
	g.event(device.EventLimitReached)

	second := g.start(m, 2)
	if want := (renderer.Limits{Memory: 45 * page, CommandSize: 5000, Objects: 40, Rings: 1, Budget: limits.ContextMemory, HangTimeout: time.Hour, TraceSize: 16 << 30}); second.limits != want {
		t.Errorf("beside another: %+v", second.limits)
	}
	second.send(&renderer.LimitReached{Context: 2, Limit: renderer.LimitObjects})
	if e := g.event(device.EventLimitReached); e.Context != 2 || e.Limit != "objects" || e.Value != 100 {
		t.Errorf("event: %+v", e)
	}

	limits.Objects = 1000
	g.SetLimits(limits)
	if got := receive[*renderer.SetLimits](second).Limits.Objects; got != 70 {
		t.Errorf("with the VM's limit raised it may have %d objects", got)
	}
}
