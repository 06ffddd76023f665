package vulkan

// #include "storage.h"
import "C"

import (
	"runtime"
	"unsafe"
)

// Storage is memory of the guest's on which a library's buffer can live; see storage.h.
type Storage struct{ c *C.nereid_storage }

// NewStorage imports whole pages of a mapping, which must stay until Free has succeeded.
func (d *Device) NewStorage(pages []byte) (Storage, error) {
	if !d.GPU.ImportsMemfd {
		return Storage{}, errNoHostMemory
	}
	var s Storage
	result := C.nereid_new_storage(C.uintptr_t(d.Physical), C.uintptr_t(d.Device), unsafe.Pointer(&pages[0]), C.uint64_t(len(pages)), &s.c) //nolint:gocritic // it sees the pointer check that cgo adds
	return s, resultError("importing a buffer's memory", result)
}

// Offer calls replace unless the storage is in use. In that call the library is to give a marked
// buffer new memory, and return its mapping. Offer reports whether that memory is now the storage.
func (s Storage) Offer(replace func() *byte) bool {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return bool(C.nereid_offer_storage(s.c)) && bool(C.nereid_end_offer(s.c, unsafe.Pointer(replace())))
}

// Free ends the storage, or reports false if the library or the GPU still uses it.
func (s Storage) Free() bool { return bool(C.nereid_free_storage(s.c)) }

// TrueMapping returns the memory that the GPU reads for a library's mapping of a buffer.
func TrueMapping(mapping *byte) *byte { return (*byte)(C.nereid_true_mapping(unsafe.Pointer(mapping))) }
