package scene

import (
	"math"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// The scenes of the geometry, tessellation and compute stages.

func geometry(s *stage) {
	p := newPainter(s)
	p.useSeeds(s.immutableBuffer(d3d.D3D11_BIND_VERTEX_BUFFER, cells(16, 4)), d3d.D3D_PRIMITIVE_TOPOLOGY_POINTLIST)
	s.ctx.GSSetShader(s.shader("flat.gs_expand"), nil, 0)
	s.ctx.Draw(11, 2)
	p.expectCells("points made into rectangles", 4, func(n int) bool { return n >= 2 && n < 13 })
}

// streamOutput captures twins of some seeds, checks their bytes, and draws them with DrawAuto.
func streamOutput(s *stage) {
	const count, noRasterizedStream = 6, ^uint32(0)
	p := newPainter(s)
	swapped := func(c colour) colour { return colour{c[2], c[1], c[0], c[3]} }
	captured := s.own(s.NewBuffer(&d3d.D3D11_BUFFER_DESC{
		ByteWidth: 16 * seedSize, BindFlags: d3d.D3D11_BIND_STREAM_OUTPUT | d3d.D3D11_BIND_VERTEX_BUFFER,
	}, make([]byte, 16*seedSize)))
	code := s.bytecode("flat.gs_twin")
	entries := []d3d.D3D11_SO_DECLARATION_ENTRY{
		{SemanticName: d3d.CString("AREA"), ComponentCount: 4},
		{SemanticName: d3d.CString("COLOR"), ComponentCount: 4},
	}
	s.ctx.GSSetShader(s.create(func(id *d3d.ID) d3d.HRESULT {
		return s.CreateGeometryShaderWithStreamOutput(code, uint64(len(code)), entries, 2, []uint32{seedSize}, 1, noRasterizedStream, 0, id)
	}), nil, 0)
	p.useSeeds(s.immutableBuffer(d3d.D3D11_BIND_VERTEX_BUFFER, cells(count, 4)), d3d.D3D_PRIMITIVE_TOPOLOGY_POINTLIST)
	s.ctx.SOSetTargets(1, []d3d.ID{captured}, []uint32{0})
	statistics := measure[d3d.D3D11_QUERY_DATA_SO_STATISTICS](s, s.own(s.NewQuery(d3d.D3D11_QUERY_SO_STATISTICS)), func() { s.ctx.Draw(count, 0) })
	expect(s, "primitives written", statistics.NumPrimitivesWritten, 2*count)
	s.ctx.SOSetTargets(0, nil, nil)

	var want [16]seed
	for n := range count {
		want[2*n], want[2*n+1] = patch(cell(n, 4), numbered(n)), patch(cell(n+8, 4), swapped(numbered(n)))
	}
	s.expectBytes("captured vertices", s.read(captured), pack(want))

	p.useSeeds(captured, d3d.D3D_PRIMITIVE_TOPOLOGY_POINTLIST)
	s.ctx.GSSetShader(s.shader("flat.gs_expand"), nil, 0)
	s.ctx.DrawAuto()
	s.expectPixels("captured vertices drawn", p.target, 0, func(x, y int) colour {
		switch n := cellAt(x, y, 4); {
		case n < count:
			return numbered(n)
		case n >= 8 && n < 8+count:
			return swapped(numbered(n - 8))
		}
		return backdrop
	})
}

// tessellation draws four patches with different factors. Each is coloured by a parabola
// sampled at its vertices, so the colours show where those are.
func tessellation(s *stage) {
	p := newPainter(s)
	factors := []float64{1, 2, 4, 8}
	var patches []seed
	for n, factor := range factors {
		patches = append(patches, seed{Area: patch(cell(n, 2), colour{}).Area, Colour: [4]float32{float32(factor)}})
	}
	p.useSeeds(s.immutableBuffer(d3d.D3D11_BIND_VERTEX_BUFFER, pack(patches...)), d3d.D3D_PRIMITIVE_TOPOLOGY_1_CONTROL_POINT_PATCHLIST)
	s.ctx.HSSetShader(s.shader("flat.hs_patch"), nil, 0)
	s.ctx.DSSetShader(s.shader("flat.ds_squares"), nil, 0)
	s.ctx.Draw(uint32(len(patches)), 0)
	s.expectPixels("tessellated patches", p.target, 1, func(x, y int) colour {
		factor := factors[cellAt(x, y, 2)]
		chord := func(pixel int) uint8 {
			u := (float64(pixel%(side/2)) + 0.5) / (side / 2)
			from := math.Floor(u*factor) / factor
			to := from + 1/factor
			return uint8(255*(from*from+(u-from)*(from+to)) + 0.5)
		}
		return colour{chord(x), chord(y), 0, 255}
	})
}

func (s *stage) accessView(resource d3d.ID, desc *d3d.D3D11_UNORDERED_ACCESS_VIEW_DESC) d3d.ID {
	return s.create(func(id *d3d.ID) d3d.HRESULT { return s.CreateUnorderedAccessView(resource, desc, id) })
}

// words creates a zeroed buffer of 32-bit words, and a view for writing them.
func (s *stage) words(count, misc uint32) (buffer, view d3d.ID) {
	buffer = s.own(s.NewBuffer(&d3d.D3D11_BUFFER_DESC{ByteWidth: 4 * count, BindFlags: d3d.D3D11_BIND_UNORDERED_ACCESS, MiscFlags: misc}, make([]byte, 4*count)))
	desc := d3d.D3D11_UNORDERED_ACCESS_VIEW_DESC{Format: d3d.DXGI_FORMAT_R32_UINT, ViewDimension: d3d.D3D11_UAV_DIMENSION_BUFFER}
	desc.Buffer().NumElements = count
	return buffer, s.accessView(buffer, &desc)
}

func compute(s *stage) {
	const count, start = side * side, 1000
	var numbers, squares [count]uint32
	sum := uint32(start)
	for i := range numbers {
		numbers[i] = uint32(i*7919) % 65521
		squares[i] = numbers[i]*numbers[i] + 1
		sum += numbers[i]
	}
	desc := d3d.D3D11_BUFFER_DESC{ByteWidth: 4 * count, BindFlags: shaderResource, MiscFlags: d3d.D3D11_RESOURCE_MISC_BUFFER_STRUCTURED, StructureByteStride: 4}
	input := s.own(s.NewBuffer(&desc, pack(numbers[:]...)))
	desc.BindFlags = d3d.D3D11_BIND_UNORDERED_ACCESS
	output := s.own(s.NewBuffer(&desc, nil))
	picture := s.own(s.NewTexture2D(texture(side, side, rgba8, d3d.D3D11_BIND_UNORDERED_ACCESS)))
	total, totalView := s.words(1, 0)

	s.ctx.ClearUnorderedAccessViewUint(totalView, &[4]uint32{start})
	s.ctx.CSSetShader(s.shader("compute.cs_square"), nil, 0)
	s.ctx.CSSetShaderResources(0, 1, []d3d.ID{s.shaderView(input)})
	s.ctx.CSSetUnorderedAccessViews(0, 3, []d3d.ID{s.accessView(output, nil), s.accessView(picture, nil), totalView}, nil)
	s.ctx.Dispatch(side/8, side/8, 1)

	s.expectBytes("structured buffer", s.read(output), pack(squares[:]...))
	s.expectBytes("atomic sum", s.read(total), pack(sum))
	s.expectPixels("written image", picture, 0, func(x, y int) colour {
		return colour{uint8(4 * x), uint8(4 * y), uint8(numbers[y*side+x]), 255}
	})
}

// indirect has an indirect dispatch count its own groups into the arguments of two draws.
func indirect(s *stage) {
	const groups, indexedStart = 3 * 2, 8
	p := newPainter(s)
	dispatch := s.own(s.NewBuffer(&d3d.D3D11_BUFFER_DESC{ByteWidth: 16, MiscFlags: d3d.D3D11_RESOURCE_MISC_DRAWINDIRECT_ARGS}, pack[uint32](99, 3, 2, 1)))
	draws, view := s.words(9, d3d.D3D11_RESOURCE_MISC_DRAWINDIRECT_ARGS)
	s.ctx.CSSetShader(s.shader("compute.cs_arguments"), nil, 0)
	s.ctx.CSSetUnorderedAccessViews(2, 1, []d3d.ID{view}, nil)
	s.ctx.DispatchIndirect(dispatch, 4)
	s.ctx.CSSetUnorderedAccessViews(2, 1, []d3d.ID{0}, nil)

	p.useInstances(s.immutableBuffer(d3d.D3D11_BIND_VERTEX_BUFFER, cells(16, 4)))
	s.ctx.DrawInstancedIndirect(draws, 0)
	s.ctx.DrawIndexedInstancedIndirect(draws, 16)
	p.expectCells("indirect draws", 4, func(n int) bool { return n < groups || n >= indexedStart && n < indexedStart+groups })
}
