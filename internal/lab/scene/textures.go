package scene

import (
	"bytes"
	"encoding/binary"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// texels returns a square RGBA picture.
func texels(size int, at func(x, y int) colour) client.Data {
	var pix []byte
	for i := range size * size {
		c := at(i%size, i/size)
		pix = append(pix, c[:]...)
	}
	return client.Data{Bytes: pix}
}

// mipmaps samples the levels of a texture that were given, then of one that were generated.
func mipmaps(s *stage) {
	const size, levels = 16, 5
	p := newPainter(s)
	showLevels := func(what string, view d3d.ID, slack uint8, want func(mip, x, y int) colour) {
		p.clear()
		for mip := range levels {
			p.show(cell(mip, side/size), view, mip)
		}
		s.expectPixels(what, p.target, slack, func(x, y int) colour {
			if mip := cellAt(x, y, side/size); mip < levels {
				return want(mip, x%size>>mip, y%size>>mip)
			}
			return backdrop
		})
	}

	given := func(mip, x, y int) colour { return colour{uint8(16 * x), uint8(16 * y), uint8(50 * mip), 255} }
	desc := texture(size, size, rgba8, shaderResource)
	desc.MipLevels = levels
	var initial []client.Data
	for mip := range levels {
		initial = append(initial, texels(size>>mip, func(x, y int) colour { return given(mip, x, y) }))
	}
	showLevels("given levels", s.shaderView(s.own(s.NewTexture2D(desc, initial...))), 0, given)

	// The mean of a ramp over a square is its value at the centre.
	mean := func(mip, x, y int) colour {
		centre := func(i int) uint8 { return uint8(16*i<<mip + 8*(1<<mip-1)) }
		return colour{centre(x), centre(y), 77, 255}
	}
	desc.MipLevels, desc.BindFlags, desc.MiscFlags = 0, shaderResource|renderTarget, d3d.D3D11_RESOURCE_MISC_GENERATE_MIPS
	generated := s.own(s.NewTexture2D(desc))
	s.check("fill level 0", s.ctx.Update(generated, 0, nil, texels(size, func(x, y int) colour { return mean(0, x, y) })).Err())
	view := s.shaderView(generated)
	s.ctx.GenerateMips(view)
	showLevels("generated levels", view, 1, mean)
}

// compressed samples BC1 and BC3 textures down to levels smaller than a block. Texels use only
// the ends of each block's palette, which every GPU decodes alike.
func compressed(s *stage) {
	const size, levels = 16, 5
	p := newPainter(s)
	// The ends of a block's palette are two of the eight corners of the colour cube.
	ends := func(mip, bx, by int) (first, second int) { return 4 + (mip+bx+2*by)%4, (mip + 3*bx + by) % 4 }
	second := func(x, y int) bool { return (x+2*y)%3 == 0 }
	alphas := [2]uint8{240, 17}

	for _, format := range []d3d.DXGI_FORMAT{d3d.DXGI_FORMAT_BC1_UNORM, d3d.DXGI_FORMAT_BC3_UNORM} {
		withAlpha := format == d3d.DXGI_FORMAT_BC3_UNORM
		var initial []client.Data
		for mip := range levels {
			var level bytes.Buffer
			blocks := max(size>>mip/4, 1)
			for block := range blocks * blocks {
				var colourBits, alphaBits uint64
				for i := range 16 {
					if second(i%4, i/4) {
						colourBits, alphaBits = colourBits|1<<(2*i), alphaBits|1<<(3*i)
					}
				}
				if withAlpha {
					level.Write(binary.LittleEndian.AppendUint64(nil, uint64(alphas[0])|uint64(alphas[1])<<8|alphaBits<<16))
				}
				a, b := ends(mip, block%blocks, block/blocks)
				level.Write(binary.LittleEndian.AppendUint64(nil, rgb565(a)|rgb565(b)<<16|colourBits<<32))
			}
			initial = append(initial, client.Data{Bytes: level.Bytes()})
		}
		desc := texture(size, size, format, shaderResource)
		desc.MipLevels, desc.Usage = levels, d3d.D3D11_USAGE_IMMUTABLE
		view := s.shaderView(s.own(s.NewTexture2D(desc, initial...)))
		for mip := range levels {
			p.show(cell(mip, side/size), view, mip)
		}
		s.expectPixels("compressed levels", p.target, 0, func(x, y int) colour {
			mip := cellAt(x, y, side/size)
			if mip >= levels {
				return backdrop
			}
			x, y = x%size>>mip, y%size>>mip
			corner, other := ends(mip, x/4, y/4)
			alpha := alphas[0]
			if second(x%4, y%4) {
				corner, alpha = other, alphas[1]
			}
			if !withAlpha {
				alpha = 255
			}
			return colour{uint8(corner >> 2 * 255), uint8(corner >> 1 & 1 * 255), uint8(corner & 1 * 255), alpha}
		})
	}
}

// rgb565 encodes a corner of the colour cube, whose three bits are red, green and blue.
func rgb565(corner int) uint64 {
	return uint64(corner>>2*0xF800 | corner>>1&1*0x07E0 | corner&1*0x001F)
}
