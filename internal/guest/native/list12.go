package native

import (
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/sys/threads"
)

// The host records a list as it reads the list's ring. So that several threads of a program are
// several on the host, each thread that does not submit has a ring for its lists. Everything else
// goes on the primary ring. A ring waits for another only where one command needs another's effect.

// commandList is the state of an ID3D12GraphicsCommandList, which Close and Reset report without asking the host.
type commandList struct {
	kind d3d.D3D12_COMMAND_LIST_TYPE
	// open is the allocator of a list that is open. used is the last that it had.
	open, used *allocator
	closed     origin
	submitted  lastUse
}

type allocator struct {
	kind  d3d.D3D12_COMMAND_LIST_TYPE
	inUse atomic.Bool
	// changed is the last Reset of the allocator, or Close of its list.
	changed, submitted lastUse
}

// lastUse is a command on any ring that later ones may have to follow.
type lastUse struct{ at atomic.Pointer[origin] }

func (u *lastUse) set(lane *client.Lane) { u.at.Store(new(originOn(lane))) }

func (u *lastUse) awaitOn(lane *client.Lane) {
	if at := u.at.Load(); at != nil {
		at.awaitOn(lane)
	}
}

func (o origin) awaitOn(lane *client.Lane) {
	if o.lane != nil {
		lane.Ring().After(o.lane.Ring(), o.position)
	}
}

// maxListLanes bounds the rings for lists. Further threads share them.
const maxListLanes = 8

var listLanes struct {
	sync.Mutex
	all      []*client.Lane
	byThread map[word]*client.Lane
	threads  int
}

// listLane is the ring for the lists that the calling thread records.
func (c *call) listLane() *client.Lane {
	if submitting := frameThread.Load(); submitting == 0 || submitting == uint64(c.thread) {
		return c.host.Primary()
	}
	l := &listLanes
	l.Lock()
	defer l.Unlock()
	if lane := l.byThread[c.thread]; lane != nil {
		return lane
	}
	if len(l.all) < min(maxListLanes, threads.Processors) {
		if lane, err := c.host.NewLane(); err == nil {
			l.all = append(l.all, lane)
		}
	}
	if l.all == nil {
		return c.host.Primary()
	}
	const mostThreads = 1024 // a program may start new ones for each frame
	if l.byThread == nil || len(l.byThread) == mostThreads {
		l.byThread = map[word]*client.Lane{}
	}
	l.byThread[c.thread] = l.all[l.threads%len(l.all)]
	l.threads++
	return l.byThread[c.thread]
}

// descriptors orders the writes of descriptors, which are on the primary ring, with the lists that read them.
var descriptors descriptorOrder

type descriptorOrder struct {
	// written is the primary ring's position after the last write.
	written atomic.Uint32

	mu sync.Mutex
	// read has each other ring's position after its last read, until the primary one has waited for that.
	read map[*client.Lane]uint32
}

func (d *descriptorOrder) used(kind thunkKind, lane *client.Lane) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if kind == writesDescriptors {
		d.written.Store(lane.Ring().Position())
	} else if lane != connection().Primary() {
		if d.read == nil {
			d.read = map[*client.Lane]uint32{}
		}
		d.read[lane] = lane.Ring().Position()
	}
}

func (d *descriptorOrder) awaitWrites(lane *client.Lane) {
	lane.Ring().After(connection().Link().Primary(), d.written.Load())
}

func (d *descriptorOrder) awaitReaders(primary *client.Lane) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for lane, position := range d.read {
		primary.Ring().After(lane.Ring(), position)
	}
	clear(d.read)
}

func (c *call) createAllocator(kind d3d.D3D12_COMMAND_LIST_TYPE, iid *d3d.GUID, out *address) d3d.HRESULT {
	return c.create12(d3d.ID3D12CommandAllocator, iid, out, func(iid *d3d.GUID, id *d3d.ID) d3d.HRESULT {
		return c.device12().CreateCommandAllocator(kind, iid, id)
	}, func(o *object) error {
		o.allocator = &allocator{kind: kind}
		return nil
	})
}

func (c *call) resetAllocator() d3d.HRESULT {
	a, lane := c.object.allocator, c.listLane()
	if a.inUse.Load() {
		return d3d.E_FAIL
	}
	a.changed.awaitOn(lane)
	a.submitted.awaitOn(lane)
	defer a.changed.set(lane)
	return proxy.AsID3D12CommandAllocator(lane, c.id).Reset()
}

