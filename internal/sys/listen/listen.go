// Package listen creates Unix sockets that only their owner can use.
package listen

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxPath is the size of sun_path, less its terminator.
const maxPath = 107

// ErrInUse is wrapped by the error for a path that a running process listens on.
var ErrInUse = errors.New("in use by a running process")

// Unix listens at path with mode 0600. It replaces a socket that no process is
// bound to, and refuses a live one or any other kind of file. Closing the
// listener removes the path.
func Unix(path string) (net.Listener, error) {
	switch {
	case len(path) > maxPath:
		return nil, fmt.Errorf("the socket path %s has %d bytes and Linux allows %d; choose a shorter one", path, len(path), maxPath)
	case path == "" || path[0] == '@':
		return nil, fmt.Errorf("%q is not a file path, and an abstract socket is open to every user; give a path", path)
	}
	// Of two devices that start together, only one may judge a socket stale.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		defer func() { _ = dir.Close() }()
		lockBriefly(dir)
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// Linux gives the file the mode of the unbound socket, so it is never open to others.
	config := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		var chmodErr error
		err := c.Control(func(fd uintptr) { chmodErr = unix.Fchmod(int(fd), 0o600) })
		return errors.Join(err, chmodErr)
	}}
	return config.Listen(context.Background(), "unix", path)
}

// lockBriefly gives up after a second, since anyone can lock a folder like /tmp.
func lockBriefly(dir *os.File) {
	for range 100 {
		if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Live reports whether a process is bound to the stream socket at path. It asks
// with a datagram socket, which the kernel turns away for its type, so the
// listener sees no connection and cannot take the question for its one client.
func Live(path string) (bool, error) {
	conn, err := net.Dial("unixgram", path)
	switch {
	case err == nil:
		return true, conn.Close()
	case errors.Is(err, unix.EPROTOTYPE):
		return true, nil
	case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.ENOENT):
		return false, nil
	}
	return false, err
}

func removeStale(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket; choose another path", path)
	}
	live, err := Live(path)
	if err != nil {
		return fmt.Errorf("cannot tell whether %s is in use: %w", path, err)
	}
	if live {
		return fmt.Errorf("%s is %w; stop it or choose another path", path, ErrInUse)
	}
	return os.Remove(path)
}
