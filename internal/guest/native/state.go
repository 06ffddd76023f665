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
	judgeState(c, *desc)
	hr := create(desc, c.out(out, of))
	// A description with a NaN does not equal itself, and could never leave the map.
	if o := c.deliver(); o != nil && key.desc == any(*desc) {
		graph.Lock()
		defer graph.unlock()
		graph.states[key], o.state = o, &key
	}
	return hr
}
