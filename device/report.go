package device

import (
	"time"

	"github.com/nereid-gpu/nereid/capset"
)

// Info describes the device as a whole.
type Info struct {
	Paused      bool
	HostMemory  uint64 // size of the host-visible window
	Mapped      uint64 // bytes of it in use
	Memory      uint64 // bytes that count against Limits.Memory
	RefreshRate int
	Contexts    int
	Resources   int
	Outputs     []OutputInfo
	Renderers   int  // processes, or connections to plugins that listen
	BlobFiles   int  // descriptors that blobs and exports hold
	Off3D       bool // see Device.Set3D
	LossySave   bool // see Config.LossySave
	// SaveBlockers names what is known to keep the device from being saved whole.
	SaveBlockers []string
	// SaveError says why the last save or restore failed, and is empty if it did not.
	SaveError string
}

// OutputInfo describes one output.
type OutputInfo struct {
	Resource      uint32 // 0 while the output is off
	Width, Height int
}

// CapsetInfo describes a capability set that the device serves.
type CapsetInfo struct {
	capset.Set
	Plugin string // "builtin" for the device's own copier
	Reads  uint64 // times that the guest has read it
}

// ContextState says how far a context has come.
type ContextState string

// The states of a context. The last three are final: the context stays listed,
// with no renderer, until the guest destroys it, and then moves to EndedContexts.
const (
	ContextIdle    ContextState = "idle" // never used, so no renderer was started
	ContextRunning ContextState = "running"
	ContextCrashed ContextState = "crashed"
	ContextHung    ContextState = "hung"
	ContextKilled  ContextState = "killed"
)

// ContextInfo describes one context.
type ContextInfo struct {
	ID            uint32
	Name          string // the guest's, with unprintable characters escaped
	Capset        capset.ID
	State         ContextState
	Cause         string    // why it reached a final state
	Signal        string    // that ended its renderer, such as "SIGSEGV"
	LastCall      string    // when it reached a final state, if the renderer told
	Ended         time.Time // when it reached a final state
	Gone          bool      // the guest has destroyed it
	PID           int       // of its renderer, or 0
	Created       time.Time
	Memory        uint64 // bytes that count against Limits.ContextMemory
	Resources     int
	Objects       uint64
	Rings         uint64
	PendingFences int
	Calls         uint64
	Frames        uint64
	GPUTime       time.Duration // if the renderer tells
	FenceLatency  Latency
	Tracing       bool
}

// ResourceInfo describes one resource.
type ResourceInfo struct {
	ID                    uint32
	Kind                  string // "2d", "3d", "guest-blob", "shared-blob" or "exported-blob"
	Size                  uint64
	Width, Height, Format uint32 // zero where unknown
	Creator               uint32 // context id, or 0
	Contexts              []uint32
	Backing               uint64 // bytes of guest memory attached
	Mapped                bool
	Offset                uint64 // in the window, if mapped
}

// FenceInfo describes a fence that the guest is waiting for.
type FenceInfo struct {
	ID       uint64
	Context  uint32
	Timeline int // -1 is the device's own timeline
	Age      time.Duration
}

// Latency sums up how long fences were held, from command to reply. Fences that
// are answered at once are left out. The quantiles are good to a quarter.
type Latency struct {
	Count            uint64
	Sum              time.Duration
	Median, P99, Max time.Duration
}

// Stats holds counters that run from the device's start, across resets.
type Stats struct {
	Commands        uint64
	Errors          uint64 // commands that got an error reply
	Fences          uint64 // fenced commands answered
	PendingFences   int
	FenceLatency    Latency
	Frames          uint64 // flushes that reached an output
	FramesSent      uint64 // to the viewer; the others were overtaken
	BytesSent       uint64
	ContextsCreated uint64
	ContextsCrashed uint64
	ContextsHung    uint64
	LimitsReached   uint64
	Resets          uint64
}

// EventKind says what an Event reports.
type EventKind string

// The kinds of Event.
const (
	EventContextCreated   EventKind = "context-created"
	EventContextDestroyed EventKind = "context-destroyed"
	EventContextCrashed   EventKind = "context-crashed" // also after KillContext
	EventContextHung      EventKind = "context-hung"
	EventLimitReached     EventKind = "limit-reached"
	EventReset            EventKind = "reset"
)

// Event is something that an operator may want to know of at once. The device
// also logs it.
type Event struct {
	Kind     EventKind
	Context  uint32 // 0 if it concerns no context
	Name     string
	Capset   capset.ID
	Cause    string // of a crash or a hang
	Signal   string // that ended the renderer, such as "SIGSEGV"
	LastCall string // of a crash or a hang, if the renderer told
	Limit    string // the limit's flag without dashes, such as "context-memory"
	Value    uint64 // that limit's value
}
