package vulkan

// #include "second.h"
// void *vkGetInstanceProcAddr(VkHandle, const char *);
import "C"

import (
	"errors"
	"runtime"
	"unsafe"
)

// StartSecond calls start, in which a library other than the first is to make its instance and its
// device on the calling thread. That library sees only gpu. It may take vkGetInstanceProcAddr from
// start's argument, or from the loader. If it is Wine's vkd3d, its faults are mended.
func (l *Loader) StartSecond(gpu GPU, wines bool, start func(getInstanceProcAddr uintptr)) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	C.nereid_begin_second((*C.uint8_t)(&gpu.UUID[0]), C.bool(wines))
	defer C.nereid_end_second()
	start(uintptr(C.vkGetInstanceProcAddr))
}

// Allocation is memory that the second library has just taken from the driver.
type Allocation struct{ c C.nereid_placement }

func place(pages uintptr, size int, create func()) Allocation {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	C.nereid_begin_placement(C.uintptr_t(pages), C.uint64_t(size))
	create()
	return Allocation{C.nereid_end_placement()}
}

// CaptureAllocation calls create, in which the second library may allocate once on the calling thread.
func CaptureAllocation(create func()) Allocation { return place(0, 0, create) }

// AllocateOn calls create, in which the second library is to allocate on the calling thread, and
// gives it pages in place of the driver's memory. They must stay mapped until it frees them.
func AllocateOn(pages []byte, create func()) {
	place(uintptr(unsafe.Pointer(&pages[0])), len(pages), create)
}

// BindOn calls create, in which the second library is to make a buffer on what AllocateOn gave it.
func BindOn(pages []byte, create func()) { place(uintptr(unsafe.Pointer(&pages[0])), 0, create) }

// Zero fills the allocation, if there was one, and waits until that is done. The queue is the
// caller's from acquire to release.
func (a Allocation) Zero(family uint32, acquire func() Handle, release func()) error {
	if a.c.memory == nil {
		return nil
	}
	var zeroing C.nereid_zeroing
	queue := acquire()
	err := resultError("clearing new memory", C.nereid_zero(&a.c, C.uintptr_t(queue), C.uint32_t(family), &zeroing)) //nolint:gocritic // it sees the pointer check that cgo adds
	release()
	return errors.Join(err, resultError("waiting for new memory to be cleared", C.nereid_await_zero(&zeroing))) //nolint:gocritic // the same
}
