package device_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

// In these tests one process serves all contexts, as with OpenGL.

const bystander, flooder = 1, 2

// withKeeper returns a guest with a plugin that owns resources. It serves the
// bystander's context, and reads nothing further until the test has it do so.
func withKeeper(t *testing.T, others ...renderer.Plugin) (*guest, *process) {
	m := newMock(t, renderer.OwnsResources)
	m.hello.Capsets = []renderer.Capset{{ID: 2}}
	g := newGuest(t, device.Config{Plugins: append(others, m.plugins()...), Limits: device.Limits{ContextResources: 8}})
	g.do(createContext(bystander, 2, "desktop"), submit(bystander, 1))
	p := m.serve()
	receive[*renderer.Submit](p)
	return g, p
}

func TestFloodEndsOnlyItsContext(t *testing.T) {
	for name, c := range map[string]struct {
		rounds   int
		commands [][]byte
	}{
		"small submits": {6000, [][]byte{submit(flooder, 0)}},
		"large submits": {5, [][]byte{submit(flooder, make([]byte, 30<<20)...)}},
		"attachments":   {3000, [][]byte{attach(flooder, 1), detach(flooder, 1)}},
		"transfers": {6000, [][]byte{request(gpu.CmdTransferToHost3D, flooder, gpu.TransferHost3D{
			ResourceID: 1, Box: gpu.Box{W: 1, H: 1, D: 1},
		})}},
		"contexts": {3000, [][]byte{destroy(flooder), createContext(flooder, 2, ""), submit(flooder, 0)}},
	} {
		t.Run(name, func(t *testing.T) {
			g, p := withKeeper(t)
			g.do(create3D(1, gpu.FormatB8G8R8A8, 32, 32), attachBacking(1, g.alloc(page).entries...),
				createContext(flooder, 2, "flooder"), submit(flooder, 0))
			const before, after = 20, 20
			for i := range before + after {
				if i == before {
					for range c.rounds {
						for _, command := range c.commands {
							g.send(command)
						}
					}
				}
				g.do(submit(bystander, byte(i)))
			}
			fence := g.send(fenced(submit(bystander), 1, 1))
			if got := g.context(flooder); name != "contexts" && (got.State != device.ContextHung || !strings.Contains(got.Cause, "queue")) {
				t.Errorf("the flooder is %s: %s", got.State, got.Cause)
			}
			p.catchUp(before + after)
			fence.expect(t, gpu.OKNoData)
			if got := g.context(bystander); got.State != device.ContextRunning {
				t.Errorf("the bystander is %s: %s", got.State, got.Cause)
			}
		})
	}
}

// catchUp reads as far as a fence and retires it. The bystander's submits must all
// come, in order, and no message may name a context that the plugin does not have.
func (p *process) catchUp(submits int) {
	p.t.Helper()
	known, seen := map[uint32]bool{p.context: true}, 0
	for {
		m, err := p.far.Receive()
		must(p.t, err)
		renderer.CloseFiles(m)
		named := p.context
		switch m := m.(type) {
		case *renderer.CreateContext:
			known[m.Context] = true
		case *renderer.DestroyContext:
			named = m.Context
		case *renderer.Bind:
			named = m.Context
		case *renderer.Transfer:
			named = m.Context
		case *renderer.Submit:
			if named = m.Context; named == p.context && int(m.Data[0]) == seen {
				seen++
			}
		case *renderer.Fence:
			if m.Context == 0 {
				continue
			}
			if seen != submits {
				p.t.Errorf("%d of the bystander's %d submits came", seen, submits)
			}
			p.send((*renderer.Retire)(m))
			return
		}
		if !known[named] {
			p.t.Fatalf("%T names context %d, which was never created", m, named)
		}
	}
}

func TestFloodWithNoContextEndsThePlugin(t *testing.T) {
	g, p := withKeeper(t)
	g.SetLimits(device.Limits{Resources: 8, HangTimeout: time.Hour})
	g.do(create3D(1, gpu.FormatB8G8R8A8, 32, 32), attachBacking(1, g.alloc(page).entries...))
	for n := 0; n < 6000 && g.context(bystander).State == device.ContextRunning; n++ {
		g.do(transfer2D(1, whole, 0))
	}
	p.wantKilled()
}

// A guest must not be able to make the plugin look like a flooder.
func TestAnswersThatComeTooLateAreNoFlood(t *testing.T) {
	g, p := withKeeper(t)
	for round := 0; round < 600 && g.context(bystander).State == device.ContextRunning; round++ {
		const fences = 64
		g.do(createContext(flooder, 2, ""))
		for id := range uint64(fences) {
			g.send(fenced(submit(flooder), 1, id))
		}
		g.do(destroy(flooder))
		for range fences {
			p.send((*renderer.Retire)(receive[*renderer.Fence](p)))
		}
	}
	p.sync()
}

func TestStoppedKeeperDelaysNoOtherPluginsMap(t *testing.T) {
	g, _ := withKeeper(t, newMock(t, renderer.ProcessPerContext).plugins()...)
	g.send(hostBlob(bystander, 1, 5, page))
	waiting := g.send(mapBlob(1, 0))
	g.do(createContext(2, neptune, ""), hostBlob(2, 2, 0, page), mapBlob(2, page), unmapBlob(2))
	if waiting.answered() {
		t.Error("a blob was mapped before it was made")
	}
}

func TestMapWaitsForAnEarlierUnmapThatWaits(t *testing.T) {
	g, p := withKeeper(t, newMock(t, renderer.ProcessPerContext).plugins()...)
	g.do(createContext(2, neptune, ""), hostBlob(2, 2, 0, page))
	made, mapped, freed := g.send(hostBlob(bystander, 1, 5, page)), g.send(mapBlob(1, 0)), g.send(unref(1))
	reused := g.send(mapBlob(2, 0))

	answer := &renderer.BlobCreated{
		Seq:    receive[*renderer.CreateBlob](p).Seq,
		Memory: &renderer.Memory{Kind: renderer.MemoryShared, Size: page, File: sealed(t, nil, page)},
	}
	defer renderer.CloseFiles(answer)
	p.send(answer)
	made.expect(t, gpu.OKNoData)
	mapped.expect(t, gpu.OKMapInfo)
	freed.expect(t, gpu.OKNoData)
	reused.expect(t, gpu.OKMapInfo)
}
