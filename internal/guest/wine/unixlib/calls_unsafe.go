package main

// #cgo CFLAGS: -O2
// #cgo LDFLAGS: -Wl,--wrap=pthread_getattr_np
// #include "unixlib.h"
import "C"

import (
	"fmt"
	"os"
	"runtime/debug"
	"time"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/native"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// name starts each message to the user.
const name = "nereid-wine"

const (
	jobSetEvent   = C.NEREID_JOB_SET_EVENT
	jobCloseEvent = C.NEREID_JOB_CLOSE_EVENT
	jobShow       = C.NEREID_JOB_SHOW
)

// nereidWineCall serves one of the calls of calls.h. A bad pointer of the program's becomes an
// access violation in its thread, as it would in any other Direct3D.
//
//export nereidWineCall
func nereidWineCall(call C.uint32_t, args unsafe.Pointer) (status C.uint32_t) {
	debug.SetPanicOnFault(true)
	defer func() {
		if fault := recover(); fault != nil {
			fmt.Fprintf(os.Stderr, "%s: a Direct3D call crashed: %v\n%s", name, fault, debug.Stack())
			status = C.NEREID_UNIX_FAULT
		}
	}()
	switch call {
	case C.NEREID_UNIX_METHOD:
		native.Call(args)
	case C.NEREID_UNIX_START:
		return start((*C.struct_nereid_start)(args))
	case C.NEREID_UNIX_NEW_OUTPUT:
		*(*uintptr)(args) = native.NewOutput()
	case C.NEREID_UNIX_SET_WINDOW:
		w := (*C.struct_nereid_window)(args)
		native.SetWindow(uintptr(w.chain), native.Window{Refresh: time.Duration(w.refresh_nanoseconds), Show: target(w.target).show})
	}
	return 0
}

func start(s *C.struct_nereid_start) C.uint32_t {
	if err := openPipes(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: cannot make a pipe: %v\n", name, err)
		return 1
	}
	s.events.jobs, s.pictures.jobs, s.pictures.shown = C.int32_t(events[0]), C.int32_t(pictures[0]), C.int32_t(shown[1])
	native.Start(native.Front{Name: name, Program: C.GoString(s.program), KeepEvent: keepEvent, HasWindows: true}, s.vtables)
	return 0
}

func duplicate(handle d3d.Handle) event { return event(C.nereid_duplicate_handle(C.uint64_t(handle))) }

// job returns the bytes of a struct nereid_job. A picture's pixels are never in Go's heap.
func job(kind uint32, target uint64, picture client.Picture) []byte {
	j := &C.struct_nereid_job{
		kind: kind, target: C.uint64_t(target), pixels: C.uint64_t(uintptr(unsafe.Pointer(unsafe.SliceData(picture.Pixels)))),
		width: C.uint32_t(picture.Width), height: C.uint32_t(picture.Height), pitch: C.uint32_t(picture.Pitch),
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(j)), C.sizeof_struct_nereid_job)
}
