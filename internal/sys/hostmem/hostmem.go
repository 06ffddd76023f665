// Package hostmem tells how much memory the host lets this process use.
package hostmem

import (
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Size returns the host's RAM and swap in bytes, or the limit of the process's
// cgroup if that is lower. The first call reads files that a sandbox hides, so
// it must come before the process confines itself.
var Size = sync.OnceValue(func() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // fails only for a bad pointer
	return min((info.Totalram+info.Totalswap)*uint64(info.Unit), cgroupLimit(os.DirFS("/")))
})

// cgroupLimit returns the lowest limit of the process's cgroup and its ancestors.
// A file that is missing, or that says "max", sets no limit.
func cgroupLimit(root fs.FS) uint64 {
	limit := uint64(math.MaxUint64)
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		mount, files := "sys/fs/cgroup", []string{"memory.max", "memory.high"}
		if slices.Contains(strings.Split(controllers, ","), "memory") { // version 1
			mount, files = "sys/fs/cgroup/memory", []string{"memory.limit_in_bytes"}
		} else if controllers != "" {
			continue
		}
		for dir := path.Join(mount, group); strings.HasPrefix(dir, mount); dir = path.Dir(dir) {
			for _, file := range files {
				text, _ := fs.ReadFile(root, path.Join(dir, file))
				if n, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
					limit = min(limit, n)
				}
			}
		}
	}
	return limit
}
