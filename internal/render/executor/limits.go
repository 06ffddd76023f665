package executor

import (
	"cmp"
	"fmt"
	"math"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/nereid-gpu/nereid/renderer"
)

// overhead is the room that the library and the driver get for themselves
// before the process counts as having escaped its memory limit.
const overhead = 1 << 30

// limits holds a context's limits, which the device may change at any time.
type limits struct {
	memory, commandSize, rings, budget atomic.Uint64
	// ceiling bounds the memory that the process really holds.
	ceiling atomic.Uint64
	reports *rate.Limiter
}

func (s *Context) setLimits(l renderer.Limits) {
	const none = math.MaxInt64 / 4
	memory := min(cmp.Or(l.Memory, none), none)
	s.limits.memory.Store(memory)
	// What is held already stays, but a change of limit earns no new room.
	s.limits.ceiling.Store(max(2*memory+overhead, min(s.limits.ceiling.Load(), s.footprint()+overhead)))
	s.limits.budget.Store(l.Budget)
	s.limits.commandSize.Store(cmp.Or(l.CommandSize, none))
	s.limits.rings.Store(cmp.Or(uint64(l.Rings), none))
	s.Table.SetMaxObjects(int(cmp.Or(l.Objects, math.MaxInt32)))
}

func (s *Context) limitReached(kind renderer.LimitKind, wanted uint64) {
	if s.limits.reports.Allow() {
		s.send(&renderer.LimitReached{Context: s.id, Limit: kind, Wanted: wanted})
	}
}

// charged adds up what the APIs' resources count for.
func (s *Context) charged() (host, gpu uint64) {
	for _, api := range s.apis {
		h, g := api.Charged()
		host, gpu = host+h, gpu+g
	}
	return host, gpu
}

// Admit says whether the context has room for a resource of this size.
func (s *Context) Admit(size uint64) bool {
	host, gpu := s.charged()
	used, limit := host+gpu, s.limits.memory.Load()
	if size > limit || used > limit-size {
		s.limitReached(renderer.LimitMemory, used+min(size, math.MaxUint64-used))
		return false
	}
	return true
}

// ReportMemory tells the device what the context's resources count for.
func (s *Context) ReportMemory() {
	host, gpu := s.charged()
	s.Status.HostMemory.Store(host)
	s.Status.GPUMemory.Store(gpu)
}

// footprint gives the larger of the most host memory that the process has had
// resident and the Vulkan memory that it holds.
func (s *Context) footprint() uint64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage)
	size := uint64(usage.Maxrss) << 10
	for _, api := range s.apis {
		size = max(size, api.Allocated())
	}
	return size
}

// audit looks for what no call reports: a lost GPU, and memory that is behind
// no resource, such as endless command lists or discarded buffers. Those calls
// cannot fail, so the only answer is to end the context.
func (s *Context) audit() {
	s.ReportMemory()
	if size := s.footprint(); size > s.limits.ceiling.Load() {
		s.limitReached(renderer.LimitMemory, size)
		s.Fail(renderer.FaultGuest, fmt.Errorf("the renderer holds %d MiB, far over the limit of %d MiB; raise --context-memory",
			size>>20, s.limits.memory.Load()>>20))
	}
	for _, api := range s.apis {
		api.Audit()
	}
}
