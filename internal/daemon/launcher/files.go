package launcher

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

func (s *server) serveFile(call *net.UnixConn, req request) error {
	switch req.Op {
	case opCreate:
		f, err := create(req.Path)
		if err != nil {
			return err
		}
		defer unixfd.Close(f)
		return send(call, reply{}, f)
	case opRemoveAtExit:
		return s.noteSocket(req.Path)
	default:
		return fmt.Errorf("unknown request %d", req.Op)
	}
}

func create(path string) (*os.File, error) {
	notPlain := fmt.Errorf("%s exists and is not a plain file; choose another name", path)
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil, notPlain
	}
	// The flags and the second look cover a file that changes in between.
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY, 0o600)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(notPlain, f.Close())
	}
	return f, nil
}

func (s *server) noteSocket(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s is not a socket", path)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sockets[path] = info
	return nil
}

func (s *server) removeSockets() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for path, noted := range s.sockets {
		// A successor's socket can get the same inode number, but not the same time.
		if now, err := os.Lstat(path); err == nil && os.SameFile(noted, now) && now.ModTime().Equal(noted.ModTime()) {
			_ = os.Remove(path)
		}
	}
}
