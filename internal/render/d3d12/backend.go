// Package d3d12 serves Direct3D 12 on vkd3d or vkd3d-proton, as a back end of package executor.
//
// Those libraries trust their caller, so the guest never reaches one of their objects. Each of its
// objects is a record here, and its descriptor handles and GPU addresses are numbers that this
// package invents. Fences, and the waits of queues, are this package's own: the library is given
// only work that will end. A record counts the ids, recordings and submissions that need it.
//
// All of a context's Direct3D 12 devices share one of the library's, which is a gpu.
//
// Locks are taken in this order: list.mu, then gpu.descriptors or scheduler.mu, then any one of the
// others or the later locks of package executor. A record's last reference is dropped under none but list.mu.
package d3d12

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/renderer"
)

// Backend is a Direct3D 12 library as an executor.Backend.
type Backend struct {
	library func() (*vkd3d.Library, error)
}

// New returns a back end that calls open, at most once, when it first needs the library.
func New(open func() (*vkd3d.Library, error)) Backend { return Backend{sync.OnceValues(open)} }

// Load does nothing, since most contexts never use Direct3D 12.
func (Backend) Load() error { return nil }

// Probe makes a device, to learn what this GPU offers.
func (b Backend) Probe() (executor.Caps, error) {
	caps := executor.Caps{API: "Direct3D 12"}
	library, err := b.library()
	var g *gpu
	if err == nil {
		g, err = openGPU(nil, library)
	}
	if err != nil {
		return caps, fmt.Errorf("%w (%w)", executor.ErrAbsent, err)
	}
	defer g.close()
	caps.Library, caps.Flags = g.describe(), capset.NeptuneDirect3D12
	return caps, nil
}

// Open returns the Direct3D 12 part of a context.
func (b Backend) Open(c *executor.Context) executor.API {
	s := &session{Context: c}
	s.open = sync.OnceValues(func() (*gpu, error) {
		if c.WireVersion() < 2 {
			return nil, errors.New("it needs wire version 2")
		}
		library, err := b.library()
		if err != nil {
			return nil, err
		}
		g, err := openGPU(s, library)
		s.opened.Store(g)
		return g, err
	})
	return s
}

// session is the Direct3D 12 part of one context.
type session struct {
	*executor.Context
	open func() (*gpu, error)
	// opened is nil until the guest has made a device.
	opened atomic.Pointer[gpu]

	// live counts the guest's objects.
	live              atomic.Int64
	charged, refunded atomic.Uint64
}

// charge takes room for size more bytes.
func (s *session) charge(size uint64) error {
	if !s.Admit(size) {
		return d3d.E_OUTOFMEMORY.Err()
	}
	s.charged.Add(size)
	return nil
}

func (s *session) refund(size uint64) { s.charged.Add(-size) }

// Charged gives the memory of the live heaps and resources. That of shared heaps is the guest's own blobs.
func (s *session) Charged() (host, gpu uint64) { return 0, s.charged.Load() }

// Refunded gives the sum of what has waited for FreeRefunded.
func (s *session) Refunded() uint64 { return s.refunded.Load() }

// FreeRefunded frees the released resources that descriptors may still name.
func (s *session) FreeRefunded() {
	if g := s.opened.Load(); g != nil {
		g.sweep()
	}
}

// Allocated gives the Vulkan memory of the process.
func (s *session) Allocated() uint64 {
	if g := s.opened.Load(); g != nil {
		return g.library.Allocated()
	}
	return 0
}

// TrimHeap has nothing to do: the library's heap is the C library's, which the first API trims.
func (s *session) TrimHeap() {}

// Audit ends the context if its GPU is lost, and frees released resources.
func (s *session) Audit() {
	if g := s.opened.Load(); g != nil {
		if err := g.device.Try(d3d.SlotID3D12Device_GetDeviceRemovedReason).Err(); err != nil {
			s.Fail(renderer.FaultFailed, fmt.Errorf("%s has lost its device: %w", g.library.Name, err))
		}
		g.sweep()
	}
}

// Finish waits until the GPU has done the work that it has been given.
func (s *session) Finish() {
	if g := s.opened.Load(); g != nil {
		g.finish()
	}
}

// Settle waits for the submitted writes to an exported texture. Direct3D 12 never reads the twin.
func (s *session) Settle(key uint64, _ bool) {
	if g := s.opened.Load(); g != nil {
		g.settle(key)
	}
}

// Freeze refuses a context that has any Direct3D 12 object.
func (s *session) Freeze(func(uint64, renderer.Memory)) error {
	if s.FreeRefunded(); s.live.Load() != 0 {
		return errors.New("it uses Direct3D 12")
	}
	return nil
}

// Save has nothing to write once Freeze has succeeded.
func (s *session) Save(*executor.Saving) error { return nil }

// Restore reads what Save wrote.
func (s *session) Restore(*executor.Restoring) error { return nil }

// Close drops the work that waits for fences, and frees the library's device.
func (s *session) Close() {
	if g := s.opened.Load(); g != nil {
		g.close()
	}
}
