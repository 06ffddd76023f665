// Command unixlib is nereid.so, the Linux half of the DLLs for Wine. It is package native with a
// front whose events and windows are Wine's. The DLL, in ../dll, has its own copy of native's C half.
//
// Go's threads cannot call Wine. They write jobs to pipes, which two threads of the DLL read.
package main

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/native"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

func main() {}

// pipe has a read end and a write end, which last as long as the process.
type pipe [2]int

var (
	events, pictures, shown pipe
	// showing lets one picture at a time wait for the byte in shown.
	showing sync.Mutex
)

func openPipes() error {
	return errors.Join(unix.Pipe2(events[:], unix.O_CLOEXEC), unix.Pipe2(pictures[:], unix.O_CLOEXEC), unix.Pipe2(shown[:], unix.O_CLOEXEC))
}

// transfer reads or writes a few bytes, which a pipe does whole. It can fail only if the program
// has closed the pipe, and then nobody is left to do the job.
func transfer(move func(int, []byte) (int, error), fd int, data []byte) {
	for {
		if _, err := move(fd, data); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// event is the library's own handle of a Win32 event.
type event uint64

func keepEvent(handle d3d.Handle) (native.Event, error) {
	own := duplicate(handle)
	if own == 0 {
		return nil, fmt.Errorf("the event's handle is not valid: %w", d3d.E_INVALIDARG.Err())
	}
	return own, nil
}

func (e event) Set() { transfer(unix.Write, events[1], job(jobSetEvent, uint64(e), client.Picture{})) }
func (e event) Close() {
	transfer(unix.Write, events[1], job(jobCloseEvent, uint64(e), client.Picture{}))
}

// target is the DLL's record of a window.
type target uint64

func (t target) show(picture client.Picture) {
	showing.Lock()
	defer showing.Unlock()
	transfer(unix.Write, pictures[1], job(jobShow, uint64(t), picture))
	transfer(unix.Read, shown[0], make([]byte, 1))
}
