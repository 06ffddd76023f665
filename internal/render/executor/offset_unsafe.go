package executor

import "unsafe"

// offsetIn gives where part starts in whole. Go points an empty slice anywhere in its array.
func offsetIn(whole, part []byte) uint32 {
	return uint32(uintptr(unsafe.Pointer(unsafe.SliceData(part))) - uintptr(unsafe.Pointer(unsafe.SliceData(whole))))
}
