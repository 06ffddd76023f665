package dxvk

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// The test goes around Upload's first check, which a host with few processors never passes.
func TestUploadsOfManyShapesEachGoThroughTheirOwn(t *testing.T) {
	d, random, uploaded := newDevice(t), rand.New(rand.NewPCG(1, 2)), 0
	var u Uploader
	defer u.Close()
	for round := range 100 {
		desc := layout.Resource{
			Kind: layout.Texture2D, Format: d3d.DXGI_FORMAT_R8G8B8A8_UNORM, Width: 16 + 8*random.Uint32N(keptShapes+2), Height: 8,
			Depth: 1, MipLevels: 1, ArraySize: 1, Samples: 1,
		}
		shape, box := desc, layout.Box{Right: desc.Width, Bottom: desc.Height, Back: 1}
		shape.Usage, shape.CPUAccessFlags = d3d.D3D11_USAGE_DYNAMIC, d3d.D3D11_CPU_ACCESS_WRITE
		texture, staging := must(CreatePlain(d.Object, desc))(t), must(stagingFor(d.Object, desc))(t)
		want, got := bytes.Repeat([]byte{byte(round + 1)}, int(desc.Size())), make([]byte, desc.Size())
		if u.through(d.context, texture, shape, 0, box, layout.Memory{Data: want, RowPitch: 4 * desc.Width}) {
			uploaded++
			if err := readBox(d.context, texture, staging, box, got, uint64(4*desc.Width)); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("upload %d, which is %d wide, is wrong: %v", round, desc.Width, err)
			}
		}
		texture.Release()
		staging.Release()
	}
	if uploaded < 50 {
		t.Errorf("only %d uploads took this way", uploaded)
	}
}
