package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/integration/vm/internal/control"
)

// boot prepares the guest and returns the port to the test.
func boot() (*os.File, error) {
	modules, err := readWords(control.BootModules)
	if err != nil {
		return nil, err
	}
	if err := loadModules(modules); err != nil {
		return nil, err
	}
	switch {
	case slices.Contains(modules, "9p"):
		err = mountDebian(control.Debian, "9p", "trans=virtio,cache=loose,msize=512000")
	case slices.Contains(modules, "squashfs"):
		const disk = "/dev/sda"
		for unix.Access(disk, unix.F_OK) != nil {
			time.Sleep(10 * time.Millisecond)
		}
		err = mountDebian(disk, "squashfs", "")
	}
	if err != nil {
		return nil, err
	}
	return openPort()
}

func readWords(path string) ([]string, error) {
	text, err := os.ReadFile(path)
	return strings.Fields(string(text)), err
}

func loadModules(names []string) error {
	for _, name := range names {
		files, err := readWords(filepath.Join(control.Modules, name+".list"))
		if err != nil {
			return err
		}
		for _, file := range files {
			image, err := os.ReadFile(filepath.Join(control.Modules, file))
			if err == nil {
				err = unix.InitModule(image, "")
			}
			if err != nil && !errors.Is(err, unix.EEXIST) {
				return fmt.Errorf("loading %s: %w", file, err)
			}
		}
	}
	return nil
}

// mountDebian makes the rig's root a writable place to chroot into.
func mountDebian(source, kind, options string) error {
	for _, dir := range []string{"/mnt/upper", "/mnt/work"} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	const bind = unix.MS_BIND | unix.MS_REC
	for _, m := range []struct {
		source, target, kind string
		flags                uintptr
		options              string
	}{
		{source, "/mnt/lower", kind, unix.MS_RDONLY, options},
		{"overlay", control.Debian, "overlay", 0, "lowerdir=/mnt/lower,upperdir=/mnt/upper,workdir=/mnt/work"},
		{"/dev", control.Debian + "/dev", "", bind, ""},
		{"/proc", control.Debian + "/proc", "", bind, ""},
		{"/sys", control.Debian + "/sys", "", bind, ""},
		{"/tmp", control.Debian + "/tmp", "", bind, ""},
		{"/bin", control.Debian + "/guest", "", bind, ""},
		{"tmpfs", control.Debian + "/run", "tmpfs", 0, "mode=700"},
	} {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mounting %s: %w", m.target, err)
		}
	}
	return nil
}

// openPort waits for the port, which QEMU announces some time after the driver has loaded.
func openPort() (*os.File, error) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		names, err := filepath.Glob("/sys/class/virtio-ports/*/name")
		if err != nil {
			return nil, err
		}
		for _, path := range names {
			if name, _ := readWords(path); slices.Equal(name, []string{control.Port}) {
				return os.OpenFile("/dev/"+filepath.Base(filepath.Dir(path)), os.O_RDWR, 0)
			}
		}
	}
}
