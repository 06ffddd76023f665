package native

import (
	"errors"
	"slices"
	"sync"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// thunk is the Go half of a method or a function.
type thunk struct {
	name string
	run  func(*call) word
	kind thunkKind
}

// thunkKind says how a method stands to the commands that were made before it.
type thunkKind uint8

const (
	// An ordered method follows the commands that its context, or its device's immediate one, has gathered.
	ordered thunkKind = iota
	// A local one is served in the guest, or asks the host only about identity.
	local
	// A constant one always gives one object's answer to the same arguments. The answer is remembered.
	constant
	// A creation makes an object on the primary ring, and loading makes one on its thread's ring.
	creation
	loading
	// These are ordered methods of Direct3D 12 that use descriptors by their CPU handles.
	readsDescriptors
	writesDescriptors
)

// call is one call from the program. It is also the connection of the proxies
// that serve it, and so hears of the objects that they return.
type call struct {
	proxy.Conn
	// lane is Conn.
	lane   *client.Lane
	host   *host
	thunk  *thunk
	thread word
	args   *[maxArguments]word
	// object and id are zero for a function.
	object *object
	id     d3d.ID

	// validating marks a creation that was given no place for its object, and whole one of a view
	// of all of a texture that has one picture.
	validating, whole bool
	// like, asked and answer belong to the memo.
	like   likeness
	asked  question
	answer *hostAnswer

	ids     []d3d.ID
	results []result
	refs    []wire.Ref
}

// result is an output parameter that waits for its objects.
type result struct {
	to  []address
	ids []d3d.ID
	of  d3d.Interface
}

var calls = sync.Pool{New: func() any { return &call{ids: make([]d3d.ID, 0, wire.MaxSlots)} }}

func dispatch(t *thunk, self address, thread word, args *[maxArguments]word) word {
	h := connection()
	if h == nil {
		return word(d3d.E_FAIL)
	}
	c := calls.Get().(*call)
	*c = call{lane: h.Primary(), host: h, thunk: t, thread: thread, args: args, ids: c.ids[:0], results: c.results[:0], refs: c.refs[:0]}
	if f := self.face(); f != nil {
		c.object, c.id = f.object, f.id
		c.takeTurn()
	}
	c.Conn = c.lane
	returned := t.run(c)
	if c.deliver(); t.kind >= readsDescriptors {
		descriptors.used(t.kind, c.lane)
	}
	calls.Put(c)
	return returned
}

// takeTurn chooses the ring of a method, and sends what the method must follow.
func (c *call) takeTurn() {
	o := c.object
	switch c.thunk.kind {
	case local:
		return
	case constant, loading:
		c.lane = c.threadLane()
	case writesDescriptors:
		descriptors.awaitReaders(c.lane)
	case ordered, readsDescriptors:
		c.noteFrameThread()
		if o.recorder != nil {
			c.lane = o.recorder.send()
		} else if device := o.owner(); device != nil && !device.direct3D12 {
			device.held.recorder.send()
		}
	}
	o.awaitOn(c.lane)
}

func (c *call) creating() bool { return c.thunk.kind == creation || c.thunk.kind == loading }

// SyncCreation is always true: the program gets the host's status unless Foresee knows it.
func (c *call) SyncCreation() bool { return true }

func (c *call) Bound(ref wire.Ref) {
	c.Conn.Bound(ref)
	c.refs = append(c.refs, ref)
}

// Fail leaves the context alive: the program has been given an error for a call
// that cannot be encoded, and a link that has failed knows it.
func (c *call) Fail(err error) { warn(err.Error()) }

// ok turns an error of the client's into the status that a program expects.
func (c *call) ok(err error) d3d.HRESULT {
	if err == nil {
		return d3d.S_OK
	}
	return failure(c.thunk.name, err)
}

func failure(what string, err error) d3d.HRESULT {
	warn(what + ": " + err.Error())
	if connection().Err() != nil {
		return d3d.DXGI_ERROR_DEVICE_REMOVED
	}
	if hr, ok := errors.AsType[d3d.Error](err); ok {
		return d3d.HRESULT(hr)
	}
	return d3d.E_FAIL
}

func (c *call) status(hr d3d.HRESULT) word {
	// A version 1 host creates the object even so.
	if hr == d3d.S_OK && c.creating() && c.validating {
		hr = d3d.S_FALSE
	}
	return word(hr)
}

func (c *call) unsupported() word {
	warn(c.thunk.name + " is not supported")
	return word(d3d.E_NOTIMPL)
}

// known reports whether the wire has an interface, and clears the output if not.
func known(iid *d3d.GUID, out *address) bool {
	if iid != nil && *d3d.InterfaceOf(iid).IID() == *iid || iid == nil && out == nil {
		return true
	}
	store(out, 0)
	return false
}

func cBool(b bool) int32 {
	if b {
		return 1
	}
	return 0
}

// store sets an output that the program may not have asked for.
func store[T any](out *T, v T) {
	if out != nil {
		*out = v
	}
}

// in gives the id that the host knows an argument by.
func (c *call) in(a address, of d3d.Interface) d3d.ID {
	if f := a.face(); f != nil {
		f.object.awaitOn(c.lane)
		return f.as(of)
	}
	return 0
}

// Resolve implements proxy.Resolver: a program's structs hold its pointers.
func (c *call) Resolve(held d3d.ID) d3d.ID { return c.in(address(held), d3d.IUnknown) }

func (c *call) ins(objects []address, of d3d.Interface) []d3d.ID {
	if objects == nil {
		return nil
	}
	ids := c.newIDs(len(objects))
	for i, a := range objects {
		ids[i] = c.in(a, of)
	}
	return ids
}

func (c *call) newIDs(n int) []d3d.ID {
	c.ids = append(c.ids, make([]d3d.ID, n)...)
	return slices.Clip(c.ids[len(c.ids)-n:])
}

// out gives a proxy the place for a result, which deliver takes to the program.
func (c *call) out(to *address, of d3d.Interface) *d3d.ID {
	if to == nil {
		c.validating = true
		return nil
	}
	return &c.outs(wire.Elements(to, 1), of)[0]
}

func (c *call) outs(to []address, of d3d.Interface) []d3d.ID {
	if to == nil {
		return nil
	}
	ids := c.newIDs(len(to))
	c.results = append(c.results, result{to, ids, of})
	return ids
}

// deliver gives the program the results so far, and returns the last object among them.
func (c *call) deliver() (last *object) {
	for _, r := range c.results {
		for i, id := range r.ids {
			r.to[i] = 0
			if at := slices.IndexFunc(c.refs, func(ref wire.Ref) bool { return ref.ID == id }); at >= 0 {
				if f := c.receive(c.refs[at], r.of); f != nil {
					r.to[i], last = f.address, f.object
				}
			}
		}
	}
	c.results, c.refs = c.results[:0], c.refs[:0]
	return last
}
