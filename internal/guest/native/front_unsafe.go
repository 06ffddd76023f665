package native

// #include "native.h"
import "C"

import (
	"math"
	"unsafe"
)

// Start gives the library another front, whose own copy of the C half has its nereid_vtables at
// tables. It comes before any other call.
func Start(f Front, tables unsafe.Pointer) {
	front, vtables = f, (*[math.MaxUint8 + 1]uintptr)(tables)
}

// Call serves a struct nereid_frame.
func Call(frame unsafe.Pointer) { nereidCall((*C.struct_nereid_frame)(frame)) }
