package dispatch

import (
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
}

// unserved is the route of Direct3D 12's methods.
var unserved = route{status: d3d.E_FAIL}

var (
	catalog = sync.OnceValue(func() wire.Catalog { return wire.NewCatalog(msg.Methods, msg12.Methods) })
	routes  = sync.OnceValue(func() map[transport.Type]route {
		all := map[transport.Type]route{}
		for _, family := range routeFamilies {
			maps.Copy(all, family())
		}
		return all
	})
)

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
}

// Handle makes serve the handler of M's method. It runs once the call has been
// decoded and checked and earlier calls have been made, with the outputs zero
// and no lock held. It may change the message, except for the objects in it.
// Then it calls Forward, or sets the results itself.
func Handle[M wire.Message](h *Hooks, serve func(c *Call, m M)) {
	if h.byOp == nil {
		h.byOp = map[transport.Type]func(*Call){}
	}
	var m M
	h.byOp[m.Op()] = func(c *Call) { serve(c, c.message.(M)) }
}
