package native

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// recorder is Go's side of a device context or a command list whose commands C gathers. All
// contexts send on the primary ring. A context's gathered commands are sent when its buffer is full, before any of its
// commands that Go sends, and before the release of any object.
type recorder struct {
	*commandBuffer
	// context is nil for a list.
	context *client.Context
	// pool is the shared memory that takes the copies of small dynamic buffers.
	pool link.Slot
	// lent has the memory of each private shadow whose open map Go has served.
	lent map[*shadow][]byte

	// mu lets any thread send. commandBuffer is nil once the context has gone.
	mu   sync.Mutex
	lane *client.Lane
}

// poolStep is how much shared memory a context takes at a time for small buffers.
const poolStep = sparseBuffer

var (
	// recorders has the live contexts by their numbers. A change, made under the graph's lock,
	// replaces the slice.
	recorders atomic.Pointer[[]*recorder]
	lastList  atomic.Uint64
)

// startRecording makes a new object the given context. The graph must be locked.
func (o *object) startRecording(context *client.Context, deferred bool) {
	o.pinned.Pin(context)
	r := o.addRecorder(context.ID, deferred)
	r.context, r.lent = context, map[*shadow][]byte{}
	r.bindings, r.list, r.flushes = newBindings(), lastList.Add(1), &context.Flushes
}

// addRecorder needs the graph's lock.
func (o *object) addRecorder(id d3d.ID, deferred bool) *recorder {
	r := &recorder{lane: connection().Primary()}
	r.commandBuffer, _ = allocate[commandBuffer](0)
	r.id, r.version, r.deferred = id, uint32(connection().Link().Version()), uint32(cBool(deferred))

	all := slices.Clone(liveRecorders())
	number := slices.Index(all, nil)
	if number < 0 {
		number, all = len(all), append(all, nil)
	}
	all[number], r.number = r, uint32(number)
	recorders.Store(&all)
	o.recorder, o.main.address.header().context = r, r.commandBuffer
	return r
}

func liveRecorders() []*recorder {
	if all := recorders.Load(); all != nil {
		return *all
	}
	return nil
}

// send copies the commands that have not been sent to the ring, and returns that.
func (r *recorder) send() *client.Lane {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sendLocked()
	return r.lane
}

func (r *recorder) sendLocked() {
	if r.commandBuffer == nil {
		return
	}
	descriptors.awaitWrites(r.lane)
	if from, to := r.sent.Load()-r.start, uint64(r.length.Load()); from < to {
		r.sent.Store(r.start + to)
		r.lane.Ring().Write(r.commands[from:to])
	}
}

// sendAll sends the commands of every context.
func sendAll() {
	for _, r := range liveRecorders() {
		if r != nil {
			r.send()
		}
	}
}

// rewind empties the buffer. Only the thread that uses the context may call it.
func (r *recorder) rewind() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sendLocked()
	r.start = r.sent.Load()
	r.length.Store(0)
}

// returnPool follows the sending of every command that names the pool.
func (r *recorder) returnPool() {
	l := connection().Link()
	l.Maps.Put(r.pool, l.Primary(), l.Primary().Position())
	r.pool, r.poolRoom = link.Slot{}, 0
}

// close frees a context that the program can no longer call.
func (r *recorder) close() {
	if r.send(); r.context != nil {
		r.returnPool()
		r.context.FreeMaps()
	}

	graph.Lock()
	all := slices.Clone(liveRecorders())
	all[r.number] = nil
	recorders.Store(&all)
	graph.unlock()

	r.mu.Lock()
	defer r.mu.Unlock()
	deallocate(r.commandBuffer)
	r.commandBuffer = nil
}

// The rest are the C half's own calls.

// rewind makes room in a full buffer.
func (c *call) rewind() word {
	c.object.recorder.rewind()
	c.noteFrameThread()
	return 0
}

// refill replaces a pool that is used up. It leaves no room if the device is lost.
func (c *call) refill() word {
	r, l := c.object.recorder, c.host.Link()
	r.rewind()
	r.returnPool()
	var err error
	if r.pool, err = l.Maps.Get(l.Primary(), poolStep); err != nil {
		// Unmap has no way to report that the program's data was dropped.
		l.Fail(err)
		c.ok(err)
		return 0
	}
	r.poolData, r.poolBlob, r.poolOffset, r.poolRoom = &r.pool.Bytes[0], r.pool.Blob, r.pool.Offset, poolStep
	return 0
}

// drop ends a slot's hold on an object.
func (c *call) drop() word {
	graph.Lock()
	defer graph.unlock()
	c.object.drop()
	return 0
}
