package testenv

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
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
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	if err != nil {
		return Footprint{}, err
	}
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if err != nil {
		return Footprint{}, err
	}
	f := Footprint{Descriptors: len(descriptors), Processes: len(Descendants(pid))}
	for line := range strings.Lines(string(maps)) {
		if fields := strings.Fields(line); len(fields) > 1 && strings.HasSuffix(fields[1], "s") {
			f.Mappings++
		}
	}
	return f, nil
}

// Descendants lists the children of a process, their children, and so on.
func Descendants(pid int) []int {
	children := map[int][]int{}
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is well-formed
	for _, path := range paths {
		stat, err := os.ReadFile(path)
		if err != nil {
			continue // it has just ended
		}
		// The state and the parent follow the name, which may hold anything.
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 1 {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			parent, _ := strconv.Atoi(fields[1])
			children[parent] = append(children[parent], child)
		}
	}
	found := children[pid]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}
