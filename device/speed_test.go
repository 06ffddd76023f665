package device_test

import (
	"testing"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// A reusable command allocates nothing, and keeps only its reply's type.
type reusable struct {
	command
	result gpu.Header
}

func (c *reusable) Complete(reply []byte) { gpu.Decode(reply, &c.result) }

func (g *guest) repeater(requests ...[]byte) func() {
	c := &reusable{command: command{room: page}}
	return func() {
		for _, c.request = range requests {
			c.result.Type = gpu.ErrUnspec
			if g.Control(c); c.result.Type.Failed() {
				g.t.Fatalf("reply: %v", c.result.Type)
			}
		}
	}
}

func TestSmallCommandsDoNotAllocate(t *testing.T) {
	g, _ := withMock(t, device.Limits{})
	furnish(g)
	g.SetDisplay(nil)
	for name, r := range map[string][]byte{
		"capset info": request(gpu.CmdGetCapsetInfo, 0, gpu.GetCapsetInfo{}),
		"transfer":    transfer2D(res2D, whole, 0),
		"flush":       flush(res2D, whole),
		"scan-out":    setScanout(0, res2D, whole),
		"fence":       fenced(submit(neptuneCtx), 0, 1),
		"copy":        copyRegion(virglCtx, res2D, 0, 0, res3D, whole),
	} {
		if n := testing.AllocsPerRun(200, g.repeater(r)); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkSmallCommand(b *testing.B) {
	run := newGuest(b, device.Config{}).repeater(request(gpu.CmdGetCapsetInfo, 0, gpu.GetCapsetInfo{}))
	for b.Loop() {
		run()
	}
}

func BenchmarkFrame1080p(b *testing.B) {
	const w, h = 1920, 1080
	for name, format := range map[string]uint32{"BGRA": gpu.FormatB8G8R8A8, "RGBA": gpu.FormatR8G8B8A8} {
		b.Run(name, func(b *testing.B) {
			g, all := newGuest(b, device.Config{}), rect(0, 0, w, h)
			g.SetDisplay(nil)
			g.do(create2D(1, format, w, h), attachBacking(1, g.alloc(4*w*h).entries...), setScanout(0, 1, all))
			run := g.repeater(transfer2D(1, all, 0), flush(1, all))
			b.SetBytes(4 * w * h)
			for b.Loop() {
				run()
			}
		})
	}
}
