// Package library opens the system's libvirglrenderer at run time. The library
// is a singleton, and all calls must come from the thread that called Open.
package library

/*
#cgo LDFLAGS: -ldl
#include <malloc.h>
#include <stdlib.h>
#include "library.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"image"
	"math"
	"os"
	"syscall"
	"unsafe"

	"github.com/nereid-gpu/nereid/renderer"
)

// Flags of virgl_renderer_init.
const (
	useEGL         = 1 << 0
	threadSync     = 1 << 1
	useSurfaceless = 1 << 3
	externalBlob   = 1 << 5
	venus          = 1 << 6
	noVirgl        = 1 << 7
	asyncFences    = 1 << 8
	renderServer   = 1 << 9
)

// Options say what to open.
type Options struct {
	// Path is a file name as dlopen takes it.
	Path         string
	Virgl, Venus bool
	// RenderNode picks the GPU for OpenGL. Empty leaves the choice to EGL.
	RenderNode string
}

// onFence is set once, before the library can call it.
var onFence func(context, timeline uint32, fence uint64)

//export nereidVirglFence
func nereidVirglFence(context, timeline C.uint32_t, fence C.uint64_t) {
	onFence(uint32(context), uint32(timeline), uint64(fence))
}

// Open loads and starts the library. It calls fenced, from any thread, as each
// fence completes.
func Open(o Options, fenced func(context, timeline uint32, fence uint64)) error {
	path := C.CString(o.Path)
	defer C.free(unsafe.Pointer(path))
	if why := C.nv_load(path); why != nil {
		return fmt.Errorf("cannot load virglrenderer: %s; install version 1.0 or later (Debian and Ubuntu: libvirglrenderer1)", C.GoString(why))
	}
	onFence = fenced
	flags := C.int(threadSync | asyncFences | externalBlob)
	cure := "it needs an EGL driver for OpenGL (Debian and Ubuntu: libegl1 and libgl1-mesa-dri)"
	if o.Virgl {
		flags |= useEGL
		if o.RenderNode == "" {
			flags |= useSurfaceless
		}
	} else {
		flags |= noVirgl
	}
	if o.Venus {
		flags |= venus | renderServer
		cure += ", and for Venus a build that has it, with its render server (Debian: virgl-server)"
	}
	// The library keeps the path for good.
	if C.nv_init(flags, C.CString(o.RenderNode)) != 0 {
		return errors.New("virglrenderer did not start; " + cure)
	}
	return nil
}

// check turns a result into an error. The library's errno values come with either sign.
func check(result C.int) error {
	if result == 0 {
		return nil
	}
	return syscall.Errno(max(result, -result))
}

// Capset returns a capability set at its newest version, or no data if the
// library lacks it.
func Capset(id uint32) renderer.Capset {
	var version, size C.uint32_t
	C.nv_get_cap_set(C.uint32_t(id), &version, &size)
	set := renderer.Capset{ID: id, MaxVersion: uint32(version), Data: make([]byte, size)}
	if size > 0 {
		C.nv_fill_caps(C.uint32_t(id), version, unsafe.Pointer(&set.Data[0]))
	}
	return set
}

// HeapSize returns how many bytes the library and the OpenGL driver have allocated and not freed.
// It visits every free block, so it is slow.
func HeapSize() uint64 {
	heap := C.mallinfo2()
	return uint64(heap.uordblks + heap.hblkhd)
}

// TrimHeap gives freed memory back to the host.
func TrimHeap() { C.malloc_trim(0) }

// PollFD returns an eventfd that signals when Poll has work, or -1 if the
// caller must poll on a timer.
func PollFD() int { return int(C.nv_get_poll_fd()) }

// Poll completes fences and queries.
func Poll() { C.nv_poll() }

// LeaveContext keeps the next calls from changing a guest context's OpenGL state.
func LeaveContext() { C.nv_force_ctx_0() }

// CreateContext makes a context. The name goes into the library's messages.
func CreateContext(id, capset uint32, name string) error {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	return check(C.nv_context_create_with_flags(C.uint32_t(id), C.uint32_t(capset), C.uint32_t(len(name)), text))
}

// DestroyContext ends a context. An OpenGL context must have no fence pending.
func DestroyContext(id uint32) { C.nv_context_destroy(C.uint32_t(id)) }

// Attach makes a resource available to a context.
func Attach(context, resource uint32) { C.nv_ctx_attach_resource(C.int(context), C.int(resource)) }

// Detach undoes Attach.
func Detach(context, resource uint32) { C.nv_ctx_detach_resource(C.int(context), C.int(resource)) }

// Submit executes whole 32-bit words of commands.
func Submit(context uint32, commands []byte) error {
	if len(commands) < 4 {
		return nil
	}
	return check(C.nv_submit_cmd(unsafe.Pointer(&commands[0]), C.int(context), C.int(len(commands)/4)))
}

// Fence follows the work on one timeline of a context.
func Fence(context, timeline uint32, fence uint64) error {
	return check(C.nv_context_create_fence(C.uint32_t(context), 0, C.uint32_t(timeline), C.uint64_t(fence)))
}

// CreateResource makes a resource, and returns about how many bytes it takes.
func CreateResource(m *renderer.CreateResource) (uint64, error) {
	args := C.nv_resource{
		id: C.uint32_t(m.Resource), target: C.uint32_t(m.Target), format: C.uint32_t(m.Format), bind: C.uint32_t(m.Bind),
		width: C.uint32_t(m.Width), height: C.uint32_t(m.Height), depth: C.uint32_t(m.Depth), layers: C.uint32_t(m.ArraySize),
		last_level: C.uint32_t(m.LastLevel), samples: C.uint32_t(m.Samples), flags: C.uint32_t(m.Flags),
	}
	if err := check(C.nv_resource_create(&args, nil, 0)); err != nil {
		return 0, err
	}
	// The result tells only of a missing DRM format, and the stride is set either way.
	var info C.nv_info
	C.nv_resource_get_info(C.int(m.Resource), &info)
	size := float64(max(uint32(info.stride), m.Width))
	for _, n := range []uint32{m.Height, m.Depth, m.ArraySize, m.Samples} {
		size *= float64(max(n, 1))
	}
	if m.LastLevel > 0 {
		size *= 4.0 / 3
	}
	return uint64(min(size, math.MaxInt64/2)), nil
}

// CreateBlob makes a blob of host memory.
func CreateBlob(m *renderer.CreateBlob) error {
	const host3D = 2
	args := C.nv_blob{
		id: C.uint32_t(m.Resource), context: C.uint32_t(m.Context), memory: host3D, flags: C.uint32_t(m.Flags),
		blob_id: C.uint64_t(m.BlobID), size: C.uint64_t(m.Size),
	}
	return check(C.nv_resource_create_blob(&args)) //nolint:gocritic // it sees the pointer check that cgo adds
}

// ExportBlob returns a blob's memory, and the caching to map it with.
func ExportBlob(id uint32) (renderer.Memory, uint32, error) {
	var (
		kind, mapInfo C.uint32_t
		fd            C.int
	)
	if err := check(C.nv_resource_export_blob(C.uint32_t(id), &kind, &fd)); err != nil {
		return renderer.Memory{}, 0, err
	}
	C.nv_resource_get_map_info(C.uint32_t(id), &mapInfo)
	memory := renderer.Memory{Kind: renderer.MemoryOpaque, File: os.NewFile(uintptr(fd), "blob")}
	const dmaBuf, sharedMemory = 1, 3
	switch kind {
	case dmaBuf:
		memory.Kind = renderer.MemoryDMABuf
	case sharedMemory:
		memory.Kind = renderer.MemoryShared
	}
	return memory, uint32(mapInfo), nil
}

// DestroyResource ends a resource, whose backing must have been removed.
func DestroyResource(id uint32) { C.nv_resource_unref(C.uint32_t(id)) }

// SetBacking gives a resource that has none its guest memory, which must be
// mapped memory and stay so until RemoveBacking.
func SetBacking(id uint32, ranges [][]byte) error {
	// The library keeps the array, so it cannot be Go's.
	array := (*C.struct_iovec)(C.malloc(C.size_t(len(ranges)) * C.sizeof_struct_iovec))
	for i, r := range ranges {
		unsafe.Slice(array, len(ranges))[i] = C.struct_iovec{iov_base: unsafe.Pointer(unsafe.SliceData(r)), iov_len: C.size_t(len(r))}
	}
	err := check(C.nv_resource_attach_iov(C.int(id), array, C.int(len(ranges))))
	if err != nil {
		C.free(unsafe.Pointer(array))
	}
	return err
}

// RemoveBacking undoes SetBacking.
func RemoveBacking(id uint32) {
	var (
		array *C.struct_iovec
		n     C.int
	)
	C.nv_resource_detach_iov(C.int(id), &array, &n) //nolint:gocritic // it sees the pointer check that cgo adds
	C.free(unsafe.Pointer(array))
}

// Transfer moves a box between a resource and its backing.
func Transfer(m *renderer.Transfer) error {
	box := C.nv_box{C.uint32_t(m.X), C.uint32_t(m.Y), C.uint32_t(m.Z), C.uint32_t(m.Width), C.uint32_t(m.Height), C.uint32_t(m.Depth)}
	id, context, level := C.uint32_t(m.Resource), C.uint32_t(m.Context), C.uint32_t(m.Level)
	stride, layerStride, offset := C.uint32_t(m.Stride), C.uint32_t(m.LayerStride), C.uint64_t(m.Offset)
	if m.ToHost {
		return check(C.nv_transfer_write_iov(id, context, level, stride, layerStride, &box, offset, nil, 0))
	}
	return check(C.nv_transfer_read_iov(id, context, level, stride, layerStride, &box, offset, nil, 0))
}

// Copy moves a rectangle between a 32-bit resource and tight rows of pixels.
func Copy(id uint32, toResource bool, r image.Rectangle, pixels []byte) error {
	if r.Empty() || len(pixels)/4/r.Dx() < r.Dy() {
		return fmt.Errorf("%d bytes cannot hold the rectangle %v", len(pixels), r)
	}
	box := C.nv_box{C.uint32_t(r.Min.X), C.uint32_t(r.Min.Y), 0, C.uint32_t(r.Dx()), C.uint32_t(r.Dy()), 1}
	var direction C.int
	if toResource {
		direction = 1
	}
	return check(C.nv_copy(C.uint32_t(id), direction, &box, unsafe.Pointer(&pixels[0])))
}
