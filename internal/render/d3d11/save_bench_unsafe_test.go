package d3d11

import (
	"bytes"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
)

var savedMiB = flag.Int("saved-mib", 1024, "the size of the textures that BenchmarkSaveTextures moves")

const benchSide, benchBytes = 2048, 4 * 2048 * 2048

func startQuietProcess(b *testing.B) *app {
	b.Setenv("GLIBC_TUNABLES", "glibc.cpu.x86_non_temporal_threshold=0x40000") // as nereid gives its renderers
	m := (&machine{t: b}).boot(ownProcess{}, slog.New(slog.DiscardHandler))
	m.device.SetLimits(device.Limits{Memory: 8 << 30, HangTimeout: patience})
	return m.launch(client.Options{})
}

// timeMove saves to memory that has been touched, and restores from there into a new renderer.
func timeMove(a *app, room []byte) (save, restore time.Duration) {
	state, began := bytes.NewBuffer(room[:0]), time.Now()
	must(a.t, a.conn.Save(state))
	save = time.Since(began)
	must(a.t, a.conn.Command(vhostmsg.ResetDevice, nil)) // a new device has no old renderer to end
	began = time.Now()
	must(a.t, a.conn.Load(state))
	restore = time.Since(began)
	must(a.t, a.conn.Resume())
	a.sync()
	return save, restore
}

// timeCopy is the baseline. Straight on DXVK, it fills new textures from memory, and reads them back
// into it through two staging textures.
func timeCopy(b *testing.B, d *gpuDevice, memory []byte) time.Duration {
	desc := layout.Resource{Kind: layout.Texture2D, Format: rgba, Width: benchSide, Height: benchSide, Depth: 1, MipLevels: 1, ArraySize: 1, Samples: 1, BindFlags: drawn}
	var made []com.Object
	create := func() com.Object {
		texture, err := dxvk.CreatePlain(d.object, desc)
		must(b, err)
		made = append(made, texture)
		return texture
	}
	began, pieces := time.Now(), slices.Collect(slices.Chunk(memory, benchBytes))
	for _, piece := range pieces {
		rows := uintptr(unsafe.Pointer(&piece[0])) // the test's memory outlives the call
		d.immediate.Call(d3d.SlotID3D11DeviceContext_UpdateSubresource, uintptr(create()), 0, 0, rows, 4*benchSide, 0)
	}
	desc.Usage, desc.BindFlags, desc.CPUAccessFlags = d3d.D3D11_USAGE_STAGING, 0, d3d.D3D11_CPU_ACCESS_READ
	staging := [2]com.Object{create(), create()}
	for i := range len(pieces) + 1 {
		if i < len(pieces) {
			d.immediate.Call(d3d.SlotID3D11DeviceContext_CopyResource, uintptr(staging[i%2]), uintptr(made[i]))
			d.immediate.Call(d3d.SlotID3D11DeviceContext_Flush)
		}
		if i > 0 {
			m, hr := dxvk.Map(d.immediate, staging[(i-1)%2], &desc, 0, d3d.D3D11_MAP_READ, 0)
			must(b, hr.Err())
			copy(pieces[i-1], m.Data)
			dxvk.Unmap(d.immediate, staging[(i-1)%2], 0)
		}
	}
	took := time.Since(began)
	for _, texture := range made {
		texture.Release()
	}
	return took
}

func BenchmarkSaveTextures(b *testing.B) {
	direct, a := start(b), startQuietProcess(b)
	direct.sync()
	pixels, last := pattern(benchBytes, 1), d3d.ID(0)
	for range *savedMiB << 20 / benchBytes {
		var err error
		last, err = a.NewTexture2D(new(textureDesc(rgba, benchSide, benchSide, d3d.D3D11_USAGE_DEFAULT)), client.Data{Bytes: pixels, RowPitch: 4 * benchSide})
		must(b, err)
	}
	a.expect(last, pixels)
	room := bytes.Repeat([]byte{1}, (*savedMiB+256)<<20)
	var copies, saves, restores time.Duration
	for b.Loop() {
		copies += timeCopy(b, direct.hostDevice(), room[:*savedMiB<<20])
		save, restore := timeMove(a, room)
		saves, restores = saves+save, restores+restore
	}
	a.expect(last, pixels)
	for unit, took := range map[string]time.Duration{"copy-ms": copies, "save-ms": saves, "restore-ms": restores} {
		b.ReportMetric(float64(took.Milliseconds())/float64(b.N), unit)
	}
	b.ReportMetric(float64(saves+restores)/float64(copies), "x-copy")
}

// Each third of the objects is buffers, textures and views.
func BenchmarkSaveObjects(b *testing.B) {
	for _, objects := range []int{0, 3_000, 30_000} {
		b.Run(fmt.Sprint(objects), func(b *testing.B) {
			a, room := startQuietProcess(b), bytes.Repeat([]byte{1}, 64<<20)
			for range objects / 3 {
				a.buffer(d3d.D3D11_USAGE_DEFAULT, 256, pattern(256, 1))
				a.CreateShaderResourceView(a.texture(rgba, drawn, 1, pattern(256, 2)), nil, new(d3d.ID))
			}
			a.sync()
			for b.Loop() {
				timeMove(a, room)
			}
		})
	}
}
