package bench

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A process is what /proc said of one. Sizes are in megabytes.
type process struct {
	pid, parent int
	name        string
	// resident is all its memory, shared that which other processes can map, and
	// private that which no file backs.
	resident, shared, private float64
}

func readProcess(pid int) (process, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return process{}, err
	}
	stat, statErr := proc.Stat()
	status, err := proc.NewStatus()
	return process{pid, stat.PPID, status.Name, float64(status.VmRSS) / 1e6, float64(status.RssShmem) / 1e6, float64(status.RssAnon) / 1e6}, errors.Join(statErr, err)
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
	all, err := procfs.AllProcs()
	children := map[int][]process{}
	for _, proc := range all {
		if p, err := readProcess(proc.PID); err == nil { // any other has ended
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
