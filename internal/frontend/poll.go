package frontend

import "github.com/nereid-gpu/nereid/internal/vring"

// Held returns how many control commands the device has yet to put in the used
// ring. It looks at the ring itself, so it is ahead of any interrupt.
func (d *Driver) Held() int {
	q := d.epoch.Load().queues[ControlQueue]
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err != nil {
		return 0
	}
	return int(q.nextAvail - vring.Load(q.used, vring.Index))
}
