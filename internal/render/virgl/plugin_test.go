package virgl_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"go/build"
	"image"
	"image/color"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/operator/console"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
)

const side = 64

// guest drives a real nereid and its real virgl plugin, as a kernel driver would.
type guest struct {
	*frontend.Machine
	t   *testing.T
	ctx context.Context
}

func start(t *testing.T, flags ...string) *guest {
	t.Helper()
	testenv.Program(t, "nereid-virgl")
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return &guest{frontendtest.Start(t, frontend.Options{}, append(flags, "--d3d11=off")...), t, ctx}
}

func (g *guest) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func try[M gpu.Message](g *guest, kind gpu.Type, contextID uint32, body M, tail ...byte) error {
	return g.Do(g.ctx, frontend.Request(g.Fenced(gpu.Header{Type: kind, CtxID: contextID}), body, tail...))
}

func do[M gpu.Message](g *guest, kind gpu.Type, contextID uint32, body M, tail ...byte) {
	g.t.Helper()
	g.must(try(g, kind, contextID, body, tail...))
}

// picture is a resource of BGRX pixels with guest memory behind it.
type picture struct {
	id     uint32
	memory []byte
}

var whole = gpu.Rect{Width: side, Height: side}

// newPicture makes a 3D resource, which the plugin keeps, or a 2D one, which
// the device keeps, and fills it with pattern(blue).
func (g *guest) newPicture(is3D bool, blue uint8) picture {
	g.t.Helper()
	pages, err := g.Alloc(4 * side * side)
	g.must(err)
	p := picture{g.NewResourceID(), pages.Bytes}
	if is3D {
		do(g, gpu.CmdResourceCreate3D, 0, texture(p.id, side))
	} else {
		do(g, gpu.CmdResourceCreate2D, 0, gpu.ResourceCreate2D{ResourceID: p.id, Format: gpu.FormatB8G8R8X8, Width: side, Height: side})
	}
	var entries []byte
	for _, e := range pages.Entries() {
		entries = gpu.Append(entries, e)
	}
	do(g, gpu.CmdResourceAttachBacking, 0, gpu.ResourceAttachBacking{ResourceID: p.id, NrEntries: uint32(len(pages.Entries()))}, entries...)
	g.fill(p, blue)
	return p
}

func texture(id, size uint32) gpu.ResourceCreate3D {
	const renderTargetAndSampler = 0xa
	return gpu.ResourceCreate3D{
		ResourceID: id, Target: gpu.VirglTargetTexture2D, Format: gpu.FormatB8G8R8X8, Bind: renderTargetAndSampler,
		Width: size, Height: size, Depth: 1, ArraySize: 1,
	}
}

func pattern(blue uint8) func(x, y int) color.RGBA {
	return func(x, y int) color.RGBA { return color.RGBA{uint8(x), uint8(y), blue, 255} }
}

func (g *guest) fill(p picture, blue uint8) {
	g.t.Helper()
	for i := range side * side {
		copy(p.memory[4*i:], []byte{blue, uint8(i / side), uint8(i % side), 255})
	}
	do(g, gpu.CmdTransferToHost2D, 0, gpu.TransferToHost2D{ResourceID: p.id, Rect: whole})
}

func (g *guest) newContext(pictures ...picture) uint32 {
	g.t.Helper()
	id := g.NewContextID()
	do(g, gpu.CmdCtxCreate, id, gpu.CtxCreate{})
	for _, p := range pictures {
		do(g, gpu.CmdCtxAttachResource, id, gpu.Resource{ResourceID: p.id})
	}
	return id
}

func (g *guest) submit(contextID uint32, words ...uint32) error {
	stream, _ := binary.Append(nil, binary.LittleEndian, words)
	return try(g, gpu.CmdSubmit3D, contextID, gpu.Submit3D{Size: uint32(len(stream))}, stream...)
}

func (g *guest) destroyContext(id uint32) {
	g.t.Helper()
	g.must(g.Do(g.ctx, gpu.Append(nil, gpu.Header{Type: gpu.CmdCtxDestroy, CtxID: id})))
}

// drawInto makes a surface of a picture, and sets it as the render target.
func drawInto(p picture) []uint32 {
	const surface = 1
	return []uint32{5<<16 | 8<<8 | 1, surface, p.id, gpu.FormatB8G8R8X8, 0, 0, 3<<16 | 5, 1, 0, surface}
}

const colorBuffer0, floatOne = 1 << 2, 0x3f800000

var clearMagenta = []uint32{8<<16 | 7, colorBuffer0, floatOne, 0, floatOne, floatOne, 0, 0, 0}

