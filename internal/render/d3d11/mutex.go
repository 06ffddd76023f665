package d3d11

import (
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/renderer"
)

// AcquireSync returns these Win32 values.
const (
	waitAbandoned d3d.HRESULT = 0x80
	waitTimeout   d3d.HRESULT = 0x102
)

// lockPeriod is how often the device is asked for a mutex that another context has.
const lockPeriod = time.Millisecond

// keyedMutex is kept in a texture's private data, and so lives as long as that. Once the texture
// has been exported, the device keeps the mutex, and this says only whether this texture holds it.
type keyedMutex struct{ key, held uint64 }

// keyedMutexes guards all of a context's keyed mutexes.
type keyedMutexes struct {
	mu sync.Mutex
	// released is made by whoever waits, and closed by the next ReleaseSync.
	released chan struct{}
}

// restoreDesc puts back what the library was not shown of a shared texture's description.
func (s *session) restoreDesc(c *dispatch.Call, usage *d3d.D3D11_USAGE, access, flags *uint32) {
	if t := s.textures.behind(com.Object(c.This)); t != nil {
		*usage, *access, *flags = d3d.D3D11_USAGE(t.Desc.Usage), t.Desc.CPUAccessFlags, t.Desc.MiscFlags&^dxvk.MiscLinearExport
	}
}

// getSharedHandle has no handle to give. But programs also call it to learn
// whether a resource is shared, and take a success with NULL for a no.
func (s *session) getSharedHandle(c *dispatch.Call, a *msg.IDXGIResource_GetSharedHandle) {
	if s.textures.behind(com.Object(c.This)) != nil {
		a.Ret = d3d.E_INVALIDARG
	}
}

func (ch *channel) hasKeyedMutex(id d3d.ID) bool {
	_, ptr, err := ch.Stream().Lookup(id, d3d.IUnknown)
	if err != nil {
		return false
	}
	shared := ch.s.textures.behind(com.Object(ptr))
	return shared != nil && shared.Desc.MiscFlags&d3d.D3D11_RESOURCE_MISC_SHARED_KEYEDMUTEX != 0
}

// sharedKey returns the key of a texture that other contexts may have, or 0.
func (s *session) sharedKey(texture com.Object) uint64 {
	if t := s.textures.behind(texture); t != nil {
		return t.key.Load()
	}
	return 0
}

func (s *session) acquireSync(c *dispatch.Call, a *msg.IDXGIKeyedMutex_AcquireSync) {
	expired := time.After(time.Duration(a.DwMilliseconds) * time.Millisecond)
	a.Ret = d3d.S_OK
	for k, shared := &s.mutexes, s.sharedKey(com.Object(c.This)); ; {
		k.mu.Lock()
		m := loadKeyedMutex(com.Object(c.This))
		var refusal uint64 = renderer.LockBusy
		var again <-chan time.Time
		switch {
		case m.held != 0:
		case shared != 0:
			refusal, again = s.Lock(shared, a.Key, false), time.After(lockPeriod)
		case m.key == a.Key:
			refusal = 0
		}
		if refusal != renderer.LockBusy {
			if a.Ret = waitAbandoned; refusal == 0 {
				a.Ret = storeKeyedMutex(com.Object(c.This), keyedMutex{key: m.key, held: 1})
			}
			k.mu.Unlock()
			return
		}
		if k.released == nil {
			k.released = make(chan struct{})
		}
		released := k.released
		k.mu.Unlock()
		if m.held != 0 && s.Rings.Len() <= 1 {
			a.Ret = d3d.DXGI_ERROR_INVALID_CALL // the caller itself holds it
			return
		}
		s.Park(func() {
			select {
			case <-released:
			case <-again:
			case <-expired:
				a.Ret = waitTimeout
			case <-s.Done():
				a.Ret = waitTimeout
			}
		})
		if a.Ret == waitTimeout {
			return
		}
	}
}

func (s *session) releaseSync(c *dispatch.Call, a *msg.IDXGIKeyedMutex_ReleaseSync) {
	if d, err := s.deviceOf(c.Target); err == nil {
		d.finish(true)
	}
	k := &s.mutexes
	k.mu.Lock()
	defer k.mu.Unlock()
	if loadKeyedMutex(com.Object(c.This)).held == 0 {
		a.Ret = d3d.DXGI_ERROR_INVALID_CALL
		return
	}
	if shared := s.sharedKey(com.Object(c.This)); shared != 0 {
		s.Lock(shared, a.Key, true)
	}
	a.Ret = storeKeyedMutex(com.Object(c.This), keyedMutex{key: a.Key})
	if k.released != nil {
		close(k.released)
		k.released = nil
	}
}

// AdjustQuery gives a texture with a keyed mutex the interface that the library lacks.
func (ch *channel) AdjustQuery(q *dispatch.Query) {
	if *q.IID == *d3d.IDXGIKeyedMutex.IID() && ch.hasKeyedMutex(q.Source) {
		// The two have the same ancestors, and the mutex's own methods never reach the library.
		q.IID, q.As = d3d.IDXGIResource.IID(), d3d.IDXGIKeyedMutex
	}
}
