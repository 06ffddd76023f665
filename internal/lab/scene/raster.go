package scene

import (
	"image"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// The scenes of the fixed-function stages.

func instancing(s *stage) {
	p := newPainter(s)
	p.useInstances(s.immutableBuffer(d3d.D3D11_BIND_VERTEX_BUFFER, cells(64, 8)))
	s.ctx.DrawInstanced(4, 20, 0, 3)
	s.ctx.DrawIndexedInstanced(4, 30, 0, 0, 32)
	p.expectCells("instances", 8, func(n int) bool { return n >= 3 && n < 23 || n >= 32 && n < 62 })
}

func blending(s *stage) {
	const all = d3d.D3D11_COLOR_WRITE_ENABLE_ALL
	p := newPainter(s)
	source, factor := colour{200, 100, 30, 64}, [4]float32{0.5, 0.25, 1, 1}
	modes := []struct {
		state d3d.ID
		want  func(channel int, from, to float32) float32
	}{
		{
			s.blend(d3d.D3D11_BLEND_SRC_ALPHA, d3d.D3D11_BLEND_INV_SRC_ALPHA, d3d.D3D11_BLEND_OP_ADD, all),
			func(_ int, from, to float32) float32 { return to + (from-to)*float32(source[3])/255 },
		},
		{
			s.blend(d3d.D3D11_BLEND_ONE, d3d.D3D11_BLEND_ONE, d3d.D3D11_BLEND_OP_SUBTRACT, all),
			func(_ int, from, to float32) float32 { return max(from-to, 0) },
		},
		{
			s.blend(d3d.D3D11_BLEND_BLEND_FACTOR, d3d.D3D11_BLEND_ONE, d3d.D3D11_BLEND_OP_ADD, all),
			func(c int, from, to float32) float32 { return from*factor[c] + to },
		},
		{
			s.blend(d3d.D3D11_BLEND_ONE, d3d.D3D11_BLEND_ONE, d3d.D3D11_BLEND_OP_MAX, d3d.D3D11_COLOR_WRITE_ENABLE_GREEN),
			func(c int, from, to float32) float32 { return [3]float32{to, max(from, to), to}[c] },
		},
	}
	for n, mode := range modes {
		s.ctx.OMSetBlendState(mode.state, &factor, allSamples)
		p.fill(cell(n, 2), source)
	}
	s.expectPixels("blended colours", p.target, 1, func(x, y int) colour {
		want := backdrop
		for c := range 3 {
			want[c] = uint8(modes[cellAt(x, y, 2)].want(c, float32(source[c]), float32(backdrop[c])) + 0.5)
		}
		return want
	})
}

// depthStencil draws a near rectangle, a far one that marks the stencil where it shows, and
// then a stripe that shows only on that mark.
func depthStencil(s *stage) {
	p := newPainter(s)
	depth := s.depthView(texture(side, side, d3d.DXGI_FORMAT_D24_UNORM_S8_UINT, d3d.D3D11_BIND_DEPTH_STENCIL))
	state := func(depthTest int32, test d3d.D3D11_COMPARISON_FUNC, pass d3d.D3D11_STENCIL_OP) d3d.ID {
		op := d3d.D3D11_DEPTH_STENCILOP_DESC{
			StencilFailOp: d3d.D3D11_STENCIL_OP_KEEP, StencilDepthFailOp: d3d.D3D11_STENCIL_OP_KEEP, StencilPassOp: pass, StencilFunc: test,
		}
		return s.depthState(d3d.D3D11_DEPTH_STENCIL_DESC{
			DepthEnable: depthTest, DepthWriteMask: d3d.D3D11_DEPTH_WRITE_MASK_ALL, DepthFunc: d3d.D3D11_COMPARISON_LESS,
			StencilEnable: 1, StencilReadMask: 0xFF, StencilWriteMask: 0xFF, FrontFace: op, BackFace: op,
		})
	}
	near, far, stripe := image.Rect(4, 4, 36, 36), image.Rect(20, 20, 60, 60), image.Rect(0, 28, side, 44)
	setTarget(s.ctx, p.view, depth, side, side)
	s.ctx.ClearDepthStencilView(depth, d3d.D3D11_CLEAR_DEPTH|d3d.D3D11_CLEAR_STENCIL, 0.75, 200)
	p.draw(rectangle{Seed: patch(whole, colour{}), Depth: 0.875}) // Behind what was cleared.
	p.draw(rectangle{Seed: patch(near, red), Depth: 0.25})
	s.ctx.OMSetDepthStencilState(state(1, d3d.D3D11_COMPARISON_ALWAYS, d3d.D3D11_STENCIL_OP_INCR), 0)
	p.draw(rectangle{Seed: patch(far, green), Depth: 0.5})
	s.ctx.OMSetDepthStencilState(state(0, d3d.D3D11_COMPARISON_EQUAL, d3d.D3D11_STENCIL_OP_KEEP), 201)
	p.fill(stripe, blue)
	s.expectPixels("depth and stencil", p.target, 0, func(x, y int) colour {
		switch at := image.Pt(x, y); {
		case at.In(near):
			return red
		case at.In(far) && at.In(stripe):
			return blue
		case at.In(far):
			return green
		}
		return backdrop
	})

	// A bias of a quarter brings a rectangle from behind what was cleared to the front.
	biased := d3d.D3D11_RASTERIZER_DESC{FillMode: d3d.D3D11_FILL_SOLID, CullMode: d3d.D3D11_CULL_NONE, DepthBias: -1 << 22}
	s.ctx.RSSetState(s.create(func(id *d3d.ID) d3d.HRESULT { return s.CreateRasterizerState(&biased, id) }))
	s.ctx.OMSetDepthStencilState(0, 0)
	s.ctx.ClearDepthStencilView(depth, d3d.D3D11_CLEAR_DEPTH, 0.75, 0)
	p.draw(rectangle{Seed: patch(whole, red), Depth: 0.875})
	s.expectPixels("depth bias", p.target, 0, func(_, _ int) colour { return red })
	setTarget(s.ctx, p.view, 0, side, side)
	p.fill(whole, green)
	s.expectPixels("depth bias with no depth buffer", p.target, 0, func(_, _ int) colour { return green })
}

// msaa relies on the standard four-sample pattern, which has one sample in each quarter of a
// pixel's width.
func msaa(s *stage) {
	p := newPainter(s)
	desc := texture(side, side, rgba8, renderTarget)
	desc.SampleDesc.Count = 4
	samples := s.own(s.NewTexture2D(desc))
	view := s.targetView(samples)
	s.ctx.ClearRenderTargetView(view, &[4]float32{0, 0, 1, 1})
	setTarget(s.ctx, view, 0, side, side)
	const left, right = 10.75, 40.5
	p.draw(rectangle{Seed: seed{[4]float32{left / side, 0, right / side, 1}, red.floats()}})
	s.ctx.ResolveSubresource(p.target, 0, samples, 0, rgba8)
	s.expectPixels("resolved edges", p.target, 1, func(x, _ int) colour {
		covered := max(min(float64(x+1), right)-max(float64(x), left), 0)
		return colour{uint8(255*covered + 0.5), 0, uint8(255*(1-covered) + 0.5), 255}
	})
}
