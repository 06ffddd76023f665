package d3d11

import (
	"container/list"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
)

// picture is the first subresource of a 2D texture.
type picture struct {
	desc   layout.Resource
	stride uint32
	pixels []byte
}

type watchedTexture struct {
	id      d3d.ID
	device  *gpuDevice
	texture com.Object
	// sum is of the last contents seen, and 0 for zeros.
	sum uint64
}

// watched is the textures whose changes matter to a trace: imports while
// recording, and exports while replaying.
type watched struct {
	count atomic.Int32

	mu sync.Mutex
	// textures has a *watchedTexture for each entry of byID, oldest first.
	textures list.List
	byID     map[d3d.ID]*list.Element
}

var sumSeed = maphash.MakeSeed()

func (w *watched) add(id d3d.ID, d *gpuDevice, texture com.Object) {
	w.forget(id)
	texture.AddRef()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byID == nil {
		w.byID = map[d3d.ID]*list.Element{}
	}
	w.byID[id] = w.textures.PushBack(&watchedTexture{id: id, device: d, texture: texture})
	w.count.Store(int32(len(w.byID)))
}

func (w *watched) forget(id d3d.ID) {
	if w.count.Load() == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if entry := w.byID[id]; entry != nil {
		w.textures.Remove(entry).(*watchedTexture).texture.Release()
		delete(w.byID, id)
		w.count.Store(int32(len(w.byID)))
	}
}

// changed reads each texture back, and reports those that differ from last time.
func (w *watched) changed(report func(d3d.ID, picture)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for entry := w.textures.Front(); entry != nil; entry = entry.Next() {
		t := entry.Value.(*watchedTexture)
		p := picture{desc: dxvk.Describe(t.texture)}
		var err error
		t.device.lock.Lock()
		p.pixels, p.stride, err = dxvk.Snapshot(t.device.object, t.device.immediate, t.texture)
		t.device.lock.Unlock()
		if err != nil {
			continue // a multisampled texture has no pixels to read
		}
		var sum uint64
		if slices.ContainsFunc(p.pixels, func(b byte) bool { return b != 0 }) {
			sum = maphash.Bytes(sumSeed, p.pixels)
		}
		if sum != t.sum {
			t.sum = sum
			report(t.id, p)
		}
	}
}
