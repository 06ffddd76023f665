// Package d3d11 serves Direct3D 11 on DXVK, as a back end of package executor.
//
// DXVK's own thread protection is off, so a device context's lock covers every use of it. Each
// Direct3D device has one goroutine that sleeps on the GPU and one that polls queries.
//
// Locks are taken in this order: watched.mu, then a device context's lock or objects.mu, then
// history.mu, queries.mu or fence.mu, then gpuDevice.mu, sharedTextures.mu, boundBlobs.mu or the later locks of package executor.
package d3d11

import (
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
	"github.com/nereid-gpu/nereid/renderer"
)

// Backend is DXVK as an executor.Backend.
type Backend struct {
	library func() (*dxvk.Library, error)
	program *atomic.Pointer[string]
}

// New returns a back end that calls open, at most once, when it first needs the library. program
// is the name of the context that it is for, or "".
func New(open func(program string) (*dxvk.Library, error)) Backend {
	program := new(atomic.Pointer[string])
	program.Store(new(""))
	return Backend{sync.OnceValues(func() (*dxvk.Library, error) { return open(*program.Load()) }), program}
}

// Load opens DXVK.
func (b Backend) Load() error {
	_, err := b.library()
	return err
}

// Vulkan opens DXVK, and returns the loader and the GPU that another back end is to share with it.
func (b Backend) Vulkan() (*vulkan.Loader, vulkan.GPU, error) {
	library, err := b.library()
	if err != nil {
		return nil, vulkan.GPU{}, err
	}
	return library.Loader(), library.GPU, nil
}

// Probe makes a device, to learn what this GPU offers.
func (b Backend) Probe() (executor.Caps, error) {
	library, err := b.library()
	if err != nil {
		return executor.Caps{}, err
	}
	device, err := library.NewDevice()
	if err != nil {
		return executor.Caps{}, err
	}
	defer device.Close()
	description, err := device.Describe()
	return executor.Caps{API: "Direct3D 11", Library: description, Flags: probeCaps(device), Software: library.GPU.Software}, err
}

// ServeCopier copies to and from textures in GPU memory until the device closes conn.
func (b Backend) ServeCopier(conn *renderer.Conn) error {
	library, err := b.library()
	if err != nil {
		return err
	}
	return library.ServeCopier(conn)
}

// Open returns the Direct3D 11 part of a context.
func (b Backend) Open(c *executor.Context) executor.API {
	b.program.Store(new(c.Name()))
	s := &session{Context: c, library: b.library, host: dxvk.NewMeter(), gpu: dxvk.NewMeter()}
	s.objects.init()
	s.history.init()
	return s
}

// session is the Direct3D 11 part of one context.
type session struct {
	*executor.Context
	library func() (*dxvk.Library, error)

	objects  objects
	history  history
	textures sharedTextures
	bound    boundBlobs
	watched  watched
	mutexes  keyedMutexes
	// querying is the last device that was flushed with results awaited.
	querying atomic.Pointer[gpuDevice]
	// host and gpu are charged for a resource until the library destroys it,
	// which a view or a binding can put off past the release of its last id.
	host, gpu   dxvk.Meter
	everCharged atomic.Uint64
}

// libraryInUse is nil while the context has no device. It never loads the library.
func (s *session) libraryInUse() *dxvk.Library {
	if len(*s.objects.devices.Load()) == 0 {
		return nil
	}
	library, _ := s.library() // a device was made with it
	return library
}

// Audit ends the context if its GPU is lost, trims the shader cache, and frees the memory of
// released buffers and shared textures.
func (s *session) Audit() {
	if library := s.libraryInUse(); library != nil {
		library.TrimCache()
	}
	s.bound.retire()
	s.history.sweep()
	for _, d := range s.textures.devices() {
		if d.sharing.HasEnded() {
			d.submit(milestone{}, false)
		}
	}
	s.objects.mu.Lock()
	defer s.objects.mu.Unlock()
	for _, d := range *s.objects.devices.Load() {
		d.checkGPU()
	}
}

// Finish waits until the GPU has done every device's work so far.
func (s *session) Finish() {
	for _, d := range *s.objects.devices.Load() {
		if d.opened.Do(d.open); d.err == nil {
			d.finish(false)
		}
	}
}

// Close waits for the goroutines of the devices.
func (s *session) Close() {
	s.objects.threads.Wait()
	s.history.sweep()
	s.bound.retire()
}
