package device_test

import (
	"testing"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

func TestOpenGLTexturesCountAtTheirTrueSize(t *testing.T) {
	const r8, rgba32f = 64, 31
	g, p := withKeeper(t)
	g.SetLimits(device.Limits{Memory: 256 * mib, HangTimeout: patience})
	g.do(create3D(1, r8, 8192, 8192), create3D(2, r8, 8192, 8192))
	if told := receive[*renderer.CreateResource](p).Size; told != 64*mib || g.Info().Memory != 128*mib {
		t.Errorf("the plugin was told of %d bytes, and the VM holds %d", told, g.Info().Memory)
	}
	floats := func(res uint32) []byte { // 85 MiB
		return request(gpu.CmdResourceCreate3D, 0, gpu.ResourceCreate3D{
			ResourceID: res, Target: 2, Format: rgba32f, Width: 2048, Height: 2048, Depth: 1, ArraySize: 1, LastLevel: 11,
		})
	}
	g.do(floats(3))
	g.send(floats(4)).expect(t, gpu.ErrOutOfMemory)
	g.do(unref(1), unref(2), unref(3))
	if held := g.Info().Memory; held != 0 {
		t.Errorf("the VM still holds %d bytes", held)
	}
}

func TestKeeperLearnsWhatIsLeftForAllItsContexts(t *testing.T) {
	g, p := withKeeper(t)
	g.do(create2D(1, 1, 1024, 1024))
	p.status.ProcessMemory.Store(10 * mib)
	g.SetLimits(device.Limits{Memory: 64 * mib, HangTimeout: patience})
	for {
		if m := receive[*renderer.SetLimits](p); m.Context == 0 && m.Limits.Memory <= 64*mib {
			if vm := g.Info().Memory; m.Limits.Memory != 60*mib || vm != 14*mib {
				t.Errorf("the plugin may have %d bytes, and the VM holds %d", m.Limits.Memory, vm)
			}
			return
		}
	}
}

func TestAKernelSurfaceReachesDirect3DBesideOpenGL(t *testing.T) {
	direct3D := newMock(t, renderer.ProcessPerContext|renderer.TakesTurns)
	g, _ := withKeeper(t, direct3D.plugins()...)
	g.SetDriverFeatures(gpu.FeatureResourceBlob)
	p := g.start(direct3D, 2)
	g.do(create3D(1, gpu.FormatB8G8R8A8, 32, 16), attach(2, 1))
	attached := receive[*renderer.Attach](p)
	defer renderer.CloseFiles(attached)
	if got := attached.Memory.Texture; got.Width != 32 || got.Height != 16 {
		t.Errorf("the renderer was given %+v", got)
	}
}
