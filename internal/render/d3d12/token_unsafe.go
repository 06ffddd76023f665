package d3d12

/*
#include <stdint.h>
#include <stdlib.h>

extern void *nereid_token_vtable[];
*/
import "C"

import (
	"runtime/cgo"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// token is a COM object with only the methods of IUnknown. Its references are its record's.
type token struct {
	vtable uintptr
	object cgo.Handle
}

func newToken(o *object) uintptr {
	t := (*token)(C.malloc(C.size_t(unsafe.Sizeof(token{}))))
	*t = token{uintptr(unsafe.Pointer(&C.nereid_token_vtable)), cgo.NewHandle(o)}
	return uintptr(unsafe.Pointer(t))
}

func tokenAt(address uintptr) *token { return *(**token)(unsafe.Pointer(&address)) }

func freeToken(address uintptr) {
	tokenAt(address).object.Delete()
	C.free(unsafe.Pointer(tokenAt(address)))
}

func objectAt(address uintptr) *object { return tokenAt(address).object.Value().(*object) }

//export nereidTokenQuery
func nereidTokenQuery(self C.uintptr_t, iid unsafe.Pointer, out *C.uintptr_t) C.uint32_t {
	o := objectAt(uintptr(self))
	if !o.offers((*d3d.GUID)(iid)) {
		return C.uint32_t(d3d.E_NOINTERFACE)
	}
	o.hold()
	*out = self
	return 0
}

//export nereidTokenAddRef
func nereidTokenAddRef(self C.uintptr_t) { objectAt(uintptr(self)).hold() }

//export nereidTokenRelease
func nereidTokenRelease(self C.uintptr_t) { objectAt(uintptr(self)).drop() }
