package device

import "github.com/nereid-gpu/nereid/renderer"

// PretendDMABuf has a blob in shared memory pass for a dma-buf, which a host with
// no GPU cannot make.
func (d *Device) PretendDMABuf(id uint32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.resources[id].host.kind = renderer.MemoryDMABuf
}

// DuringScanOut calls f as if it were the copy of a resource to the screen.
func (d *Device) DuringScanOut(id uint32, f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	_ = d.lendDuring(func() error {
		f()
		return nil
	}, d.resources[id].key())
}
