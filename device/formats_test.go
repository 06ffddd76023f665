package device_test

import (
	"bytes"
	"encoding/binary"
	"image/color"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

// Each holds the colour (1, 0.2, 0), to the format's precision. The values follow
// from the definitions of the DXGI formats, and for FP16 from that of sRGB.
var swapChainFormats = map[string]struct {
	format uint32
	size   int
	value  uint64
	green  uint8
}{
	"BGRA":   {gpu.FormatB8G8R8A8, 4, 0xff_ff_33_00, 51},
	"RGBA":   {gpu.FormatR8G8B8A8, 4, 0xff_00_33_ff, 51},
	"10-bit": {gpu.FormatR10G10B10A2, 4, 3<<30 | 205<<10 | 1023, 51},
	"FP16":   {gpu.FormatR16G16B16A16Float, 8, 0x3c00_0000_3266_3c00, 124},
	"565":    {gpu.FormatB5G6R5, 2, 31<<11 | 13<<5, 53},
	"5551":   {gpu.FormatB5G5R5A1, 2, 1<<15 | 31<<10 | 6<<5, 49},
	"4444":   {gpu.FormatB4G4R4A4, 2, 0xff30, 51},
}

func solid(c color.RGBA) paint { return func(int, int) color.RGBA { return c } }

func TestSwapChainFormatsShowTheirColour(t *testing.T) {
	const side = 16
	all := rect(0, 0, side, side)
	for name, f := range swapChainFormats {
		pixels := bytes.Repeat(binary.LittleEndian.AppendUint64(nil, f.value)[:f.size], side*side)
		want := solid(color.RGBA{255, f.green, 0, 255})
		for place, kind := range map[string]renderer.MemoryKind{"shared": renderer.MemoryShared, "GPU": renderer.MemoryOpaque} {
			t.Run(name+" in "+place+" memory", func(t *testing.T) {
				g, m := withMock(t, device.Limits{})
				stride := uint32(side * f.size)
				g.share(g.start(m, neptuneCtx), neptuneCtx, linear, renderer.Memory{
					Kind: kind, Size: textureSize, File: sealed(t, pixels, textureSize),
					Texture: renderer.Texture{Width: side, Height: side, Format: f.format, Stride: stride},
				})
				g.surface(create3D, primary, side, side, pattern(1))
				g.do(createContext(virglCtx, 2, ""), attach(virglCtx, primary), attach(virglCtx, linear))
				do := g.do
				if kind == renderer.MemoryOpaque {
					copier := m.accept(renderer.RoleCopier)
					do = func(requests ...[]byte) {
						c := g.send(requests[0])
						copier.fill(receive[*renderer.Copy](copier), pixels)
						c.expect(t, gpu.OKNoData)
					}
				}

				g.do(setScanout(0, primary, all))
				g.shows(0, side, side, pattern(1))
				do(copyRegion(virglCtx, primary, 0, 0, linear, all))
				g.shows(0, side, side, want)

				g.do(transfer2D(primary, all, 0), flush(primary, all))
				g.shows(0, side, side, pattern(1))
				// The Windows driver names BGRA for a format that it has no number for.
				g.do(setScanoutBlob(linear, gpu.FormatB8G8R8A8, side, side, stride, 0))
				do(flush(linear, all))
				g.shows(0, side, side, want)
			})
		}
	}
}

// fill answers a read with pixels.
func (p *process) fill(m *renderer.Copy, pixels []byte) {
	p.t.Helper()
	defer renderer.CloseFiles(m)
	_, err := m.Pixels.WriteAt(pixels, 0)
	must(p.t, err)
	p.send(&renderer.Copied{Seq: m.Seq})
}

func TestKernelDriversTenBitSurface(t *testing.T) {
	g := newGuest(t, device.Config{})
	const side = 16
	all, backing := rect(0, 0, side, side), g.alloc(4*side*side)
	backing.write(bytes.Repeat(binary.LittleEndian.AppendUint32(nil, 3<<30|205<<10|1023), side*side))
	g.do(createContext(1, 2, ""), create3D(1, gpu.FormatR10G10B10A2, side, side), attach(1, 1), attachBacking(1, backing.entries...),
		transfer3D(gpu.CmdTransferToHost3D, 1, all, 0, 0), setScanout(0, 1, all), flush(1, all))
	g.shows(0, side, side, solid(color.RGBA{255, 51, 0, 255}))

	g.surface(create3D, 2, side, side, pattern(2)) // a staging surface is always 8-bit
	g.do(attach(1, 2), copyRegion(1, 1, 0, 0, 2, all))
	g.shows(0, side, side, pattern(2))
}
