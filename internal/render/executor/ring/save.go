package ring

import (
	"maps"
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// This file gives what a set holds beside the rings' memory. Its structs are stored data; see
// package saved. No consumer may be executing a command meanwhile.

// Position is how far a ring has come.
type Position struct {
	Head    uint32 `cbor:"1,keyasint,omitempty"`
	VQSeqno uint32 `cbor:"2,keyasint,omitempty"`
	// StopAt is the tail at which a destroyed ring ends.
	StopAt *uint32 `cbor:"3,keyasint,omitempty"`
}

// Save returns the command that made r, and its position.
func (r *Ring) Save() (transport.RingCreate, Position) {
	r.set.mu.Lock()
	defer r.set.mu.Unlock()
	p := Position{Head: r.Head(), VQSeqno: r.vqSeqno}
	if r.stopping() {
		p.StopAt = new(uint32(r.stopAt.Load()))
	}
	return r.created, p
}

func (r *Ring) resume(p *Position) {
	r.head.Store(p.Head)
	r.sharedHead.Store(p.Head)
	r.status.And(^uint32(transport.StatusIdle))
	if r.vqSeqno = p.VQSeqno; p.StopAt != nil {
		r.stopAt.Store(1<<32 | uint64(*p.StopAt))
	}
}

// Gone has the ids of destroyed rings: these, and all up to UpTo that are not in use.
type Gone struct {
	IDs  []uint64 `cbor:"1,keyasint,omitempty"`
	UpTo uint64   `cbor:"2,keyasint,omitempty"`
}

// Gone returns the ids of the destroyed rings.
func (s *Set) Gone() Gone {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Gone{slices.Sorted(maps.Keys(s.gone)), s.goneUpTo}
}

// SetGone undoes Gone.
func (s *Set) SetGone(g Gone) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.goneUpTo = g.UpTo
	for _, id := range g.IDs[:min(len(g.IDs), rememberGone)] {
		s.gone[id] = struct{}{}
	}
}

// Releases returns a COM_RELEASE for each release that has been deferred and not taken.
func (s *Set) Releases() (commands []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting := slices.Clone(s.releases.due)
	for _, q := range s.releases.byRing {
		waiting = append(waiting, *q...)
	}
	for _, r := range waiting {
		commands = transport.AppendRelease(commands, r.object, r.waits...)
	}
	return commands
}
