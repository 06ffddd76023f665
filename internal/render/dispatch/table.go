// Package dispatch turns a guest's COM commands into calls on a Direct3D
// library. The guest is hostile and the library trusts its caller, so every
// call is decoded from private memory and checked first.
//
// A Table holds a context's objects. Each ring thread has a Stream, which
// queues draw calls in a batch through straight-line generated code. Any other
// call, and any draw call that is at all unusual, takes the general path in
// call.go, which is the only one that reports errors.
//
// The package has no C in it: Config.Run makes the calls.
//
// Table.mu and Table.locksMu are taken last, and the library is never called
// under them. A stream holds one context's Lock at a time.
package dispatch

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

var (
	// ErrMustWait means that a command names an id which another ring may be
	// about to create. Flush, let head pass what is done, wait on Awaited, and try again.
	ErrMustWait = errors.New("the object may yet be created by another ring")
	// ErrBadObject is wrapped by the errors for unknown, failed and mistyped ids.
	ErrBadObject = errors.New("bad object")
)

// Config describes a table.
type Config struct {
	Version wire.Version
	// Run makes the calls of a batch, as com.Run does.
	Run func(batch []uint64, running *atomic.Uint32) uint64
	// LastCall, if set, holds the cmd_type of the call that ran last or is running.
	LastCall *atomic.Uint32
	// MaxObjects limits the live ids; 0 means no limit.
	MaxObjects int
	Hooks      *Hooks
	Log        *slog.Logger

	// Families are the APIs that are served. With none, the table serves Direct3D11.
	Families []Family
	// MoreStreams says that another stream may be opened at any time. An unknown id
	// then gives ErrMustWait even while the table has only one.
	MoreStreams bool

	// The callbacks are optional. They may call the library but not the table.

	// Describe and Released are as in Family, for the objects of all families.
	// Each runs before the family's own.
	Describe, Released func(*Object)
	// OverLimit is called when an object is refused because of MaxObjects.
	OverLimit func(wanted int)
}

// Table holds the objects of one Neptune context.
type Table struct {
	cfg      Config
	families []*family
	buckets  atomic.Pointer[buckets]
	// retiring is set while retired may have entries.
	retiring atomic.Bool
	drops    atomic.Uint64

	mu           sync.Mutex
	live         int
	maxObjects   int
	temporaryIDs bool
	identities   map[uint64]*identity
	failed       failedIDs
	streams      []*Stream
	retired      []retiree
	filed        chan struct{} // closed when an id is settled, if anybody waits

	locksMu sync.Mutex
	locks   map[uint64]weak.Pointer[Lock]
}

// NewTable returns an empty table.
func NewTable(cfg Config) *Table {
	if cfg.LastCall == nil {
		cfg.LastCall = new(atomic.Uint32)
	}
	if cfg.Hooks == nil {
		cfg.Hooks = new(Hooks)
	}
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	t := &Table{
		cfg: cfg, maxObjects: cfg.MaxObjects,
		identities: map[uint64]*identity{}, locks: map[uint64]weak.Pointer[Lock]{},
	}
	if len(cfg.Families) == 0 {
		cfg.Families = []Family{Direct3D11()}
	}
	for _, f := range cfg.Families {
		t.families = append(t.families, newFamily(f, cfg.Hooks))
	}
	t.buckets.Store(newBuckets(minBucketBits, goldenRatio))
	return t
}

// Len returns the number of live ids.
func (t *Table) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.live
}

// SetMaxObjects changes the limit. Objects over a lowered one stay.
func (t *Table) SetMaxObjects(n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.maxObjects = n
}

// Close releases every object. The streams must have been closed.
func (t *Table) Close() {
	t.mu.Lock()
	objects := t.buckets.Swap(newBuckets(minBucketBits, goldenRatio)).all()
	t.live = 0
	clear(t.identities)
	t.mu.Unlock()
	for _, o := range objects {
		t.released(o)
	}
	lib := t.newLibrary()
	for _, o := range objects {
		lib.destroy(o)
	}
}

func (t *Table) describe(o *Object) { notify(o, t.cfg.Describe, o.family.Describe) }
func (t *Table) released(o *Object) { notify(o, t.cfg.Released, o.family.Released) }

func notify(o *Object, callbacks ...func(*Object)) {
	for _, f := range callbacks {
		if f != nil {
			f(o)
		}
	}
}

// Streams returns the number of open streams.
func (t *Table) Streams() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.streams)
}

// LogRefusal tells of a call that a back end has not made.
func (t *Table) LogRefusal(method string, why error) { t.logDrop(method, why) }

// logDrop tells of a call that was not made. A guest may cause one each draw,
// so after the first few only every doubling is logged.
func (t *Table) logDrop(method string, why error) {
	const always = 16
	if n := t.drops.Add(1); n <= always || n&(n-1) == 0 {
		t.cfg.Log.Warn("call refused", "method", method, "reason", why, "refused", n)
	}
}

// failedIDs remembers the latest ids whose creation failed, so that nobody
// waits for them. A guest need not release them, so old ones are forgotten.
type failedIDs struct{ newer, older map[d3d.ID]struct{} }

const failedGeneration = 1 << 15

func (f *failedIDs) add(id d3d.ID) {
	if f.newer == nil || len(f.newer) == failedGeneration {
		f.newer, f.older = map[d3d.ID]struct{}{}, f.newer
	}
	f.newer[id] = struct{}{}
}

func (f *failedIDs) has(id d3d.ID) bool {
	_, newer := f.newer[id]
	_, older := f.older[id]
	return newer || older
}

func (f *failedIDs) remove(id d3d.ID) {
	delete(f.newer, id)
	delete(f.older, id)
}
