package d3d11

import (
	"bytes"
	"flag"
	"image/color"
	"os"
	"path/filepath"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/savedtest"
)

var storeState = flag.String("store-state", "", "write a saved state for a new release to this `file` in testdata")

// The stored program shows one colour. Its ring waits, with commands in it that draw another from a
// texture which only a command list holds, by way of a texture in GPU memory.
var shownFirst, shownNext = color.RGBA{10, 20, 30, 255}, color.RGBA{200, 150, 100, 255}

func saveStoredProgram(t *testing.T) []byte {
	a := start(t)
	shown, between := a.shared(rgba, transport.MiscLinearExport), a.shared(rgba, 0)
	a.clear(shown.ID, shownFirst.R, shownFirst.G, shownFirst.B)
	f := a.fence()
	f.finish(t, 1)
	a.scanOut(shown, vgpu.FormatR8G8B8A8)
	deferred, err := a.NewDeferredContext()
	must(t, err)
	var list d3d.ID
	a.copier(deferred.ID3D11DeviceContext, between.ID, bytes.Repeat([]byte{shownNext.R, shownNext.G, shownNext.B, 255}, 64))
	deferred.Draw(3, 0)
	must(t, deferred.FinishCommandList(0, &list).Err())
	a.Immediate.Begin(a.newQuery(d3d.D3D11_QUERY_OCCLUSION))
	a.sync()
	a.gate(a.ring, 1)
	a.Immediate.ExecuteCommandList(list, 0)
	a.Immediate.CopySubresourceRegion(shown.ID, 0, 56, 56, 0, between.ID, 0, &d3d.D3D11_BOX{Right: 8, Bottom: 8, Back: 1})
	f.signal(2)
	// The state is loaded without this guest's RAM, where a command in flight has its descriptors.
	testenv.Eventually(t, "the ring's notification is answered", func() bool { return a.driver.Held() == 0 })
	var state bytes.Buffer
	must(t, a.conn.Save(&state))
	must(t, a.conn.Resume())
	return state.Bytes()
}

// Each release that changes what is saved adds a file, with -store-state. None is ever replaced.
func TestStatesOfEveryReleaseAreRestored(t *testing.T) {
	states := map[string][]byte{"today's": saveStoredProgram(t)}
	if *storeState != "" {
		must(t, os.WriteFile(filepath.Join("testdata", *storeState), states["today's"], 0o644))
	}
	files, _ := filepath.Glob("testdata/*.state") // the pattern is well formed
	if len(files) == 0 {
		t.Fatal("testdata has no stored state")
	}
	for _, file := range files {
		state, err := os.ReadFile(file)
		must(t, err)
		states[file] = state
	}
	for name, state := range states {
		t.Run(name, func(t *testing.T) {
			a := &app{machine: boot(t, testOptions(t, 2))}
			must(t, a.conn.Load(bytes.NewReader(state)))
			must(t, a.conn.Resume())
			if got := a.onScreen(); got != shownFirst {
				t.Fatalf("the screen shows %v, want %v", got, shownFirst)
			}
			open := transport.Append(nil, 0, 0, transport.SubmitVQSeqno{RingID: 1, Seqno: 1 << 20})
			must(t, a.driver.Do(t.Context(), frontend.Request(virtiogpu.Header{Type: virtiogpu.CmdSubmit3D, CtxID: 1}, virtiogpu.Submit3D{Size: uint32(len(open))}, open...)))
			flush := virtiogpu.ResourceFlush{Rect: virtiogpu.Rect{Width: 64, Height: 64}, ResourceID: a.device.Info().Outputs[0].Resource}
			testenv.Eventually(t, "the program draws on", func() bool {
				must(t, a.driver.Do(t.Context(), frontend.Request(virtiogpu.Header{Type: virtiogpu.CmdResourceFlush}, flush)))
				return a.onScreen() == shownNext
			})
		})
	}
}

// FuzzRestore changes bytes of a stored state and mends its checksums. The renderers run in this
// process, so none may crash, and a refusal must leave nothing.
func FuzzRestore(f *testing.F) {
	stored, err := os.ReadFile("testdata/version-1.state")
	must(f, err)
	f.Add([]byte{})
	f.Add([]byte{0, 9, 1, 0, 5, 255})
	f.Fuzz(func(t *testing.T, changes []byte) {
		state := bytes.Clone(stored)
		// The renderer's part is last but for the screen.
		inner := state[bytes.LastIndex(state, state[:8]):]
		for ; len(changes) >= 3; changes = changes[3:] {
			inner[(int(changes[1])<<8|int(changes[0]))%len(inner)] ^= changes[2]
		}
		m := boot(t, testOptions(t, 2))
		m.device.SetLimits(device.Limits{Memory: 512 * mib, HangTimeout: patience})
		if m.conn.Load(bytes.NewReader(savedtest.Reseal(state))) != nil {
			if info := m.device.Info(); info.Contexts+info.Resources != 0 || info.SaveError == "" {
				t.Errorf("a refusal left %+v", info)
			}
		}
	})
}
