package scene

import (
	"fmt"
	"iter"
	"math"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/lab/scene/planet"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// The size of the demo's picture, and the divisions of its sphere.
const (
	DemoWidth  = 1280
	DemoHeight = 720

	meridians = 192
	parallels = 96
)

// DemoTimes are the moments, in seconds, at which the demo is checked. Between them they have
// a moon in front of the planet and one behind it.
var DemoTimes = []float64{4.5, 8.25, 0}

// Demo draws the world of package planet.
type Demo struct {
	World *planet.World

	stage               *stage
	colour, view, depth d3d.ID
	frame, body         d3d.ID
	vertices, indices   d3d.ID
	indexCount          uint32
	layout              d3d.ID
	shaders             map[string][2]d3d.ID
	textures            map[*planet.Texture]d3d.ID
	sampler, twoSided   d3d.ID
	over, behind        d3d.ID
}

// NewDemo creates the demo's objects, for a picture of the given size.
func NewDemo(device *client.Device, width, height int) (*Demo, error) {
	s := newStage(device)
	d := &Demo{World: planet.NewWorld(width, height), stage: s, shaders: map[string][2]d3d.ID{}, textures: map[*planet.Texture]d3d.ID{}}

	desc := texture(width, height, bgra8, renderTarget)
	desc.SampleDesc.Count = 4
	d.colour = s.own(s.NewTexture2D(desc))
	d.view = s.targetView(d.colour)
	desc.Format, desc.BindFlags = d3d.DXGI_FORMAT_D32_FLOAT, d3d.D3D11_BIND_DEPTH_STENCIL
	d.depth = s.depthView(desc)

	vertices, indices := sphere()
	d.vertices = s.immutableBuffer(d3d.D3D11_BIND_VERTEX_BUFFER, pack(vertices...))
	d.indices, d.indexCount = s.immutableBuffer(d3d.D3D11_BIND_INDEX_BUFFER, pack(indices...)), uint32(len(indices))
	d.layout = s.inputLayout("demo.vs_body", element("POSITION", float3, 0), element("TEXCOORD", float2, 0))
	d.frame = s.immutableBuffer(d3d.D3D11_BIND_CONSTANT_BUFFER, frameConstants(d.World))
	d.body = s.dynamicBuffer(d3d.D3D11_BIND_CONSTANT_BUFFER, 3*16)

	for _, part := range []string{"body", "sky", "rings"} {
		d.shaders[part] = [2]d3d.ID{s.shader("demo.vs_" + part), s.shader("demo.ps_" + part)}
	}
	for _, t := range []*planet.Texture{d.World.Clouds, d.World.Rock, d.World.Rings, d.World.Stars} {
		desc := texture(t.Width, t.Height, rgba8, shaderResource)
		desc.Usage = d3d.D3D11_USAGE_IMMUTABLE
		d.textures[t] = s.shaderView(s.own(s.NewTexture2D(desc, client.Data{Bytes: t.Pix})))
	}
	d.sampler, d.twoSided = s.sampler(d3d.D3D11_FILTER_MIN_MAG_MIP_LINEAR), s.twoSided()
	d.over = s.blend(d3d.D3D11_BLEND_SRC_ALPHA, d3d.D3D11_BLEND_INV_SRC_ALPHA, d3d.D3D11_BLEND_OP_ADD, d3d.D3D11_COLOR_WRITE_ENABLE_ALL)
	d.behind = s.depthState(d3d.D3D11_DEPTH_STENCIL_DESC{DepthEnable: 1, DepthFunc: d3d.D3D11_COMPARISON_LESS_EQUAL})
	if err := s.failure(); err != nil {
		s.close()
		return nil, fmt.Errorf("prepare the demo: %w", err)
	}
	return d, nil
}

// sphere returns positions with texture coordinates, and triangles that are clockwise from outside.
func sphere() (vertices []float32, indices []uint16) {
	for row := range parallels + 1 {
		v := float64(row) / parallels
		radius, y := math.Sincos(v * math.Pi)
		for column := range meridians + 1 {
			u := float64(column) / meridians
			z, x := math.Sincos(u * 2 * math.Pi)
			vertices = append(vertices, float32(x*radius), float32(y), float32(z*radius), float32(u), float32(v))
			if row < parallels && column < meridians {
				above := uint16(row*(meridians+1) + column)
				below := above + meridians + 1
				indices = append(indices, above, above+1, below, above+1, below+1, below)
			}
		}
	}
	return vertices, indices
}

func vector(v planet.Vector, w float64) [4]float32 {
	return [4]float32{float32(v.X), float32(v.Y), float32(v.Z), float32(w)}
}

func frameConstants(w *planet.World) []byte {
	const near, far = 1.0, 20.0
	c := w.Camera
	row := func(axis planet.Vector, offset float64) [4]float32 { return vector(axis, offset-axis.Dot(c.Eye)) }
	return pack(
		row(c.Right.Scale(1/c.Right.Dot(c.Right)), 0),
		row(c.Up.Scale(1/c.Up.Dot(c.Up)), 0),
		row(c.Forward.Scale(far/(far-near)), -near*far/(far-near)),
		row(c.Forward, 0),
		vector(c.Eye, 1), vector(w.Sun, 0), [4]float32{planet.RingsInner, planet.RingsOuter},
		vector(c.Right, 0), vector(c.Up, 0), vector(c.Forward, 0),
	)
}

// Draw renders the world at a time into a B8G8R8A8_UNORM texture of the demo's size.
func (d *Demo) Draw(target d3d.ID, seconds float64) error {
	ctx, w := d.stage.ctx, d.World
	use := func(part string, surface *planet.Texture) {
		ctx.VSSetShader(d.shaders[part][0], nil, 0)
		ctx.PSSetShader(d.shaders[part][1], nil, 0)
		ctx.PSSetShaderResources(0, 2, []d3d.ID{d.textures[surface], d.textures[w.Rings]})
	}
	ctx.ClearState()
	ctx.ClearRenderTargetView(d.view, &[4]float32{})
	ctx.ClearDepthStencilView(d.depth, d3d.D3D11_CLEAR_DEPTH, 1, 0)
	setTarget(ctx, d.view, d.depth, w.Width, w.Height)
	ctx.VSSetConstantBuffers(0, 2, []d3d.ID{d.frame, d.body})
	ctx.PSSetConstantBuffers(0, 2, []d3d.ID{d.frame, d.body})
	ctx.PSSetSamplers(0, 1, []d3d.ID{d.sampler})

	// The planet comes after its moons and the sky after both, so only the depth test keeps
	// the nearer one.
	ctx.IASetInputLayout(d.layout)
	ctx.IASetVertexBuffers(0, 1, []d3d.ID{d.vertices}, []uint32{5 * 4}, []uint32{0})
	ctx.IASetIndexBuffer(d.indices, d3d.DXGI_FORMAT_R16_UINT, 0)
	ctx.IASetPrimitiveTopology(d3d.D3D_PRIMITIVE_TOPOLOGY_TRIANGLELIST)
	for _, b := range w.Bodies(seconds) {
		sin, cos := math.Sincos(b.Spin)
		d.stage.check("move a body", discard(ctx, d.body, pack(vector(b.Centre, b.Radius), [4]float32{float32(cos), float32(sin)}, vector(b.Air, b.Gloss))))
		use("body", b.Surface)
		ctx.DrawIndexed(d.indexCount, 0, 0)
	}

	ctx.IASetInputLayout(0)
	ctx.IASetPrimitiveTopology(d3d.D3D_PRIMITIVE_TOPOLOGY_TRIANGLESTRIP)
	ctx.RSSetState(d.twoSided)
	ctx.OMSetDepthStencilState(d.behind, 0)
	use("sky", w.Stars)
	ctx.Draw(4, 0)
	ctx.OMSetBlendState(d.over, nil, allSamples)
	use("rings", nil)
	ctx.Draw(4, 0)

	ctx.ResolveSubresource(target, 0, d.colour, 0, bgra8)
	return d.stage.failure()
}

// Close releases the demo's objects.
func (d *Demo) Close() { d.stage.close() }

// demo reads the demo back at each of DemoTimes. It traces few enough pixels for an emulated CPU.
func demo(s *stage) {
	const step = 7
	d, err := NewDemo(s.Device, DemoWidth, DemoHeight)
	if !s.check("create the demo", err) {
		return
	}
	defer d.Close()
	target := s.own(s.NewTexture2D(texture(DemoWidth, DemoHeight, bgra8, renderTarget)))
	for _, seconds := range DemoTimes {
		s.check("draw", d.Draw(target, seconds))
		picture, err := ReadPicture(s.Device, target)
		if !s.check("read back", err) {
			return
		}
		s.check("compare", d.World.Check(picture, seconds, step))
	}
}

// ShowDemo presents the demo on the screen at each of some times, and calls shown
// when that frame is there.
func ShowDemo(device *client.Device, times iter.Seq[float64], shown func(d *Demo, seconds float64) error) error {
	d, err := NewDemo(device, DemoWidth, DemoHeight)
	if err != nil {
		return err
	}
	defer d.Close()
	chain, err := device.NewSwapChain(client.SwapChainConfig{Width: DemoWidth, Height: DemoHeight})
	if err != nil {
		return err
	}
	defer chain.Close()
	for seconds := range times {
		s := d.stage
		if !s.check("draw", d.Draw(chain.BackBuffer, seconds)) || !s.check("show", chain.Present()) || !s.check("show", chain.Wait()) {
			return s.failure()
		}
		if err := shown(d, seconds); err != nil {
			return err
		}
	}
	return nil
}
