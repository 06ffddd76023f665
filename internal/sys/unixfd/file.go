package unixfd

import (
	"errors"
	"io"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Number returns the descriptor of f. Unlike os.File.Fd it leaves the blocking
// mode alone, which another process may share. The number is valid while f is
// open and reachable.
func Number(f *os.File) (int, error) {
	raw, err := f.SyscallConn()
	if err != nil {
		return -1, err
	}
	number := -1
	err = raw.Control(func(fd uintptr) { number = int(fd) })
	return number, err
}

// Dup returns a second descriptor for f.
func Dup(f *os.File) (*os.File, error) {
	defer runtime.KeepAlive(f)
	fd, err := Number(f)
	if err != nil {
		return nil, err
	}
	fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	return os.NewFile(uintptr(fd), f.Name()), nil
}

// Close closes descriptors that hold no unwritten data, for which an error
// from close means nothing. It skips nil files.
func Close(files ...*os.File) {
	for _, f := range files {
		if f != nil {
			_ = f.Close()
		}
	}
}

// NextData returns the first range of f, at or after an offset, that is not a hole. It returns io.EOF
// if there is none. It moves the file's position.
func NextData(f *os.File, from int64) (start, end int64, err error) {
	if start, err = f.Seek(from, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
		return 0, 0, io.EOF
	}
	if err == nil {
		end, err = f.Seek(start, unix.SEEK_HOLE)
	}
	return start, end, err
}
