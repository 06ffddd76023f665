package d3d12

import (
	"io"
	"testing"
)

func TestASaveFailsByNameWhileAProgramUsesDirect3D12(t *testing.T) {
	a := start(t)
	target := a.canvas()
	a.run(func(l guestList) { l.ClearRenderTargetView(target.view, floats(red), 0, nil) })
	if err := a.conn.Save(io.Discard); err == nil {
		t.Fatal("the save succeeded")
	}
	must(t, a.conn.Resume())
	if a.logged("it uses Direct3D 12") == 0 {
		t.Error("the log does not give the cause")
	}
	a.wantColour("the picture after the save", target, red)
}
