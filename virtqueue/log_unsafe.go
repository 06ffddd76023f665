package virtqueue

import (
	"sync/atomic"
	"unsafe"
)

// logPage is the memory that one bit of a dirty log stands for.
const logPage = 4096

// SetLog makes each write to guest memory set the bit of its page in bitmap, as vhost's dirty log
// does, so that a monitor can copy RAM while the guest runs. bitmap is aligned to four bytes. Nil
// ends that, and the old bitmap is not touched once SetLog has returned.
func (m *Memory) SetLog(bitmap []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.log = unsafe.Slice((*atomic.Uint32)(unsafe.Pointer(unsafe.SliceData(bitmap))), len(bitmap)/4)
}

// Wrote follows a write through a slice from Bytes.
func (v View) Wrote(addr, size uint64) {
	log := v.m.log
	if len(log) == 0 || size == 0 {
		return
	}
	for page := addr / logPage; page <= (addr+size-1)/logPage && page/32 < uint64(len(log)); page++ {
		log[page/32].Or(1 << (page % 32))
	}
}

// WroteAll logs all of guest memory, for writes that another process has made.
func (v View) WroteAll() {
	for _, r := range v.m.regions {
		v.Wrote(r.Addr, r.Size)
	}
}
