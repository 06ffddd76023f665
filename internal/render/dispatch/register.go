package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// ErrTooManyObjects means that an object was refused because of Config.MaxObjects.
var ErrTooManyObjects = errors.New("the context has as many objects as it may")

// result is a reference that the library returned, on its way into the table.
type result struct {
	minted d3d.ID
	ptr    uint64
	of     d3d.Interface
	family *family
	// source is the object that was queried for it, if any.
	source *Object
	// reuse allows answering with an id that the object already has.
	reuse bool
}

// Register files ptr under id and takes over the caller's reference, whatever
// the outcome. A ptr of 0 records that the id's creation failed.
func (s *Stream) Register(id d3d.ID, ptr uintptr, of d3d.Interface) error {
	_, err := s.file(result{minted: id, ptr: uint64(ptr), of: of, family: s.table.familyOf(of)})
	return err
}

// file consumes r's reference. Of its errors, only ErrTooManyObjects is not fatal.
func (s *Stream) file(r result) (wire.Ref, error) {
	t := s.table
	if r.minted == 0 || r.ptr == 0 {
		s.lib.release(r.family.Convention, r.ptr)
		if !r.reuse {
			t.fail(r.minted)
		}
		return wire.Ref{}, nil
	}
	var unknown uint64
	if r.source != nil {
		unknown = r.source.identity.unknown
	} else {
		unknown = s.lib.identify(r.family.Convention, r.ptr)
	}
	if r.reuse {
		if ref, ok := t.registerAgain(unknown, r.of); ok {
			s.lib.release(r.family.Convention, r.ptr)
			return ref, nil
		}
	}
	o := &Object{ID: r.minted, Type: r.of, family: r.family, registrations: 1, unknown: unknown}
	o.own.ptr, o.own.info = r.ptr, &o.Info
	if r.family.NeedsLock(r.of) {
		o.lock = t.lockOf(unknown)
	}
	t.describe(o)
	o.own.kind = kindOf(o, r.of)
	ref, wanted, err := t.insert(o, unknown)
	if err != nil {
		t.released(o)
		s.lib.destroy(o)
	}
	if errors.Is(err, ErrTooManyObjects) && t.cfg.OverLimit != nil {
		t.cfg.OverLimit(wanted)
	}
	s.refresh()
	return ref, err
}

func (o *Object) ref() wire.Ref {
	return wire.Ref{ID: o.ID, Primary: o.identity.oldest.ID, Type: o.Type}
}

// registerAgain counts one more registration of the id that answers for want.
func (t *Table) registerAgain(unknown uint64, want d3d.Interface) (wire.Ref, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if identity := t.identities[unknown]; identity != nil {
		if o := identity.answer(want); o != nil {
			o.registrations++
			return o.ref(), true
		}
	}
	return wire.Ref{}, false
}

func errLive(id d3d.ID) error { return fmt.Errorf("id %#x is minted again while it is live", id) }

// insert also returns how many objects there are with o.
func (t *Table) insert(o *Object, unknown uint64) (wire.Ref, int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.wake()
	b, wanted := t.buckets.Load(), t.live+1
	if b.find(o.ID) != nil {
		return wire.Ref{}, wanted, errLive(o.ID)
	}
	if t.maxObjects > 0 && wanted > t.maxObjects && (!t.temporaryIDs || wanted/temporaryFactor > t.maxObjects) {
		t.failed.add(o.ID)
		return wire.Ref{}, wanted, fmt.Errorf("%w: %d", ErrTooManyObjects, t.maxObjects)
	}
	if t.identities[unknown] == nil {
		t.identities[unknown] = &identity{unknown: unknown}
	}
	t.identities[unknown].add(o)
	t.failed.remove(o.ID)
	t.live = wanted
	t.buckets.Store(b.insert(o, t.live))
	return o.ref(), wanted, nil
}

// fail records that id will not be created.
func (t *Table) fail(id d3d.ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if id != 0 && t.buckets.Load().find(id) == nil {
		t.failed.add(id)
		t.wake()
	}
}

