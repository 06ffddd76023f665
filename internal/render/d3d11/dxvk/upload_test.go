package dxvk

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// The tests go around Upload's first check, which a host with few processors never passes.

// otherRing is a lock whose holder finds, each time that it comes back, that another has been there.
type otherRing func()

func (otherRing) Lock()     {}
func (r otherRing) Unlock() { r() }

func plainTexture(format layout.Format, width, height uint32) layout.Resource {
	return layout.Resource{Kind: layout.Texture2D, Format: format, Width: width, Height: height, Depth: 1, MipLevels: 1, ArraySize: 1, Samples: 1}
}

// randomUpdate is of a box in a new texture, with a gap after each row of its data.
func randomUpdate(t *testing.T, d *Device, random *rand.Rand, desc layout.Resource, box layout.Box) Update {
	t.Helper()
	whole, _ := desc.Subresource(0)
	extent, _ := whole.Crop(box)
	pitch := uint32(extent.RowBytes()) + 12
	data := make([]byte, extent.Span(pitch, 0))
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	texture := must(CreatePlain(d.Object, desc))(t)
	t.Cleanup(func() { texture.Release() })
	return Update{Context: d.context, Texture: texture, Desc: &desc, Box: box, Data: layout.Memory{Data: data, RowPitch: pitch}}
}

func expectUpdated(t *testing.T, d *Device, c Update) {
	t.Helper()
	whole, _ := c.Desc.Subresource(0)
	extent, _ := whole.Crop(c.Box)
	got, want := make([]byte, extent.Size()), extent.Tight(make([]byte, extent.Size()))
	extent.Copy(want, c.Data)
	staging := must(stagingFor(d.Object, *c.Desc))(t)
	defer staging.Release()
	if err := readBox(d.context, c.Texture, staging, c.Box, got, extent.RowBytes()); err != nil || !bytes.Equal(got, want.Data) {
		t.Fatalf("%+v of %+v is wrong: %v", c.Box, *c.Desc, err)
	}
}

func TestUploadsOfManyShapesEachGoThroughTheirOwn(t *testing.T) {
	d, random, uploaded := newDevice(t), rand.New(rand.NewPCG(1, 2)), 0
	var u Uploader
	defer u.Close()
	for range 100 {
		desc := plainTexture(d3d.DXGI_FORMAT_R8G8B8A8_UNORM, 16+8*random.Uint32N(keptShapes+2), 8)
		if c := randomUpdate(t, d, random, desc, layout.Box{Right: desc.Width, Bottom: desc.Height, Back: 1}); u.inStrips(c, maxUpload) {
			uploaded++
			expectUpdated(t, d, c)
		}
	}
	if uploaded < 50 {
		t.Errorf("only %d uploads took this way", uploaded)
	}
}

func TestAnotherRingMayUploadTheSameShapeBetweenStrips(t *testing.T) {
	d, random := newDevice(t), rand.New(rand.NewPCG(3, 4))
	var u Uploader
	defer u.Close()
	for _, format := range []layout.Format{d3d.DXGI_FORMAT_R8G8B8A8_UNORM, d3d.DXGI_FORMAT_BC1_UNORM} {
		const strip = 500
		desc, box := plainTexture(format, 64, 128), layout.Box{Left: 4, Top: 8, Right: 52, Bottom: 124, Back: 1}
		first, second, turns := randomUpdate(t, d, random, desc, box), randomUpdate(t, d, random, desc, box), 0
		first.Lock = otherRing(func() {
			if turns++; !u.inStrips(second, strip) {
				t.Error("the other ring's upload was declined")
			}
		})
		if !u.inStrips(first, strip) || turns < 2 {
			t.Fatalf("the upload was declined, or had only %d strips", turns)
		}
		expectUpdated(t, d, first)
		expectUpdated(t, d, second)
	}
}

func TestAnUploadThatOutlastsItsDeviceKeepsNoTexture(t *testing.T) {
	d := newDevice(t)
	var u Uploader
	c := randomUpdate(t, d, rand.New(rand.NewPCG(5, 6)), plainTexture(d3d.DXGI_FORMAT_R8G8B8A8_UNORM, 16, 16), layout.Box{Right: 16, Bottom: 16, Back: 1})
	c.Lock = otherRing(u.Close)
	if !u.inStrips(c, 256) || len(u.shapes) != 0 {
		t.Errorf("the upload was declined, or %d shapes are left", len(u.shapes))
	}
}
