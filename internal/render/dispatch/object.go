package dispatch

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

// view is one interface pointer to an object, which owns one reference.
type view struct {
	ptr  uint64
	kind kind
	info *check.Info
	// next leads to the derived interfaces that have been queried for.
	next atomic.Pointer[view]
}

// kind is an object's device and, in the low byte, the rank of its interface.
// One comparison of kinds therefore tests both ownership and ancestry.
type kind uint64

func kindOf(o *Object, i d3d.Interface) kind {
	device := kind(o.Info.Device)
	if o.Info.IsTilePool() || o.Info.IsShared() {
		device++ // No device has this address, so the draw path leaves the call to the general path.
	}
	return device<<8 | kind(i.Rank())
}

func (k kind) rank() uint8 { return uint8(k) }

// nullView stands for the id 0.
var nullView view

// find returns the first view, from v on, whose kind is at most span above first.
func (v *view) find(first, span kind) *view {
	for v != nil && v.kind-first > span {
		v = v.next.Load()
	}
	return v
}

// Object is what an id stands for.
type Object struct {
	ID    d3d.ID
	chain atomic.Pointer[Object] // the next in its bucket
	own   view
	// Type is the interface that the id is filed under.
	Type d3d.Interface
	// Tag is for whoever configured the table.
	Tag    uint32
	Info   check.Info
	lock   *Lock
	family *family
	// Annex is what the family's Describe keeps for all ids of the object.
	Annex   Annex
	unknown uint64

	// The table's mutex guards these.
	registrations int
	identity      *identity
	older, newer  *Object // among the ids of that identity
}

// Annex is a back end's record of a COM object.
type Annex interface {
	// Identity returns the object's IUnknown pointer.
	Identity() uintptr
}

// Identity returns the pointer that all of the object's interfaces agree on.
func (o *Object) Identity() uintptr { return uintptr(o.unknown) }

// Ptr returns the library's pointer to the object, as its Type.
func (o *Object) Ptr() uintptr { return uintptr(o.own.ptr) }

// ContextLock returns the lock of the device context that o is an interface of,
// or nil if it is no such thing.
func (o *Object) ContextLock() *Lock { return o.lock }

// buckets is a chained hash table of objects. One writer, under the table's
// mutex, may change it while any number of readers use it with no lock. A
// reader may miss an object while the table grows, so it confirms a miss under
// the mutex.
type buckets struct {
	heads      []atomic.Pointer[Object]
	multiplier uint64
	shift      uint8
}

const (
	minBucketBits = 10
	// goldenRatio spreads consecutive ids, which real guests mint, evenly.
	goldenRatio = 0x9E3779B97F4A7C15
	// longChain is a length that chance does not produce.
	longChain = 32
)

func newBuckets(bits uint8, multiplier uint64) *buckets {
	return &buckets{make([]atomic.Pointer[Object], 1<<bits), multiplier, 64 - bits}
}

func (b *buckets) head(id d3d.ID) *atomic.Pointer[Object] {
	// The shift leaves as many bits as index the heads.
	return unchecked(b.heads, uint64(id)*b.multiplier>>(b.shift&63))
}

func (b *buckets) find(id d3d.ID) *Object {
	o := b.head(id).Load()
	for o != nil && o.ID != id {
		o = o.chain.Load()
	}
	return o
}

func (b *buckets) push(o *Object) {
	head := b.head(o.ID)
	o.chain.Store(head.Load())
	head.Store(o)
}

// insert adds the live'th object, and returns the buckets to use from now on:
// more of them if these are full, or others if the guest has picked ids that
// collide.
func (b *buckets) insert(o *Object, live int) *buckets {
	b.push(o)
	length := 0
	for ; o != nil; o = o.chain.Load() {
		length++
	}
	var next *buckets
	switch bits := 64 - b.shift; {
	case live > len(b.heads)/2:
		next = newBuckets(bits+1, b.multiplier)
	case length > longChain:
		next = newBuckets(bits, rand.Uint64()|1)
	default:
		return b
	}
	for _, o := range b.all() {
		next.push(o)
	}
	return next
}

// remove leaves o's own link alone, for a reader that stands on it.
func (b *buckets) remove(o *Object) {
	link := b.head(o.ID)
	for link.Load() != o {
		link = &link.Load().chain
	}
	link.Store(o.chain.Load())
}

func (b *buckets) all() []*Object {
	var objects []*Object
	for i := range b.heads {
		for o := b.heads[i].Load(); o != nil; o = o.chain.Load() {
			objects = append(objects, o)
		}
	}
	return objects
}
