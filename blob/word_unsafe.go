package blob

import (
	"fmt"
	"sync/atomic"
	"unsafe"
)

// Or atomically sets bits in the 32-bit word at offset.
func (m *Memory) Or(offset uint64, bits uint32) error {
	if offset%4 != 0 || m.size < 4 || offset > m.size-4 {
		return fmt.Errorf("offset %d is not that of a word in %d bytes", offset, m.size)
	}
	bytes, err := m.Bytes()
	if err != nil {
		return err
	}
	atomic.OrUint32((*uint32)(unsafe.Pointer(&bytes[offset])), bits)
	return nil
}
