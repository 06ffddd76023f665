package d3d11

import (
	"cmp"
	"fmt"
	"math"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/renderer"
)

// overhead is the room that the library and the driver get for themselves
// before the process counts as having escaped its memory limit.
const overhead = 1 << 30

// limits holds a context's limits, which the device may change at any time.
type limits struct {
	memory, commandSize, rings atomic.Uint64
	// ceiling bounds the memory that the process really holds.
	ceiling atomic.Uint64
	// host and gpu are charged for a resource until the library destroys it,
	// which a view or a binding can put off past the release of its last id.
	host, gpu dxvk.Meter
	reports   *rate.Limiter
}

func (l *limits) init() {
	l.host, l.gpu, l.reports = dxvk.NewMeter(), dxvk.NewMeter(), rate.NewLimiter(2, 4)
}

func (s *session) setLimits(l renderer.Limits) {
	const none = math.MaxInt64 / 4
	memory := min(cmp.Or(l.Memory, none), none)
	s.limits.memory.Store(memory)
	// What is held already stays, but a change of limit earns no new room.
	s.limits.ceiling.Store(max(2*memory+overhead, min(s.limits.ceiling.Load(), s.footprint()+overhead)))
	s.limits.commandSize.Store(cmp.Or(l.CommandSize, none))
	s.limits.rings.Store(cmp.Or(uint64(l.Rings), none))
	s.table.SetMaxObjects(int(cmp.Or(l.Objects, math.MaxInt32)))
}

func (s *session) limitReached(kind renderer.LimitKind, wanted uint64) {
	if s.limits.reports.Allow() {
		s.send(&renderer.LimitReached{Context: s.id, Limit: kind, Wanted: wanted})
	}
}

// admit says whether the context has room for a resource.
func (s *session) admit(desc *layout.Resource) bool {
	used, size, limit := s.limits.host.Total()+s.limits.gpu.Total(), chargeFor(desc), s.limits.memory.Load()
	if size > limit || used > limit-size {
		s.limitReached(renderer.LimitMemory, used+min(size, math.MaxUint64-used))
		return false
	}
	return true
}

func chargeFor(desc *layout.Resource) uint64 {
	if desc.MiscFlags&d3d.D3D11_RESOURCE_MISC_TILED != 0 {
		return 0
	}
	return desc.Size()
}

func (s *session) charge(resource com.Object, desc *layout.Resource) {
	meter := s.limits.gpu
	if desc.Usage == d3d.D3D11_USAGE_DYNAMIC || desc.Usage == d3d.D3D11_USAGE_STAGING {
		meter = s.limits.host
	}
	if err := meter.Charge(resource, chargeFor(desc)); err != nil {
		s.fail(renderer.FaultFailed, fmt.Errorf("accounting for a resource: %w", err))
	}
	s.reportMemory()
}

func (s *session) reportMemory() {
	s.status.HostMemory.Store(s.limits.host.Total())
	s.status.GPUMemory.Store(s.limits.gpu.Total())
}

// footprint gives the larger of the most host memory that the process has had
// resident and the Vulkan memory that it holds.
func (s *session) footprint() uint64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage)
	size := uint64(usage.Maxrss) << 10
	if library := s.libraryInUse(); library != nil {
		size = max(size, library.Allocated())
	}
	return size
}

// libraryInUse is nil while the context has no device. It never loads the library.
func (s *session) libraryInUse() *dxvk.Library {
	if len(*s.objects.devices.Load()) == 0 {
		return nil
	}
	library, _ := s.library() // a device was made with it
	return library
}

// audit looks for what no call reports: a lost GPU, and memory that is behind
// no resource, such as endless command lists or discarded buffers. Those calls
// cannot fail, so the only answer is to end the context. It also trims the shader cache.
func (s *session) audit() {
	s.reportMemory()
	if library := s.libraryInUse(); library != nil {
		library.TrimCache()
	}
	if size := s.footprint(); size > s.limits.ceiling.Load() {
		s.limitReached(renderer.LimitMemory, size)
		s.fail(renderer.FaultGuest, fmt.Errorf("the renderer holds %d MiB, far over the limit of %d MiB; raise --context-memory",
			size>>20, s.limits.memory.Load()>>20))
	}
	s.objects.mu.Lock()
	defer s.objects.mu.Unlock()
	for _, d := range *s.objects.devices.Load() {
		d.checkGPU()
	}
}
