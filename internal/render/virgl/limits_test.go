package virgl_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/operator/console"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

func (g *guest) describe(contextID uint32) qapi.Context {
	g.t.Helper()
	client, err := console.Dial(g.ctx, g.QMP, false)
	g.must(err)
	defer func() { _ = client.Close() }()
	contexts, err := console.Contexts(g.ctx, client)
	g.must(err)
	i := slices.IndexFunc(contexts, func(c qapi.Context) bool { return c.ID == contextID })
	if i < 0 {
		g.t.Fatalf("context %d is not among %+v", contextID, contexts)
	}
	return contexts[i]
}

// expectEnd waits for a context to fail for a reason.
func (g *guest) expectEnd(contextID uint32, cause string) {
	g.t.Helper()
	testenv.Eventually(g.t, "the context's end", func() bool { return g.describe(contextID).State != "running" })
	if got := g.describe(contextID); !strings.Contains(got.Cause, cause) {
		g.t.Errorf("the context is %s because %q, want %q", got.State, got.Cause, cause)
	}
}

// peakMemory returns the largest that the renderer has been.
func (g *guest) peakMemory() uint64 {
	g.t.Helper()
	p, err := procfs.NewProc(g.rendererPID())
	g.must(err)
	status, err := p.NewStatus()
	g.must(err)
	return status.VmHWM
}

func repeat(from, count uint32, command func(n uint32) []uint32) (words []uint32) {
	for n := range count {
		words = append(words, command(from+n)...)
	}
	return words
}

func subContext(id uint32) []uint32 { return []uint32{1<<16 | 29, id} }

func sampler(handle uint32) []uint32 {
	return []uint32{9<<16 | 7<<8 | 1, handle, 0, 0, 0, 0, 0, 0, 0, 0}
}

func shader(handle, stage uint32, text string) []uint32 {
	padded := append([]byte(text), make([]byte, 4-len(text)%4)...)
	words := make([]uint32, len(padded)/4)
	_, _ = binary.Decode(padded, binary.LittleEndian, words)
	const tokens = 300
	return append([]uint32{uint32(5+len(words))<<16 | 4<<8 | 1, handle, stage, uint32(len(text)) + 1, tokens, 0}, words...)
}

// linkEveryPair links each of side vertex shaders with each of side fragment shaders. The programs
// are no objects of the protocol, so only the audit can see them.
func linkEveryPair(batch uint32) []uint32 {
	const side, vertex, fragment = 200, 0, 1
	const constant = "IMM[0] FLT32 {%d.0, 0.0, 0.0, 1.0}\n0: MOV OUT[0], IMM[0]\n1: END\n"
	if batch > 0 {
		return repeat(1, side, func(n uint32) []uint32 { return []uint32{6<<16 | 52, batch, side + n, 0, 0, 0, 0} })
	}
	return repeat(1, side, func(n uint32) []uint32 {
		return slices.Concat(shader(n, vertex, fmt.Sprintf("VERT\nDCL OUT[0], POSITION\n"+constant, n)),
			shader(side+n, fragment, fmt.Sprintf("FRAG\nDCL OUT[0], COLOR\n"+constant, n)))
	})
}

