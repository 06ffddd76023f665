package dispatch

import (
	"cmp"
	"maps"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// route is the generated code for one method.
type route struct {
	// check runs package check's functions for the method, if it has any.
	check func(*Call) d3d.HRESULT
	// forward calls the library. Without it, the method returns status.
	forward func(*Call)
	status  d3d.HRESULT
	direct  directFunc

	// binds is set for a method that sets pipeline state, in which NULL is a
	// valid value for every object.
	binds bool
	// predicated is set for a method that a predicate can skip.
	predicated bool
}

// Routes is the generated code for the methods of one API.
type Routes map[transport.Type]route

var (
	catalog = sync.OnceValue(func() wire.Catalog { return wire.NewCatalog(msg.Methods, msg12.Methods) })
	// generated has the routes of all APIs.
	generated = sync.OnceValue(func() Routes {
		all := Routes{}
		for _, file := range routeFamilies {
			maps.Copy(all, file())
		}
		return all
	})
)

// unserved is the route of a method whose API the table does not serve.
func unserved(op transport.Type) route {
	return route{status: cmp.Or(generated()[op].status, d3d.E_FAIL)}
}

// CallNames returns the name of each method and function by its cmd_type.
func CallNames() map[uint32]string {
	names := map[uint32]string{}
	for op, m := range catalog() {
		names[uint32(op)] = m.Name
	}
	return names
}

// Hooks are the methods that a table's owner serves itself. The zero value has none.
type Hooks struct {
	byOp   map[transport.Type]func(*Call)
	before func(*Call) error
	failed map[transport.Type]func(wire.Message)
}

// Handle makes serve the handler of M's method. It runs once the call has been
// decoded and checked and earlier calls have been made, with the outputs zero
// and no lock held. It may change the message, except for the objects in it.
// Then it calls Forward, or sets the results itself.
//
// If the method has a handler already, serve runs first, and its Forward runs
// the earlier handler.
func Handle[M wire.Message](h *Hooks, serve func(c *Call, m M)) {
	if h.byOp == nil {
		h.byOp = map[transport.Type]func(*Call){}
	}
	var m M
	earlier := h.byOp[m.Op()]
	h.byOp[m.Op()] = func(c *Call) {
		outer := c.earlier
		c.earlier = earlier
		serve(c, c.message.(M))
		c.earlier = outer
	}
}

// Serves reports whether a method has a handler.
func (h *Hooks) Serves(op transport.Type) bool { return h.byOp[op] != nil }

// OnFailure makes f hear of each call of M's method that is dropped, is refused
// by a check, or returns a failure.
func OnFailure[M wire.Message](h *Hooks, f func(m M)) {
	if h.failed == nil {
		h.failed = map[transport.Type]func(wire.Message){}
	}
	var m M
	h.failed[m.Op()] = func(m wire.Message) { f(m.(M)) }
}
