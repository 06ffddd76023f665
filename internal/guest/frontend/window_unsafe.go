package frontend

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	readWrite = unix.PROT_READ | unix.PROT_WRITE
	zeros     = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
)

func (w *window) reserve(size uint64) (err error) {
	if size == 0 || size&(size-1) != 0 {
		return fmt.Errorf("a window of %d bytes is not a power of two", size)
	}
	w.bytes, err = unix.Mmap(-1, 0, int(size), readWrite, zeros)
	return os.NewSyscallError("mmap", err)
}

// overlay puts a file in the place of part of a mapping.
func overlay(part []byte, fd int, offset uint64) error {
	_, err := unix.MmapPtr(fd, int64(offset), unsafe.Pointer(&part[0]), uintptr(len(part)), readWrite, unix.MAP_SHARED|unix.MAP_FIXED)
	return os.NewSyscallError("mmap", err)
}

// blank puts zeros in the place of part of a mapping.
func blank(part []byte) error {
	_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&part[0]), uintptr(len(part)), readWrite, zeros|unix.MAP_FIXED)
	return os.NewSyscallError("mmap", err)
}
