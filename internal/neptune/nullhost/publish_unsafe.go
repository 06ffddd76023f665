package nullhost

import (
	"sync/atomic"
	"unsafe"
)

// publish is the plain store that the C loop makes. An atomic one would add a
// barrier to each call, and nobody else reads the word here.
func publish(running *atomic.Uint32, op uint32) { *(*uint32)(unsafe.Pointer(running)) = op }