// copyCorner copies 16x8 pixels from (0,0) of one picture to (10,20) of another.
func copyCorner(to, from picture) []uint32 {
	return []uint32{13<<16 | 17, to.id, 0, 10, 20, 0, from.id, 0, 0, 0, 0, 16, 8, 1}
}

func withCorner(to, from uint8) func(x, y int) color.RGBA {
	return func(x, y int) color.RGBA {
		if image.Pt(x, y).In(image.Rect(10, 20, 26, 28)) {
			return pattern(from)(x-10, y-20)
		}
		return pattern(to)(x, y)
	}
}

func (g *guest) show(p picture) {
	g.t.Helper()
	do(g, gpu.CmdSetScanout, 0, gpu.SetScanout{ResourceID: p.id, Rect: whole})
	do(g, gpu.CmdResourceFlush, 0, gpu.ResourceFlush{ResourceID: p.id, Rect: whole})
}

func (g *guest) expectScreen(want func(x, y int) color.RGBA) {
	g.t.Helper()
	_, err := g.Screen.WaitFrame(g.ctx, 0, func(frame *image.RGBA) error {
		for i := range side * side {
			if x, y := i%side, i/side; frame.RGBAAt(x, y) != want(x, y) {
				return fmt.Errorf("(%d,%d) is %v, want %v", x, y, frame.RGBAAt(x, y), want(x, y))
			}
		}
		return nil
	})
	g.must(err)
}

func (g *guest) rendererPID() int {
	g.t.Helper()
	client, err := console.Dial(g.ctx, g.QMP, false)
	g.must(err)
	defer func() { _ = client.Close() }()
	contexts, err := console.Contexts(g.ctx, client)
	g.must(err)
	if len(contexts) == 0 || contexts[0].PID <= 0 {
		g.t.Fatalf("no renderer runs: %+v", contexts)
	}
	return contexts[0].PID
}

func TestCopiesBetweenKeptAndLentPictures(t *testing.T) {
	g := start(t, "--virgl")
	for _, c := range []struct{ from3D, to3D bool }{{true, true}, {true, false}, {false, true}, {false, false}} {
		from, to := g.newPicture(c.from3D, 100), g.newPicture(c.to3D, 200)
		g.show(to)
		g.expectScreen(pattern(200))
		// No flush follows: the copy itself must reach the screen.
		g.must(g.submit(g.newContext(from, to), copyCorner(to, from)...))
		g.expectScreen(withCorner(200, 100))
	}
}

func TestTransferFromHostFillsGuestMemory(t *testing.T) {
	g := start(t, "--virgl")
	p := g.newPicture(true, 7)
	clear(p.memory)
	do(g, gpu.CmdTransferFromHost3D, 0, gpu.TransferHost3D{ResourceID: p.id, Box: gpu.Box{X: 2, Y: 3, W: 1, H: 1, D: 1}, Stride: 4 * side, Offset: 4 * (3*side + 2)})
	if got := p.memory[4*(3*side+2)-1:][:4]; string(got) != "\x00\x07\x03\x02" {
		t.Errorf("read %x", got)
	}
}

func TestRenderingIntoALentPictureReachesItsOwner(t *testing.T) {
	g := start(t, "--virgl")
	p := g.newPicture(false, 50)
	g.show(p)
	c := g.newContext(p)
	g.must(g.submit(c, drawInto(p)...))

	// A submit that draws nothing must not bring the old picture back.
	g.fill(p, 60)
	g.must(g.submit(c, 0))
	g.show(p)
	g.expectScreen(pattern(60))

	g.must(g.submit(c, clearMagenta...))
	g.expectScreen(func(int, int) color.RGBA { return color.RGBA{255, 0, 255, 255} })
}

func TestTheDeviceOutlivesThePlugin(t *testing.T) {
	g := start(t, "--virgl")
	kept, plain := g.newPicture(true, 1), g.newPicture(false, 2)
	old := g.newContext(kept, plain)
	g.must(g.submit(old, copyCorner(kept, plain)...))

	pid := g.rendererPID()
	g.must(syscall.Kill(pid, syscall.SIGSTOP))
	held := g.Send(frontend.ControlQueue, frontend.Request(g.Fenced(gpu.Header{Type: gpu.CmdSubmit3D, CtxID: old}), gpu.Submit3D{}), gpu.HeaderSize)
	g.must(syscall.Kill(pid, syscall.SIGKILL))
	_, err := held.Result(g.ctx)
	g.must(err)
	if g.submit(old, 0) == nil {
		t.Error("the dead plugin's context takes commands")
	}
	g.show(plain)
	g.expectScreen(pattern(2))

	// The next process gets the old resource, with its backing.
	g.fill(kept, 3)
	g.must(g.submit(g.newContext(kept, plain), copyCorner(kept, plain)...))
	g.show(kept)
	g.expectScreen(withCorner(3, 2))
}

