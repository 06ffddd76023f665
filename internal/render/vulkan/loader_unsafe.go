// Package vulkan stands between a graphics library, such as DXVK, and the Vulkan loader. It chooses
// the GPU, counts the library's memory, and makes images that other processes can reach.
//
// An executable that imports this package replaces dlopen, and answers to the names of the Vulkan
// loader and of SDL; see interposer.c. The library is trusted. Memory that another renderer has
// exported is not, beyond what the driver checks.
//
// KeepContents holds its lock while the library runs. No other lock of the package is held while
// another is taken.
package vulkan

/*
#cgo LDFLAGS: -rdynamic -ldl
#include <dlfcn.h>
#include <stdlib.h>

#include "interposer.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"
)

// Handle is a Vulkan handle of any type.
type Handle uintptr

// Loader is the Vulkan loader, for the life of the process.
type Loader struct{ choice string }

var process struct {
	sync.Mutex
	loader *Loader
}

// Open loads the Vulkan loader, and hides from graphics libraries every GPU but the chosen one. gpu
// is part of a name, a UUID, the path of a render node, or "" for all. It must be the same in every
// call, since all back ends of a process share the result. Its errors name a cure.
func Open(gpu string) (*Loader, error) {
	process.Lock()
	defer process.Unlock()
	if l := process.loader; l != nil {
		if l.choice != gpu {
			return nil, fmt.Errorf("this process has chosen the GPU %q, and cannot choose %q too", l.choice, gpu)
		}
		return l, nil
	}
	if err := choose(gpu); err != nil {
		return nil, err
	}
	loader, err := Load("libvulkan.so.1")
	if err != nil {
		return nil, fmt.Errorf("no Vulkan loader (%w); install libvulkan1", err)
	}
	if missing := C.nereid_bind_vulkan(loader.handle); missing != nil {
		return nil, fmt.Errorf("the Vulkan loader lacks %s; install a libvulkan1 of version 1.3 or later", C.GoString(missing))
	}
	process.loader = &Loader{gpu}
	return process.loader, nil
}

// Allocated returns the bytes of Vulkan memory that graphics libraries hold. It leaves out that of an Image.
func (l *Loader) Allocated() uint64 { return uint64(C.nereid_allocated()) }

// SharedObject is a native library, which stays loaded.
type SharedObject struct{ handle unsafe.Pointer }

// Load opens a native library by its name or path.
func Load(name string) (SharedObject, error) {
	cname := C.CString(name)
	defer C.free(unsafe.Pointer(cname))
	var reason [512]C.char
	handle := C.nereid_load(cname, &reason[0], C.int(len(reason)))
	if handle == nil {
		return SharedObject{}, errors.New(C.GoString(&reason[0]))
	}
	return SharedObject{handle}, nil
}

// Symbol returns the address of a function, or 0.
func (o SharedObject) Symbol(name string) uintptr {
	cname := C.CString(name)
	defer C.free(unsafe.Pointer(cname))
	return uintptr(C.dlsym(o.handle, cname))
}

func capture(create func()) C.nereid_capture {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	C.nereid_begin_capture()
	create()
	return C.nereid_end_capture()
}

var errBypassed = errors.New("the graphics library does not reach Vulkan through Nereid's interposer")

// CaptureImageInfo calls create, in which the library is to make a texture on the calling thread,
// and returns how it made that texture's image.
func CaptureImageInfo(create func()) (ImageInfo, error) {
	info := ImageInfo{capture(create).image}
	if info.c.info.usage == 0 {
		return info, errBypassed
	}
	return info, nil
}

// CaptureSemaphore calls create, in which the library is to make a fence on the calling thread, and
// returns that fence's timeline semaphore, or 0.
func CaptureSemaphore(create func()) Handle { return Handle(capture(create).semaphore) }
