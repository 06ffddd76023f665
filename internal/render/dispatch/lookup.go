package dispatch

import (
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// Lookup returns the object of an id and its pointer as the wanted interface.
// Both are valid until Flush. If the id is filed under an ancestor of that
// interface, the object is asked whether it has it.
//
// The error is ErrMustWait, or wraps ErrBadObject.
func (s *Stream) Lookup(id d3d.ID, want d3d.Interface) (*Object, uintptr, error) {
	s.enter()
	o := s.buckets.find(id)
	if o == nil {
		var err error
		if o, err = s.table.confirm(id); err != nil {
			s.awaited = id
			return nil, 0, err
		}
		s.refresh()
	}
	if o.Type.Is(want) {
		return o, o.Ptr(), nil
	}
	if want.Is(o.Type) {
		if v := s.derive(o, want); v != nil {
			return o, uintptr(v.ptr), nil
		}
	}
	if passes := o.family.PassesFor; passes != nil && passes(o, want) {
		return o, o.Ptr(), nil
	}
	return nil, 0, fmt.Errorf("%w: id %#x is an %v, not an %v", ErrBadObject, id, o.Type, want)
}

// Find is the short way for a stream that has looked an object up since its last
// Flush. It returns nil unless id is filed as exactly that interface.
func (s *Stream) Find(id d3d.ID, as d3d.Interface) *Object {
	if o := s.buckets.find(id); o != nil && o.Type == as {
		return o
	}
	return nil
}

// Peek returns the object of an id, or nil. It never waits, and the result is valid until Flush.
func (s *Stream) Peek(id d3d.ID) *Object {
	s.enter()
	return s.buckets.find(id)
}

// confirm looks for an id that a reader without the lock did not find.
func (t *Table) confirm(id d3d.ID) (*Object, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch o := t.buckets.Load().find(id); {
	case o != nil:
		return o, nil
	case t.failed.has(id):
		return nil, fmt.Errorf("%w: id %#x was never created", ErrBadObject, id)
	case id != 0 && (len(t.streams) > 1 || t.cfg.MoreStreams):
		return nil, ErrMustWait
	}
	return nil, fmt.Errorf("%w: id %#x is unknown", ErrBadObject, id)
}

// derive returns o's view as an interface more derived than its type, or nil.
func (s *Stream) derive(o *Object, want d3d.Interface) *view {
	if v := o.own.find(kindOf(o, want), kind(want.Descendants())); v != nil {
		return v
	}
	ptr, _ := s.lib.query(o.family.Convention, o.own.ptr, want.IID())
	if ptr == 0 {
		return nil
	}
	v := &view{ptr: ptr, kind: kindOf(o, want), info: &o.Info}
	for last := &o.own; !last.next.CompareAndSwap(nil, v); {
		last = last.next.Load()
	}
	s.targetID = 0 // the draw path may now have a better view of its context
	return v
}

// Awaited follows ErrMustWait. It returns nil once the id has been created or has
// failed. Until then it returns a channel that is closed when it is worth asking
// again. Any goroutine may call it while the stream's own is waiting.
func (s *Stream) Awaited() <-chan struct{} { return s.table.watch(s.awaited) }

// GiveUp makes the awaited id count as failed, unless it has been created.
func (s *Stream) GiveUp() { s.table.fail(s.awaited) }

// watch returns a channel to wait on, or nil if id is settled.
func (t *Table) watch(id d3d.ID) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.buckets.Load().find(id) != nil || t.failed.has(id) {
		return nil
	}
	if t.filed == nil {
		t.filed = make(chan struct{})
	}
	return t.filed
}
