package native

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// object is one COM identity. As in Direct3D, it outlives the program's last
// reference for as long as a view or a context holds it.
type object struct {
	// main is the first face, and the answer for IUnknown.
	main *face
	// device is nil for a device, and for what belongs to none. An object keeps
	// its device alive while the program has a reference to it.
	device *object

	// These are set, for the kinds of object that have them, before the program sees it.
	gpu       *client.Device
	context   *client.Context
	fence     *client.Fence
	swapChain *swapChain
	buffer    *backBuffer
	threads   threadLock

	// graph guards the rest.
	faces []*face
	// references are the program's, and holds those of other objects.
	references, holds int
	// held is a view's resource, a device's immediate context or a swap chain's factory.
	held     *object
	bindings *bindings
	private  map[d3d.GUID]privateData
	// state is a state object's key in graph.states.
	state *stateKey
	// mapped has the subresources that the program has mapped without a pointer.
	mapped map[uint32]client.Data
}

// face is one interface pointer of an object. It owns one registration of its id.
type face struct {
	object  *object
	address address
	// id is 0 for an object that lives in the guest.
	id d3d.ID
	// known is the most derived d3d.Interface that the face is known to be.
	known atomic.Uint32
}

// graph guards how objects refer to one another.
var graph = objectGraph{byID: map[d3d.ID]*face{}, states: map[stateKey]*object{}}

type objectGraph struct {
	sync.Mutex
	byID   map[d3d.ID]*face
	states map[stateKey]*object
	// dead objects are out of the graph, and wait for unlock to free them.
	dead []*object
}

// unlock frees objects only after it has let go, since that can call the program.
func (g *objectGraph) unlock() {
	dead := g.dead
	g.dead = nil
	g.Unlock()
	for _, o := range dead {
		o.free()
	}
}

func (f *face) is(i d3d.Interface) bool { return d3d.Interface(f.known.Load()).Is(i) }

func (f *face) become(i d3d.Interface) {
	f.address.setInterface(i)
	f.known.Store(uint32(i))
}

// as prefers the main id, which is the one that has feedback slots and map shadows.
func (f *face) as(i d3d.Interface) d3d.ID {
	if main := f.object.main; main.is(i) {
		return main.id
	}
	return f.id
}

// The methods from here to free need the graph's lock.

// newObject makes an object of which nothing has a reference yet.
func newObject(id d3d.ID, i d3d.Interface, device *object) *object {
	o := &object{device: device}
	o.main = o.addFace(id, i)
	return o
}

func (o *object) addFace(id d3d.ID, i d3d.Interface) *face {
	f := &face{object: o, id: id}
	f.address = newAddress(f)
	f.become(i)
	o.faces = append(o.faces, f)
	if id != 0 {
		graph.byID[id] = f
	}
	return f
}

func (o *object) find(i d3d.Interface) *face {
	if at := slices.IndexFunc(o.faces, func(f *face) bool { return f.is(i) }); at >= 0 {
		return o.faces[at]
	}
	return nil
}

func (o *object) addRef() int {
	if o.references++; o.references == 1 && o.device != nil {
		o.device.addRef()
	}
	return o.references
}

func (o *object) release() int {
	if o.references--; o.references == 0 {
		o.collect()
		if o.device != nil {
			o.device.release()
		}
	}
	return o.references
}

// inUse reports whether the program has a reference.
func (o *object) inUse() bool { return o.references > 0 }

// hold and drop accept nil.
func (o *object) hold() *object {
	if o != nil {
		o.holds++
	}
	return o
}

func (o *object) drop() {
	if o != nil {
		o.holds--
		o.collect()
	}
}

func (o *object) collect() {
	if o.references > 0 || o.holds > 0 {
		return
	}
	for _, f := range o.faces {
		delete(graph.byID, f.id)
	}
	if o.state != nil && graph.states[*o.state] == o {
		delete(graph.states, *o.state)
	}
	graph.dead = append(graph.dead, o)
	o.bindings.clear()
	o.held.drop()
}

func (o *object) free() {
	if o.swapChain != nil {
		o.swapChain.close()
	}
	if o.context != nil {
		o.context.FreeMaps()
	}
	o.releasePrivateData()
	for _, f := range o.faces {
		connection().Release(f.id)
		f.address.free()
	}
}

// owner is the device of whatever o's methods return.
func (o *object) owner() *object {
	if o == nil || o.gpu != nil {
		return o
	}
	return o.device
}

func (c *call) addRef() word {
	graph.Lock()
	defer graph.unlock()
	return word(c.object.addRef())
}

func (c *call) release() word {
	graph.Lock()
	defer graph.unlock()
	return word(c.object.release())
}
