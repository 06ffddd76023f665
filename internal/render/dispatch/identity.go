package dispatch

import (
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/sys/spin"
)

// identity lists the ids of one COM object, from the oldest, which is its primary.
type identity struct {
	unknown        uint64 // the object's IUnknown pointer
	oldest, newest *Object
}

func (i *identity) add(o *Object) {
	o.identity, o.older = i, i.newest
	if i.newest == nil {
		i.oldest = o
	} else {
		i.newest.newer = o
	}
	i.newest = o
}

func (i *identity) remove(o *Object) {
	if o.older == nil {
		i.oldest = o.newer
	} else {
		o.older.newer = o.newer
	}
	if o.newer == nil {
		i.newest = o.older
	} else {
		o.newer.older = o.older
	}
	o.older, o.newer = nil, nil
}

// answer returns the id that wire version 2 gives for a wanted interface, if
// there is one: the most derived, and among equals the oldest.
func (i *identity) answer(want d3d.Interface) *Object {
	if want == d3d.IUnknown {
		return i.oldest
	}
	var best *Object
	first := want.FirstVersion()
	for o := i.oldest; o != nil; o = o.newer {
		fits := o.Type.Is(want) || want.Is(o.Type) && o.Type.Is(first)
		if fits && (best == nil || o.Type != best.Type && o.Type.Is(best.Type)) {
			best = o
		}
	}
	return best
}

// Lock serializes the use of one device context, which the library does not.
type Lock struct {
	sync.Mutex
	watch atomic.Uint64 // see Watch
	// SkipPredicated says that the context's predicate is met, so that its draws,
	// dispatches, clears and copies are not made.
	SkipPredicated atomic.Bool
	// A pointer keeps the allocator from packing a lock with other small
	// objects, which would delay its collection.
	_ *byte
}

// Lock spins before it sleeps. A ring holds the lock for less time than a sleeper takes to wake.
func (l *Lock) Lock() {
	if !spin.Until(l.TryLock) {
		l.Mutex.Lock()
	}
}

// ContextLock returns the lock of the device context of which ptr is any
// interface, in the native convention. Never call a stream's Sync or Flush while holding it.
func (t *Table) ContextLock(ptr uintptr) *Lock {
	return t.lockOf(t.newLibrary().identify(batch.Native, uint64(ptr)))
}

// lockOf returns one lock for an IUnknown pointer for as long as anybody keeps
// it. A context outlives its ids, so the lock cannot go with them.
func (t *Table) lockOf(unknown uint64) *Lock {
	t.locksMu.Lock()
	defer t.locksMu.Unlock()
	lock := t.locks[unknown].Value()
	if lock == nil {
		lock = new(Lock)
		t.locks[unknown] = weak.Make(lock)
		table := weak.Make(t) // the table's objects keep the lock alive
		runtime.AddCleanup(lock, func(unknown uint64) {
			if t := table.Value(); t != nil {
				t.forgetLock(unknown)
			}
		}, unknown)
	}
	return lock
}

func (t *Table) forgetLock(unknown uint64) {
	t.locksMu.Lock()
	defer t.locksMu.Unlock()
	if t.locks[unknown].Value() == nil {
		delete(t.locks, unknown)
	}
}
