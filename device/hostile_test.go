package device_test

import (
	"os"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/renderer"
)

// badExport exports a good texture after spoil has been at it.
func badExport(spoil func(tester, *renderer.Memory)) func(*process) {
	return func(p *process) {
		memory := texture(p.t, pattern(1), 32, 32)
		good := memory.File
		spoil(p.t, &memory)
		defer unixfd.Close(good, memory.File)
		p.send(&renderer.Export{Context: p.context, BlobID: 1, Memory: memory})
	}
}

func flood(message func(p *process, i int) renderer.Message) func(*process) {
	return func(p *process) {
		for i := 0; p.far.Send(message(p, i)) == nil; {
			i++
		}
	}
}

func TestHostilePlugins(t *testing.T) {
	type memory = renderer.Memory
	for name, c := range map[string]struct {
		act   func(*process)
		cause string
	}{
		"short file":           {badExport(func(_ tester, m *memory) { m.Size += page }), "are claimed"},
		"file that can shrink": {badExport(func(t tester, m *memory) { m.File = unsealed(t, textureSize) }), "sealed"},
		"pipe for a file": {badExport(func(t tester, m *memory) {
			r, w, err := os.Pipe()
			must(t, err)
			unixfd.Close(w)
			m.File = r
		}), "sealed"},
		"false dma-buf":     {badExport(func(_ tester, m *memory) { m.Kind = renderer.MemoryDMABuf }), "not a dma-buf"},
		"unknown kind":      {badExport(func(_ tester, m *memory) { m.Kind = 9 }), "kind 9"},
		"no size":           {badExport(func(_ tester, m *memory) { m.Size = 0 }), "out of range"},
		"too many rows":     {badExport(func(_ tester, m *memory) { m.Texture.Height = 4096 }), "do not fit"},
		"short stride":      {badExport(func(_ tester, m *memory) { m.Texture.Stride = 4 }), "do not fit"},
		"offset that wraps": {badExport(func(_ tester, m *memory) { m.Texture.Offset = 1<<64 - 8 }), "do not fit"},
		"unknown format":    {badExport(func(_ tester, m *memory) { m.Texture.Format = 9 }), "format 9"},
		"huge opaque": {badExport(func(_ tester, m *memory) {
			m.Kind, m.Texture.Width = renderer.MemoryOpaque, 1<<30
		}), "is not within"},
		"garbage": {func(p *process) {
			_, err := p.socket.Write([]byte("garbage, garbage"))
			must(p.t, err)
		}, "unknown message"},
		"the device's message": {func(p *process) {
			f := sealed(p.t, nil, page)
			defer unixfd.Close(f)
			p.send(&renderer.StartTrace{File: f})
		}, "plugin to send"},
		"fence from the future": {func(p *process) { p.send(&renderer.Retire{Context: p.context, Timeline: 32, Seq: 1 << 60}) }, "never given"},
		"unaligned mark":        {func(p *process) { p.send(&renderer.Mark{Context: p.context, Resource: 1, Offset: 1, Bits: 1}) }, "not aligned"},
		"hold from the future":  {func(p *process) { p.send(&renderer.Hold{Context: p.context, Key: 1 << 60}) }, "never given"},
		"unknown limit":         {func(p *process) { p.send(&renderer.LimitReached{Context: p.context, Limit: 77}) }, "limit 77"},
		"flood":                 {flood(func(p *process, _ int) renderer.Message { return &renderer.Retire{Context: p.context} }), "flood"},
	} {
		t.Run(name, func(t *testing.T) {
			g, m := withMock(t, device.Limits{})
			neighbour := g.start(m, 2)
			p, fence := g.busy(m)
			c.act(p)
			g.wantFailure(p, fence, device.ContextCrashed, c.cause)

			neighbour.sync()
			g.do(destroy(2))
			m.close()
			testenv.Eventually(t, "no memory is left", func() bool { return blobsHeld(t) == 0 })
		})
	}
}

func TestMarkOutsideItsBlobIsIgnored(t *testing.T) {
	g, m := withMock(t, device.Limits{})
	p, fence := g.busy(m)
	p.send(&renderer.Mark{Context: p.context, Resource: 1, Offset: page, Bits: 1})
	p.send(&renderer.Mark{Context: p.context, Resource: unknown, Bits: 1})
	p.sync()
	_ = p.far.Close()
	g.wantFailure(p, fence, device.ContextCrashed, "")
}

func TestFalseReportDoesNotStarveNeighbours(t *testing.T) {
	g, m := withMock(t, device.Limits{Memory: device.ProcessReserve + 2<<20, ContextMemory: 1 << 20})
	liar := g.start(m, 1)
	liar.status.HostMemory.Store(1<<64 - 1)
	liar.status.GPUMemory.Store(1<<64 - 1)
	g.do(createContext(2, neptune, ""), hostBlob(2, 1, 0, 1<<20))
}
