package renderer

import (
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

const statusSize = 4096

// Status is the page that a context's plugin shares with the device, so that
// counting costs no message. To the device, what a plugin writes here is a
// report and nothing more.
type Status struct {
	// Changes is written by the device: the number of Attach and Detach
	// messages that it has queued for this context. The guest hears that such
	// a command is done when it is queued, and may then name the resource
	// through shared memory. So before a plugin resolves a resource id that
	// came that way, it loads Changes and waits until it has handled as many.
	Changes atomic.Uint64
	_       [56]byte

	// Calls and Frames count from the context's creation.
	Calls, Frames atomic.Uint64
	// HostMemory and GPUMemory are the bytes behind the context's objects,
	// without memory that was attached or exported.
	HostMemory, GPUMemory atomic.Uint64
	// Objects is the number of live objects.
	Objects atomic.Uint64
	// LastCall is the call in progress or last made; see Hello.CallNames.
	LastCall atomic.Uint32
	// ProcessMemory is the host memory that the plugin holds for the context
	// beside HostMemory and GPUMemory: its heap, its driver and compiled shaders.
	ProcessMemory atomic.Uint64
	// GPUTime is how long the GPU has worked for the context, in nanoseconds.
	GPUTime atomic.Uint64
}

// NewStatus makes a status page, and the file for its CreateContext.
func NewStatus() (*Status, *os.File, error) {
	f, err := unixfd.Memfd("nereid-status", statusSize)
	if err != nil {
		return nil, nil, err
	}
	s, err := MapStatus(f)
	if err != nil {
		unixfd.Close(f)
		return nil, nil, err
	}
	return s, f, nil
}

// MapStatus maps the page in CreateContext.Status. The file may then be closed.
func MapStatus(f *os.File) (*Status, error) {
	page, err := unixfd.MapSealed(f, statusSize)
	if err != nil {
		return nil, fmt.Errorf("status page: %w", err)
	}
	return (*Status)(unsafe.Pointer(&page[0])), nil
}

// Unmap frees a page from NewStatus or MapStatus. Nothing may touch it afterwards.
func (s *Status) Unmap() {
	unixfd.Unmap(unsafe.Slice((*byte)(unsafe.Pointer(s)), statusSize))
}
