package d3d11

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
)

// sharedTexture is a texture that other contexts or the device can reach.
type sharedTexture struct {
	*dxvk.Shared
	device *gpuDevice
	// key names the memory to the device. It is 0 until the texture is exported.
	key atomic.Uint64
	// exports counts how often it was. Each time its memory gets another key.
	exports atomic.Uint32
	// turn is the last one that the context was given.
	turn atomic.Pointer[turn]
}

// storage describes the texture as it is kept, which is in video memory whatever its usage.
func (t *sharedTexture) storage() *layout.Resource {
	desc := t.Desc
	desc.Usage = d3d.D3D11_USAGE_DEFAULT
	return &desc
}

// sharedTextures has a context's shared textures, from their creation until their memory is freed.
type sharedTextures struct {
	count atomic.Int32
	// flushes counts the times that work on them has been published.
	flushes atomic.Uint64

	mu    sync.Mutex
	byID  map[uint32]*sharedTexture
	byKey map[uint64][]*sharedTexture
}

func (ts *sharedTextures) add(d *gpuDevice, shared *dxvk.Shared) *sharedTexture {
	t := &sharedTexture{Shared: shared, device: d}
	d.sharing.OnFree(shared, func() { ts.remove(t) })
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byID == nil {
		ts.byID, ts.byKey = map[uint32]*sharedTexture{}, map[uint64][]*sharedTexture{}
	}
	ts.byID[t.ID] = t
	ts.count.Add(1)
	return t
}

func (ts *sharedTextures) remove(t *sharedTexture) {
	ts.setKey(t, 0)
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.byID, t.ID)
	ts.count.Add(-1)
}

func (ts *sharedTextures) setKey(t *sharedTexture, key uint64) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	old := t.key.Swap(key)
	if ts.byKey[old] = slices.DeleteFunc(ts.byKey[old], func(other *sharedTexture) bool { return other == t }); len(ts.byKey[old]) == 0 {
		delete(ts.byKey, old)
	}
	if key != 0 {
		ts.byKey[key] = append(ts.byKey[key], t)
	}
}

// find returns nil for an ID of 0, or of a texture that has gone.
func (ts *sharedTextures) find(id uint32) *sharedTexture {
	if id == 0 {
		return nil
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.byID[id]
}

// behind returns the shared texture that an object is an interface or a view of, or nil.
func (ts *sharedTextures) behind(o com.Object) *sharedTexture {
	if ts.count.Load() == 0 {
		return nil
	}
	return ts.find(dxvk.SharedID(o))
}

// on returns the textures on one memory. A program may open it once for each of its devices.
func (ts *sharedTextures) on(key uint64) []*sharedTexture {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return slices.Clone(ts.byKey[key])
}

// devices returns those that have a shared texture.
func (ts *sharedTextures) devices() (devices []*gpuDevice) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, t := range ts.byID {
		if !slices.Contains(devices, t.device) {
			devices = append(devices, t.device)
		}
	}
	return devices
}
