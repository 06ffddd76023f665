package dispatch_test

import (
	"slices"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// A command that is executed alone takes the generated code.
func TestARunOfDrawsMakesTheSameCallsAsEachAlone(t *testing.T) {
	execute := func(t *rapid.T, pieces ...[]byte) (records []uint64, calls uint64) {
		s := dispatch.NewTable(dispatch.Config{Version: wire.V1, Run: func(words []uint64, _ *atomic.Uint32) uint64 {
			records = append(records, words...)
			return 0
		}}).NewStream()
		for id := range d3d.ID(2) {
			if err := s.Register(id+1, uintptr(id+1)<<8, d3d.ID3D11DeviceContext); err != nil {
				t.Fatal(err)
			}
		}
		records = nil
		for _, rest := range pieces {
			for len(rest) > 0 {
				n, err := s.Execute(rest, nil)
				if err != nil {
					t.Fatal(err)
				}
				rest = rest[n:]
			}
		}
		s.Close()
		return records, s.TakeCalls()
	}
	ops := []transport.Type{new(msg.ID3D11DeviceContext_Draw).Op(), new(msg.ID3D11DeviceContext_DrawIndexed).Op()}
	rapid.Check(t, func(t *rapid.T) {
		var commands [][]byte
		for range rapid.IntRange(1, 6).Draw(t, "runs") {
			kind := rapid.IntRange(0, 1).Draw(t, "kind")
			body := make([]byte, 8+4*kind+4*rapid.IntRange(0, 1).Draw(t, "spare words"))
			header := transport.Header{Type: ops[kind], ObjectID: rapid.Uint64Range(1, 2).Draw(t, "context"), Size: uint32(transport.HeaderSize + len(body))}
			for i := range rapid.SampledFrom([]int{1, 2, 3, 600}).Draw(t, "length") {
				for at := range body {
					body[at] = byte(i*67 + at*29)
				}
				commands = append(commands, append(header.Append(nil), body...))
			}
		}
		want, _ := execute(t, commands...)
		if got, calls := execute(t, slices.Concat(commands...)); !slices.Equal(got, want) || calls != uint64(len(commands)) {
			t.Fatalf("%d commands made %d calls in %d words, which differ from the %d words of each alone", len(commands), calls, len(got), len(want))
		}
	})
}
