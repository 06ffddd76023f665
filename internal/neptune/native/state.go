package native

import "github.com/nereid-gpu/nereid/internal/neptune/d3d"

// stateKey names a state object. Direct3D makes one for each description, and
// the wire would give it a new id each time.
type stateKey struct {
	device *object
	// desc is the description, as a struct so that its padding does not count.
	desc any
}

func createState[Desc comparable](c *call, desc *Desc, out *address, of d3d.Interface, create func(*Desc, *d3d.ID) d3d.HRESULT) d3d.HRESULT {
	if desc == nil || out == nil {
		return create(desc, c.out(out, of))
	}
	key := stateKey{c.object, *desc}
	graph.Lock()
	if o := graph.states[key]; o != nil {
		o.addRef()
		*out = o.main.address
		graph.unlock()
		return d3d.S_OK
	}
	graph.unlock()
	hr := create(desc, c.out(out, of))
	// A description with a NaN does not equal itself, and could never leave the map.
	if o := c.deliver(); o != nil && key.desc == any(*desc) {
		graph.Lock()
		defer graph.unlock()
		graph.states[key], o.state = o, &key
	}
	return hr
}

func (c *call) createBlendState(desc *d3d.D3D11_BLEND_DESC, out *address) d3d.HRESULT {
	return createState(c, desc, out, d3d.ID3D11BlendState, c.device().CreateBlendState)
}

func (c *call) createBlendState1(desc *d3d.D3D11_BLEND_DESC1, out *address) d3d.HRESULT {
	return createState(c, desc, out, d3d.ID3D11BlendState1, c.device().CreateBlendState1)
}

func (c *call) createDepthStencilState(desc *d3d.D3D11_DEPTH_STENCIL_DESC, out *address) d3d.HRESULT {
	return createState(c, desc, out, d3d.ID3D11DepthStencilState, c.device().CreateDepthStencilState)
}

func (c *call) createRasterizerState(desc *d3d.D3D11_RASTERIZER_DESC, out *address) d3d.HRESULT {
	return createState(c, desc, out, d3d.ID3D11RasterizerState, c.device().CreateRasterizerState)
}

func (c *call) createRasterizerState1(desc *d3d.D3D11_RASTERIZER_DESC1, out *address) d3d.HRESULT {
	return createState(c, desc, out, d3d.ID3D11RasterizerState1, c.device().CreateRasterizerState1)
}

func (c *call) createRasterizerState2(desc *d3d.D3D11_RASTERIZER_DESC2, out *address) d3d.HRESULT {
	return createState(c, desc, out, d3d.ID3D11RasterizerState2, c.device().CreateRasterizerState2)
}

func (c *call) createSamplerState(desc *d3d.D3D11_SAMPLER_DESC, out *address) d3d.HRESULT {
	return createState(c, desc, out, d3d.ID3D11SamplerState, c.device().CreateSamplerState)
}
