package dxvk

import (
	"errors"
	"slices"

	"github.com/nereid-gpu/nereid/internal/render/vulkan"
)

// usage follows the work on one shared texture.
type usage struct {
	// touched and written tell of the work since the last Publish.
	touched, written bool
	// lastTouch and lastWrite are the latest submissions that did so, or nil.
	lastTouch, lastWrite *submission
	// seen is the twin's count of writes that the image agrees with.
	seen uint32
}

// A submission is what one Publish left to do once the GPU has reached its point.
type submission struct {
	point           uint64
	stored, retired []*Shared
	done            chan struct{}
}

// Use notes that the immediate context, which the caller holds, is about to read or write s. It
// first fetches what others have written to a twin.
func (h *Sharing) Use(s *Shared, write bool) error {
	h.mu.Lock()
	if !s.touched {
		h.used = append(h.used, s)
	}
	// A texture with unpublished writes keeps them, and they will replace the twin's contents.
	stale := s.twin != nil && !s.written && s.twin.WriteCount().Load() != s.seen
	s.touched, s.written = true, s.written || write
	h.mu.Unlock()
	if !stale {
		return nil
	}
	if s.twin.Route == vulkan.RouteStaged { // the GPU may be using the staging buffer
		done := h.timeline.Signal()
		h.timeline.Wait(done)
		h.Reached(done)
	}
	h.mu.Lock()
	s.seen = s.twin.WriteCount().Load()
	h.mu.Unlock()
	return h.load(s)
}

// load has the GPU copy a twin into its image. The caller holds the immediate context.
func (h *Sharing) load(s *Shared) error {
	if err := s.twin.Load(h.timeline.next()); err != nil {
		return err
	}
	h.timeline.Signal()
	return nil
}

// Published returns a channel that is closed once the GPU has done the published writes of s, or
// with reads set, all published work on it. It returns nil if that is so already.
func (h *Sharing) Published(s *Shared, reads bool) <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	last := s.lastWrite
	if reads {
		last = s.lastTouch
	}
	if last == nil {
		return nil
	}
	select {
	case <-last.done:
		return nil
	default:
		return last.done
	}
}

// Pending reports whether Publish has work to do, and whether part of that is done by the processor
// in Reached. With no shared texture it costs one load.
func (h *Sharing) Pending() (pending, staged bool) {
	if !h.active.Load() {
		return false, false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	staged = slices.ContainsFunc(h.used, func(s *Shared) bool { return s.written && s.twin != nil && s.twin.Route == vulkan.RouteStaged })
	return len(h.used) > 0 || h.hasEnded(), staged
}

func (h *Sharing) hasEnded() bool {
	return slices.ContainsFunc(h.live, func(s *Shared) bool { return s.ended.IsSet() })
}

// HasEnded reports whether a texture has been destroyed, and waits for Publish to be freed.
func (h *Sharing) HasEnded() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.hasEnded()
}

// Publish makes the timeline's next signal cover all work on shared textures, and the copies into the
// twins of those that were written. The caller holds the immediate context until it has signalled.
func (h *Sharing) Publish() error {
	if pending, _ := h.Pending(); !pending {
		return nil
	}
	return h.publish(func(*Shared) bool { return true })
}

// Retire is Publish for the textures that have been destroyed. It leaves the work on all others alone.
func (h *Sharing) Retire() {
	if h.HasEnded() {
		_ = h.publish(func(s *Shared) bool { return s.ended.IsSet() }) // a last copy to a twin fails only for a lack of memory
	}
}

func (h *Sharing) publish(wanted func(*Shared) bool) (err error) {
	h.interop.flushClears()
	at := h.timeline.next()
	next := &submission{point: at.Value, done: make(chan struct{})}
	h.mu.Lock()
	defer h.mu.Unlock()
	// A texture may end at any time, so this comes first.
	h.live = slices.DeleteFunc(h.live, func(s *Shared) bool {
		ended := s.ended.IsSet()
		if ended {
			next.retired = append(next.retired, s)
		}
		return ended
	})
	h.used = slices.DeleteFunc(h.used, func(s *Shared) bool {
		if !wanted(s) {
			return false
		}
		if s.lastTouch = next; s.written {
			if s.lastWrite = next; s.twin != nil {
				err = errors.Join(err, s.twin.Store(at))
				next.stored = append(next.stored, s)
			}
		}
		s.touched, s.written = false, false
		return true
	})
	h.inFlight = append(h.inFlight, next)
	return err
}

// Reached completes what was published up to a point that the GPU has reached. It must come before
// the guest hears of that point.
func (h *Sharing) Reached(point uint64) {
	if !h.active.Load() {
		return
	}
	var retired []*Shared
	h.mu.Lock()
	for len(h.inFlight) > 0 && h.inFlight[0].point <= point {
		sub := h.inFlight[0]
		h.inFlight = slices.Delete(h.inFlight, 0, 1)
		for _, s := range sub.stored {
			s.twin.FinishStore()
			// If another process has written meanwhile, the counts stay apart and Use loads the twin.
			s.twin.WriteCount().Add(1)
			s.seen++
		}
		retired = append(retired, sub.retired...)
		sub.stored, sub.retired = nil, nil
		close(sub.done)
	}
	h.mu.Unlock()
	for _, s := range retired {
		s.image.Free()
		s.freeFiles()
	}
}
