package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/sys/safefile"
	"github.com/nereid-gpu/nereid/qmp"
)

// Screendump saves an output's picture at path. The device of another user, such
// as libvirt's, cannot write there, so its file is made beside its socket and
// then copied.
func Screendump(ctx context.Context, c *qmp.Client, socket, path string, head uint32) error {
	info, err := os.Stat(socket)
	if err != nil {
		return err
	}
	if path, err = absolute(path); err != nil {
		return err
	}
	dump := func(path string) error {
		_, err := Call[qapi.None](ctx, c, "screendump", qapi.Screendump{Filename: path, Head: head})
		return err
	}
	if machine.Owner(info) == os.Geteuid() {
		return dump(path)
	}
	if socket, err = absolute(socket); err == nil {
		socket, err = filepath.EvalSymlinks(socket) // /var/run is a link, for example
	}
	if err != nil {
		return err
	}
	staged := fmt.Sprintf("%s.%d.png", socket, os.Getpid())
	if err := dump(staged); err != nil {
		return err
	}
	return errors.Join(copyOwned(staged, path, machine.Owner(info)), os.Remove(staged))
}

// TraceStart begins a recording at path. If another user's device cannot create the file, the error
// says where it can.
func TraceStart(ctx context.Context, c *qmp.Client, socket, path, name string) error {
	path, err := absolute(path)
	if err != nil {
		return err
	}
	_, err = Call[qapi.None](ctx, c, "trace-start", qapi.TraceStart{Filename: path, Name: name})
	info, statErr := os.Stat(socket)
	if err == nil || statErr != nil || machine.Owner(info) == os.Geteuid() || !strings.HasSuffix(err.Error(), syscall.EACCES.Error()) {
		return err
	}
	return fmt.Errorf("%w; the device runs as another user, so record to %s", err, filepath.Join(filepath.Join(machine.SharedCache(machine.Owner(info)), strings.TrimSuffix(filepath.Base(socket), ".qmp")), filepath.Base(path)))
}

// copyOwned takes only a plain file of that user's, who could have put anything in its place.
func copyOwned(from, to string, uid int) error {
	in, err := os.OpenFile(from, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	if info, err := in.Stat(); err != nil || !info.Mode().IsRegular() || machine.Owner(info) != uid {
		return fmt.Errorf("%s is not the file that the device wrote", from)
	}
	return safefile.WritePNG(to, func(w io.Writer) error {
		_, err := io.Copy(w, in)
		return err
	})
}

// absolute returns a path that the device, which has another working folder, can follow. The
// device follows no symbolic link, so the working folder is given by its own path, not by $PWD.
func absolute(path string) (string, error) {
	if filepath.IsAbs(path) {
		return path, nil
	}
	here, err := syscall.Getwd()
	return filepath.Join(here, path), err
}
