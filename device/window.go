package device

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/nereid-gpu/nereid/blob"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// A mapping is a blob's place in the window.
type mapping struct {
	offset, size uint64
	made         bool // belongs to the mapper's goroutine
}

func (d *Device) mapBlob(r *request, m virtiogpu.ResourceMapBlob) error {
	res, err := d.resource(m.ResourceID)
	switch {
	case err != nil:
		return err
	case !res.mappable:
		return invalid(fmt.Sprintf("resource %d is not a mappable host blob", res.id))
	case res.mapping != nil:
		return invalid(fmt.Sprintf("resource %d is mapped already", res.id))
	case res.opaque():
		// Linux asks this of every blob that may be mapped, whether or not it will be.
		d.log.Debug("blob not mapped: its memory is private to the host's GPU driver", "resource", res.id)
		return &refusal{code: virtiogpu.ErrUnspec, reported: true}
	}
	if err := r.needRoom(virtiogpu.Size[virtiogpu.MapInfo]()); err != nil {
		return err
	}
	place := &mapping{offset: m.Offset, size: blob.PageAlign(res.size)}
	if err := d.window.Take(place.offset, place.size); err != nil {
		return invalid(err.Error())
	}
	res.mapping = place
	r.answer(virtiogpu.OKMapInfo)
	r.reply = virtiogpu.Append(r.reply, virtiogpu.MapInfo{MapInfo: cmp.Or(res.kept.mapInfo, virtiogpu.MapCacheCached)})
	reply := d.hold(r)
	d.mapper.add(change{place, res.host.Retain(), func(err error) {
		if err == nil {
			d.replies.release(reply)
			return
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		if res.mapping == place {
			res.mapping = nil
			d.window.Free(place.offset)
		}
		d.releaseReply(reply, fmt.Errorf("mapping resource %d: %w", res.id, err))
	}})
	return nil
}

func (d *Device) unmapBlob(r *request, m virtiogpu.Resource) error {
	res, err := d.resource(m.ResourceID)
	switch {
	case err != nil:
		return err
	case res.mapping != nil:
		d.unmap(r, res)
	case !res.opaque(): // Linux also unmaps what it failed to map
		return invalid(fmt.Sprintf("resource %d is not mapped", res.id))
	}
	return nil
}

// unmap frees a blob's place at once, and answers r when the guest has lost sight of it.
func (d *Device) unmap(r *request, res *resource) {
	place, reply := res.mapping, d.hold(r)
	res.mapping = nil
	d.window.Free(place.offset)
	d.mapper.add(change{place: place, done: func(err error) {
		if err != nil {
			d.log.Warn("the monitor did not unmap a blob", "offset", place.offset, "error", err)
		}
		d.replies.release(reply)
	}})
}

// The mapper changes the window in queue order, away from the control queue:
// each change is a round trip through the monitor's main loop.
type mapper struct {
	worker sync.WaitGroup

	mu      sync.Mutex
	window  Window
	changes []change
	busy    bool   // a goroutine is working through changes
	resets  uint64 // so far
}

// A change maps memory, of which it holds a reference, or unmaps if memory is nil.
type change struct {
	place  *mapping
	memory *blob.Memory
	done   func(error)
}

func (m *mapper) setWindow(w Window) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.window = w
}

func (m *mapper) add(c change) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changes = append(m.changes, c)
	if !m.busy {
		m.busy = true
		m.worker.Go(m.work)
	}
}

// wait returns once no call to a Window is in progress. The caller must not hold Device.mu.
func (m *mapper) wait() { m.worker.Wait() }

func (m *mapper) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.changes {
		c.memory.Release()
	}
	m.changes = nil
	m.resets++
}

func (m *mapper) work() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(m.changes) > 0 {
		c, window, resets := m.changes[0], m.window, m.resets
		m.changes = m.changes[1:]
		m.mu.Unlock()
		c.done(c.apply(window))
		m.mu.Lock()
		if resets != m.resets && c.place.made {
			// The monitor may have made this mapping after it emptied the window.
			m.mu.Unlock()
			_ = change{place: c.place}.apply(window) // fails if it was before
			m.mu.Lock()
		}
	}
	m.changes, m.busy = nil, false
}

func (c change) apply(w Window) error {
	defer c.memory.Release()
	switch {
	case w == nil:
		return errors.New("the monitor gives the device no host-visible memory")
	case c.memory != nil:
		fd, err := unixfd.Number(c.memory.File())
		if err == nil {
			err = w.Map(fd, c.place.offset, c.place.size)
		}
		c.place.made = err == nil
		return err
	case c.place.made:
		c.place.made = false
		return w.Unmap(c.place.offset, c.place.size)
	}
	return nil
}
