package device_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/hostmem"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

const mib = 1 << 20

// wantMemory checks the VM's account, without its renderers' reserves, and those
// of the contexts from 1 on.
func (g *guest) wantMemory(vm uint64, contexts ...uint64) {
	g.t.Helper()
	for _, c := range g.Contexts() {
		if c.State == device.ContextRunning {
			vm += device.ProcessReserve
		}
	}
	if got := g.Info().Memory; got != vm {
		g.t.Errorf("the VM holds %d bytes, want %d", got, vm)
	}
	for i, want := range contexts {
		if got := g.context(uint32(i + 1)).Memory; got != want {
			g.t.Errorf("context %d holds %d bytes, want %d", i+1, got, want)
		}
	}
}

// open attaches a resource, and returns the Hold with which p would open it.
func (g *guest) open(p *process, res uint32) *renderer.Hold {
	g.t.Helper()
	g.do(attach(p.context, res))
	m := receive[*renderer.Attach](p)
	renderer.CloseFiles(m)
	return &renderer.Hold{Context: p.context, Key: m.Key, Size: m.Memory.Size}
}

func TestOpenedTextureCountsOnceUntilItsLastUse(t *testing.T) {
	for name, holdCrossesFree := range map[string]bool{"held, then freed": false, "freed while the hold is on its way": true} {
		t.Run(name, func(t *testing.T) {
			g, m := withMock(t, device.Limits{})
			program, compositor, other := g.start(m, 1), g.start(m, 2), g.start(m, 3)
			g.share(program, 1, 7, texture(t, pattern(1), 8, 8))
			holds := map[*process]*renderer.Hold{compositor: g.open(compositor, 7), other: g.open(other, 7)}
			if holdCrossesFree {
				g.do(unref(7))
				g.wantMemory(0, 0, 0, 0)
			}
			for _, p := range []*process{compositor, compositor, other} {
				p.send(holds[p])
				p.recount()
			}
			if !holdCrossesFree {
				g.wantMemory(textureSize, textureSize, 0, 0)
				g.do(unref(7))
			}
			g.wantMemory(textureSize, 0, textureSize, 0)

			release := func(want ...uint64) {
				t.Helper()
				compositor.send(&renderer.Release{Context: 2, Key: holds[compositor].Key})
				compositor.recount()
				g.wantMemory(textureSize, want...)
			}
			release(0, textureSize, 0)
			release(0, 0, textureSize)
			release(0, 0, textureSize) // one too many
			g.do(destroy(3))
			g.wantMemory(0, 0, 0)
		})
	}
}

func TestExportIsCountedOnce(t *testing.T) {
	g, m := withMock(t, device.Limits{ContextMemory: textureSize})
	p := g.start(m, 1)
	memory := texture(t, pattern(1), 8, 8)
	defer unixfd.Close(memory.File)
	p.send(&renderer.Export{Context: 1, BlobID: 1, Memory: memory})
	reply := receive[*renderer.Exported](p)
	if reply.Error != "" {
		t.Fatal(reply.Error)
	}
	p.send(&renderer.Hold{Context: 1, Key: reply.Key, Size: textureSize})
	p.recount()
	g.do(hostBlob(1, 1, 1, textureSize))
	g.wantMemory(textureSize, textureSize)
	g.do(unref(1))
	g.wantMemory(textureSize, textureSize)
	p.send(&renderer.Release{Context: 1, Key: reply.Key})
	if left := p.recount().Memory; left != textureSize {
		t.Errorf("after the release the renderer may have %d bytes", left)
	}
}

func TestRenderersOwnMemoryCounts(t *testing.T) {
	g, m := withMock(t, device.Limits{Memory: 1024 * mib, ContextMemory: 100 * mib})
	p := g.start(m, 1)
	p.status.ProcessMemory.Store(device.ProcessAllowance + 10*mib)
	if vm, own, share := g.Info().Memory, g.context(1).Memory, p.recount().Memory; vm != 266*mib || own != 10*mib || share != 356*mib {
		t.Errorf("the VM holds %d MiB and the context %d; the renderer may have %d", vm/mib, own/mib, share/mib)
	}

	g.SetLimits(device.Limits{Memory: (266 + 128) * mib})
	var running int
	for ctx := uint32(2); ctx < 32; ctx++ {
		g.do(createContext(ctx, neptune, ""))
		if h, _ := g.send(submit(ctx, 1)).wait(t); !h.Type.Failed() {
			running++
		}
	}
	if cause := g.context(31).Cause; running != 128*mib/device.ProcessReserve || !strings.Contains(cause, "over the limit memory") {
		t.Errorf("%d renderers started in 128 MiB; the last context says %q", running, cause)
	}
}

func TestRecountShowsWhatOthersHaveFreed(t *testing.T) {
	g, m := withMock(t, device.Limits{Memory: 2*device.ProcessReserve + 100*mib})
	first, second := g.start(m, 1), g.start(m, 2)
	for _, held := range []uint64{90 * mib, 5 * mib} {
		first.status.GPUMemory.Store(held)
		if share := second.recount().Memory; share != 100*mib-held {
			t.Errorf("beside %d MiB a renderer may have %d", held/mib, share/mib)
		}
	}
}

// None of this memory is touched, so none is really taken.
func TestExportsInRAMAreInsideTheHostsBound(t *testing.T) {
	g, m := withMock(t, device.Limits{Memory: 1 << 60, ContextMemory: 1 << 60})
	p, size := g.start(m, 1), hostmem.Size()/2/page*page
	export := func(kind renderer.MemoryKind) string {
		return p.export(1, renderer.Memory{Kind: kind, Size: size, File: sealed(t, nil, size)})
	}
	if complaint := export(renderer.MemoryShared); !strings.Contains(complaint, "host's memory") {
		t.Errorf("an export of half of the host's memory got %q", complaint)
	}
	if complaint := export(renderer.MemoryOpaque); complaint != "" {
		t.Errorf("an export in the GPU's memory got %q", complaint)
	}
}

func TestDefaultMemoryLeavesRoom(t *testing.T) {
	if l := device.DefaultLimits(); l.Memory > hostmem.Size()/2 || l.ContextMemory > l.Memory/4*3 {
		t.Errorf("with %d bytes, the VM may have %d and a context %d", hostmem.Size(), l.Memory, l.ContextMemory)
	}
}

// scattered returns guest memory in n pieces that do not touch.
func scattered(n int) []gpu.MemEntry {
	entries := make([]gpu.MemEntry, n)
	for i := range entries {
		entries[i] = gpu.MemEntry{Addr: uint64(ramBase + 8*i), Length: 4}
	}
	return entries
}

func TestBackingIsChargedBeforeItIsAllocated(t *testing.T) {
	for name, c := range map[string]struct {
		pieces int
		most   uint64 // that the refusal may allocate
	}{
		"the command does not fit": {61 * mib / 16, mib},
		"its extents do not fit":   {10 * mib / 16, 11 * mib},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuest(t, device.Config{Limits: device.Limits{Memory: 16 * mib}})
			g.do(create2D(1, 1, 1, 1))
			command := attachBacking(1, scattered(c.pieces)...)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			g.send(command).expect(t, gpu.ErrOutOfMemory)
			runtime.ReadMemStats(&after)
			if took := after.TotalAlloc - before.TotalAlloc; took > c.most {
				t.Errorf("the refusal allocated %d bytes", took)
			}
			g.wantMemory(4)
		})
	}
}
