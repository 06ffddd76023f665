package virtqueue

import (
	"fmt"
	"slices"
	"time"
)

// A monitor that changes the bounds of a region removes it and then adds its
// parts, while the queues in it run. So a removed region goes on serving the
// addresses that no other covers, for a short time.
const (
	removalDelay = time.Second
	maxRemoved   = 64
)

// AddRegion adds a region to the memory table and takes over its file, also when it fails.
func (m *Memory) AddRegion(r Region) error {
	added, err := checkRegions([]Region{r})
	m.mu.Lock()
	defer m.mu.Unlock()
	live := m.liveRegions()
	if err == nil && slices.ContainsFunc(live, func(o *region) bool { return r.Addr < o.Addr+o.Size && o.Addr < r.Addr+r.Size }) {
		err = fmt.Errorf("the memory region at %#x overlaps another", r.Addr)
	}
	if err != nil {
		_ = r.File.Close()
		return err
	}
	m.regions = slices.Insert(m.regions, len(live), added...)
	m.tables++
	return nil
}

func (m *Memory) liveRegions() []*region { return m.regions[:len(m.regions)-m.removed] }

// RemoveRegion takes the region of size bytes at addr out of the memory table. Its
// addresses may be given to another region at once, and fail within a second if they are not.
func (m *Memory) RemoveRegion(addr, size uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	live := m.liveRegions()
	i := slices.IndexFunc(live, func(r *region) bool { return r.Addr == addr && r.Size == size })
	if i < 0 {
		return fmt.Errorf("there is no memory region of %#x bytes at %#x", size, addr)
	}
	r := live[i]
	copy(live[i:], live[i+1:])
	live[len(live)-1] = r
	if m.removed++; m.removed > maxRemoved {
		m.dropRemoved(m.regions[len(m.regions)-1])
	}
	time.AfterFunc(removalDelay, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.dropRemoved(r)
	})
	return nil
}

// dropRemoved frees a removed region, unless it is gone already.
func (m *Memory) dropRemoved(r *region) {
	if i := slices.Index(m.regions, r); i >= len(m.liveRegions()) {
		r.release()
		m.regions = slices.Delete(m.regions, i, i+1)
		m.removed--
		m.tables++
	}
}

// Missed reports whether an address outside the table was used since the last call.
func (m *Memory) Missed() bool { return m.missed.Load() && m.missed.Swap(false) }