func (c *call) createList(nodes uint32, kind d3d.D3D12_COMMAND_LIST_TYPE, on, initial address, iid *d3d.GUID, out *address) d3d.HRESULT {
	if on == 0 || on.object().allocator == nil {
		return d3d.E_INVALIDARG
	}
	a := on.object().allocator
	a.changed.awaitOn(c.lane)
	return c.create12(d3d.ID3D12GraphicsCommandList, iid, out, func(iid *d3d.GUID, id *d3d.ID) d3d.HRESULT {
		return c.device12().CreateCommandList(nodes, kind, c.in(on, d3d.ID3D12CommandAllocator), c.in(initial, d3d.ID3D12PipelineState), iid, id)
	}, func(o *object) error {
		a.inUse.Store(true)
		o.startList(&commandList{kind: kind, open: a, used: a}, c.listLane())
		return nil
	})
}

func (c *call) createList1(nodes uint32, kind d3d.D3D12_COMMAND_LIST_TYPE, flags d3d.D3D12_COMMAND_LIST_FLAGS, iid *d3d.GUID, out *address) d3d.HRESULT {
	return c.create12(d3d.ID3D12GraphicsCommandList, iid, out, func(iid *d3d.GUID, id *d3d.ID) d3d.HRESULT {
		return c.device12().CreateCommandList1(nodes, kind, flags, iid, id)
	}, func(o *object) error {
		o.startList(&commandList{kind: kind}, c.lane)
		return nil
	})
}

func (o *object) startList(l *commandList, lane *client.Lane) {
	graph.Lock()
	defer graph.unlock()
	o.list = l
	o.addRecorder(o.main.id, true).moveTo(lane)
}

// moveTo sends a list's later commands on another ring, after its earlier ones.
func (r *recorder) moveTo(lane *client.Lane) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sendLocked()
	r.lane = lane
}

// abandon frees the allocator of a list that is released while it is open.
func (l *commandList) abandon() {
	if l.open != nil {
		l.open.inUse.Store(false)
	}
}

func (c *call) resetList(on, initial address) d3d.HRESULT {
	l, lane := c.object.list, c.listLane()
	switch {
	case on == 0:
		return d3d.E_INVALIDARG
	case l.open != nil:
		return d3d.E_FAIL
	}
	a := on.object().allocator
	if a.kind != l.kind || !a.inUse.CompareAndSwap(false, true) {
		return d3d.E_INVALIDARG
	}
	l.open, l.used, c.lane = a, a, lane
	c.object.recorder.moveTo(lane)
	l.closed.awaitOn(lane)
	l.submitted.awaitOn(lane)
	a.changed.awaitOn(lane)
	return proxy.AsID3D12GraphicsCommandList(lane, c.id).Reset(c.in(on, d3d.ID3D12CommandAllocator), c.in(initial, d3d.ID3D12PipelineState))
}

func (c *call) closeList() d3d.HRESULT {
	l := c.object.list
	if l.open == nil {
		return d3d.E_FAIL
	}
	hr := proxy.AsID3D12GraphicsCommandList(c.lane, c.id).Close()
	l.closed = originOn(c.lane)
	l.open.changed.set(c.lane)
	l.open.inUse.Store(false)
	l.open = nil
	return hr
}

// submit sends a command that runs lists. The host takes their commands as it reads that, so a Reset need wait no longer.
func (c *call) submit(lists []address, send func([]d3d.ID)) {
	each := func(f func(*commandList)) {
		for _, a := range lists {
			if a != 0 && a.object().list != nil {
				f(a.object().list)
			}
		}
	}
	each(func(l *commandList) { l.closed.awaitOn(c.lane) })
	send(c.ins(lists, d3d.ID3D12CommandList))
	each(func(l *commandList) {
		if l.submitted.set(c.lane); l.used != nil {
			l.used.submitted.set(c.lane)
		}
	})
}

func (c *call) executeBundle(bundle address) {
	if bundle != 0 && bundle.object().list != nil { // another list may have run it on another ring
		bundle.object().list.submitted.awaitOn(c.lane)
	}
	c.submit([]address{bundle}, func(ids []d3d.ID) { proxy.AsID3D12GraphicsCommandList(c, c.id).ExecuteBundle(ids[0]) })
}

func (c *call) executeLists(count uint32, lists []address) {
	if frameThread.Load() == 0 {
		frameThread.Store(uint64(c.thread))
	}
	sendMirrors(c.lane.Ring())
	c.submit(lists, func(ids []d3d.ID) { proxy.AsID3D12CommandQueue(c, c.id).ExecuteCommandLists(count, ids) })
}
