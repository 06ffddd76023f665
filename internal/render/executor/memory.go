package executor

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/nereid-gpu/nereid/renderer"
)

// This file keeps the renderer's part of the account that package renderer describes. A context
// uses what its resources are charged and what its process holds privately. Admit, the audit and
// the status page all take that one sum.
//
// A resource is refunded when the library destroys it, but its memory is free only when the GPU has
// finished a later submission. Until then it lingers. Lingering memory never refuses a request: it
// makes the request wait for the GPU.

const (
	// recountStep is how far a context may grow on limits that other contexts may have outdated.
	recountStep = 64 << 20
	// The audit frees what lingers from lingerIdle bytes, and a creation from lingerBusy.
	lingerIdle, lingerBusy = 8 << 20, 128 << 20
	// measurePeriod is how old the process's size may be when a request is admitted.
	measurePeriod = 50 * time.Millisecond
	// processMargin, with a quarter of the limit, is how far over the limit calls that cannot fail
	// may take a context. A shader compiler needs that much for a moment.
	processMargin = 256 << 20
	// driverMargin, with twice the limit, bounds the driver's memory. The library takes that in
	// large chunks, and keeps buffers of its own in them.
	driverMargin = 1 << 30
)

type account struct {
	// freed is what had been refunded before the last wait for the GPU.
	freed atomic.Uint64
	// counted is the least that the context has used since its limits were last asked for.
	counted  atomic.Uint64
	measures rate.Sometimes
	freeing  job
	// reporting keeps an older sum from being stored over a newer one.
	reporting sync.Mutex
}

// charged adds up what the APIs' resources count for.
func (s *Context) charged() (host, gpu uint64) {
	for _, api := range s.apis {
		h, g := api.Charged()
		host, gpu = host+h, gpu+g
	}
	return host, gpu
}

func (s *Context) used() uint64 {
	host, gpu := s.charged()
	return host + gpu + s.Status.ProcessMemory.Load()
}

func (s *Context) sum(of func(API) uint64) (total uint64) {
	for _, api := range s.apis {
		total += of(api)
	}
	return total
}

func (s *Context) lingering() uint64 { return room(s.sum(API.Refunded), s.account.freed.Load()) }

// Room gives the memory that the context may still take, as far as it knows without asking.
func (s *Context) Room() uint64 { return room(s.limits.memory.Load(), s.used()) }

// Admit says whether the context has room for size more bytes. Before it refuses, it frees what it
// can and asks the device, so the caller must hold no lock.
func (s *Context) Admit(size uint64) bool {
	a := &s.account
	size = min(size, noLimit)
	a.measures.Do(s.measure)
	used, lingering := s.used(), s.lingering()
	counted := min(a.counted.Load(), used)
	a.counted.Store(counted)
	switch {
	case size+lingering > s.Room():
		if s.freeLingering(); size > s.Room() {
			s.trimHeaps()
		}
	case lingering >= lingerBusy:
		s.start(&a.freeing, s.freeLingering)
		fallthrough
	default:
		if used+size <= counted+recountStep {
			return true
		}
	}
	s.ReportMemory()
	s.awaitRecount()
	if size > s.Room() {
		s.limitReached(renderer.LimitMemory, s.used()+size)
		return false
	}
	a.counted.Store(s.used() + size)
	return true
}

func (s *Context) freeLingering() {
	refunded := s.sum(API.Refunded)
	for _, api := range s.apis {
		api.FreeRefunded()
	}
	s.account.freed.Store(refunded)
}

// trimHeaps gives the heaps' unused pages back to the kernel.
func (s *Context) trimHeaps() {
	if s.process == nil {
		return
	}
	debug.FreeOSMemory()
	for _, api := range s.apis {
		api.TrimHeap()
	}
	s.measure()
}

func (s *Context) measure() {
	if s.process != nil {
		s.Status.ProcessMemory.Store(s.process.memory())
	}
}

// ReportMemory tells the device what the context's resources count for.
func (s *Context) ReportMemory() {
	if host, gpu := s.charged(); host == s.Status.HostMemory.Load() && gpu == s.Status.GPUMemory.Load() {
		return
	}
	s.account.reporting.Lock()
	defer s.account.reporting.Unlock()
	host, gpu := s.charged()
	s.Status.HostMemory.Store(host)
	s.Status.GPUMemory.Store(gpu)
}

// Hold keeps an attached blob in the device's account until release is called, even if the
// guest frees its resource. release may be called from any goroutine, and more than once.
func (s *Context) Hold(b *Blob) (release func()) {
	if b.texture != nil {
		return s.hold(b.key, b.texture.Size)
	}
	return s.hold(b.key, uint64(len(b.mem)))
}

func (s *Context) hold(key, size uint64) (release func()) {
	if key == 0 {
		return func() {}
	}
	s.send(&renderer.Hold{Context: s.id, Key: key, Size: size})
	return sync.OnceFunc(func() { s.send(&renderer.Release{Context: s.id, Key: key}) })
}

// auditMemory ends a context that is far over its limit. Command lists, discarded buffers and
// compiled shaders take memory in calls that cannot fail, or on the library's own threads.
func (s *Context) auditMemory() {
	s.measure()
	s.ReportMemory()
	if s.lingering() >= lingerIdle {
		s.start(&s.account.freeing, s.freeLingering)
	}
	if s.excess() == 0 {
		return
	}
	s.trimHeaps()
	s.awaitRecount()
	if size := s.excess(); size != 0 {
		s.limitReached(renderer.LimitMemory, size)
		s.Fail(renderer.FaultGuest, fmt.Errorf("the renderer holds %d MiB, far over the %d MiB that it may; raise --context-memory or --memory",
			size>>20, s.limits.memory.Load()>>20))
	}
}

// excess gives what the context holds if that is too much, and otherwise 0.
func (s *Context) excess() uint64 {
	entitled := s.limits.entitled.Load()
	if used := s.used(); used > entitled+entitled/4+processMargin {
		return used
	}
	for _, api := range s.apis {
		if allocated := api.Allocated(); allocated > 2*entitled+driverMargin {
			return allocated
		}
	}
	return 0
}
