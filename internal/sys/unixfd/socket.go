// Package unixfd passes file descriptors over Unix sockets, and makes, checks
// and maps the memory files that travel that way. The peer is never trusted:
// descriptors beyond those asked for are closed, and a file is mapped only
// after its size and seals have been checked.
package unixfd

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Socket types for Pair.
const (
	Stream    = unix.SOCK_STREAM
	SeqPacket = unix.SOCK_SEQPACKET
)

// ErrTruncated reports a packet or a list of descriptors that was longer than
// the reader allowed.
var ErrTruncated = errors.New("message has more bytes or descriptors than allowed")

// Pair returns two connected sockets: one to use here, and one to hand to
// another process or to Conn.
func Pair(socketType int) (*net.UnixConn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, socketType|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	far := os.NewFile(uintptr(fds[1]), "socket")
	near, err := Conn(os.NewFile(uintptr(fds[0]), "socket"))
	if err != nil {
		Close(far)
		return nil, nil, err
	}
	return near, far, nil
}

// Conn turns a file that holds a Unix socket into a connection. It closes the
// file, also when it fails.
func Conn(f *os.File) (*net.UnixConn, error) {
	defer Close(f)
	c, err := net.FileConn(f)
	if err != nil {
		return nil, fmt.Errorf("descriptor is not a connected socket: %w", err)
	}
	u, ok := c.(*net.UnixConn)
	if !ok {
		_ = c.Close()
		return nil, errors.New("descriptor is not a Unix socket")
	}
	return u, nil
}

// Write sends data with files attached to its first byte. The files stay open.
func Write(c *net.UnixConn, data []byte, files ...*os.File) error {
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, f := range files {
			fd, err := Number(f)
			if err != nil {
				return err
			}
			fds[i] = fd
		}
		rights = unix.UnixRights(fds...)
	}
	n, _, err := c.WriteMsgUnix(data, rights, nil)
	runtime.KeepAlive(files)
	if err == nil && n < len(data) {
		_, err = c.Write(data[n:])
	}
	return err
}

// TryWrite sends one packet if that takes no wait, and reports whether it did.
func TryWrite(c *net.UnixConn, packet []byte) bool {
	return withSocket(c, func(fd int) bool {
		return unix.Sendmsg(fd, packet, nil, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL) == nil
	})
}

// Watch returns a function that reports whether a Read would block. One goroutine may spin on it,
// since it allocates nothing.
func Watch(c *net.UnixConn) (awaitsData func() bool) {
	raw, err := c.SyscallConn()
	var empty bool
	poll := func(fd uintptr) {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		empty = n <= 0 // it is negative after a signal
	}
	return func() bool { return err == nil && raw.Control(poll) == nil && empty }
}

// withSocket gives f's result, or false if c is closed.
func withSocket(c *net.UnixConn, f func(fd int) bool) (ok bool) {
	raw, err := c.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) { ok = f(int(fd)) }) == nil && ok
}

// Read receives one packet, or what a stream has ready, with at most maxFiles
// descriptors, which the caller then owns. It returns io.EOF once the peer has
// gone, and no files with any error.
func Read(c *net.UnixConn, buf []byte, maxFiles int) (int, []*os.File, error) {
	control := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, controlLen, flags, _, err := c.ReadMsgUnix(buf, control)
	var files []*os.File
	if controlLen > 0 {
		files = parseRights(control[:controlLen])
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, unix.ECONNRESET), err == nil && n == 0:
		err = io.EOF
	case err != nil:
	case flags&(unix.MSG_TRUNC|unix.MSG_CTRUNC) != 0, len(files) > maxFiles:
		err = ErrTruncated
	default:
		return n, files, nil
	}
	Close(files...)
	return 0, nil, err
}

func parseRights(control []byte) []*os.File {
	// The kernel wrote these bytes, so they parse.
	messages, _ := unix.ParseSocketControlMessage(control)
	var files []*os.File
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return files
}

// PeerPID returns the process id of the other end, or 0 if it is not visible.
func PeerPID(c *net.UnixConn) (pid int) {
	withSocket(c, func(fd int) bool {
		cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil {
			pid = int(cred.Pid)
		}
		return err == nil
	})
	return pid
}
