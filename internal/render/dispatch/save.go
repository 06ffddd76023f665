package dispatch

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// This file has what a back end needs to save a table, and to rebuild it.

// temporaryFactor times Config.MaxObjects leaves room for the ids of a restore.
const temporaryFactor = 4

// AllowTemporaryIDs raises the limit on objects, or puts it back.
func (t *Table) AllowTemporaryIDs(allow bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.temporaryIDs = allow
}

// Filing is one id.
type Filing struct {
	*Object
	Registrations int
}

// Filings lists the ids. Those of one object are next to each other, from the oldest.
func (t *Table) Filings() []Filing {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := make([]Filing, 0, t.live)
	for _, identity := range t.identities {
		for o := identity.oldest; o != nil; o = o.newer {
			all = append(all, Filing{o, o.registrations})
		}
	}
	return all
}

// FailedIDs lists the ids whose creation is known to have failed, roughly from the oldest.
func (t *Table) FailedIDs() (ids []uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range slices.AppendSeq(slices.Collect(maps.Keys(t.failed.older)), maps.Keys(t.failed.newer)) {
		ids = append(ids, uint64(id))
	}
	return ids
}

// SetFailedIDs undoes FailedIDs.
func (t *Table) SetFailedIDs(ids []uint64) {
	t.mu.Lock()
	t.failed = failedIDs{}
	t.mu.Unlock()
	for _, id := range ids {
		t.fail(d3d.ID(id))
	}
}

// Alias files the object of q.Source under q.Minted, with so many registrations. It asks the
// library for q.IID only if the source is not of that interface already.
func (s *Stream) Alias(q Query, registrations int) error {
	source, _, err := s.Lookup(q.Source, d3d.IUnknown)
	if err != nil {
		return err
	}
	r := result{minted: q.Minted, of: cmp.Or(q.As, d3d.InterfaceOf(q.IID)), family: source.family, source: source}
	if source.Type.Is(r.of) && r.of != d3d.IUnknown {
		r.ptr = source.own.ptr
		s.lib.callUnknown(r.family.Convention, r.ptr, d3d.SlotIUnknown_AddRef)
	} else if r.ptr, _ = s.lib.query(r.family.Convention, source.own.ptr, q.IID); r.ptr == 0 {
		return fmt.Errorf("an %v is no %v", source.Type, r.of)
	}
	if _, err := s.file(r); err != nil {
		return err
	}
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	if o := s.table.buckets.Load().find(q.Minted); o != nil {
		o.registrations = max(registrations, 1)
	}
	return nil
}

// Command returns the call as the guest sent it. It is valid until the hook returns.
func (c *Call) Command() []byte { return c.command }

// Method describes the call's method.
func (c *Call) Method() *wire.Method { return c.method }

// Outputs yields each id that the call minted, and the object that was filed for it. That is nil if
// there was none, and may have an older id.
func (c *Call) Outputs() iter.Seq2[d3d.ID, *Object] {
	return func(yield func(d3d.ID, *Object) bool) {
		for _, out := range c.coder.Outputs {
			if out.Minted != 0 && !yield(out.Minted, c.Stream.buckets.find(out.Ref.ID)) {
				return
			}
		}
	}
}
