// Package safefile writes files that hold a guest's content, at paths that a user or a QMP client
// names. Each file is new and for its owner alone. No symbolic link is followed, in any part of the
// path, and nothing that exists is lost, except that a PNG picture may replace another.
package safefile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const pngSignature = "\x89PNG\r\n\x1a\n"

// Create makes a file with mode 0600, and opens it for writing. The path must not exist.
func Create(path string) (*os.File, error) {
	t, err := openTarget(path)
	if err != nil {
		return nil, err
	}
	defer t.close()
	return t.create(t.name)
}

// WritePNG has write fill a new file with mode 0600, which takes the name path once it is whole.
// The path must be free or name a PNG picture.
func WritePNG(path string, write func(io.Writer) error) error {
	return ReplacePNG(path, func(f *os.File) error { return Fill(f, write) })
}

// Fill calls write with a buffer in front of f.
func Fill(f *os.File, write func(io.Writer) error) error {
	w := bufio.NewWriterSize(f, 64<<10)
	if err := write(w); err != nil {
		return err
	}
	return w.Flush()
}

// ReplacePNG is WritePNG for a caller that needs the descriptor. It closes the file itself.
func ReplacePNG(path string, write func(*os.File) error) error {
	t, err := openTarget(path)
	if err != nil {
		return err
	}
	defer t.close()
	if err := t.checkReplaceable(); err != nil {
		return err
	}
	// The name starts as the target's does, so that one AppArmor rule covers both.
	temporary := t.name[:min(len(t.name), unix.NAME_MAX-16)] + "." + rand.Text()[:8] + ".tmp"
	f, err := t.create(temporary)
	if err != nil {
		return err
	}
	if err = errors.Join(write(f), f.Close()); err == nil {
		err = t.checkReplaceable() // writing may have taken long
	}
	if err == nil {
		err = t.wrap("rename", unix.Renameat(t.folder, temporary, t.folder, t.name))
	}
	if err != nil {
		_ = unix.Unlinkat(t.folder, temporary, 0) // The first error says more.
	}
	return err
}

// A target is a name in a folder that is held open, so that the folder cannot be exchanged for a link.
type target struct {
	path   string
	folder int
	name   string
}

func openTarget(path string) (*target, error) {
	folder, name := filepath.Split(path)
	if name == "" || name == "." || name == ".." {
		return nil, fmt.Errorf("%.200q is not the name of a file", path)
	}
	t := &target{path: path, name: name}
	walked := "."
	if filepath.IsAbs(path) {
		walked = "/"
	}
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	var err error
	if t.folder, err = unix.Open(walked, flags, 0); err != nil {
		return nil, t.wrap("open", err)
	}
	for part := range strings.FieldsFuncSeq(folder, func(r rune) bool { return r == '/' }) {
		walked = filepath.Join(walked, part)
		next, err := unix.Openat(t.folder, part, flags, 0)
		t.close()
		if err != nil {
			if link, notLink := os.Readlink(walked); notLink == nil {
				return nil, fmt.Errorf("%s is a symbolic link to %s, and links are not followed; give the folder's own path", walked, link)
			}
			return nil, t.wrap("open", err)
		}
		t.folder = next
	}
	return t, nil
}

func (t *target) close() { _ = unix.Close(t.folder) }

func (t *target) wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: t.path, Err: err}
}

func (t *target) create(name string) (*os.File, error) {
	// O_EXCL also refuses a symbolic link, even one that leads nowhere.
	fd, err := unix.Openat(t.folder, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if errors.Is(err, unix.EEXIST) {
		return nil, fmt.Errorf("%s exists already; remove it or choose another name", t.path)
	}
	if err != nil {
		return nil, t.wrap("open", err)
	}
	return os.NewFile(uintptr(fd), t.path), nil
}

// checkReplaceable returns nil if the name is free or that of a PNG picture.
func (t *target) checkReplaceable() error {
	refusal := fmt.Errorf("%s exists and is not a PNG picture; remove it or choose another name", t.path)
	// Opening a device can have effects, so the type comes first.
	var st unix.Stat_t
	switch err := unix.Fstatat(t.folder, t.name, &st, unix.AT_SYMLINK_NOFOLLOW); {
	case errors.Is(err, unix.ENOENT):
		return nil
	case err != nil:
		return t.wrap("stat", err)
	case st.Mode&unix.S_IFMT != unix.S_IFREG:
		return refusal
	}
	fd, err := unix.Openat(t.folder, t.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return t.wrap("open", err)
	}
	defer func() { _ = unix.Close(fd) }()
	head := make([]byte, len(pngSignature))
	if _, err := unix.Pread(fd, head, 0); err != nil || string(head) != pngSignature {
		return refusal
	}
	return nil
}
