//go:build amd64 || arm64 || riscv64 || ppc64le || loong64

// The wire is little-endian and naturally aligned, so on these machines a
// struct's memory is its encoding.

package transport

import (
	"sync/atomic"
	"unsafe"
)

// bytesOf gives the memory of a struct that holds only integers.
func bytesOf[T any](p *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p))
}

// UnmapOf gives the body of cmd, a RESOURCE_UNMAP, in place, or nil if it is too
// short. It may be aligned to only four bytes, which these machines allow.
func UnmapOf(cmd []byte) *Unmap {
	if len(cmd) < UnmapSize {
		return nil
	}
	return (*Unmap)(unsafe.Pointer(&cmd[HeaderSize]))
}

// Word32 gives the shared word at offset in mem. The caller has checked that
// it is inside mem and aligned to 4.
func Word32(mem []byte, offset uint32) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&mem[offset:][:4:4][0]))
}

// Word64 gives the shared word at offset in mem. The caller has checked that
// it is inside mem and aligned to 8.
func Word64(mem []byte, offset uint32) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&mem[offset:][:8:8][0]))
}

// UnmapSize is that of a whole UNMAP.
const UnmapSize = HeaderSize + int(unsafe.Sizeof(Unmap{}))
