package native

import (
	"runtime"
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
	recorder  *recorder
	fence     *client.Fence
	swapChain *swapChain
	buffer    *backBuffer
	objects12
	origin origin
	// memory is how much a device's process may use, and size how much of it a resource takes.
	memory, size uint64
	// described marks a resource whose layout is all of its description. whole marks a view of
	// all of a texture that has one picture.
	described, whole bool
	// pinned has the Go memory that the object's C header points to.
	pinned runtime.Pinner

	answers atomic.Pointer[memo]

	// graph guards the rest. The counts of references and holds are in the main face's header.
	faces []*face
	// dead is set when both counts have reached zero.
	dead bool
	// held is a view's resource, a device's immediate context, a context's active state object or
	// a swap chain's factory.
	held *object
	// adapter is a hold of a device's, and factory a reference of an adapter's.
	adapter, factory *object
	// bindings are those of a state object that is not active.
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
	o := &object{device: device, origin: originOn(connection().Primary())}
	o.main = o.addFace(id, i)
	o.setReady(true)
	return o
}

func (o *object) addFace(id d3d.ID, i d3d.Interface) *face {
	f := &face{object: o, id: id}
	if o.main == nil {
		f.address = newAddress(f, 0)
	} else {
		f.address = newAddress(f, o.main.address)
		f.address.header().ready.Store(uint32(cBool(o.ready())))
	}
	// These take the immediate context's lock, and all other faces of a context take their own.
	if device := o.owner(); device != nil && !device.direct3D12 && (i == d3d.ID3D11Multithread || i.Is(d3d.IDXGISwapChain)) {
		f.address.header().context = device.held.recorder.commandBuffer
	} else if o.recorder != nil {
		f.address.header().context = o.recorder.commandBuffer
	}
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

// count changes the counts, which C also changes, and returns them.
func (o *object) count(by int64) uint64 { return o.main.address.header().counts.Add(uint64(by)) }

func (o *object) addRef() uint32 {
	references := uint32(o.count(oneReference))
	if references == 1 && o.device != nil {
		o.device.addRef()
	}
	return references
}

func (o *object) release() uint32 {
	if !o.inUse() {
		return 0
	}
	counts := o.count(-oneReference)
	if counts == 0 {
		o.collect()
	}
	if uint32(counts) == 0 && o.device != nil {
		o.device.release()
	}
	return uint32(counts)
}

// inUse reports whether the program has a reference.
func (o *object) inUse() bool { return uint32(o.count(0)) != 0 }

// orphaned reports whether the object has outlived its device, in a slot of another's context.
func (o *object) orphaned() bool { return o.device != nil && o.device.dead }

// hold and drop accept nil.
func (o *object) hold() *object {
	if o != nil {
		o.count(oneHold)
	}
	return o
}

func (o *object) drop() {
	if o != nil && o.count(-oneHold) == 0 {
		o.collect()
	}
}

// collect takes an object whose counts have reached zero out of the graph.
func (o *object) collect() {
	for _, f := range o.faces {
		delete(graph.byID, f.id)
	}
	if o.state != nil && graph.states[*o.state] == o {
		delete(graph.states, *o.state)
	}
	o.dead, graph.dead = true, append(graph.dead, o)
	if o.list != nil {
		o.list.abandon()
	} else if o.recorder != nil {
		o.recorder.bindings.free()
	}
	o.bindings.free()
	o.held.drop()
	o.adapter.drop()
	if o.factory != nil {
		o.factory.release()
	}
}

func (o *object) free() {
	// The release must not overtake a command that names the object.
	if o.ready() {
		sendAll()
	}
	if o.swapChain != nil {
		o.swapChain.close()
	}
	if o.recorder != nil {
		o.recorder.close()
	}
	o.releasePrivateData()
	o.forgetWaits()
	o.storage.unlist()
	for _, f := range o.faces {
		connection().Release(f.id)
		f.address.free()
	}
	o.free12()
	o.pinned.Unpin()
	resourceBytes.Add(-o.size)
}

// owner is the device of whatever o's methods return.
func (o *object) owner() *object {
	if o == nil || o.gpu != nil || o.direct3D12 && o.device == nil {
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
