package virgl_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// A program that exits while it renders leaves fences that the library's own thread is waiting for.
func TestExitWithFencesPendingHarmsNoOtherProgram(t *testing.T) {
	if testing.Short() {
		t.Skip("takes several seconds")
	}
	g := start(t, "--virgl", "--hang-timeout=5m")
	a, b := g.newPicture(true, 1), g.newPicture(true, 2)
	steady := g.newContext(a, b)
	g.must(g.submit(steady, 0))
	pid := g.rendererPID()

	target := picture{id: g.NewResourceID()}
	do(g, gpu.CmdResourceCreate3D, 0, texture(target.id, 1024))
	frame, _ := binary.Append(nil, binary.LittleEndian, slices.Concat(drawInto(target), clearMagenta))
	for range 40 {
		c := g.newContext(target)
		var frames []*frontend.Call
		for range 8 {
			request := frontend.Request(g.Fenced(gpu.Header{Type: gpu.CmdSubmit3D, CtxID: c}), gpu.Submit3D{Size: uint32(len(frame))}, frame...)
			frames = append(frames, g.Send(frontend.ControlQueue, request, gpu.HeaderSize))
		}
		g.destroyContext(c)
		for _, call := range frames {
			_, err := call.Result(g.ctx)
			g.must(err)
		}
		g.must(g.submit(steady, 0))
	}
	g.must(g.submit(steady, copyCorner(a, b)...))
	g.show(a)
	g.expectScreen(withCorner(1, 2))
	if g.rendererPID() != pid || strings.Contains(g.Log(), "crashed") {
		t.Error("the renderer was started again")
	}
}
