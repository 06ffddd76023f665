package testenv

import (
	"testing"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Footprint is what a process holds that can leak.
type Footprint struct {
	Descriptors int
	// Mappings counts the shared ones, since the Go heap's come and go as it pleases.
	Mappings int
	// Processes counts descendants, zombies included.
	Processes int
}

// FootprintOf looks at a running process.
func FootprintOf(pid int) (Footprint, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return Footprint{}, err
	}
	descriptors, err := process.FileDescriptorsLen()
	if err != nil {
		return Footprint{}, err
	}
	maps, err := process.ProcMaps()
	if err != nil {
		return Footprint{}, err
	}
	f := Footprint{Descriptors: descriptors, Processes: len(Descendants(pid))}
	for _, m := range maps {
		if m.Perms.Shared {
			f.Mappings++
		}
	}
	return f, nil
}

// Descendants lists the children of a process, their children, and so on.
func Descendants(pid int) []int {
	children := map[int][]int{}
	all, _ := procfs.AllProcs() // without /proc, no process has children
	for _, process := range all {
		if stat, err := process.Stat(); err == nil { // or else it has just ended
			children[stat.PPID] = append(children[stat.PPID], stat.PID)
		}
	}
	found := children[pid]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

// CapMemory lets a running process grow by only so many bytes. The resource is unix.RLIMIT_DATA, or
// unix.RLIMIT_AS to count shared and reserved memory too.
func CapMemory(tb testing.TB, pid, resource int, room uint64) {
	tb.Helper()
	process, err := procfs.NewProc(pid)
	var status procfs.ProcStatus
	if err == nil {
		status, err = process.NewStatus()
	}
	limit := room + map[int]uint64{unix.RLIMIT_DATA: status.VmData, unix.RLIMIT_AS: status.VmSize}[resource]
	if err == nil {
		err = unix.Prlimit(pid, resource, &unix.Rlimit{Cur: limit, Max: limit}, nil)
	}
	if err != nil {
		tb.Fatal(err)
	}
}
