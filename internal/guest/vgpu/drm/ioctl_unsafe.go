package drm

import (
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ioctl issues DRM request nr with arg. DRM takes the argument's size from the request and
// the direction from its own table, so every request can be encoded as read-write.
func ioctl[T any](fd int, nr uintptr, arg *T) error {
	request := 3<<30 | unsafe.Sizeof(*arg)<<16 | 'd'<<8 | nr
	for {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(arg)))
		switch {
		case errno == 0:
			return nil
		case errors.Is(errno, unix.EINTR), errors.Is(errno, unix.EAGAIN):
		default:
			return errno
		}
	}
}

// address pins a slice and returns its address for a pointer field of an ioctl argument.
func address[T any](pin *runtime.Pinner, s []T) uint64 {
	if len(s) == 0 {
		return 0
	}
	pin.Pin(&s[0])
	return uint64(uintptr(unsafe.Pointer(&s[0])))
}
