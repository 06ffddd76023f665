package frontend

import (
	"encoding/binary"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/proto/vring"
)

// repeatBatch is the most repeated commands that the device is shown at once.
const repeatBatch = 8

// Repeat is Send for a control command with no reply body, which the interrupt
// handler offers anew for as long as it succeeds and again returns true. That
// costs the driver so little that the rate is the device's. Calls of again do not
// overlap, and must not use the driver.
func (d *Driver) Repeat(request []byte, again func() bool) *Call {
	return d.epoch.Load().queues[ControlQueue].send(request, virtiogpu.HeaderSize, again)
}

func (c *Call) repeats(written uint32) bool {
	if c.again == nil || written != virtiogpu.HeaderSize || virtiogpu.Type(binary.LittleEndian.Uint32(c.room)) != virtiogpu.OKNoData || !c.again() {
		return false
	}
	clear(c.room) // so that the next reply must be written to count
	return true
}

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
