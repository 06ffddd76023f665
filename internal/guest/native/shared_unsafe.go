package native

// #include <stdlib.h>
// #include "objects.h"
import "C"

import (
	"math"
	"runtime/cgo"
	"sync/atomic"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// This file has the structs of objects.h, which explains their fields. They live in C's memory.

// header is struct nereid_object: what an address of ours points to.
type header struct {
	vtable          uintptr
	main            address
	id              d3d.ID
	counts          atomic.Uint64
	ready           atomic.Uint32
	size, isDynamic uint32
	shadows         atomic.Pointer[shadow]
	context         *commandBuffer
	query           *client.Query
	feedback        *byte
	face            cgo.Handle
}

// The units of header.counts.
const oneReference, oneHold = 1, 1 << 32

// shadow is struct nereid_shadow.
type shadow struct {
	next                                *shadow
	data                                *byte
	list, unmapped                      uint64
	context, kind, blob, offset, access uint32
	used, dense                         uint32
}

// The kinds of shadow.
const (
	shadowNone     = C.NEREID_SHADOW_NONE
	shadowPrivate  = C.NEREID_SHADOW_PRIVATE
	shadowSparse   = C.NEREID_SHADOW_SPARSE
	shadowSlot     = C.NEREID_SHADOW_SLOT
	shadowSlotOnce = C.NEREID_SHADOW_SLOT_ONCE
	shadowDirect   = C.NEREID_SHADOW_DIRECT
)

// These are the sizes up to which a dynamic buffer has a private shadow, or starts with a sparse one.
const smallBuffer, sparseBuffer = C.NEREID_SMALL_BUFFER, C.NEREID_SPARSE_BUFFER

// sparseBlock is the unit in which a sparse shadow is searched.
const sparseBlock = C.NEREID_SPARSE_BLOCK

// bindings is struct nereid_state.
type bindings struct {
	slots [slotCount]address
	used  [groupCount]uint32

	strides, offsets             [C.NEREID_VERTEX_BUFFERS]uint32
	indexFormat                  d3d.DXGI_FORMAT
	indexOffset                  uint32
	topology                     d3d.D3D_PRIMITIVE_TOPOLOGY
	blendFactor                  [4]float32
	sampleMask, stencilReference uint32
	predicateValue               int32
	viewportCount, scissorCount  uint32
	withUAVs                     uint32
	viewports                    [C.NEREID_VIEWPORTS]d3d.D3D11_VIEWPORT
	scissors                     [C.NEREID_VIEWPORTS]d3d.RECT
}

// commandBuffer is struct nereid_context.
type commandBuffer struct {
	length            atomic.Uint32
	version, deferred uint32
	id                d3d.ID
	bindings          *bindings
	list, start       uint64
	sent              atomic.Uint64
	flushes           *atomic.Uint32

	poolData                       *byte
	poolBlob, poolOffset, poolRoom uint32
	number                         uint32

	_ word // Only C uses the lock.
	_ [3]uint32

	commands [C.NEREID_COMMAND_BYTES]byte
}

// These fail to compile if a struct has its last field in another place than C has.
var (
	_ = [1]int{}[unsafe.Offsetof(header{}.face)^unsafe.Offsetof(C.struct_nereid_object{}.handle)]
	_ = [1]int{}[unsafe.Offsetof(shadow{}.access)^unsafe.Offsetof(C.struct_nereid_shadow{}.access)]
	_ = [1]int{}[unsafe.Offsetof(bindings{}.scissors)^unsafe.Offsetof(C.struct_nereid_state{}.scissors)]
	_ = [1]int{}[unsafe.Offsetof(commandBuffer{}.commands)^unsafe.Offsetof(C.struct_nereid_context{}.commands)]
	_ = [1]int{}[unsafe.Offsetof(client.Query{}.Flushes)^unsafe.Offsetof(C.struct_nereid_query{}.flushes)]
)

// allocate returns a zero T in C's memory, and extra zero bytes after it. Go's runtime ends the
// program if there is no memory, as it does for its own.
func allocate[T any](extra uint32) (*T, []byte) {
	size := unsafe.Sizeof(*new(T))
	memory := unsafe.Slice((*byte)(C.malloc(C.size_t(size)+C.size_t(extra))), size+uintptr(extra))
	clear(memory)
	return (*T)(unsafe.Pointer(&memory[0])), memory[size:]
}

func deallocate[T any](p *T) { C.free(unsafe.Pointer(p)) }

// newShadow gives a shadow with private memory of so many bytes, aligned as Direct3D promises.
func newShadow(size uint32) *shadow {
	const alignment = 16
	s, rest := allocate[shadow](size + alignment)
	s.data = &rest[-uintptr(unsafe.Pointer(&rest[0]))%alignment]
	return s
}

func (s *shadow) word() word { return word(uintptr(unsafe.Pointer(s))) }

// address is a COM interface pointer, as the program holds it.
type address uintptr

// newAddress makes an object's first address if main is 0.
func newAddress(f *face, main address) address {
	h, _ := allocate[header](0)
	a := address(unsafe.Pointer(h))
	if main == 0 {
		main = a
	}
	h.main, h.id, h.face = main, f.id, cgo.NewHandle(f)
	return a
}

func (a address) header() *header { return pointer[header](word(a)) }

// vtables is the nereid_vtables of the C half that the program calls.
var vtables = (*[math.MaxUint8 + 1]uintptr)(unsafe.Pointer(&C.nereid_vtables))

func (a address) setInterface(i d3d.Interface) { a.header().vtable = vtables[i] }

// face is nil for NULL.
func (a address) face() *face {
	if a == 0 {
		return nil
	}
	return a.header().face.Value().(*face)
}

// object is nil for NULL.
func (a address) object() *object {
	if a == 0 {
		return nil
	}
	return a.face().object
}

func (a address) free() {
	h := a.header()
	for s := h.shadows.Load(); s != nil; {
		next := s.next
		deallocate(s)
		s = next
	}
	h.face.Delete()
	deallocate(h)
}
