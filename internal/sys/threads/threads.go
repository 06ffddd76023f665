// Package threads keeps a Go process alive at a limit on tasks, such as systemd's TasksMax or
// RLIMIT_NPROC. The Go runtime ends the process if it cannot start a thread that it wants. It never
// ends an idle one, so a process that starts all that it will need early does not have to ask again.
package threads

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Reserve lowers GOMAXPROCS to at most running, and starts idle threads for that many goroutines
// and for blocked more that are in system calls. It takes at most a quarter of the limit on tasks,
// and lowers both numbers if that is less.
func Reserve(running, blocked int) {
	running = min(running, runtime.GOMAXPROCS(0))
	count := min(running+blocked, limit("/proc/self/cgroup", "/sys/fs/cgroup")/4)
	runtime.GOMAXPROCS(max(min(running, count/3), 1))

	var started, ended sync.WaitGroup
	started.Add(count)
	for range count {
		ended.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		})
	}
	ended.Wait()
}

// limit returns the lowest of RLIMIT_NPROC and pids.max in this process's cgroup and its parents.
func limit(membership, hierarchy string) int {
	most := math.MaxInt32
	var own unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &own) == nil {
		most = int(min(own.Cur, math.MaxInt32))
	}
	groups, _ := os.ReadFile(membership) // Without cgroups there is no such limit.
	for line := range strings.Lines(string(groups)) {
		group, unified := strings.CutPrefix(strings.TrimSpace(line), "0::/")
		for ; unified; group, unified = filepath.Dir(group), group != "." {
			text, _ := os.ReadFile(filepath.Join(hierarchy, group, "pids.max"))
			if n, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
				most = min(most, n)
			}
		}
	}
	return most
}
