package machine

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

// libvirt gives a back end no name, but leaves it the descriptor of its pid
// file, whose name holds the domain's id and the start of the domain's name.
var pidFile = regexp.MustCompile(`^(\d+)-(.+)-(?:video\d+|ua-[\w-]+)-vhost-user-gpu\.pid$`)

const (
	// libvirtShortName is how much of the name libvirt keeps there: characters or,
	// if its locale cannot decode them, bytes.
	libvirtShortName = 20
	qemuStartTimeout = 2 * time.Minute
)

// AwaitLibvirt returns the name of the domain for which libvirt started this
// process, or at once "" if it did not.
//
// It waits until QEMU has spoken on the vhost-user socket fd. libvirt moves this
// one process into the VM's cgroup just before QEMU runs, so children started
// any earlier would stay outside. A long name is then on QEMU's command line.
func AwaitLibvirt(ctx context.Context, fd int) string {
	id, name := fromPidFile("/proc/self/fd")
	if name == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, qemuStartTimeout)
	defer cancel()
	for ctx.Err() == nil {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 100); n > 0 {
			break
		}
	}
	if len(name) < libvirtShortName {
		return name
	}
	return fullName("/proc", id, name)
}

func fromPidFile(fdDir string) (id, name string) {
	entries, _ := os.ReadDir(fdDir) // Without /proc there is no name to find.
	for _, entry := range entries {
		target, _ := os.Readlink(filepath.Join(fdDir, entry.Name()))
		if m := pidFile.FindStringSubmatch(filepath.Base(target)); m != nil {
			return m[1], m[2]
		}
	}
	return "", ""
}

// fullName looks among this user's processes for the QEMU that uses the domain's private folder.
func fullName(procDir, id, short string) string {
	folder := "/domain-" + id + "-" + short + "/"
	files, _ := filepath.Glob(filepath.Join(procDir, "[0-9]*", "cmdline")) // The pattern is well formed.
	for _, file := range files {
		cmdline, err := os.ReadFile(file)
		if err != nil || !strings.Contains(string(cmdline), folder) || !ownedByUs(filepath.Dir(file)) {
			continue
		}
		if name := qemuargs.Command(strings.Split(string(cmdline), "\x00")).Name(); strings.HasPrefix(name, short) {
			return name
		}
	}
	return short
}
