package executor

import (
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// process reads what the kernel knows of a renderer that has a process to itself. A figure that
// the kernel does not give is zero.
type process struct {
	self procfs.Proc
	// folder keeps the kernel from dropping /proc/self from its cache. The folder would come back
	// as another inode, which the sandbox's rule for it does not cover.
	folder *os.File

	// The rest is for starved. waits has each thread's time in the run queue, as of read.
	waits map[int]uint64
	read  time.Time
	owed  time.Duration
}

func openProcess() (p *process, err error) {
	p = &process{read: time.Now()}
	if p.self, err = procfs.Self(); err == nil {
		p.folder, err = os.Open("/proc/self")
	}
	if err != nil {
		return nil, fmt.Errorf("the renderer cannot measure itself: %w", err)
	}
	return p, nil
}

// memory gives the process's private memory, resident or swapped out. That leaves out blobs,
// shared textures and the GPU driver's allocations, which are all mapped from files.
func (p *process) memory() uint64 {
	status, _ := p.self.NewStatus()
	return status.RssAnon + status.VmSwap
}

// starved gives the fraction of the time since the last call for which some thread was ready to
// run and was not given a processor.
func (p *process) starved() float64 {
	threads, _ := procfs.AllThreads(p.self.PID)
	waits := make(map[int]uint64, len(threads))
	var longest uint64
	for _, thread := range threads {
		stat, _ := thread.Schedstat()
		waits[thread.PID] = stat.WaitingNanoseconds
		longest = max(longest, room(stat.WaitingNanoseconds, p.waits[thread.PID]))
	}
	// The kernel adds a wait when it ends, so one can be longer than the interval.
	now := time.Now()
	interval, waited := max(now.Sub(p.read), 1), time.Duration(longest)+p.owed
	p.waits, p.read, p.owed = waits, now, max(waited-interval, 0)
	return min(float64(waited)/float64(interval), 1)
}

// processorTime gives how long the process's threads have run.
func processorTime() time.Duration {
	var cpu unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &cpu) // this clock always exists
	return time.Duration(cpu.Nano())
}
