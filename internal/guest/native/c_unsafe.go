package native

// #cgo CFLAGS: -O2
// #include "native.h"
import "C"

import (
	"math"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// word is an argument or a result as it lay in a register.
type word uint64

// maxArguments bounds the view of a thunk's words. No method has as many.
const maxArguments = 32

//export nereidCall
func nereidCall(frame *C.struct_nereid_frame) {
	if frame.method != C.NEREID_TakeRequests {
		frame.result = C.word(dispatch(&thunks[frame.method], address(frame.self), word(frame.thread), (*[maxArguments]word)(unsafe.Pointer(frame.args))))
	}
	frame.request_count = C.word(takeRequests((*[C.NEREID_MAX_REQUESTS]request)(unsafe.Pointer(&frame.requests))[:]))
}

// The kinds of request.
const (
	requestAddRef  = C.NEREID_REQUEST_ADD_REF
	requestRelease = C.NEREID_REQUEST_RELEASE
)

// value reads a float or a small struct.
func value[T float32 | d3d.LUID | d3d.SIZE | d3d.D3D12_CPU_DESCRIPTOR_HANDLE | d3d.D3D12_GPU_DESCRIPTOR_HANDLE](w word) T {
	return *(*T)(unsafe.Pointer(&w))
}

func floatWord(f float32) word { return word(math.Float32bits(f)) }

func pointer[T any](w word) *T { return *(**T)(unsafe.Pointer(&w)) }

// array views the program's array. A count of all ones is Direct3D's way to say
// that the array is not to be read.
func array[T any](w word, count uint64) []T {
	if count == math.MaxUint32 {
		return nil
	}
	return wire.Elements(pointer[T](w), count)
}

// unbounded views the program's data where only its reader knows the size.
func unbounded(p *byte) []byte { return wire.Elements(p, uint32(math.MaxUint32)) }

// storeData points a field of the program's at shared memory, or at NULL. The
// store is of an integer, since the collector must not see what the field held.
func storeData(field **byte, data []byte) {
	*(*uintptr)(unsafe.Pointer(field)) = uintptr(unsafe.Pointer(unsafe.SliceData(data)))
}

type viewDesc interface {
	d3d.D3D11_SHADER_RESOURCE_VIEW_DESC | d3d.D3D11_RENDER_TARGET_VIEW_DESC | d3d.D3D11_UNORDERED_ACCESS_VIEW_DESC |
		d3d.D3D11_SHADER_RESOURCE_VIEW_DESC1 | d3d.D3D11_RENDER_TARGET_VIEW_DESC1 | d3d.D3D11_UNORDERED_ACCESS_VIEW_DESC1
}

func headOf[Desc viewDesc](desc *Desc) *viewHead { return (*viewHead)(unsafe.Pointer(desc)) }

// bufferViewOf reads no more than the smallest description has.
func bufferViewOf[Desc viewDesc](desc *Desc) *bufferView { return (*bufferView)(unsafe.Pointer(desc)) }

// cString is empty for NULL.
func cString(p *byte) string { return unix.BytePtrToString(p) }
