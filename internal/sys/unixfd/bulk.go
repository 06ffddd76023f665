package unixfd

import (
	"os"

	"golang.org/x/sys/unix"
)

// BulkPair returns connected sockets for bulk data. They beat a pipe, whose two ends cannot copy at
// the same time. Reads and writes of near end when it is closed, and far is for another process.
func BulkPair() (near, far *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	err = unix.SetNonblock(fds[0], true)
	near, far = os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket")
	if err != nil {
		Close(near, far)
		return nil, nil, err
	}
	return near, far, nil
}
