package d3d11

import (
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// state is what the renderer keeps about an object that has one or more ids.
// Most kinds of object need none.
type state struct {
	ids int
	// fence never changes.
	fence *fence
	// query is set while a query has a feedback slot.
	query *query
	// ended lists the queries that a deferred context or command list ends.
	ended []*query
	// uses has the shared textures that a deferred context or command list names.
	uses uses
	// blobs are those that the guest has bound to a buffer, by their cookies.
	blobs map[uint32]boundBlob
	// mappings are a resource's open maps.
	mappings map[mappingKey]mapping
}

// objects follows the lives of a context's objects.
type objects struct {
	// devices is replaced under mu, so that an update can search it unlocked.
	devices atomic.Pointer[[]*gpuDevice]
	// threads counts the devices' goroutines.
	threads sync.WaitGroup

	mu    sync.Mutex
	byPtr map[uintptr]*state
}

func (t *objects) init() {
	t.devices.Store(new([]*gpuDevice))
	t.byPtr = map[uintptr]*state{}
}

func hasState(o *dispatch.Object) bool {
	return o.Info.Deferred || o.Type.Is(d3d.ID3D11Fence) || o.Type.Is(d3d.ID3D11Asynchronous) || o.Type.Is(d3d.ID3D11CommandList) ||
		o.Type.Is(d3d.ID3D11Resource) && o.Info.Resource.CPUAccessFlags != 0
}

// find gives the device that o belongs to, which lives as long as o's id does.
func (t *objects) find(o *dispatch.Object) *gpuDevice {
	for _, d := range *t.devices.Load() {
		if uintptr(d.object) == o.Info.Device {
			return d
		}
	}
	return nil
}

// with runs f on the state of the object at ptr, if it has any.
func (t *objects) with(ptr uintptr, f func(*state)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if st := t.byPtr[ptr]; st != nil {
		f(st)
	}
}

// Describe hears of each new id.
func (s *session) Describe(o *dispatch.Object) {
	object := com.Object(o.Ptr())
	o.Info = dxvk.Inspect(object, o.Type)
	if o.Info.Device == 0 && (o.Type.Is(d3d.IDXGIDevice) || o.Type.Is(d3d.IDXGIKeyedMutex)) {
		o.Info.Device = dxvk.Inspect(object, d3d.IUnknown).Device
	}
	if o.Info.Resource.Kind == layout.Texture2D {
		if shared := s.textures.behind(object); shared != nil {
			o.Tag, o.Info.Resource = shared.ID, shared.Desc
		}
	}
	if s.history.describe(o); o.Info.Device == 0 {
		return
	}
	t := &s.objects
	t.mu.Lock()
	defer t.mu.Unlock()
	d := t.find(o)
	if d == nil {
		d = newDevice(s, com.Object(o.Info.Device))
		devices := append(slices.Clone(*t.devices.Load()), d)
		t.devices.Store(&devices)
	}
	d.ids++
	if !hasState(o) {
		return
	}
	st := t.byPtr[o.Ptr()]
	if st == nil {
		st = &state{}
		if o.Type.Is(d3d.ID3D11Fence) {
			st.fence = &fence{completed: uint64(object.Call(d3d.SlotID3D11Fence_GetCompletedValue))}
		}
		t.byPtr[o.Ptr()] = st
	}
	st.ids++
}

// Released hears of the end of each id, while its object is still alive.
func (s *session) Released(o *dispatch.Object) {
	if s.history.released(o); o.Info.Device == 0 {
		return
	}
	s.watched.forget(o.ID)
	if o.Type.Is(d3d.ID3D11Fence) {
		s.endWaitsOfLastID(o)
	}
	t := &s.objects
	t.mu.Lock()
	defer t.mu.Unlock()
	if st := t.byPtr[o.Ptr()]; st != nil && hasState(o) {
		st.ids--
		if q := st.query; q != nil && (q.id == o.ID || st.ids == 0) {
			q.unregister()
			st.query = nil
		}
		if st.fence != nil {
			st.fence.unregister(o.ID, st.ids == 0)
		}
		if st.ids == 0 {
			delete(t.byPtr, o.Ptr())
			if len(st.blobs) > 0 {
				s.bound.retire(slices.Collect(maps.Values(st.blobs))...)
			}
		}
	}
	d := t.find(o)
	if d.ids--; d.ids == 0 {
		devices := slices.DeleteFunc(slices.Clone(*t.devices.Load()), func(other *gpuDevice) bool { return other == d })
		t.devices.Store(&devices)
		d.close()
	}
}

// endWaitsOfLastID ends the waits for a fence that is losing its last id, once the GPU has done
// the work so far. Nothing can signal it later, and each would hold up its timeline for good.
func (s *session) endWaitsOfLastID(o *dispatch.Object) {
	var f *fence
	s.objects.with(o.Ptr(), func(st *state) {
		if st.ids == 1 {
			f = st.fence
		}
	})
	if f == nil {
		return
	}
	f.unregister(o.ID, true)
	f.mu.Lock()
	awaited := len(f.waits) > 0
	f.mu.Unlock()
	if !awaited {
		return
	}
	if d, err := s.deviceOf(o); err == nil {
		d.signal(milestone{fence: f, value: math.MaxUint64})
	}
}
