package launcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/safefile"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Create is safefile.Create for a confined device.
func (l *Launcher) Create(ctx context.Context, path string) (*os.File, error) {
	call, f, err := l.callForFile(ctx, request{Op: opCreate, Path: path})
	if err != nil {
		return nil, err
	}
	_ = call.Close()
	return f, nil
}

// WritePNG is safefile.WritePNG for a confined device.
func (l *Launcher) WritePNG(ctx context.Context, path string, write func(io.Writer) error) error {
	call, f, err := l.callForFile(ctx, request{Op: opReplacePNG, Path: path})
	if err != nil {
		return err
	}
	defer func() { _ = call.Close() }()
	defer context.AfterFunc(ctx, func() { _ = call.Close() })()
	if err = errors.Join(safefile.Fill(f, write), f.Close()); err == nil {
		err = send(call, request{Op: opReplacePNG})
	}
	_ = call.CloseWrite()
	// Either way the reply says that the launcher is done with the file.
	rep, _, replyErr := receive[reply](call)
	switch {
	case err != nil:
		return err
	case replyErr != nil:
		return noAnswer{replyErr}
	}
	return rep.err()
}

// callForFile gives the file its path as its name, so that errors name it.
func (l *Launcher) callForFile(ctx context.Context, req request) (*net.UnixConn, *os.File, error) {
	call, _, files, err := l.call(ctx, req, 1)
	if err != nil {
		return nil, nil, err
	}
	defer unixfd.Close(files...)
	fd, err := unix.FcntlInt(files[0].Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%s: %w", req.Path, err), call.Close())
	}
	return call, os.NewFile(uintptr(fd), req.Path), nil
}

func serveCreate(call *net.UnixConn, path string) error {
	f, err := safefile.Create(path)
	if err != nil {
		return err
	}
	defer unixfd.Close(f)
	return send(call, reply{}, f)
}

func serveReplacePNG(ctx context.Context, call *net.UnixConn, path string) error {
	defer context.AfterFunc(ctx, func() { _ = call.Close() })()
	return safefile.ReplacePNG(path, func(f *os.File) error {
		if err := send(call, reply{}, f); err != nil {
			return err
		}
		_, files, err := receive[request](call)
		unixfd.Close(files...)
		return err
	})
}

// A socketFile is a socket of the device's, which is removed when the device ends.
type socketFile struct {
	Path  string
	Inode uint64
	// A successor's socket can get the same inode number, but not the same time.
	Made time.Time
}

func findSocket(path string) (socketFile, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return socketFile{}, err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return socketFile{}, fmt.Errorf("%s is not a socket", path)
	}
	return socketFile{path, info.Sys().(*syscall.Stat_t).Ino, info.ModTime()}, nil
}

func removeSockets(sockets []socketFile) {
	for _, s := range sockets {
		if now, err := findSocket(s.Path); err == nil && now.Inode == s.Inode && now.Made.Equal(s.Made) {
			_ = os.Remove(s.Path)
		}
	}
}
