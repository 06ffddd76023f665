package executor

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

// Blob is an attached resource. It is counted, so that a detach never takes
// memory from under a ring, a reply window, a feedback slot or a command.
type Blob struct {
	id   uint32
	refs atomic.Int32
	// Plain memory is mapped, and a texture keeps its file for an import.
	mem     []byte
	texture *renderer.Memory
	// key names the memory in the device's account.
	key uint64
	// table lists the blob until its last reference is dropped.
	table *blobs
}

func (t *blobs) newBlob(attach *renderer.Attach) (*Blob, error) {
	id, m := attach.Resource, attach.Memory
	b := &Blob{id: id, key: attach.Key, table: t}
	b.refs.Store(1)
	if m.Kind != renderer.MemoryShared || m.Texture.Width != 0 {
		b.texture = &m
		return b, nil
	}
	defer unixfd.Close(m.File)
	var err error
	if b.mem, err = unixfd.MapSealed(m.File, m.Size); err != nil {
		return nil, fmt.Errorf("mapping resource %d: %w", id, err)
	}
	t.mappedMu.Lock()
	defer t.mappedMu.Unlock()
	t.mapped[b] = struct{}{}
	return b, nil
}

// Hold takes a reference, and returns b.
func (b *Blob) Hold() *Blob {
	b.refs.Add(1)
	return b
}

// Drop gives up a reference. It ignores nil.
func (b *Blob) Drop() {
	if b == nil || b.refs.Add(-1) != 0 {
		return
	}
	b.table.mappedMu.Lock()
	delete(b.table.mapped, b)
	b.table.mappedMu.Unlock()
	unixfd.Unmap(b.mem)
	if b.texture != nil {
		unixfd.Close(b.texture.File)
	}
}

// Key names the memory in Context.AwaitTurn.
func (b *Blob) Key() uint64 { return b.key }

// Texture gives the memory of an exported texture, or nil for plain memory.
func (b *Blob) Texture() *renderer.Memory { return b.texture }

func (b *Blob) window(offset uint32, size uint64) ([]byte, error) {
	if length := uint64(len(b.mem)); size > length || uint64(offset) > length-size {
		return nil, fmt.Errorf("%d bytes at offset %d are outside resource %d, which has %d", size, offset, b.id, length)
	}
	return b.mem[offset:][:size:size], nil
}

// From gives all the room after offset.
func (b *Blob) From(offset uint32) ([]byte, bool) {
	if uint64(offset) > uint64(len(b.mem)) {
		return nil, false
	}
	return b.mem[offset:], true
}

// blobs is the resources attached to a context.
type blobs struct {
	// queued counts the attaches and detaches that the guest may already
	// believe to be done.
	queued *atomic.Uint64
	done   <-chan struct{}
	device *deviceWaits

	mu      sync.Mutex
	byID    map[uint32]*Blob
	handled uint64
	// changed is made by whoever waits, and closed by the next change.
	changed chan struct{}
	// kept has the memory that is attached as resource 0, until the restore ends.
	kept []*Blob

	// mapped has the plain memory that is in use, attached or not.
	mappedMu sync.Mutex
	mapped   map[*Blob]struct{}
}

// set attaches b under id, or detaches id if b is nil.
func (t *blobs) set(id uint32, b *Blob) {
	t.mu.Lock()
	if id == 0 {
		t.kept = append(t.kept, b)
		t.mu.Unlock()
		return
	}
	old := t.byID[id]
	if b != nil {
		t.byID[id] = b
	} else {
		delete(t.byID, id)
	}
	t.handled++
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
	t.mu.Unlock()
	old.Drop()
}

// get returns a reference to a blob once the given number of changes has been
// handled. If the id is unknown then, it waits for it until expired fires or,
// if that is nil, not at all.
func (t *blobs) get(id uint32, changes uint64, expired <-chan struct{}) (*Blob, error) {
	for waiting := false; ; {
		t.mu.Lock()
		if t.handled >= changes {
			if b := t.byID[id]; b != nil {
				b.Hold()
				t.mu.Unlock()
				return b, nil
			}
			if expired == nil {
				t.mu.Unlock()
				return nil, fmt.Errorf("resource %d is not attached", id)
			}
		}
		if t.changed == nil {
			t.changed = make(chan struct{})
		}
		changed := t.changed
		if t.handled < changes && !waiting {
			waiting = true
			t.device.begin()
			defer t.device.end()
		}
		t.mu.Unlock()
		select {
		case <-changed:
		case <-expired:
			expired = nil
		case <-t.done:
			return nil, ring.ErrStopped
		}
	}
}

func (t *blobs) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range t.byID {
		b.Drop()
	}
	clear(t.byID)
	t.dropKept()
}

// dropKept is for the holder of mu.
func (t *blobs) dropKept() {
	for _, b := range t.kept {
		b.Drop()
	}
	t.kept = nil
}

// has reports whether b's id still stands for b.
func (t *blobs) has(b *Blob) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[b.id] == b
}

// AwaitBlob returns a reference to a blob, for whose attach it waits up to patience.
func (s *Context) AwaitBlob(id uint32, patience time.Duration) (*Blob, error) {
	expired, timer := s.clock.After(patience)
	defer timer.Stop()
	return s.blobs.get(id, s.blobs.queued.Load(), expired)
}