func TestALimitEndsOnlyItsContext(t *testing.T) {
	g := start(t, "--virgl", "--context-memory=1M", "--memory=64M")
	a, b := g.newPicture(true, 1), g.newPicture(true, 2)
	good := g.newContext(a, b)
	big := picture{id: g.NewResourceID()}
	do(g, gpu.CmdResourceCreate3D, 0, texture(big.id, 1024))
	greedy := g.newContext(big)
	_ = g.submit(greedy, 0) // its fence is answered when the context ends
	if g.submit(greedy, 0) == nil {
		t.Error("a context holds 4 MiB under a limit of 1 MiB")
	}
	reply, ok := errors.AsType[*frontend.ReplyError](try(g, gpu.CmdResourceCreate3D, 0, texture(g.NewResourceID(), 8192)))
	if !ok || reply.Reply != gpu.ErrOutOfMemory {
		t.Errorf("a resource beyond the VM's memory got %v", reply)
	}
	g.must(g.submit(good, copyCorner(a, b)...))
	g.show(a)
	g.expectScreen(withCorner(1, 2))
	if !strings.Contains(g.Log(), "context-memory") {
		t.Errorf("the log does not name the limit:\n%s", g.Log())
	}
}

func TestBadCommandsHurtOnlyTheirContext(t *testing.T) {
	g := start(t, "--virgl")
	kept, lent := g.newPicture(true, 1), g.newPicture(false, 2)
	g.must(g.submit(g.newContext(), 0))
	pid := g.rendererPID()
	for _, stream := range [][]uint32{
		{0xffff00ff},
		{1<<16 | 17, lent.id},
		{13<<16 | 17, lent.id, 0, 1 << 31, 1 << 31, 0, kept.id, 0, 0, 0, 0, 1<<32 - 1, 1<<32 - 1, 1},
		{13<<16 | 17, kept.id, 0, 0, 0, 0, lent.id, 0, 60, 60, 0, 8, 8, 1},
		copyCorner(lent, picture{id: 999}),
	} {
		g.must(g.submit(g.newContext(kept, lent), stream...))
	}
	if try(g, gpu.CmdTransferToHost3D, 0, gpu.TransferHost3D{ResourceID: kept.id, Box: gpu.Box{W: side, H: side, D: 1}, Offset: 4}) == nil {
		t.Error("a transfer beyond the backing was accepted")
	}
	g.must(g.submit(g.newContext(kept, lent), copyCorner(lent, kept)...))
	g.show(lent)
	g.expectScreen(withCorner(2, 1))
	if g.rendererPID() != pid {
		t.Errorf("the plugin died:\n%s", g.Log())
	}
}

func TestAMissingLibraryIsNamedAndStopsTheDevice(t *testing.T) {
	t.Setenv("NEREID_VIRGL_LIBRARY", "libnone.so")
	testenv.Program(t, "nereid-virgl")
	out, err := testenv.Command(t, testenv.Program(t, "nereid"), "--virgl", "--d3d11=off", "--config=none", "--socket-path="+testenv.TempDir(t)+"/gpu").CombinedOutput()
	if err == nil || strings.Count(string(out), "libvirglrenderer1") != 1 {
		t.Errorf("the device ended with %v:\n%s", err, out)
	}
}

func TestVenusSharesItsRingMemory(t *testing.T) {
	g := start(t, "--venus")
	c, err := g.NewContext(4, 64, "vulkan")
	g.must(err)
	ring, err := c.CreateShared(1 << 16)
	g.must(err)
	ring.Bytes()[1<<16-1] = 1
	fence, err := c.SubmitFenced(0, nil)
	g.must(err)
	g.must(fence.Wait(g.ctx))
	if _, err := c.ClaimExport(12345, 4096); err == nil {
		t.Error("a blob was made of Vulkan memory that does not exist")
	}
}

func TestOnlyThePublicProtocolIsUsed(t *testing.T) {
	const module = "github.com/nereid-gpu/nereid/"
	for _, dir := range []string{".", "library", "../../../cmd/nereid-virgl"} {
		p, err := build.ImportDir(dir, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range p.Imports {
			if own, ours := strings.CutPrefix(path, module); ours && own != "renderer" && own != "capset" && !strings.HasPrefix(own, "internal/render/virgl") {
				t.Errorf("%s imports %s", dir, path)
			}
		}
	}
}