// wake ends the waits for ids. The caller holds the mutex.
func (t *Table) wake() {
	if t.filed != nil {
		close(t.filed)
		t.filed = nil
	}
}

// Query is a COM_QUERY_INTERFACE.
type Query struct {
	Source, Minted d3d.ID
	IID            *d3d.GUID
	// As, if set, is what the result is filed as in place of IID's interface. Its
	// own methods must all be hooked, since the library's object lacks them.
	As d3d.Interface
	// Reuse allows answering with an id that the object already has. It is for a
	// guest that will be told the ref.
	Reuse bool
}

// QueryInterface serves a query. The ref is zero unless the status is a success.
// An error is ErrMustWait, or fatal.
func (s *Stream) QueryInterface(q Query) (wire.Ref, d3d.HRESULT, error) {
	o, _, err := s.Lookup(q.Source, d3d.IUnknown)
	if errors.Is(err, ErrMustWait) {
		return wire.Ref{}, d3d.E_FAIL, err
	}
	r := result{minted: q.Minted, of: cmp.Or(q.As, d3d.InterfaceOf(q.IID)), family: s.family, source: o, reuse: q.Reuse}
	hr := d3d.E_NOINTERFACE
	if err == nil {
		r.family = o.family
		r.ptr, hr = s.lib.query(o.family.Convention, o.own.ptr, q.IID)
	}
	ref, err := s.file(r)
	if errors.Is(err, ErrTooManyObjects) {
		return ref, d3d.E_OUTOFMEMORY, nil
	}
	return ref, hr, err
}

// retiree is an object that is out of the table, but that other streams may
// have found before it left.
type retiree struct {
	object  *Object
	readers []reader
}

// reader is a stream that holds what it looked up until its epoch changes.
type reader struct {
	stream *Stream
	epoch  uint64
}

func (r reader) gone() bool { return r.stream.epoch.Load() != r.epoch }

// Release ends one registration of id, and ignores an unknown one. After the
// last, the library's object is released as soon as no stream can be using it.
// That includes this stream, whose earlier Lookup of the id is then void.
func (s *Stream) Release(id d3d.ID) {
	s.Sync()
	t := s.table
	o := t.unregister(id)
	if o == nil {
		return
	}
	s.refresh()
	s.targetID = 0
	t.released(o)
	if !t.retire(o, s) {
		s.lib.destroy(o)
	}
}

// unregister returns the object if it has left the table.
func (t *Table) unregister(id d3d.ID) *Object {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.buckets.Load()
	o := b.find(id)
	if o == nil {
		t.failed.remove(id)
		return nil
	}
	if o.registrations--; o.registrations > 0 {
		return nil
	}
	b.remove(o)
	t.live--
	if o.identity.remove(o); o.identity.oldest == nil {
		delete(t.identities, o.identity.unknown)
	}
	return o
}

// retire reports whether o must wait for streams other than self.
func (t *Table) retire(o *Object, self *Stream) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Set first, so that a stream whose epoch is read below sees it on leaving.
	t.retiring.Store(true)
	var readers []reader
	for _, s := range t.streams {
		if epoch := s.epoch.Load(); s != self && epoch%2 == 1 {
			readers = append(readers, reader{s, epoch})
		}
	}
	if readers != nil {
		t.retired = append(t.retired, retiree{o, readers})
	}
	t.retiring.Store(len(t.retired) > 0)
	return readers != nil
}

// reap returns the retired objects that no stream can be using any more. They
// come free in order: a stream that still holds one was there for the later ones.
func (t *Table) reap() []retiree {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := 0
	for ; n < len(t.retired); n++ {
		r := &t.retired[n]
		if r.readers = slices.DeleteFunc(r.readers, reader.gone); len(r.readers) > 0 {
			break
		}
	}
	free := t.retired[:n:n]
	t.retired = t.retired[n:]
	t.retiring.Store(len(t.retired) > 0)
	return free
}
