package d3d11

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// A shader cannot be read back from the library, so a save needs the call that made each object. That
// is kept for as long as the object lives, which a view or a binding can make longer than its ids do.

// A node is what is remembered of one COM object.
type node struct {
	// These never change. kind is the interface of its first id, and serial rises from node to node.
	object com.Object
	kind   d3d.Interface
	serial uint64
	device uintptr
	// shared is the ID of a shared texture, or 0.
	shared uint32
	tiled  bool
	query  *queryState
	// journal is set for a deferred context and a command list.
	journal atomic.Pointer[journal]

	// The rest is guarded by history.mu. Journals hold a reference while holds is not 0.
	ids, holds int
	// end is nil for an object that is nobody's child. Such a one is forgotten with its last id.
	end      *dxvk.EndFlag
	orphan   bool
	recipe   *recipe
	settings []setting
}

// Identity implements dispatch.Annex.
func (n *node) Identity() uintptr { return uintptr(n.object) }

func nodeOf(o *dispatch.Object) *node { return o.Annex.(*node) }

// alive is for the holder of history.mu.
func (n *node) alive() bool { return n.ids+n.holds > 0 || n.end != nil && !n.end.IsSet() }

// A name says what an id stood for in some commands.
type name struct {
	id   d3d.ID
	as   d3d.Interface
	node *node
}

func nameOf(o *dispatch.Object) name { return name{o.ID, o.Type, nodeOf(o)} }

// history has the nodes of a context.
type history struct {
	serial atomic.Uint64

	mu       sync.Mutex
	byObject map[com.Object]*node
	byID     map[d3d.ID]name
	// orphans have lost their ids, and may still live. They are looked at again when there are sweepAt.
	orphans []*node
	sweepAt int
	// unread has the journals with commands whose ids have yet to be resolved.
	unread map[*journal]struct{}
}

func (h *history) init() {
	h.byObject, h.byID, h.unread = map[com.Object]*node{}, map[d3d.ID]name{}, map[*journal]struct{}{}
}

// describe gives a new id its node.
func (h *history) describe(o *dispatch.Object) {
	h.mu.Lock()
	defer h.mu.Unlock()
	object := com.Object(o.Identity())
	n := h.byObject[object]
	if n == nil || !n.alive() { // the address may be that of an object which has gone
		n = h.newNode(o)
		h.byObject[object] = n
	}
	n.ids++
	o.Annex = n
	if _, live := h.byID[o.ID]; !live { // the table is about to refuse an id that is
		h.byID[o.ID] = nameOf(o)
	}
}

func (h *history) newNode(o *dispatch.Object) *node {
	n := &node{object: com.Object(o.Identity()), kind: o.Type, serial: h.serial.Add(1), device: o.Info.Device}
	switch {
	case o.Type.Is(d3d.ID3D11Resource):
		n.shared, n.tiled = o.Tag, o.Info.Resource.MiscFlags&(d3d.D3D11_RESOURCE_MISC_TILED|d3d.D3D11_RESOURCE_MISC_TILE_POOL) != 0
	case o.Type.Is(d3d.ID3D11Query):
		n.query = &queryState{kind: queryDesc(com.Object(o.Ptr())).Query}
	case o.Info.Deferred:
		n.journal.Store(new(journal))
	}
	if o.Type.Is(d3d.ID3D11DeviceChild) {
		if end, err := dxvk.WatchEnd(com.Object(o.Ptr())); err == nil {
			n.end = &end
		}
	}
	return n
}

// released hears of the end of an id, while its object is still alive.
func (h *history) released(o *dispatch.Object) {
	h.mu.Lock()
	defer h.mu.Unlock()
	n := nodeOf(o)
	// Programs release command lists every frame. A journal that names one is read at once.
	if n.journal.Load() == nil {
		for j := range h.unread {
			h.read(j)
		}
	}
	if h.byID[o.ID].node == n {
		delete(h.byID, o.ID)
	}
	n.ids--
	h.retireIfUnused(n)
	if len(h.orphans) >= h.sweepAt {
		h.sweepLocked()
	}
}

func (h *history) hold(n *node) {
	if n.holds++; n.holds == 1 {
		n.object.AddRef()
	}
}

func (h *history) drop(n *node) {
	if n.holds--; n.holds == 0 {
		h.retireIfUnused(n)
		n.object.Release()
	}
}

func (h *history) retireIfUnused(n *node) {
	if n.ids+n.holds > 0 {
		return
	}
	h.discard(n.journal.Swap(nil))
	if n.end == nil {
		delete(h.byObject, n.object)
	} else if !n.orphan {
		n.orphan, h.orphans = true, append(h.orphans, n)
	}
}

// sweep forgets the objects that have been destroyed.
func (h *history) sweep() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sweepLocked()
}

func (h *history) sweepLocked() {
	h.orphans = slices.DeleteFunc(h.orphans, func(n *node) bool {
		if n.orphan = n.ids+n.holds == 0; n.alive() {
			return !n.orphan
		}
		n.end.Free()
		if n.end = nil; h.byObject[n.object] == n {
			delete(h.byObject, n.object)
		}
		return true
	})
	const least = 64
	h.sweepAt = 2*len(h.orphans) + least
}

// find returns the node of a live object, or nil. The caller holds the lock.
func (h *history) find(object com.Object) *node {
	if n := h.byObject[object]; n != nil && n.alive() {
		return n
	}
	return nil
}
