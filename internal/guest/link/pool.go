package link

import (
	"errors"
	"fmt"
	"math/bits"
	"sync"

	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/sys/prefetch"
)

const (
	// A size class grows until this much of it waits for the host, in at least minInFlight
	// slots; then Get waits instead. That bounds a pool, and keeps hot slots in the cache.
	maxInFlight = 4 << 20
	minInFlight = 3
	// maxPoolStep stops the doubling of a pool's blobs.
	maxPoolStep = 128 << 20
)

// Slot is a piece of a pool, aligned to 64 bytes.
type Slot struct {
	// Blob and Offset name the slot to the host.
	Blob, Offset uint32
	// Bytes has the size that was asked for. Its contents are left over from earlier uses.
	Bytes []byte
}

// Pool allocates slots from blobs that it creates on first use, each larger than the last.
type Pool struct {
	link *Link

	mu       sync.Mutex
	blobs    []vgpu.Blob
	used     int // Bytes of the newest blob.
	nextSize int
	classes  [bits.UintSize]queue
}

// returned is a slot that is free once a ring has passed a position.
type returned struct {
	slot     Slot
	ring     *Ring
	position uint32
}

// queue is a first-in first-out list that stops allocating once it has reached its size.
type queue struct {
	items []returned
	first int
}

func (q *queue) len() int { return len(q.items) - q.first }

func (q *queue) push(item returned) {
	if len(q.items) == cap(q.items) && q.first >= len(q.items)/2 {
		q.items, q.first = q.items[:copy(q.items, q.items[q.first:])], 0
	}
	q.items = append(q.items, item)
}

func newPool(l *Link, firstSize int) *Pool { return &Pool{link: l, nextSize: firstSize} }

func class(size int) int { return bits.Len(uint(max(size, transport.SlotAlignment) - 1)) }

// Get allocates a slot that commands sent on r from now on may name.
func (p *Pool) Get(r *Ring, size int) (Slot, error) {
	if size > maxPiece {
		return Slot{}, errTooLarge
	}
	c := class(size)
	p.mu.Lock()
	defer p.mu.Unlock()
	if q := &p.classes[c]; q.len() > 0 {
		oldest := q.items[q.first]
		free := oldest.ring == nil || oldest.ring.Passed(oldest.position)
		if !free && q.len() >= max(maxInFlight>>c, minInFlight) {
			if free = oldest.ring.await(oldest.position); !free {
				return Slot{}, p.link.Err()
			}
		}
		if free {
			if q.first++; q.len() > 0 {
				prefetch.ForWrite(q.items[q.first].slot.Bytes)
			}
			oldest.slot.Bytes = oldest.slot.Bytes[:size]
			return oldest.slot, nil
		}
	}
	if len(p.blobs) == 0 || p.used+1<<c > len(p.blobs[len(p.blobs)-1].Bytes()) {
		if err := p.grow(r, 1<<c); err != nil {
			return Slot{}, fmt.Errorf("allocate %d bytes of shared memory: %w", size, err)
		}
	}
	blob, at := p.blobs[len(p.blobs)-1], p.used
	p.used += 1 << c
	return Slot{Blob: blob.ID(), Offset: uint32(at), Bytes: blob.Bytes()[at : at+size : p.used]}, nil
}

func (p *Pool) grow(r *Ring, need int) error {
	blob, err := r.NewBlob(uint64(max(p.nextSize, need)))
	if err != nil {
		return err
	}
	p.blobs, p.used, p.nextSize = append(p.blobs, blob), 0, min(p.nextSize*2, maxPoolStep)
	return nil
}

// Put returns a slot, to be reused once r has passed position. The zero Slot is ignored.
func (p *Pool) Put(s Slot, r *Ring, position uint32) {
	if s.Bytes == nil {
		return
	}
	p.mu.Lock()
	if r != nil && r.closed.Load() {
		r = nil
	}
	p.classes[class(cap(s.Bytes))].push(returned{s, r, position})
	p.mu.Unlock()
}

// retire frees the slots that wait for a ring which has been destroyed.
func (p *Pool) retire(r *Ring) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.classes {
		for i := range p.classes[c].items {
			if item := &p.classes[c].items[i]; item.ring == r {
				item.ring = nil
			}
		}
	}
}

func (p *Pool) close() error {
	var errs []error
	for _, blob := range p.blobs {
		errs = append(errs, blob.Close())
	}
	p.blobs = nil
	return errors.Join(errs...)
}
