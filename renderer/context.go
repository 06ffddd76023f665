package renderer

import (
	"os"
	"time"
)

// CreateContext starts a context. Its id is never 0.
type CreateContext struct {
	Context uint32
	Capset  uint32
	// Name is the guest's debug name for the context: any bytes at all.
	Name   string
	Limits Limits
	// Status holds the context's status page; see MapStatus.
	Status *os.File
}

func (m *CreateContext) code(c *coder) messageType {
	c.u32(&m.Context, &m.Capset)
	c.text(&m.Name)
	m.Limits.code(c)
	c.file(&m.Status)
	return typeCreateContext
}

// DestroyContext ends a context and detaches its resources. The device answers
// its pending fences. A plugin with a process for each context may see its
// connection close instead. One that serves many may find that the last of the
// context's Submit, Fence, Transfer, Attach, Bind, Detach and SetLimits messages
// were dropped, if its queue overflowed.
type DestroyContext struct{ Context uint32 }

func (m *DestroyContext) code(c *coder) messageType {
	c.u32(&m.Context)
	return typeDestroyContext
}

// Limits are those limits of a context that only its plugin can enforce. Zero
// means no limit.
type Limits struct {
	// Memory bounds the sum of HostMemory, GPUMemory and ProcessMemory in the
	// context's Status. It is what the limits leave once the device has counted
	// the context's blobs and all that others hold, so it moves; see Recount.
	Memory uint64
	// CommandSize bounds one command, in bytes.
	CommandSize uint64
	Objects     uint32
	Rings       uint32
	// Budget is the most memory that the context could have if it were alone,
	// blobs included. It changes only when the operator changes a limit, so it is
	// the figure to give a program that asks how much memory there is.
	Budget uint64
	// HangTimeout is how long the context's work may make no progress.
	HangTimeout time.Duration
	// TraceSize bounds the file of a StartTrace, in bytes.
	TraceSize uint64
}

func (l *Limits) code(c *coder) {
	c.u64(&l.Memory, &l.CommandSize)
	c.u32(&l.Objects, &l.Rings)
	nanoseconds := uint64(l.HangTimeout)
	c.added(&l.Budget, &nanoseconds, &l.TraceSize)
	if c.decoding {
		l.HangTimeout = time.Duration(nanoseconds)
	}
}

// SetLimits replaces a context's limits. What the context holds already stays.
// A plugin that announced OwnsResources also gets one for context 0, whose Memory
// bounds the ProcessMemory of all its contexts together.
type SetLimits struct {
	Context uint32
	Limits  Limits
}

func (m *SetLimits) code(c *coder) messageType {
	c.u32(&m.Context)
	m.Limits.code(c)
	return typeSetLimits
}

// LimitKind names a field of Limits.
type LimitKind uint32

// The fields of Limits.
const (
	LimitMemory LimitKind = iota + 1
	LimitCommandSize
	LimitObjects
	LimitRings
)

// LimitReached tells the device that the plugin refused something for a limit.
// A plugin sends at most a few a second.
type LimitReached struct {
	Context uint32
	Limit   LimitKind
	// Wanted is the total that was asked for, in the limit's unit.
	Wanted uint64
}

func (m *LimitReached) code(c *coder) messageType {
	c.u32(&m.Context, (*uint32)(&m.Limit))
	c.u64(&m.Wanted)
	return typeLimitReached
}

// Submit carries the payload of a SUBMIT_3D. It is never empty.
type Submit struct {
	Context uint32
	Data    []byte
}

func (m *Submit) code(c *coder) messageType {
	c.u32(&m.Context)
	c.bytes(&m.Data, MaxSubmit)
	return typeSubmit
}

// Fence asks for a Retire once the work that it stands for is done. A
// plugin that announced OwnsResources also gets fences for context 0, timeline
// 0, which it retires once it has handled all the messages before them.
type Fence struct {
	Context  uint32
	Timeline uint32
	// Seq rises from one fence of a timeline to the next. It is the device's
	// number, not the guest's.
	Seq uint64
}

func (m *Fence) code(c *coder) messageType {
	c.u32(&m.Context, &m.Timeline)
	c.u64(&m.Seq)
	return typeFence
}

// Retire completes the fence Seq and all before it on its timeline.
type Retire Fence

func (m *Retire) code(c *coder) messageType {
	(*Fence)(m).code(c)
	return typeRetire
}

// StartTrace asks the plugin to record a context into File. It comes directly
// after CreateContext, and is answered by one TraceEnded.
type StartTrace struct {
	Context uint32
	File    *os.File
}

func (m *StartTrace) code(c *coder) messageType {
	c.u32(&m.Context)
	c.file(&m.File)
	return typeStartTrace
}

// StopTrace asks the plugin to complete and close a context's trace.
type StopTrace struct{ Context uint32 }

func (m *StopTrace) code(c *coder) messageType {
	c.u32(&m.Context)
	return typeStopTrace
}

// TraceEnded says that a trace is closed. Error is empty if it is whole.
type TraceEnded struct {
	Context uint32
	Error   string
}

func (m *TraceEnded) code(c *coder) messageType {
	c.u32(&m.Context)
	c.text(&m.Error)
	return typeTraceEnded
}
