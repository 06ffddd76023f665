package executor

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
	"github.com/nereid-gpu/nereid/renderer"
)

// exports is the textures that have been staged with the device.
type exports struct {
	// staging lets one export at a time wait for its answer.
	staging sync.Mutex
	// count is the length of blobIDs.
	count atomic.Int32

	mu      sync.Mutex
	answer  chan *renderer.Exported
	blobIDs map[d3d.ID]uint64
}

func (e *exports) answered(m *renderer.Exported) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.answer != nil {
		e.answer <- m
		e.answer = nil
	}
}

// stage hands memory to the device and waits until the guest can claim it. It returns the key of
// the memory in the device's account.
func (s *Context) stage(export renderer.Export) (key uint64, err error) {
	s.Watchdog.device.begin()
	defer s.Watchdog.device.end()
	e := &s.exports
	e.staging.Lock()
	defer e.staging.Unlock()
	answer := make(chan *renderer.Exported, 1)
	e.mu.Lock()
	e.answer = answer
	e.mu.Unlock()
	export.Context = s.id
	if err := s.conn.Send(&export); err != nil {
		return 0, err
	}
	select {
	case m := <-answer:
		if m.Error != "" {
			return 0, fmt.Errorf("%s: %w", m.Error, d3d.E_OUTOFMEMORY.Err())
		}
		return m.Key, nil
	case <-s.done:
		return 0, ring.ErrStopped
	}
}

// withdraw drops the export of a released texture, unless the guest has claimed
// it. Nobody would claim it now, and the device would hold its memory.
func (s *Context) withdraw(id d3d.ID) {
	e := &s.exports
	if e.count.Load() == 0 {
		return
	}
	e.mu.Lock()
	blobID, ok := e.blobIDs[id]
	delete(e.blobIDs, id)
	e.count.Store(int32(len(e.blobIDs)))
	e.mu.Unlock()
	if ok {
		s.send(&renderer.Withdraw{Context: s.id, BlobID: blobID})
	}
}

// Export hands the memory of object id to the device, and waits until the guest can claim it. It
// returns the memory's key. Releasing the id withdraws an export that nobody has claimed.
//
// The caller has taken the memory out of its charges. The device counts it from now on, at least
// until release is called, as it does after Hold.
func (s *Context) Export(id d3d.ID, export renderer.Export) (key uint64, release func(), err error) {
	s.ReportMemory()
	if key, err = s.stage(export); err != nil {
		return 0, nil, err
	}
	release = s.hold(key, export.Memory.Size)
	e := &s.exports
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.blobIDs == nil {
		e.blobIDs = map[d3d.ID]uint64{}
	}
	e.blobIDs[id] = export.BlobID
	e.count.Store(int32(len(e.blobIDs)))
	return key, release, nil
}
