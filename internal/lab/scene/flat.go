package scene

import (
	"image"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// side is the width and height of the feature scenes' target.
const side = 64

// colour is red, green, blue and alpha.
type colour [4]uint8

var (
	backdrop = colour{20, 40, 60, 255}
	red      = colour{255, 0, 0, 255}
	green    = colour{0, 255, 0, 255}
	blue     = colour{0, 0, 255, 255}
	whole    = image.Rect(0, 0, side, side)
)

func (c colour) floats() [4]float32 {
	return [4]float32{float32(c[0]) / 255, float32(c[1]) / 255, float32(c[2]) / 255, float32(c[3]) / 255}
}

// numbered gives each number below 256 a colour of its own.
func numbered(n int) colour { return colour{uint8(n), uint8(255 - 37*n), uint8(90 + 101*n), 255} }

// seed is a coloured rectangle as the shaders of flat.hlsl take it.
type seed struct{ Area, Colour [4]float32 }

const seedSize = 32

// rectangle is the constant buffer of flat.hlsl.
type rectangle struct {
	Seed       seed
	Depth, Mip float32
	_          [2]float32
}

const rectangleSize = 48

// patch is a seed in pixels of the target.
func patch(r image.Rectangle, c colour) seed {
	return seed{[4]float32{float32(r.Min.X) / side, float32(r.Min.Y) / side, float32(r.Max.X) / side, float32(r.Max.Y) / side}, c.floats()}
}

// cell is the nth square, in reading order, of a grid with the given number of columns.
func cell(n, columns int) image.Rectangle {
	size := side / columns
	return image.Rect(0, 0, size, size).Add(image.Pt(n%columns*size, n/columns*size))
}

func cellAt(x, y, columns int) int { return y/(side/columns)*columns + x/(side/columns) }

// cells returns a numbered seed for each of the first count cells of a grid.
func cells(count, columns int) []byte {
	var seeds []seed
	for n := range count {
		seeds = append(seeds, patch(cell(n, columns), numbered(n)))
	}
	return pack(seeds...)
}

// painter draws rectangles with the shaders of flat.hlsl.
type painter struct {
	*stage
	target, view, constants   d3d.ID
	vs, plain, textured, near d3d.ID
}

// newPainter binds a target of its own, filled with the backdrop.
func newPainter(s *stage) *painter {
	p := &painter{
		stage:     s,
		target:    s.own(s.NewTexture2D(texture(side, side, rgba8, renderTarget))),
		constants: s.dynamicBuffer(d3d.D3D11_BIND_CONSTANT_BUFFER, rectangleSize),
		vs:        s.shader("flat.vs_rectangle"),
		plain:     s.shader("flat.ps_colour"),
		textured:  s.shader("flat.ps_texture"),
		near:      s.sampler(d3d.D3D11_FILTER_MIN_MAG_MIP_POINT),
	}
	p.view = s.targetView(p.target)
	s.check("fill the constants", discard(s.ctx, p.constants, pack(rectangle{})))
	p.bind(s.ctx)
	p.clear()
	return p
}

func (p *painter) bind(ctx *client.Context) {
	setTarget(ctx, p.view, 0, side, side)
	ctx.IASetPrimitiveTopology(d3d.D3D_PRIMITIVE_TOPOLOGY_TRIANGLESTRIP)
	ctx.VSSetShader(p.vs, nil, 0)
	ctx.PSSetShader(p.plain, nil, 0)
	ctx.PSSetSamplers(0, 1, []d3d.ID{p.near})
	constants := []d3d.ID{p.constants}
	ctx.VSSetConstantBuffers(0, 1, constants)
	ctx.DSSetConstantBuffers(0, 1, constants)
	ctx.GSSetConstantBuffers(0, 1, constants)
	ctx.PSSetConstantBuffers(0, 1, constants)
}

func (p *painter) clear() {
	c := backdrop.floats()
	p.ctx.ClearRenderTargetView(p.view, &c)
}

func (p *painter) draw(r rectangle) {
	p.check("fill the constants", discard(p.ctx, p.constants, pack(r)))
	p.ctx.Draw(4, 0)
}

func (p *painter) fill(r image.Rectangle, c colour) { p.draw(rectangle{Seed: patch(r, c)}) }

// show stretches one mip level of a texture over a rectangle.
func (p *painter) show(r image.Rectangle, view d3d.ID, mip int) {
	p.ctx.PSSetShader(p.textured, nil, 0)
	p.ctx.PSSetShaderResources(0, 1, []d3d.ID{view})
	p.draw(rectangle{Seed: patch(r, colour{}), Mip: float32(mip)})
	p.ctx.PSSetShader(p.plain, nil, 0)
}

// useInstances draws a rectangle for each seed of a buffer, as an instance of four vertices.
func (p *painter) useInstances(seeds d3d.ID) {
	corners := p.immutableBuffer(d3d.D3D11_BIND_VERTEX_BUFFER, pack[float32](0, 0, 1, 0, 0, 1, 1, 1))
	p.ctx.IASetInputLayout(p.inputLayout("flat.vs_instance", element("CORNER", float2, 0), element("AREA", float4, 1), element("COLOR", float4, 1)))
	p.ctx.IASetVertexBuffers(0, 2, []d3d.ID{corners, seeds}, []uint32{8, seedSize}, []uint32{0, 0})
	p.ctx.IASetIndexBuffer(p.immutableBuffer(d3d.D3D11_BIND_INDEX_BUFFER, pack[uint32](0, 1, 2, 3)), d3d.DXGI_FORMAT_R32_UINT, 0)
	p.ctx.VSSetShader(p.shader("flat.vs_instance"), nil, 0)
}

// useSeeds passes each seed of a buffer on as a vertex.
func (p *painter) useSeeds(seeds d3d.ID, topology d3d.D3D_PRIMITIVE_TOPOLOGY) {
	p.ctx.IASetInputLayout(p.inputLayout("flat.vs_seed", element("AREA", float4, 0), element("COLOR", float4, 0)))
	p.ctx.IASetVertexBuffers(0, 1, []d3d.ID{seeds}, []uint32{seedSize}, []uint32{0})
	p.ctx.IASetPrimitiveTopology(topology)
	p.ctx.VSSetShader(p.shader("flat.vs_seed"), nil, 0)
}

// expectCells checks that the cells for which drawn is true have their numbered colour, and
// that the rest show the backdrop.
func (p *painter) expectCells(what string, columns int, drawn func(n int) bool) {
	p.expectPixels(what, p.target, 0, func(x, y int) colour {
		if n := cellAt(x, y, columns); drawn(n) {
			return numbered(n)
		}
		return backdrop
	})
}

func everyCell(int) bool { return true }
