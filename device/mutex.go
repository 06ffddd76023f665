package device

import "github.com/nereid-gpu/nereid/renderer"

// A keyedMutex belongs to a shared texture. Only the device can keep it, since each context that
// has the texture is in a process of its own.
type keyedMutex struct {
	holder *context // or nil
	value  uint64   // of the last release
}

// lock carries out a renderer's request, and returns the Turn's Refusal.
func (d *Device) lock(c *context, m *renderer.Lock) uint64 {
	a := d.allocations[m.Key]
	if a == nil {
		return renderer.LockAbandoned
	}
	switch k := &a.mutex; {
	case k.holder != nil && k.holder.link == nil:
		return renderer.LockAbandoned
	case m.Release && k.holder == c:
		*k = keyedMutex{value: m.Value}
	case !m.Release && k.holder == nil && k.value == m.Value:
		k.holder = c
	default:
		return renderer.LockBusy
	}
	return 0
}
