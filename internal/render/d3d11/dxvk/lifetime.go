package dxvk

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Sharing keeps the shared textures of one Direct3D device. It frees the memory of each once DXVK has
// destroyed the texture and the GPU has finished with it. It has no goroutine: its owner calls Publish
// before it signals the timeline, and Reached once the GPU is there.
type Sharing struct {
	library   *Library
	device    com.Object
	timeline  *Timeline
	immediate sync.Locker

	attach  func() error // sets interop
	interop *interop
	// active is set from the first texture on.
	active atomic.Bool

	// mu comes after the immediate context's lock.
	mu   sync.Mutex
	live []*Shared
	// used has the textures that work has touched since the last Publish.
	used []*Shared
	// inFlight is in the order of the timeline.
	inFlight []*submission
}

// NewSharing starts the shared textures of a device. immediate is the lock of its immediate context.
// The device and the timeline must stay until Close.
func (l *Library) NewSharing(device com.Object, timeline *Timeline, immediate sync.Locker) *Sharing {
	h := &Sharing{library: l, device: device, timeline: timeline, immediate: immediate}
	h.attach = sync.OnceValue(func() (err error) {
		h.interop, err = l.newInterop(device)
		return err
	})
	return h
}

var lastSharedID atomic.Uint32

// SharedID returns the ID of the Shared that an object is an interface or a view of, or 0.
func SharedID(o com.Object) uint32 {
	if view, hr := o.Query(d3d.ID3D11View.IID()); !hr.Failed() {
		defer view.Release()
		o = getObject(view, d3d.SlotID3D11View_GetResource)
		defer o.Release()
	}
	if o == 0 {
		return 0
	}
	texture, hr := o.Query(d3d.ID3D11Texture2D.IID())
	if hr.Failed() {
		return 0
	}
	defer texture.Release()
	return uint32(tagOf(texture, tagKey))
}

// track takes s over.
func (h *Sharing) track(s *Shared) (*Shared, error) {
	for s.ID == 0 {
		s.ID = lastSharedID.Add(1)
	}
	err := setTag(s.Texture, tagKey, uint64(s.ID))
	if err == nil {
		s.ended, err = watchEnd(s.Texture, sharedEndKey)
	}
	if err != nil {
		h.discard(s)
		return nil, fmt.Errorf("keeping track of a shared texture: %w", err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.live = append(h.live, s)
	h.active.Store(true)
	return s, nil
}

// OnFree has f called once the memory of s has been freed. s must be alive.
func (h *Sharing) OnFree(s *Shared, f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s.onFree = append(s.onFree, f)
}

// FlushClears makes DXVK carry out the clears that it has put off. Each keeps its texture's memory
// alive, even after a release and a flush. The caller holds the immediate context.
func (h *Sharing) FlushClears() {
	if h.attach() == nil {
		h.interop.flushClears()
	}
}

// drain waits until the GPU has done all that the device was asked so far.
func (h *Sharing) drain() {
	h.immediate.Lock()
	h.interop.flushClears()
	done := h.timeline.Signal()
	h.immediate.Unlock()
	h.timeline.Wait(done)
}

// discard frees what there is of a texture that nobody else has seen.
func (h *Sharing) discard(s *Shared) {
	if s.Texture != 0 {
		s.Texture.Release()
		h.drain()
	}
	s.image.Free()
	s.freeFiles()
}

func (s *Shared) freeFiles() {
	s.twin.Close()
	unixfd.Close(s.opaque)
	s.ended.Free()
	for _, f := range s.onFree {
		f()
	}
}

// Close waits for the GPU and frees all that it can. The caller has released every texture, and
// nothing else uses the device any more. A texture that DXVK still holds, as in a swapped-out
// context state, keeps its image until the device is destroyed.
func (h *Sharing) Close() {
	if h.interop == nil {
		return
	}
	h.immediate.Lock()
	h.timeline.context.Call(d3d.SlotID3D11DeviceContext_ClearState)
	_ = h.Publish() // the last copies to twins fail only for a lack of memory
	done := h.timeline.Signal()
	h.immediate.Unlock()
	h.timeline.Wait(done)
	h.Reached(done)
	h.interop.close()
	h.mu.Lock()
	left := h.live
	h.live = nil
	h.mu.Unlock()
	for _, s := range left {
		s.freeFiles()
	}
}
