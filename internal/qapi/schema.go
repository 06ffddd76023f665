// Package qapi holds the arguments, results and events of the device's QMP
// commands, for the server and for its clients. docs/qmp.md describes each field.
package qapi

import "github.com/nereid-gpu/nereid/internal/text/bytesize"

// None stands for no arguments or no result.
type None struct{}

// Version is the result of query-version. Clients expect QEMU's key names.
type Version struct {
	QEMU    Release `json:"qemu"`
	Package string  `json:"package"`
}

// Release is a version number.
type Release struct {
	Major int `json:"major"`
	Minor int `json:"minor"`
	Micro int `json:"micro"`
}

// Command is an element of query-commands.
type Command struct {
	Name string `json:"name"`
}

// Device is the result of query-device.
type Device struct {
	VM           string        `json:"vm"`
	PID          int           `json:"pid"`
	Paused       bool          `json:"paused"`
	Off3D        bool          `json:"3d-off"`
	LossySave    bool          `json:"lossy-save"`
	SaveBlockers []string      `json:"save-blockers,omitempty"`
	SaveError    string        `json:"save-error,omitempty"`
	HostMemory   bytesize.Size `json:"hostmem"`
	Mapped       bytesize.Size `json:"mapped"`
	Memory       bytesize.Size `json:"memory"`
	RefreshRate  int           `json:"refresh-rate"`
	LogLevel     string        `json:"log-level"`
	Contexts     int           `json:"contexts"`
	Resources    int           `json:"resources"`
	Renderers    int           `json:"renderers"`
	Outputs      []Output      `json:"outputs"`
	Plugins      []Plugin      `json:"plugins"`
	Limits       Limits        `json:"limits"`
}

// Output is one monitor.
type Output struct {
	Resource uint32 `json:"resource"`
	Width    int    `json:"width"`
	Height   int    `json:"height"`
}

// Plugin is a renderer plugin in use.
type Plugin struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Software    bool   `json:"software"`
}

// Capset is an element of query-capsets.
type Capset struct {
	ID          uint32 `json:"id"`
	Name        string `json:"name"`
	MaxVersion  uint32 `json:"max-version"`
	Size        int    `json:"size"`
	Plugin      string `json:"plugin"`
	Reads       uint64 `json:"reads"`
	WireVersion uint32 `json:"wire-version,omitempty"`
}

// Page selects a page of a list that is ordered by id.
type Page struct {
	After uint32 `json:"after,omitempty"`
	Limit uint32 `json:"limit,omitempty"`
}

// OffsetPage selects a page of a list whose ids are neither ordered nor unique.
type OffsetPage struct {
	Offset uint32 `json:"offset,omitempty"`
	Limit  uint32 `json:"limit,omitempty"`
}

// Context is an element of query-contexts and query-ended-contexts.
type Context struct {
	ID            uint32        `json:"id"`
	Name          string        `json:"name"`
	Capset        uint32        `json:"capset"`
	State         string        `json:"state"`
	Cause         string        `json:"cause,omitempty"`
	Signal        string        `json:"signal,omitempty"`
	LastCall      string        `json:"last-call,omitempty"`
	Ended         int64         `json:"ended-us,omitempty"`
	Gone          bool          `json:"gone,omitempty"`
	PID           int           `json:"pid"`
	Created       int64         `json:"created-us"`
	Memory        bytesize.Size `json:"memory"`
	Resources     int           `json:"resources"`
	Objects       uint64        `json:"objects"`
	Rings         uint64        `json:"rings"`
	PendingFences int           `json:"pending-fences"`
	Calls         uint64        `json:"calls"`
	Frames        uint64        `json:"frames"`
	GPUTime       int64         `json:"gpu-time-us"`
	FenceLatency  Latency       `json:"fence-latency"`
	Tracing       bool          `json:"tracing"`
}

// Latency sums up how long fences were held, in microseconds.
type Latency struct {
	Count  uint64 `json:"count"`
	Sum    int64  `json:"sum-us"`
	Median int64  `json:"median-us"`
	P99    int64  `json:"p99-us"`
	Max    int64  `json:"max-us"`
}

// Resource is an element of query-resources.
type Resource struct {
	ID       uint32        `json:"id"`
	Kind     string        `json:"kind"`
	Size     bytesize.Size `json:"size"`
	Width    uint32        `json:"width"`
	Height   uint32        `json:"height"`
	Format   uint32        `json:"format"`
	Creator  uint32        `json:"creator"`
	Contexts []uint32      `json:"contexts"`
	Backing  bytesize.Size `json:"backing"`
	Mapped   bool          `json:"mapped"`
	Offset   uint64        `json:"offset"`
}

// Fence is an element of query-fences.
type Fence struct {
	ID       uint64 `json:"id"`
	Context  uint32 `json:"context"`
	Timeline int    `json:"timeline"`
	Age      int64  `json:"age-us"`
}

// Stats is the result of query-stats.
type Stats struct {
	Commands        uint64  `json:"commands"`
	Errors          uint64  `json:"errors"`
	Fences          uint64  `json:"fences"`
	PendingFences   int     `json:"pending-fences"`
	FenceLatency    Latency `json:"fence-latency"`
	Frames          uint64  `json:"frames"`
	FramesSent      uint64  `json:"frames-sent"`
	BytesSent       uint64  `json:"bytes-sent"`
	ContextsCreated uint64  `json:"contexts-created"`
	ContextsCrashed uint64  `json:"contexts-crashed"`
	ContextsHung    uint64  `json:"contexts-hung"`
	LimitsReached   uint64  `json:"limits-reached"`
	LogLinesLost    uint64  `json:"log-lines-lost"`
	Resets          uint64  `json:"resets"`
}

// ContextKill holds the arguments of context-kill.
type ContextKill struct {
	ID *uint32 `json:"id"`
}

// Screendump holds the arguments of screendump, named as QEMU names them.
type Screendump struct {
	Filename string `json:"filename"`
	Head     uint32 `json:"head,omitempty"`
	Format   string `json:"format,omitempty"`
}

// TraceStart holds the arguments of trace-start.
type TraceStart struct {
	Filename string `json:"filename"`
	Name     string `json:"name,omitempty"`
}

// Trace is the result of trace-stop.
type Trace struct {
	Filename string `json:"filename"`
	Context  uint32 `json:"context"`
}

// Switch holds the arguments of set-events, set-3d and set-lossy-save.
type Switch struct {
	Enable *bool `json:"enable"`
}

// SetLogLevel holds the arguments of set-log-level.
type SetLogLevel struct {
	Level string `json:"level"`
}

// Event names.
const (
	EventContextCreated   = "CONTEXT_CREATED"
	EventContextDestroyed = "CONTEXT_DESTROYED"
	EventContextCrashed   = "CONTEXT_CRASHED"
	EventContextHung      = "CONTEXT_HUNG"
	EventLimitReached     = "LIMIT_REACHED"
	EventReset            = "RESET"
	EventDropped          = "EVENTS_DROPPED"
)

// EventData holds the members that an event may have.
type EventData struct {
	VM       string `json:"vm,omitempty"`
	ID       uint32 `json:"id,omitempty"`
	Name     string `json:"name,omitempty"`
	Capset   uint32 `json:"capset,omitempty"`
	Cause    string `json:"cause,omitempty"`
	Signal   string `json:"signal,omitempty"`
	LastCall string `json:"last-call,omitempty"`
	Limit    string `json:"limit,omitempty"`
	Value    uint64 `json:"value,omitempty"`
	Count    uint64 `json:"count,omitempty"`
}
