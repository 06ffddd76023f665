package launcher

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/threads"
)

// restartInterval is the least time between two starts of the launcher.
const restartInterval = time.Second

// outliveSignals keeps this process alive when a service manager or a terminal signals all of the
// device's processes, since it must clean up after the device. Notify, unlike Ignore, is not inherited.
func outliveSignals() {
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGPIPE)
}

// respawn is the launcher's parent. It starts the launcher again whenever that dies, which the
// confined device cannot do, and prints one line for the device's log each time. It keeps the
// device's socket open, so requests wait there for the next launcher. The renderers of a dead
// launcher become its children and run on.
func respawn() error {
	outliveSignals()
	setup, err := inheritedSetup()
	if err != nil {
		return err
	}
	defer removeSockets(setup.Sockets)
	if err := closeInherited(); err != nil {
		return err
	}
	threads.Reserve(1, 2)
	// If this fails, init gets those renderers. They still end when their sockets close.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	for starts := 1; ; starts++ {
		started := time.Now()
		err := runLauncher()
		if err == nil && starts == 1 {
			return nil
		}
		if err == nil || deviceGone(0) {
			break
		}
		fmt.Println(err)
		if deviceGone(restartInterval - time.Since(started)) {
			break
		}
	}
	return killOrphans()
}

// runLauncher returns how the launcher ended. Meanwhile it reaps orphans.
func runLauncher() error {
	pid, err := syscall.ForkExec(self, []string{launcherName, strconv.Itoa(os.Getpid())},
		&syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2, firstFile}})
	if err != nil {
		return explainStart(err)
	}
	for {
		var status syscall.WaitStatus
		switch ended, err := syscall.Wait4(-1, &status, 0, nil); {
		case ended == pid:
			return endingOf(status).err()
		case err != nil && !errors.Is(err, unix.EINTR):
			return err
		}
	}
}

// deviceGone waits at most so long for the device to close its socket.
func deviceGone(patience time.Duration) bool {
	socket := []unix.PollFd{{Fd: firstFile, Events: unix.POLLRDHUP}}
	n, _ := unix.Poll(socket, int(max(patience, 0).Milliseconds()))
	return n > 0
}

func killOrphans() error {
	all, err := procfs.AllProcs()
	for _, p := range all {
		if killOrphan(p.PID, os.Getpid()) == nil {
			_, _ = syscall.Wait4(p.PID, nil, 0, nil)
		}
	}
	return err
}

// killOrphan ends a renderer that a dead launcher left to its parent. It refuses any other process.
func killOrphan(pid, parent int) error {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return err
	}
	stat, err := p.Stat()
	if err != nil {
		return err
	}
	if stat.PPID != parent || stat.Session != pid {
		return fmt.Errorf("process %d is not a renderer", pid)
	}
	return unix.Kill(-pid, unix.SIGKILL)
}
