package dxvk

/*
#include <stdatomic.h>
#include <stdlib.h>

#include "com.h"

// A watcher is an IUnknown in an object's private data. Views and bindings keep
// an object alive after its last Release, so only this shows its true end. It
// then takes number from *meter.
typedef struct {
	const void *const *vtable;
	atomic_uint references;
	_Atomic uint64_t *meter;
	uint64_t number;
} watcher;

static int32_t watcher_query(watcher *w, const void *iid, void **out) {
	*out = NULL;
	return (int32_t)0x80004002; // E_NOINTERFACE
}

static uint32_t watcher_add_ref(watcher *w) { return ++w->references; }

static uint32_t watcher_release(watcher *w) {
	uint32_t left = --w->references;
	if (left > 0)
		return left;
	*w->meter -= w->number;
	free(w);
	return 0;
}

static int32_t watch(object o, const void *key, void *meter, uint64_t number) {
	static const void *const vtable[] = {watcher_query, watcher_add_ref, watcher_release};
	watcher *w = malloc(sizeof *w);
	if (!w)
		return (int32_t)0x8007000e; // E_OUTOFMEMORY
	*w = (watcher){vtable, 0, meter, number};
	int32_t result = METHOD(o, SLOT_CHILD_SET_PRIVATE_DATA_INTERFACE, int32_t, const void *, watcher *)(o, key, w);
	if (result < 0)
		free(w);
	return result;
}
*/
import "C"

import (
	"math/rand/v2"
	"sync/atomic"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// The keys of our private data are secret, or a guest could replace what they
// name.
var tagKey, endKey, sharedEndKey, chargeKey, keepKey = secretKey(), secretKey(), secretKey(), secretKey(), secretKey()

func secretKey() *d3d.GUID {
	words := [2]uint64{rand.Uint64(), rand.Uint64()}
	return (*d3d.GUID)(unsafe.Pointer(&words))
}

// An EndFlag tells whether an object has been destroyed.
type EndFlag struct{ alive Meter }

// WatchEnd returns the flag of an ID3D11DeviceChild, which may have only one.
func WatchEnd(o com.Object) (EndFlag, error) { return watchEnd(o, endKey) }

func watchEnd(o com.Object, key *d3d.GUID) (EndFlag, error) {
	f := EndFlag{NewMeter()}
	return f, f.alive.charge(o, key, 1)
}

// IsSet reports whether the object is gone.
func (f EndFlag) IsSet() bool { return f.alive.Total() == 0 }

// Free ends a flag, unless it is the zero one or DXVK may still write to it.
func (f EndFlag) Free() {
	if f.alive.total != nil && f.IsSet() {
		C.free(unsafe.Pointer(f.alive.total))
	}
}

// Meter adds up what has been charged to objects that still exist.
type Meter struct{ total *atomic.Uint64 }

// NewMeter returns a meter at zero. Its eight bytes are never freed, since DXVK
// may destroy an object at any later time.
func NewMeter() Meter {
	total := (*atomic.Uint64)(C.malloc(8))
	total.Store(0)
	return Meter{total}
}

// Total returns the sum of the charges.
func (m Meter) Total() uint64 { return m.total.Load() }

// Charge adds n to the meter until an ID3D11DeviceChild is truly destroyed. It
// replaces an earlier charge on that object.
func (m Meter) Charge(o com.Object, n uint64) error { return m.charge(o, chargeKey, n) }

func (m Meter) charge(o com.Object, key *d3d.GUID, n uint64) error {
	m.total.Add(n)
	err := d3d.HRESULT(C.watch(C.object(o), unsafe.Pointer(key), unsafe.Pointer(m.total), C.uint64_t(n))).Err()
	if err != nil {
		m.total.Add(-n)
	}
	return err
}
