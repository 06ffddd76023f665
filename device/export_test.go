package device

import "github.com/nereid-gpu/nereid/renderer"

// PretendDMABuf has a blob in shared memory pass for a dma-buf, which a host with
// no GPU cannot make.
func (d *Device) PretendDMABuf(id uint32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.resources[id].host.kind = renderer.MemoryDMABuf
}
