package d3d11

import (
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

	mu       sync.Mutex
	textures []watchedTexture
}

var sumSeed = maphash.MakeSeed()

func (w *watched) add(id d3d.ID, d *gpuDevice, texture com.Object) {
	w.forget(id)
	texture.AddRef()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.textures = append(w.textures, watchedTexture{id: id, device: d, texture: texture})
	w.count.Store(int32(len(w.textures)))
}

func (w *watched) forget(id d3d.ID) {
	if w.count.Load() == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.textures = slices.DeleteFunc(w.textures, func(t watchedTexture) bool {
		if t.id == id {
			t.texture.Release()
		}
		return t.id == id
	})
	w.count.Store(int32(len(w.textures)))
}

// changed reads each texture back, and reports those that differ from last time.
func (w *watched) changed(report func(d3d.ID, picture)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.textures {
		t := &w.textures[i]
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
