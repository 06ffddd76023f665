// Package exit turns a command's error into a message and an exit status.
package exit

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nereid-gpu/nereid/internal/text/safetext"
)

// Status is an error that sets the exit status and prints nothing.
type Status int

// The statuses of a command that failed, and of one that was typed wrongly.
const (
	Failure Status = 1
	Usage   Status = 2
)

func (s Status) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

type usageError struct{ error }

// UsageError marks err as a mistake in the command line.
func UsageError(err error) error { return usageError{err} }

// Report prints an error, and returns the exit status for it.
func Report(err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[Status](err); ok {
		return int(status)
	}
	// An error may quote a plugin, a guest or a file.
	fmt.Fprint(os.Stderr, "nereid: ")
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, safetext.Escape(line))
	}
	if _, ok := errors.AsType[usageError](err); ok {
		fmt.Fprintln(os.Stderr, "See 'nereid --help'.")
		return int(Usage)
	}
	return int(Failure)
}
