package launcher

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
)

const taskLimitCure = "the limit on tasks is reached; raise TasksMax or RLIMIT_NPROC"

// goCrashStatus is the exit status of a Go program that has panicked or caught a fatal signal.
const goCrashStatus = 2

// An ending says how a process ended. The zero value is a clean exit.
type ending struct {
	Status int
	Killer syscall.Signal
	// Unknown is set for a renderer that outlived its launcher, and so has no status.
	Unknown bool
	// Cause is what the process said of its end, if anything.
	Cause string
}

func endingOf(status syscall.WaitStatus) ending {
	if status.Signaled() {
		return ending{Killer: status.Signal()}
	}
	return ending{Status: status.ExitStatus()}
}

// with adds what the process printed. The Go runtime catches a fatal signal, names it, and exits.
func (e ending) with(report crashReport) ending {
	if e.Unknown || e.Status == goCrashStatus {
		e.Killer = report.signal
	}
	if e != (ending{}) {
		e.Cause = report.cause
	}
	return e
}

func (e ending) err() error {
	if e == (ending{}) {
		return nil
	}
	return e
}

// Signal returns the signal that ended the process, or 0.
func (e ending) Signal() syscall.Signal { return e.Killer }

func (e ending) Error() string {
	text := fmt.Sprint("exit status ", e.Status)
	switch {
	case e.Killer != 0:
		text = fmt.Sprintf("signal: %v (%s)", e.Killer, unix.SignalName(e.Killer))
	case e.Unknown:
		text = "its exit status was lost with the launcher"
	}
	if e.Cause != "" {
		text += ": " + e.Cause
	}
	return text
}

// explainStart adds the cure to an error of fork.
func explainStart(err error) error {
	if errors.Is(err, unix.EAGAIN) {
		return errors.New(taskLimitCure)
	}
	return err
}
