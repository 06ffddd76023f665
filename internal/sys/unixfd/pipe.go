package unixfd

import (
	"os"

	"golang.org/x/sys/unix"
)

// pipeSize is the most that Linux gives an ordinary user by default.
const pipeSize = 1 << 20

// BulkPipe prepares one end of a pipe for bulk data. Reads and writes of the result heed deadlines,
// and end when it is closed. BulkPipe closes f, also when it fails.
func BulkPipe(f *os.File) (*os.File, error) {
	defer Close(f)
	fd, err := Number(f)
	if err == nil {
		err = unix.SetNonblock(fd, true)
	}
	if err != nil {
		return nil, err
	}
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, pipeSize) // a small pipe is only slower
	return Dup(f)
}
