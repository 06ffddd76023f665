// Package com calls the methods of COM objects that live in a C library. It
// needs none of that library's headers: a method is a vtable slot, and its type
// one of the few that package batch names.
package com

// #cgo CFLAGS: -O2
// #include "run.h"
import "C"

import (
	"sync/atomic"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// Run makes the calls of a batch in one crossing and returns the result of the
// last. The slice must have batch.Slack words of capacity from the start of its
// last record, and no address in it may be on a goroutine's stack. Each
// record's op is stored in running before its call.
func Run(words []uint64, running *atomic.Uint32) uint64 {
	first := (*C.uint64_t)(unsafe.SliceData(words))
	return uint64(C.nereid_com_run(first, C.size_t(len(words)), (*C.uint32_t)(unsafe.Pointer(running))))
}

// Object is a COM interface pointer.
type Object uintptr

// Call calls a method that takes integers and pointers. Convert a pointer to
// uintptr in the argument list itself, which keeps it alive and in place.
//
//go:uintptrescapes
func (o Object) Call(slot int, args ...uintptr) uintptr {
	record := [batch.Slack]C.uint64_t{C.uint64_t(batch.Header(0, batch.ShapeFor(len(args)), slot, batch.Slack)), C.uint64_t(o)}
	for i, arg := range args {
		record[batch.Prefix+i] = C.uint64_t(arg)
	}
	return uintptr(C.nereid_com_call(C.nereid_com_record{words: record}))
}

// Try is Call for a method that returns an HRESULT.
//
//go:uintptrescapes
func (o Object) Try(slot int, args ...uintptr) d3d.HRESULT { return d3d.HRESULT(o.Call(slot, args...)) }

// Query returns a new reference to another interface of the object, or 0.
func (o Object) Query(iid *d3d.GUID) (Object, d3d.HRESULT) {
	var result Object
	hr := o.Try(d3d.SlotIUnknown_QueryInterface, uintptr(unsafe.Pointer(iid)), uintptr(unsafe.Pointer(&result)))
	if hr.Failed() {
		return 0, hr
	}
	return result, hr
}

// AddRef takes a reference.
func (o Object) AddRef() { o.Call(d3d.SlotIUnknown_AddRef) }

// Release drops a reference. It does nothing to a NULL object.
func (o Object) Release() {
	if o != 0 {
		o.Call(d3d.SlotIUnknown_Release)
	}
}
