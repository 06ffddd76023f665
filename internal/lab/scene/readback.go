package scene

import (
	"errors"
	"fmt"
	"image"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// newResource creates a resource of any kind.
func newResource(d *client.Device, r layout.Resource, initial []client.Data) (d3d.ID, error) {
	usage, format := d3d.D3D11_USAGE(r.Usage), d3d.DXGI_FORMAT(r.Format)
	switch r.Kind {
	case layout.Buffer:
		var data []byte
		if initial != nil {
			data = initial[0].Bytes
		}
		return d.NewBuffer(&d3d.D3D11_BUFFER_DESC{ByteWidth: r.Width, Usage: usage, BindFlags: r.BindFlags, CPUAccessFlags: r.CPUAccessFlags}, data)
	case layout.Texture1D:
		return d.NewTexture1D(&d3d.D3D11_TEXTURE1D_DESC{
			Width: r.Width, MipLevels: r.Mips(), ArraySize: r.Layers(), Format: format,
			Usage: usage, BindFlags: r.BindFlags, CPUAccessFlags: r.CPUAccessFlags,
		}, initial...)
	case layout.Texture2D:
		desc := texture(int(r.Width), int(r.Height), format, r.BindFlags)
		desc.MipLevels, desc.ArraySize, desc.Usage, desc.CPUAccessFlags = r.Mips(), r.Layers(), usage, r.CPUAccessFlags
		return d.NewTexture2D(desc, initial...)
	default:
		return d.NewTexture3D(&d3d.D3D11_TEXTURE3D_DESC{
			Width: r.Width, Height: r.Height, Depth: r.Depth, MipLevels: r.Mips(), Format: format,
			Usage: usage, BindFlags: r.BindFlags, CPUAccessFlags: r.CPUAccessFlags,
		}, initial...)
	}
}

// eachRow visits the rows of a subresource's data.
func eachRow(data client.Data, extent layout.Extent, visit func(row []byte)) {
	for z := range uint64(extent.Depth) {
		for y := range extent.Rows() {
			visit(data.Bytes[z*uint64(data.DepthPitch)+y*uint64(data.RowPitch):][:extent.RowBytes()])
		}
	}
}

// ReadBack copies a resource to a staging one, and returns each subresource tightly packed.
func ReadBack(d *client.Device, id d3d.ID) ([][]byte, error) {
	r, ok := d.Client.Layout(id)
	if !ok {
		return nil, fmt.Errorf("read back object %d: it is not a resource", id)
	}
	r.Usage, r.BindFlags, r.CPUAccessFlags = d3d.D3D11_USAGE_STAGING, 0, d3d.D3D11_CPU_ACCESS_READ
	staging, err := newResource(d, r, nil)
	if err != nil {
		return nil, err
	}
	defer d.Client.Release(staging)
	d.Immediate.CopyResource(staging, id)
	// All are mapped at once, which Direct3D allows and a host could get wrong.
	contents := make([][]byte, r.Mips()*r.Layers())
	for i := range uint32(len(contents)) {
		data, hr := d.Immediate.Map(staging, i, d3d.D3D11_MAP_READ, 0)
		if err := d.Client.Check(hr); err != nil {
			return nil, fmt.Errorf("map subresource %d: %w", i, err)
		}
		defer d.Immediate.Unmap(staging, i)
		extent, _ := r.Subresource(i)
		contents[i] = make([]byte, 0, extent.Size())
		eachRow(data, extent, func(row []byte) { contents[i] = append(contents[i], row...) })
	}
	return contents, nil
}

// ReadPicture reads an RGBA or BGRA texture back.
func ReadPicture(d *client.Device, id d3d.ID) (*image.RGBA, error) {
	r, _ := d.Client.Layout(id)
	if r.Format != rgba8 && r.Format != bgra8 {
		return nil, errors.New("read a picture back: it is not an RGBA or BGRA texture")
	}
	contents, err := ReadBack(d, id)
	if err != nil {
		return nil, err
	}
	picture := &image.RGBA{Pix: contents[0], Stride: 4 * int(r.Width), Rect: image.Rect(0, 0, int(r.Width), int(r.Height))}
	if r.Format == bgra8 {
		swapRedAndBlue(picture.Pix)
	}
	return picture, nil
}

func swapRedAndBlue(pix []byte) {
	for i := 0; i+3 < len(pix); i += 4 {
		pix[i], pix[i+2] = pix[i+2], pix[i]
	}
}

// read returns a resource's first subresource, or nil after a failure.
func (s *stage) read(id d3d.ID) []byte {
	contents, err := ReadBack(s.Device, id)
	if !s.check("read back", err) {
		return nil
	}
	return contents[0]
}

// expectPixels compares every pixel of a texture with want's, to within slack in each channel.
func (s *stage) expectPixels(what string, id d3d.ID, slack uint8, want func(x, y int) colour) {
	picture, err := ReadPicture(s.Device, id)
	if !s.check(what, err) {
		return
	}
	for y := range picture.Rect.Dy() {
		for x := range picture.Rect.Dx() {
			got, expected := colour(picture.Pix[picture.PixOffset(x, y):]), want(x, y)
			for c := range got {
				if max(got[c], expected[c])-min(got[c], expected[c]) > slack {
					s.check(what, fmt.Errorf("pixel (%d, %d) is %v, not %v", x, y, got, expected))
					return
				}
			}
		}
	}
}

func (s *stage) expectBytes(what string, got, want []byte) {
	if !expect(s, what+": size", len(got), len(want)) {
		return
	}
	for i := range want {
		if got[i] != want[i] {
			expect(s, fmt.Sprintf("%s: byte %d of %d", what, i, len(want)), got[i], want[i])
			return
		}
	}
}
