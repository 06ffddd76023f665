package device_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

// BenchmarkScale does each kind of work at its usual size and at ten times that.
// Cost follows the work if ns/item, and B/op by the item, are alike in the two.
func BenchmarkScale(b *testing.B) {
	for _, c := range []struct {
		name  string
		usual int
		// prepare returns one round of work on n items.
		prepare func(g *guest, m *mock, n int) func()
	}{
		{"backing-entries", 8100, func(g *guest, _ *mock, n int) func() {
			g.do(create2D(1, 1, 1, 1))
			return g.repeater(attachBacking(1, scattered(n)...), named(gpu.CmdResourceDetachBacking, 0, 1))
		}},
		{"resources", 3000, func(g *guest, _ *mock, n int) func() {
			return g.repeater(makeAndFree(n, func(id uint32) []byte { return create2D(id, 1, 1, 1) }, unref)...)
		}},
		{"blobs", 500, func(g *guest, _ *mock, n int) func() {
			g.do(createContext(1, neptune, ""))
			return g.repeater(makeAndFree(n, func(id uint32) []byte { return hostBlob(1, id, 0, page) }, unref)...)
		}},
		{"contexts", 100, func(g *guest, _ *mock, n int) func() {
			return g.repeater(makeAndFree(n, func(id uint32) []byte { return createContext(id, neptune, "") }, destroy)...)
		}},
		{"pending-fences", 6, func(g *guest, m *mock, n int) func() {
			p := g.start(m, 1)
			return func() {
				fences := g.holdFences(1, n)
				for range fences {
					p.send((*renderer.Retire)(receive[*renderer.Fence](p)))
				}
				fences[n-1].wait(g.t)
			}
		}},
		{"submit-bytes", 256 << 10, func(g *guest, m *mock, n int) func() {
			p, send := g.start(m, 1), g.repeater(submit(1, make([]byte, n)...))
			return func() {
				send()
				receive[*renderer.Submit](p)
			}
		}},
		{"listed-resources", 3000, func(g *guest, _ *mock, n int) func() {
			g.makeResources(n)
			return g.pageThroughResources
		}},
	} {
		for _, n := range []int{c.usual, 10 * c.usual} {
			b.Run(fmt.Sprintf("%s/%d", c.name, n), func(b *testing.B) {
				g, m := withMock(b, device.Limits{})
				round := c.prepare(g, m, n)
				b.ReportAllocs()
				for b.Loop() {
					round()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/item")
			})
		}
	}
}

// makeAndFree returns the commands that make ids 1 to n, and then free them in that order.
func makeAndFree(n int, create, free func(id uint32) []byte) (commands [][]byte) {
	for _, command := range []func(uint32) []byte{create, free} {
		for id := range uint32(n) {
			commands = append(commands, command(id+1))
		}
	}
	return commands
}

func (g *guest) makeResources(n int) {
	for id := range uint32(n) {
		g.do(create2D(id+1, 1, 1, 1))
	}
}

func (g *guest) pageThroughResources() {
	for list := g.ResourcesAfter(0, 1000); len(list) > 0; {
		list = g.ResourcesAfter(list[len(list)-1].ID, 1000)
	}
}

// BenchmarkCommandBesideListing times a guest's command while clients page through 30,000 resources.
func BenchmarkCommandBesideListing(b *testing.B) {
	for _, clients := range []int{0, 32} {
		b.Run(fmt.Sprint(clients, "-clients"), func(b *testing.B) {
			g := newGuest(b, device.Config{})
			g.makeResources(30000)
			var (
				listing sync.WaitGroup
				done    atomic.Bool
			)
			for range clients {
				listing.Go(func() {
					for !done.Load() {
						g.pageThroughResources()
					}
				})
			}
			run := g.repeater(request(gpu.CmdGetCapsetInfo, 0, gpu.GetCapsetInfo{}))
			for b.Loop() {
				run()
			}
			done.Store(true)
			listing.Wait()
		})
	}
}
