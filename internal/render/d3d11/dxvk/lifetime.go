package dxvk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// sharing keeps the shared textures of a process, and frees the memory of each
// once DXVK has destroyed it and the GPU has finished with it.
type sharing struct {
	barred Route       // routes that tests rule out
	inUse  atomic.Bool // sharers is not empty

	mu      sync.Mutex             // never held while waiting for a context's lock
	sharers map[com.Object]*sharer // by immediate context
	live    map[uint64]*Shared
	lastID  uint64
	ended   *os.File // yields the id of each texture that is destroyed
	endedFD int      // the other end of that pipe
}

// A sharer is a device for as long as it has shared textures.
type sharer struct {
	immediate sync.Locker
	timeline  *Timeline
	nudge     *nudge // nil if the library is not DXVK

	// Under sharing.mu:
	textures int
	copied   []*Shared // those on RouteCopy
}

// finish waits until the GPU has done all that the device was asked so far.
func (s *sharer) finish() {
	s.immediate.Lock()
	s.nudge.flushClears()
	done := s.timeline.Signal()
	s.immediate.Unlock()
	s.timeline.Wait(done)
}

// begin starts a shared texture, which must go to track or to free.
func (h *sharing) begin(device com.Object, desc layout.Resource, immediate sync.Locker) (*Shared, error) {
	context := ImmediateContext(device)
	defer context.Release()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.live == nil {
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return nil, fmt.Errorf("making a pipe: %w", err)
		}
		h.ended, h.endedFD = os.NewFile(uintptr(pipe[0]), "ended textures"), pipe[1]
		h.live, h.sharers = map[uint64]*Shared{}, map[com.Object]*sharer{}
	}
	owner := h.sharers[context]
	if owner == nil {
		timeline, err := NewTimeline(device)
		if err != nil {
			return nil, err
		}
		owner = &sharer{immediate: immediate, timeline: timeline, nudge: newNudge(device)}
		h.sharers[context] = owner
		h.inUse.Store(true)
	}
	owner.textures++
	desc.Depth, desc.MipLevels = 1, desc.Mips()
	return &Shared{Desc: desc, owner: owner}, nil
}

// free ends everything but the texture itself, which must be gone.
func (h *sharing) free(s *Shared) {
	owner := s.owner
	owner.finish()
	s.free()
	h.mu.Lock()
	owner.textures--
	last := owner.textures == 0
	maps.DeleteFunc(h.sharers, func(_ com.Object, o *sharer) bool { return o.textures == 0 })
	h.inUse.Store(len(h.sharers) > 0)
	h.mu.Unlock()
	if last {
		owner.nudge.close()
		owner.timeline.Close()
	}
}

// track takes over s, and returns its texture.
func (h *sharing) track(s *Shared) (com.Object, error) {
	h.mu.Lock()
	h.lastID++
	err := setTag(s.texture, tagKey, h.lastID)
	if err == nil {
		err = announceEnd(s.texture, h.endedFD, h.lastID)
	}
	if err != nil {
		h.mu.Unlock()
		s.texture.Release()
		h.free(s)
		return 0, fmt.Errorf("keeping track of a shared texture: %w", err)
	}
	defer h.mu.Unlock()
	if len(h.live) == 0 {
		go h.reap()
	}
	h.live[h.lastID] = s
	if s.Route == RouteCopy {
		s.texture.AddRef()
		s.owner.copied = append(s.owner.copied, s)
	}
	return s.texture, nil
}

// reap runs for as long as there are live textures.
func (h *sharing) reap() {
	for more := true; more; {
		var word [8]byte
		if _, err := io.ReadFull(h.ended, word[:]); err != nil {
			panic(err) // both ends of the pipe are ours, and never closed
		}
		id := binary.NativeEndian.Uint64(word[:])
		h.mu.Lock()
		s := h.live[id]
		delete(h.live, id)
		more = len(h.live) > 0
		h.mu.Unlock()
		go h.free(s)
	}
}

// Shared returns what there is to know of an object that came from CreateShared
// or OpenShared, through any of its interfaces, and nil for any other.
func (h *sharing) Shared(o com.Object) *Shared {
	texture, hr := o.Query(d3d.ID3D11Texture2D.IID())
	if hr.Failed() {
		return nil
	}
	defer texture.Release()
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.live[tagOf(texture, tagKey)]
}

// Publish makes the next flush of a context carry all that it has drawn into
// shared textures. It must come, under the context's lock, before each call from
// which a guest may conclude that others can see its work: a signal, a flush, or
// the end of an event query. With no shared texture it costs one load.
func (h *sharing) Publish(context com.Object) error {
	if !h.inUse.Load() {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	owner := h.sharers[context]
	if owner == nil {
		return nil
	}
	owner.nudge.flushClears()
	var err error
	owner.copied = slices.DeleteFunc(owner.copied, func(s *Shared) bool {
		whole := layout.Box{Right: s.Desc.Width, Bottom: s.Desc.Height, Back: 1}
		err = errors.Join(err, readBox(context, s.texture, s.staging, whole, s.pixels, s.RowPitch()))
		// Our own reference, which makes this use safe, goes once it is the last.
		s.texture.AddRef()
		last := uint32(s.texture.Call(d3d.SlotIUnknown_Release)) == 1
		if last {
			s.texture.Release()
		}
		return last
	})
	return err
}
