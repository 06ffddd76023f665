package scene

import (
	"fmt"
	"math/rand/v2"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// shapes has every kind of resource, in sizes that no alignment suits.
var shapes = []struct {
	name string
	layout.Resource
}{
	{"buffer", layout.Resource{Kind: layout.Buffer, Width: 1004}},
	{"large buffer", layout.Resource{Kind: layout.Buffer, Width: 700_004}},
	{"1D array", layout.Resource{Kind: layout.Texture1D, Format: d3d.DXGI_FORMAT_R16_UINT, Width: 37, MipLevels: 3, ArraySize: 2}},
	{"2D", layout.Resource{Kind: layout.Texture2D, Format: d3d.DXGI_FORMAT_R8_UNORM, Width: 33, Height: 17, MipLevels: 1}},
	{"2D array", layout.Resource{Kind: layout.Texture2D, Format: rgba8, Width: 21, Height: 13, ArraySize: 3}},
	{"3D", layout.Resource{Kind: layout.Texture3D, Format: d3d.DXGI_FORMAT_R32G32_UINT, Width: 11, Height: 9, Depth: 10, MipLevels: 4}},
	{"BC1", layout.Resource{Kind: layout.Texture2D, Format: d3d.DXGI_FORMAT_BC1_UNORM, Width: 20, Height: 12}},
	{"BC7 array", layout.Resource{Kind: layout.Texture2D, Format: d3d.DXGI_FORMAT_BC7_UNORM, Width: 16, Height: 24, MipLevels: 2, ArraySize: 2}},
	{"NV12", layout.Resource{Kind: layout.Texture2D, Format: d3d.DXGI_FORMAT_NV12, Width: 36, Height: 20, MipLevels: 1}},
}

// noiseData returns random data for an extent, with gaps between its rows and slices, and the
// same data tightly packed.
func noiseData(random *rand.ChaCha8, extent layout.Extent) (loose client.Data, tight []byte) {
	loose.RowPitch = uint32(extent.RowBytes()) + 3*extent.Block.Bytes
	loose.DepthPitch = loose.RowPitch * uint32(extent.Rows()+1)
	loose.Bytes = make([]byte, extent.Span(loose.RowPitch, loose.DepthPitch))
	_, _ = random.Read(loose.Bytes) // It cannot fail.
	eachRow(loose, extent, func(row []byte) { tight = append(tight, row...) })
	return loose, tight
}

// filled creates a resource with random initial data, and returns that too.
func (s *stage) filled(random *rand.ChaCha8, r layout.Resource) (id d3d.ID, contents [][]byte) {
	var initial []client.Data
	for i := range r.Mips() * r.Layers() {
		extent, _ := r.Subresource(i)
		loose, tight := noiseData(random, extent)
		initial, contents = append(initial, loose), append(contents, tight)
	}
	return s.own(newResource(s.Device, r, initial)), contents
}

func (s *stage) expectContents(what string, id d3d.ID, want [][]byte) {
	got, err := ReadBack(s.Device, id)
	if !s.check(what, err) {
		return
	}
	for i := range want {
		s.expectBytes(fmt.Sprintf("%s, subresource %d", what, i), got[i], want[i])
	}
}

// resources gives every shape initial data in every usage, and rewrites through Map those
// that allow it.
func resources(s *stage) {
	random := rand.NewChaCha8([32]byte{})
	const read, write = d3d.D3D11_CPU_ACCESS_READ, d3d.D3D11_CPU_ACCESS_WRITE
	for _, shape := range shapes {
		for _, use := range []struct {
			name                string
			usage, bind, access uint32
			maps                []d3d.D3D11_MAP
		}{
			{"default", d3d.D3D11_USAGE_DEFAULT, shaderResource, 0, nil},
			{"immutable", d3d.D3D11_USAGE_IMMUTABLE, shaderResource, 0, nil},
			// A texture's first map goes to the host, and its second does not.
			{"dynamic", d3d.D3D11_USAGE_DYNAMIC, shaderResource, write, []d3d.D3D11_MAP{d3d.D3D11_MAP_WRITE_DISCARD, d3d.D3D11_MAP_WRITE_DISCARD}},
			{"staging", d3d.D3D11_USAGE_STAGING, 0, read | write, []d3d.D3D11_MAP{d3d.D3D11_MAP_READ_WRITE}},
			{"write-only staging", d3d.D3D11_USAGE_STAGING, 0, write, []d3d.D3D11_MAP{d3d.D3D11_MAP_WRITE}},
		} {
			r := shape.Resource
			r.Usage, r.BindFlags, r.CPUAccessFlags = use.usage, use.bind, use.access
			if use.usage == d3d.D3D11_USAGE_DYNAMIC {
				r.MipLevels, r.ArraySize = 1, 1
			}
			what := use.name + " " + shape.name
			id, contents := s.filled(random, r)
			s.expectContents(what+" with initial data", id, contents)
			for _, how := range use.maps {
				for i := range contents {
					s.rewrite(what, random, id, uint32(i), how, contents[i])
				}
				s.expectContents(what+" after a map", id, contents)
			}
			if s.failure() != nil {
				return
			}
		}
	}
}

// rewrite maps a subresource and changes it, and contents with it. READ_WRITE inverts what it reads.
func (s *stage) rewrite(what string, random *rand.ChaCha8, id d3d.ID, subresource uint32, how d3d.D3D11_MAP, contents []byte) {
	data, hr := s.ctx.Map(id, subresource, how, 0)
	if !s.check("map "+what, hr.Err()) {
		return
	}
	defer s.ctx.Unmap(id, subresource)
	r, _ := s.Client.Layout(id)
	extent, _ := r.Subresource(subresource)
	eachRow(data, extent, func(row []byte) {
		if how == d3d.D3D11_MAP_READ_WRITE {
			for i := range row {
				row[i], contents[i] = ^row[i], ^contents[i]
			}
		} else {
			_, _ = random.Read(row) // It cannot fail.
			copy(contents, row)
		}
		contents = contents[len(row):]
	})
}

// updates replaces each shape's last subresource, and a box in its first.
func updates(s *stage) {
	random := rand.NewChaCha8([32]byte{1})
	for _, shape := range shapes {
		r := shape.Resource
		r.BindFlags = shaderResource
		id, contents := s.filled(random, r)

		last := uint32(len(contents) - 1)
		extent, _ := r.Subresource(last)
		var loose client.Data
		loose, contents[last] = noiseData(random, extent)
		s.check("update "+shape.name, s.ctx.Update(id, last, nil, loose).Err())

		if extent, _ = r.Subresource(0); !extent.Block.Planar() {
			box := layout.Box{Left: 4, Right: 8, Bottom: 1, Back: 1}
			if extent.Height > 1 {
				box.Top, box.Bottom = 4, 8
			}
			if extent.Depth > 1 {
				box.Front, box.Back = 2, 5
			}
			part, _ := extent.Crop(box)
			loose, tight := noiseData(random, part)
			s.check("update a box of "+shape.name, s.ctx.Update(id, 0, (*d3d.D3D11_BOX)(&box), loose).Err())
			block, rowPitch := extent.Block, uint32(extent.RowBytes())
			depthPitch := rowPitch * uint32(extent.Rows())
			corner := box.Front*depthPitch + box.Top/block.Height*rowPitch + box.Left/block.Width*block.Bytes
			eachRow(client.Data{Bytes: contents[0][corner:], RowPitch: rowPitch, DepthPitch: depthPitch}, part, func(row []byte) {
				tight = tight[copy(row, tight):]
			})
		}
		s.expectContents("updated "+shape.name, id, contents)
	}
}
