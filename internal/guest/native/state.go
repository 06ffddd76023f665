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
	key := stateKey{c.object, effective(*desc)}
	graph.Lock()
	if o := graph.states[key]; o != nil {
		o.addRef()
		*out = o.main.address
		graph.unlock()
		return d3d.S_OK
	}
	graph.unlock()
	judgeState(c, *desc)
	hr := create(desc, c.out(out, of))
	// A description with a NaN does not equal itself, and could never leave the map.
	if o := c.deliver(); o != nil && key.desc == any(effective(*desc)) {
		graph.Lock()
		defer graph.unlock()
		graph.states[key], o.state = o, &key
	}
	return hr
}

// effective clears the fields of a sampler's description that its filter and address modes do not
// use, since descriptions that differ only in those give one object.
func effective[Desc comparable](desc Desc) Desc {
	const anisotropic, reduction, comparison, maxAnisotropy = 0x40, 0x180, 0x80, 16
	const border = d3d.D3D11_TEXTURE_ADDRESS_BORDER
	s, ok := any(&desc).(*d3d.D3D11_SAMPLER_DESC)
	if !ok {
		return desc
	}
	if s.Filter&anisotropic == 0 && s.MaxAnisotropy <= maxAnisotropy {
		s.MaxAnisotropy = 0
	}
	if s.Filter&reduction != comparison {
		s.ComparisonFunc = 0
	}
	if s.AddressU != border && s.AddressV != border && s.AddressW != border {
		s.BorderColor = [4]float32{}
	}
	return desc
}
