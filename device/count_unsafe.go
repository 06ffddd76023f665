package device

import (
	"sync/atomic"
	"unsafe"
)

// countWrite adds 1 to the aligned word that shared memory starts with.
func countWrite(memory []byte) { (*atomic.Uint32)(unsafe.Pointer(&memory[:4][0])).Add(1) }
