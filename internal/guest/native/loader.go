package native

import (
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// The host executes a ring in order, so a shader or a texture that is created on the contexts'
// ring holds up the frames behind it. Threads other than the one that draws therefore create
// their objects on a second ring. One ring waits for the other only before it first names an
// object that the other has yet to create.

// loader is the second ring, which is made when it is first needed.
var loader = sync.OnceValue(func() *client.Lane {
	h := connection()
	// Hosts of wire version 1 may lack the command by which one ring waits for another.
	if h.Primary().Version() != wire.V1 {
		if lane, err := h.NewLane(); err == nil {
			return lane
		}
	}
	return h.Primary()
})

// frameThread is the thread that last sent an immediate context's commands, or 0.
var frameThread atomic.Uint64

func (c *call) noteFrameThread() {
	o := c.object
	draws := o.swapChain != nil || o.recorder != nil && o.recorder.deferred == 0
	if draws && frameThread.Load() != uint64(c.thread) {
		frameThread.Store(uint64(c.thread))
	}
}

// threadLane is the ring for the calling thread's creations and questions.
func (c *call) threadLane() *client.Lane {
	if drawing := frameThread.Load(); drawing != 0 && drawing != uint64(c.thread) {
		return loader()
	}
	return c.host.Primary()
}

// origin says where an object was created. The host has it, with its initial data, once
// the lane has passed the position.
type origin struct {
	lane     *client.Lane
	position uint32
}

func originOn(lane *client.Lane) origin { return origin{lane, lane.Ring().Position()} }

// ready reports whether the primary ring may name the object.
func (o *object) ready() bool { return o.main.address.header().ready.Load() != 0 }

// setReady needs the graph's lock.
func (o *object) setReady(ready bool) {
	for _, f := range o.faces {
		f.address.header().ready.Store(uint32(cBool(ready)))
	}
}

// lane is a ring that may name the object now.
func (o *object) lane() *client.Lane {
	if o.ready() {
		return connection().Primary()
	}
	return o.origin.lane
}

// awaitOn makes a lane's later commands wait until the host has created the object.
func (o *object) awaitOn(lane *client.Lane) {
	primary := lane == connection().Primary()
	if primary && o.ready() {
		return
	}
	lane.Ring().After(o.origin.lane.Ring(), o.origin.position)
	if primary {
		graph.Lock()
		defer graph.unlock()
		o.setReady(true)
	}
}

// awaitCreation is the C half's call before a context first names an object of the loader's.
func (c *call) awaitCreation() word {
	c.object.awaitOn(c.host.Primary())
	return 0
}