func TestWhatCommandsMakeCountsAgainstTheLimits(t *testing.T) {
	for _, c := range []struct {
		name, limit string
		// batch returns one of 100 batches, which together would take over 200 MiB.
		batch func(n uint32) []uint32
	}{
		{"sub-contexts", "--context-memory=32M", func(n uint32) []uint32 { return subContext(n + 1) }},
		{"sub-contexts in one batch", "--context-memory=32M", func(uint32) []uint32 { return repeat(1, 100, subContext) }},
		{"samplers", "--context-objects=20000", func(n uint32) []uint32 { return repeat(1+6000*n, 6000, sampler) }},
		{"linked programs", "--context-memory=8M", linkEveryPair},
		{"buffers for blobs", "--context-memory=32M", func(n uint32) []uint32 {
			const vertexBuffer = 1 << 4
			return []uint32{11<<16 | 48, 0, 64, vertexBuffer, 8 << 20, 1, 1, 1, 0, 0, 0, n + 1}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			if testing.Short() && c.name == "linked programs" {
				t.Skip("takes several seconds")
			}
			g := start(t, "--virgl", "--hang-timeout=5m", c.limit)
			a, b := g.newPicture(true, 1), g.newPicture(true, 2)
			steady, greedy := g.newContext(a, b), g.newContext()
			g.must(g.submit(steady, 0))
			before := g.peakMemory()
			testenv.CapMemory(t, g.rendererPID(), unix.RLIMIT_DATA, 400<<20)
			for n := uint32(0); n < 100 && g.submit(greedy, c.batch(n)...) == nil; n++ {
				if n == 99 {
					t.Fatalf("the context lives on: %+v", g.describe(greedy))
				}
			}
			g.expectEnd(greedy, "went past a limit")
			if grown := g.peakMemory() - before; grown > 200<<20 {
				t.Errorf("the renderer grew by %d MiB", grown>>20)
			} else {
				t.Logf("the renderer grew by %d MiB", grown>>20)
			}
			g.must(g.submit(steady, copyCorner(a, b)...))
			g.show(a)
			g.expectScreen(withCorner(1, 2))
		})
	}
}

func TestAViewKeepsItsFreedTextureInTheAccount(t *testing.T) {
	g := start(t, "--virgl", "--context-memory=32M")
	c := g.newContext()
	for handle := uint32(1); ; handle++ {
		if handle == 100 {
			t.Fatal("the context holds 100 textures of 4 MiB")
		}
		id := g.NewResourceID()
		do(g, gpu.CmdResourceCreate3D, 0, texture(id, 1024))
		_ = try(g, gpu.CmdCtxAttachResource, c, gpu.Resource{ResourceID: id})
		if g.submit(c, 5<<16|8<<8|1, handle, id, gpu.FormatB8G8R8X8, 0, 0) != nil {
			break
		}
		do(g, gpu.CmdResourceUnref, 0, gpu.Resource{ResourceID: id})
	}
	g.expectEnd(c, "went past a limit")
}

func TestAProgramThatFreesWhatItMakesIsNeverEnded(t *testing.T) {
	g := start(t, "--virgl", "--context-memory=64M", "--context-objects=2000")
	c := g.newContext()
	for round := range uint32(20) {
		p := picture{id: g.NewResourceID()}
		do(g, gpu.CmdResourceCreate3D, 0, texture(p.id, 1024))
		do(g, gpu.CmdCtxAttachResource, c, gpu.Resource{ResourceID: p.id})
		g.must(g.submit(c, slices.Concat(subContext(round+1), repeat(2, 1000, sampler), drawInto(p), clearMagenta)...))
		if got := g.describe(c).Objects; got != 1003 {
			t.Fatalf("a sub-context, a texture, a surface and 1000 samplers count as %d objects", got)
		}
		g.must(g.submit(c, 1<<16|30, round+1))
		do(g, gpu.CmdResourceUnref, 0, gpu.Resource{ResourceID: p.id})
	}
	g.must(g.submit(c, 0))
	if got := g.describe(c); got.State != "running" || got.Objects != 0 {
		t.Errorf("the context is %+v", got)
	}
}

func TestACommandThatCannotRunEndsItsContextAndSaysWhy(t *testing.T) {
	g := start(t, "--virgl")
	for cause, stream := range map[string][]uint32{
		"it sent command 200, which this virglrenderer does not know": slices.Concat(sampler(1), []uint32{200}, sampler(2)),
		"its batch ends in the middle of command 7":                   slices.Concat(sampler(1), clearMagenta[:3]),
		"virglrenderer refused one of its commands":                   {1<<16 | 7, 0},
	} {
		c := g.newContext()
		g.must(g.submit(c, stream...))
		g.expectEnd(c, cause)
		testenv.Eventually(t, "the log to say: "+cause, func() bool { return strings.Contains(g.Log(), cause) })
	}
}
