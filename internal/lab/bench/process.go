package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A process is what /proc/PID/status said of one. Sizes are in megabytes.
type process struct {
	pid, parent int
	name        string
	// resident is all its memory, shared that which other processes can map, and
	// private that which no file backs.
	resident, shared, private float64
}

func readProcess(pid int) (process, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	p := process{pid: pid}
	for line := range strings.Lines(string(text)) {
		fields := append(strings.Fields(line), "", "")
		number, _ := strconv.Atoi(fields[1]) // 0 in the lines that hold none
		megabytes := float64(number) * 1024 / 1e6
		switch fields[0] {
		case "Name:":
			p.name = fields[1]
		case "PPid:":
			p.parent = number
		case "VmRSS:":
			p.resident = megabytes
		case "RssShmem:":
			p.shared = megabytes
		case "RssAnon:":
			p.private = megabytes
		}
	}
	return p, err
}

// cpuTime returns the time that all of a process's threads have run for.
func (p process) cpuTime() (time.Duration, error) {
	// This is how clock_getcpuclockid(3) makes a clock of a process id.
	const schedulerClock = 2
	var t unix.Timespec
	err := unix.ClockGettime(int32(^p.pid<<3|schedulerClock), &t)
	return time.Duration(t.Nano()), err
}

// processes returns the device with its launcher, and the renderers.
func (a *arena) processes() (device, renderers []process, err error) {
	paths, err := filepath.Glob("/proc/[0-9]*")
	children := map[int][]process{}
	for _, path := range paths {
		pid, _ := strconv.Atoi(filepath.Base(path))
		if p, err := readProcess(pid); err == nil { // any other has ended
			children[p.parent] = append(children[p.parent], p)
		}
	}
	first, readErr := readProcess(a.machine.PID)
	for queue := []process{first}; len(queue) > 0; queue = append(queue[1:], children[queue[0].pid]...) {
		if queue[0].name == "nereid-d3d11" {
			renderers = append(renderers, queue[0])
		} else {
			device = append(device, queue[0])
		}
	}
	return device, renderers, errors.Join(err, readErr)
}

// awaitRenderers waits until the renderers of closed contexts have gone.
func (a *arena) awaitRenderers(ctx context.Context, open int) error {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("a renderer outlived its context"))
	defer cancel()
	for {
		_, renderers, err := a.processes()
		if err != nil || len(renderers) <= open {
			return err
		}
		if err := pause(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
