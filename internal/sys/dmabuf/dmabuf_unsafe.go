// Package dmabuf makes dma-bufs from shared memory, and brackets the processor's
// reads of one (Linux's linux/udmabuf.h and linux/dma-buf.h).
package dmabuf

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Path is the device that turns shared memory into dma-bufs.
const Path = "/dev/udmabuf"

// The ioctl requests.
const (
	udmabufCreate = 0x40187542
	dmaBufSync    = 0x40086200
)

// Device is an open /dev/udmabuf.
type Device struct{ file *os.File }

// Open opens the device.
func Open() (*Device, error) {
	f, err := os.OpenFile(Path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return &Device{f}, nil
}

// Close closes the device. Its dma-bufs stay valid.
func (d *Device) Close() error { return d.file.Close() }

// Wrap returns a dma-buf of the first size bytes of memfd. Those must be whole
// pages, and memfd must be sealed against shrinking but not against writing.
func (d *Device) Wrap(memfd *os.File, size uint64) (*os.File, error) {
	defer runtime.KeepAlive(memfd)
	const closeOnExec = 1
	number, err := unixfd.Number(memfd)
	if err != nil {
		return nil, err
	}
	request := struct {
		memfd, flags uint32
		offset, size uint64
	}{memfd: uint32(number), flags: closeOnExec, size: size}
	fd, err := ioctl(d.file, udmabufCreate, unsafe.Pointer(&request))
	if err != nil {
		return nil, os.NewSyscallError("UDMABUF_CREATE", err)
	}
	return os.NewFile(fd, "udmabuf"), nil
}

// Read calls read, which reads a mapping of buf, and lets the exporter make its
// caches coherent around that. The kernel would first wait for the GPU's writes
// to buf, for as long as they take, so the exporter is not told while there are any.
func Read(buf *os.File, read func() error) error {
	const syncRead, syncEnd = 1, 4
	fd, err := unixfd.Number(buf)
	if err != nil {
		return err
	}
	sync := func(flags uint64) bool {
		_, err := ioctl(buf, dmaBufSync, unsafe.Pointer(&flags))
		return err == nil
	}
	if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); ready == 1 && sync(syncRead) {
		defer sync(syncRead | syncEnd)
	}
	return read()
}

func ioctl(f *os.File, request uintptr, argument unsafe.Pointer) (uintptr, error) {
	defer runtime.KeepAlive(f)
	fd, err := unixfd.Number(f)
	if err != nil {
		return 0, err
	}
	result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument))
	if errno != 0 {
		return 0, errno
	}
	return result, nil
}
