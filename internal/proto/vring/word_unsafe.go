package vring

import (
	"sync/atomic"
	"unsafe"
)

// Go has no 16-bit atomics, so both functions work on the aligned 32-bit word
// around the field, which lies in the same page. They assume a little-endian
// host, and are sequentially consistent, which is all the ordering a ring needs.

// Load returns the 16-bit field at the even offset off of a mapped ring.
func Load(ring []byte, off int) uint16 {
	word, shift := locate(ring, off)
	return uint16(atomic.LoadUint32(word) >> shift)
}

// Store sets the 16-bit field at the even offset off of a mapped ring.
func Store(ring []byte, off int, v uint16) {
	word, shift := locate(ring, off)
	// The other half may be the peer's, so a hostile one can fail every swap.
	// It then loses only its own notification.
	for range 64 {
		old := atomic.LoadUint32(word)
		if atomic.CompareAndSwapUint32(word, old, old&^(0xffff<<shift)|uint32(v)<<shift) {
			return
		}
	}
}

func locate(ring []byte, off int) (word *uint32, shift uintptr) {
	p := unsafe.Pointer(&ring[off])
	skew := uintptr(p) & 3
	return (*uint32)(unsafe.Add(p, -int(skew))), 8 * skew
}
