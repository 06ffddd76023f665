package qemu

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

// Names are the names under which programs look for an x86-64 QEMU.
var Names = []string{PatchedProgram, "qemu-system-x86_64", "qemu-kvm", "kvm"}

// inspect passes the contents of a program, which it looks up on PATH, to test.
func inspect(program string, test func(contents []byte) bool) bool {
	path, err := exec.LookPath(program)
	if err != nil {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return false
	}
	contents, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(contents) }()
	return test(contents)
}

// IsBinary says whether a program is QEMU itself, and not a script. It does not run the program.
func IsBinary(program string) bool {
	return inspect(program, func(contents []byte) bool {
		return bytes.HasPrefix(contents, []byte("\x7fELF")) && versionLine.Match(contents)
	})
}

// machineOptions are options of QEMU that nearly every VM has one of.
var machineOptions = []string{"m", "machine", "M", "accel", "enable-kvm", "smp", "drive", "blockdev", "hda", "cdrom", "kernel", "device", "readconfig"}

var allArguments = regexp.MustCompile(`\$\{?[@*]`)

// TakesOptions says whether QEMU's options can be added to the command. If not,
// the command is a front end: a program that writes QEMU's command line itself.
func TakesOptions(c qemuargs.Command) bool {
	program := c.Program()
	if qemuargs.IsEmulator(program[len(program)-1]) || IsBinary(c[0]) {
		return true
	}
	// A wrapper is given QEMU's options and hands its arguments on.
	return c.Options().Has(machineOptions...) && inspect(c[0], func(contents []byte) bool {
		return bytes.HasPrefix(contents, []byte("#!")) && allArguments.Match(contents)
	})
}

// AsksForHelp says whether QEMU will print something and exit, with no VM.
func AsksForHelp(c qemuargs.Command) bool {
	return slices.ContainsFunc(c.Options(), func(o qemuargs.Option) bool {
		switch o.Name {
		case "version", "h", "help", "dump-vmstate":
			return true
		case "", "append", "name":
			return false
		}
		return slices.ContainsFunc(qemuargs.Split(o.Value()), func(part string) bool {
			return part == "help" || part == "?" || part == "model=help"
		})
	})
}

// IsProbe says whether a front end starts this QEMU only to ask what it can do.
// libvirt starts the machine "none" for that. Proxmox and Incus start a paused
// machine that has no name, no size and no devices.
func IsProbe(c qemuargs.Command) bool {
	options := c.Options()
	return AsksForHelp(c) || options.Merged("type", "machine", "M")["type"] == "none" ||
		options.Has("S") && !options.Has("name", "m", "object", "readconfig", "device", "hda", "cdrom", "kernel")
}

// FindInstalled returns the absolute path of a program. It looks beside this
// program and then on PATH, and passes over links to this program.
func FindInstalled(name string) (string, error) {
	return find(name, func(string) bool { return true })
}

// FindBest returns the patched QEMU or, if that is not installed, the system's.
func FindBest() (string, error) {
	if path, err := FindInstalled(PatchedProgram); err == nil {
		return path, nil
	}
	for _, name := range slices.Concat(Names[1:], []string{"/usr/libexec/qemu-kvm", "qemu-system-aarch64"}) {
		// A script of that name may be a stand-in, which would call this program again.
		if path, err := find(name, IsBinary); err == nil {
			return path, nil
		}
	}
	return "", errors.New("no QEMU is on PATH")
}

func find(name string, accept func(path string) bool) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	own, err := os.Stat(self)
	if err != nil {
		return "", err
	}
	paths := []string{name}
	if filepath.Base(name) == name {
		paths = nil
		for _, dir := range append([]string{filepath.Dir(self)}, filepath.SplitList(os.Getenv("PATH"))...) {
			if filepath.IsAbs(dir) {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
	}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err == nil && !info.IsDir() && unix.Access(path, unix.X_OK) == nil && !os.SameFile(info, own) && accept(path) {
			return filepath.Abs(path)
		}
	}
	return "", errors.New("the program " + name + " was not found")
}
