package executor

import (
	"errors"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/renderer"
)

// Backend is a graphics library that serves one of Neptune's APIs.
type Backend interface {
	// Load opens the library. It may be called many times, and gives the same result each time.
	Load() error
	// Probe says what the library offers on this host.
	Probe() (Caps, error)
	// Open returns the back end's part of a new context. It comes before Load, and must not
	// use the context's Table before it returns.
	Open(*Context) API
}

// Copier is a Backend that can also copy to and from GPU memory for the device.
type Copier interface {
	ServeCopier(*renderer.Conn) error
}

// ErrAbsent is wrapped by the errors of a back end that the renderer can do without.
var ErrAbsent = errors.New("not available")

// Caps is a back end's share of what the renderer announces.
type Caps struct {
	// API and Library are names for people, such as "Direct3D 11" and the library's version and GPU.
	API, Library string
	// Flags are bits of the Neptune capset.
	Flags    uint32
	Software bool
}

// Routes says how the calls of the context's APIs are served.
type Routes struct {
	// Families has the methods and the kinds of object of each API.
	Families []dispatch.Family
	// Hooks are the calls that do not go straight to the library.
	Hooks dispatch.Hooks
	// Blocking calls may wait for a call of another ring, and so must not hold that ring up.
	// Their hooks wait inside Context.Park.
	Blocking []transport.Type
	// FrameEnds are the calls after which a trace notes the end of a frame.
	FrameEnds []transport.Type
	// BeforeRecording has a function for each call that lets the GPU read memory which the guest
	// writes with no command. It runs before a trace gets the call, and may use Context.RecordMemory.
	BeforeRecording map[transport.Type]func()
}

// API is a back end's part of one context. Its methods may be called from any goroutine.
type API interface {
	// Register adds the API's family and its special calls to routes.
	Register(routes *Routes)
	// NewWorker returns the API's part of a new channel.
	NewWorker(*Channel) Worker
	// Charged gives the host and GPU memory that the API's live resources count for.
	Charged() (host, gpu uint64)
	// Refunded gives the sum of the charges of all resources that have been destroyed. Their memory
	// is free after the next FreeRefunded, which waits for the GPU.
	Refunded() uint64
	FreeRefunded()
	// Allocated gives the GPU driver's memory that the process really holds, without what is shared.
	Allocated() uint64
	// TrimHeap gives the unused pages of the library's heap back to the kernel.
	TrimHeap()
	// Audit looks for faults that no call reports, such as a lost GPU. It may block.
	Audit()
	// Finish waits until the GPU has done the work so far.
	Finish()
	// Settle waits until the GPU has done the flushed writes to the shared memory with this key.
	// With reads set it waits for the flushed reads too.
	Settle(key uint64, reads bool)
	// FrameEnded records or shows the textures that a trace follows.
	FrameEnded()
	// Freeze comes once no channel executes commands. It completes the writes that others can see, and
	// gives keep each texture on shared memory. Its error says why the API's state cannot be saved.
	Freeze(keep func(key uint64, memory renderer.Memory)) error
	// Save writes the API's state, and leaves it as it was. Restore reads that into a new context.
	Save(*Saving) error
	Restore(*Restoring) error
	// Close waits for the API's goroutines. All objects have been released by then.
	Close()
}

// Worker is an API's part of one channel. Only that channel's goroutine calls it.
type Worker interface {
	// Queue takes as many commands from the start of buf as it can queue with no wait, reply or
	// error, and returns their size. Draws and the updates between them go this way, so that they
	// cost one call through this interface for each run. buf may end inside a command.
	Queue(buf []byte) int
	// Serve executes one transport command that concerns an API's objects, or returns ErrOtherAPI.
	// head is the command in private memory. whole is the same, except for a large update: there
	// head ends before the data, and whole is in shared memory.
	Serve(h transport.Header, head, whole []byte) error
	// AdjustQuery may change a QueryInterface before the library sees it.
	AdjustQuery(*dispatch.Query)
	// Forget drops the objects that the worker has looked up, which may now be released.
	Forget()
	// Idle is called again and again while the channel's ring spins for commands, on a host with
	// processors to spare. It must not block. It reports whether the guest is probably waiting for
	// something that a further call will give it.
	Idle() bool
}

// ErrOtherAPI is a Worker's answer to a command that is not for its API.
var ErrOtherAPI = errors.New("the command is for an API that is not served")
