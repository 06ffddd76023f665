package device_test

import (
	"sync"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

func TestOnlyATurnWithTheShownTextureWaitsForAScanOut(t *testing.T) {
	const shown, other, side, nobodys = 1, 2, 32, 1 << 40
	m := newMock(t, renderer.ProcessPerContext|renderer.TakesTurns)
	g := newGuest(t, device.Config{Plugins: m.plugins()})
	game, compositor := g.start(m, 1), g.start(m, 2)
	g.share(game, 1, other, texture(t, pattern(2), side, side))
	otherKey := g.open(compositor, other).Key
	g.share(game, 1, shown, texture(t, pattern(1), side, side))
	shownKey := g.open(compositor, shown).Key
	ask := func(seq, key uint64) {
		game.send(&renderer.AskTurn{Context: game.context, Seq: seq, Key: key, Write: true})
	}
	settleAndGrant := func(seq uint64) {
		compositor.send(&renderer.Settled{Context: compositor.context, Seq: receive[*renderer.Settle](compositor).Seq})
		if got := receive[*renderer.Turn](game).Seq; got != seq {
			t.Fatalf("turn %d was granted, not %d", got, seq)
		}
	}

	g.DuringScanOut(shown, func() {
		ask(1, otherKey)
		settleAndGrant(1)
		ask(2, shownKey)
		// That request would bring the compositor a Settle among its own answers.
		for seq := range uint64(50) {
			compositor.send(&renderer.AskTurn{Context: compositor.context, Seq: seq, Key: nobodys})
			if m, ok := receive[renderer.Message](compositor).(*renderer.Settle); ok {
				t.Fatalf("%+v came while the texture was being read", m)
			}
		}
	})
	settleAndGrant(2)

	// With real scan-outs, for the race detector.
	var flips sync.WaitGroup
	flips.Go(func() {
		for range 300 {
			g.do(setScanoutBlob(shown, gpu.FormatR8G8B8A8, side, side, 4*side+32, 256), flush(shown, whole))
		}
	})
	for seq := range uint64(300) {
		ask(3+seq, otherKey)
		settleAndGrant(3 + seq)
	}
	flips.Wait()
}
