package device_test

import (
	"testing"

	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

func (g *guest) flipTo(res uint32) *command {
	g.t.Helper()
	g.do(setScanoutBlob(res, 0, 32, 32, 0, 0))
	return g.send(flush(res, whole))
}

// The guest may draw into a texture again once its flush is answered.
func TestFlushOfATextureInGPUMemoryWaitsUntilItIsRead(t *testing.T) {
	g, _, copier := desktop(t)
	first := g.flipTo(opaque)
	var overtaken []*command
	for range 10 {
		overtaken = append(overtaken, g.flipTo(opaque2), g.send(flush(opaque2, whole)), g.flipTo(opaque))
	}
	last := g.flipTo(opaque2)
	for _, c := range overtaken { // they will never be read, so they do not fill the queue
		c.expect(t, gpu.OKNoData)
	}
	if first.answered() || last.answered() {
		t.Fatal("a flush was answered before its frame was read")
	}
	copier.copy(receive[*renderer.Copy](copier))
	first.expect(t, gpu.OKNoData)
	g.shows(0, 32, 32, pattern(opaque))
	if last.answered() {
		t.Fatal("an earlier frame answered the last flush")
	}
	copier.copy(receive[*renderer.Copy](copier))
	last.expect(t, gpu.OKNoData)
	g.shows(0, 32, 32, pattern(opaque2))

	g.send(mapBlob(opaque, 0)).expect(t, gpu.ErrUnspec)
}

func TestLateFrameDoesNotCoverANewerOne(t *testing.T) {
	g, _, copier := desktop(t)
	late := g.flipTo(opaque)
	g.do(setScanout(0, primary, whole), flush(primary, whole))
	copier.copy(receive[*renderer.Copy](copier))
	late.expect(t, gpu.OKNoData)
	g.shows(0, 32, 32, pattern(primary))
}

func TestFlushFailsWithItsCopierAndTheFrameStillShows(t *testing.T) {
	g, m, copier := desktop(t)
	c := g.flipTo(opaque)
	renderer.CloseFiles(receive[*renderer.Copy](copier))
	_ = copier.far.Close()
	c.expect(t, gpu.ErrUnspec)

	copier = m.accept(renderer.RoleCopier)
	copier.copy(receive[*renderer.Copy](copier))
	g.shows(0, 32, 32, pattern(opaque))
}

func TestFreeingATextureAnswersItsWaitingFlush(t *testing.T) {
	g, _, copier := desktop(t)
	reading, waiting := g.flipTo(opaque), g.flipTo(opaque2)
	g.do(unref(opaque2))
	waiting.expect(t, gpu.OKNoData)
	copier.copy(receive[*renderer.Copy](copier))
	reading.expect(t, gpu.OKNoData)
	g.shows(0, 0, 0, nil)
}
