package dispatch

import (
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// library makes single calls for one goroutine. It lives on the heap, so the
// addresses of its fields hold still.
type library struct {
	run       func([]uint64, *atomic.Uint32) uint64
	record    [batch.Slack]uint64
	iid       d3d.GUID
	result    uint64
	unwatched atomic.Uint32
}

func (t *Table) newLibrary() *library { return &library{run: t.cfg.Run} }

func (l *library) call(running *atomic.Uint32, header, this uint64, args ...uint64) uint64 {
	l.record[0], l.record[1] = header, this
	copy(l.record[batch.Prefix:], args)
	return l.run(l.record[:], running)
}

func (l *library) callUnknown(c batch.Convention, ptr uint64, slot int, args ...uint64) uint64 {
	return l.call(&l.unwatched, batch.Header(0, batch.Short|c, slot, batch.Slack), ptr, args...)
}

// query returns a new reference, or 0.
func (l *library) query(c batch.Convention, ptr uint64, iid *d3d.GUID) (uint64, d3d.HRESULT) {
	l.iid, l.result = *iid, 0
	hr := d3d.HRESULT(l.callUnknown(c, ptr, d3d.SlotIUnknown_QueryInterface, address(&l.iid), address(&l.result)))
	if hr.Failed() {
		return 0, hr
	}
	return l.result, hr
}

func (l *library) release(c batch.Convention, ptr uint64) {
	if ptr != 0 {
		l.callUnknown(c, ptr, d3d.SlotIUnknown_Release)
	}
}

// identify returns the pointer that all of an object's interfaces agree on.
func (l *library) identify(c batch.Convention, ptr uint64) uint64 {
	unknown, _ := l.query(c, ptr, d3d.IUnknown.IID())
	if unknown == 0 {
		return ptr
	}
	l.release(c, unknown)
	return unknown
}

// destroy drops the references that an id owned.
func (l *library) destroy(o *Object) {
	for v := &o.own; v != nil; v = v.next.Load() {
		l.release(o.family.Convention, v.ptr)
	}
}
