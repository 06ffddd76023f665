package testenv

import "github.com/prometheus/procfs"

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
