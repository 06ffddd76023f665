package device_test

import (
	"bytes"
	"image"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

// What desktop makes. Each holds the pattern of its own number.
const (
	primary = 1
	linear  = 2
	opaque  = 3
	opaque2 = 4
)

func desktop(t *testing.T) (*guest, *mock, *process) {
	g, m := withMock(t, device.Limits{})
	p := g.start(m, neptuneCtx)
	g.surface(create3D, primary, 32, 32, pattern(primary))
	g.share(p, neptuneCtx, linear, texture(t, pattern(linear), 32, 32))
	g.share(p, neptuneCtx, opaque, opaqueTexture(t, pattern(opaque), 32, 32))
	g.share(p, neptuneCtx, opaque2, opaqueTexture(t, pattern(opaque2), 32, 32))
	g.do(createContext(virglCtx, 2, "virgl-gdi-blt"), setScanout(0, primary, whole))
	for res := range uint32(4) {
		// Windows describes only primaries, and sends zeros for the rest.
		g.do(attach(virglCtx, res+1), virgl(virglCtx, 0x000a0031, res+1, 0, 0x100002, 0, 0, 0, 0xffffffff, 0x00ffffff, 0, 0))
	}
	return g, m, m.accept(renderer.RoleCopier)
}

func TestCopiesBetweenAllKindsOfSurface(t *testing.T) {
	g, _, copier := desktop(t)
	pictures := map[uint32]paint{primary: pattern(primary), linear: pattern(linear), opaque: pattern(opaque), opaque2: pattern(opaque2)}
	blit := func(dst, src uint32, to, from gpu.Rect) {
		t.Helper()
		c := g.send(copyRegion(virglCtx, dst, to.X, to.Y, src, from))
		for _, res := range []uint32{src, dst} {
			if res >= opaque {
				copier.copy(receive[*renderer.Copy](copier))
			}
		}
		c.expect(t, gpu.OKNoData)
		pictures[dst] = over(pictures[dst], to, pictures[src], image.Pt(int(from.X), int(from.Y)))
	}
	for dst := uint32(linear); dst <= opaque2; dst++ {
		for src := uint32(primary); src <= opaque2; src++ {
			blit(dst, src, rect(5*src, dst, 9, 11), rect(dst, src, 9, 11))
		}
		blit(primary, dst, whole, whole)
		g.shows(0, 32, 32, pictures[primary])
	}
}

func TestOnlyCommandsOnTheCopysResourcesWait(t *testing.T) {
	g, _, copier := desktop(t)
	backing := g.alloc(page)
	blit := g.send(fenced(copyRegion(virglCtx, primary, 0, 0, opaque, whole), -1, 1))
	later := []*command{
		g.send(named(gpu.CmdResourceDetachBacking, 0, primary)),
		g.send(attachBacking(primary, backing.entries...)),
		g.send(transfer3D(gpu.CmdTransferFromHost3D, primary, whole, 0, 128)),
		g.send(unref(opaque)),
		g.send(create2D(opaque, 1, 1, 1)),
		g.send(destroy(virglCtx)),
		g.send(createContext(virglCtx, neptune, "")),
	}
	g.do(fenced(submit(neptuneCtx, 1), 0, 2), detach(neptuneCtx, opaque2), hostBlob(neptuneCtx, 9, 0, page), mapBlob(9, 0))
	for i, c := range later {
		if c.answered() {
			t.Fatalf("command %d overtook the copy", i)
		}
	}
	copier.copy(receive[*renderer.Copy](copier))
	for _, c := range append(later, blit) {
		c.expect(t, gpu.OKNoData)
	}
	if !bytes.Equal(backing.read(), encode(pattern(opaque), "BGRA", 32, 32, 128)) {
		t.Error("the read-back does not hold the copy")
	}
}

func TestCopierIsRestarted(t *testing.T) {
	for name, fail := range map[string]func(*guest, *process) *command{
		"dies": func(g *guest, copier *process) *command {
			c := g.send(copyRegion(virglCtx, primary, 0, 0, opaque, whole))
			renderer.CloseFiles(receive[*renderer.Copy](copier))
			_ = copier.far.Close()
			return c
		},
		"misses its deadline": func(g *guest, copier *process) *command {
			warm := g.send(copyRegion(virglCtx, linear, 0, 0, opaque, whole))
			copier.copy(receive[*renderer.Copy](copier))
			warm.expect(g.t, gpu.OKNoData)
			g.SetLimits(device.Limits{CopyTimeout: 20 * time.Millisecond})
			defer g.SetLimits(device.Limits{CopyTimeout: time.Hour, HangTimeout: time.Hour})
			for { // a slow machine can miss the deadline before the copier is asked
				c := g.send(copyRegion(virglCtx, primary, 0, 0, opaque, whole))
				if c.wait(g.t); bytes.Contains([]byte(g.logged()), []byte("did not answer")) {
					return c
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, m, copier := desktop(t)
			fail(g, copier).expect(t, gpu.ErrUnspec)
			copier.wantKilled()

			again := g.send(copyRegion(virglCtx, primary, 0, 0, opaque, whole))
			copier = m.accept(renderer.RoleCopier)
			copier.copy(receive[*renderer.Copy](copier))
			again.expect(t, gpu.OKNoData)
			g.shows(0, 32, 32, pattern(opaque))
		})
	}
}
