package executor

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// maxPosted bounds the commands that the socket's goroutine has left for a slow disk.
	maxPosted = 16 << 20
	// closePatience is how long the report of a fault waits for the trace to be completed.
	closePatience = 5 * time.Second
)

// recorder writes a context's commands to a trace, in an order in which one thread can execute
// them. Its methods do nothing on nil or once it has stopped.
//
// A ring waits for its own writes, so that a trace holds the call that crashed. The goroutine that
// reads the socket must answer pings however slow the disk is, so it calls only post and stop.
type recorder struct {
	s       *Context
	running atomic.Bool
	// order is held from the execution of a call until it has been written.
	order sync.Mutex
	// stopped carries the cause that stop was given, and closed is closed after the file is.
	stopped chan error
	closed  chan struct{}
	file    timedFile

	mu sync.Mutex
	w  *trace.Writer
	// unfinished says that commands have come since the last Finished record.
	unfinished bool

	postMu sync.Mutex
	posted []byte
}

// timedFile shows when a write is under way.
type timedFile struct {
	io.WriteCloser
	busy atomic.Bool
}

func (f *timedFile) Write(p []byte) (int, error) {
	f.busy.Store(true)
	defer f.busy.Store(false)
	return f.WriteCloser.Write(p)
}

func (s *Context) startRecording(file io.WriteCloser) {
	r := &recorder{s: s, file: timedFile{WriteCloser: file}, stopped: make(chan error, 1), closed: make(chan struct{})}
	r.w = trace.NewWriter(&r.file, s.opts.WireVersion)
	r.running.Store(true)
	s.recorder = r
	s.workers.Go(r.closeWhenStopped)
}

func (r *recorder) active() bool { return r != nil && r.running.Load() }

// writing reports whether a thread is waiting for the disk.
func (r *recorder) writing() bool { return r != nil && r.file.busy.Load() }

// write gives the writer to f, once the posted commands have been written.
func (r *recorder) write(f func(w *trace.Writer) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.running.Load() {
		return
	}
	err := r.writePosted()
	if err == nil {
		err = f(r.w)
	}
	if err != nil {
		r.stop(err)
	}
}

// post leaves a command for the next write. It never waits.
func (r *recorder) post(cmd []byte) {
	r.postMu.Lock()
	defer r.postMu.Unlock()
	if len(r.posted)+len(cmd) > maxPosted {
		r.stop(fmt.Errorf("over %d bytes of commands are waiting to be written", maxPosted))
		return
	}
	r.posted = append(r.posted, cmd...)
}

// writePosted is for the holder of mu.
func (r *recorder) writePosted() error {
	r.postMu.Lock()
	posted := r.posted
	r.posted = nil
	r.postMu.Unlock()
	r.w.Limit = r.s.limits.traceSize.Load()
	for len(posted) > 0 {
		size := transport.HeaderOf(posted).Size
		if err := r.w.Commands(posted[:size], nil); err != nil {
			return err
		}
		posted = posted[size:]
	}
	return nil
}

// stop ends the recording, with a cause if that is early. It never waits.
func (r *recorder) stop(cause error) {
	if r != nil && r.running.Swap(false) {
		r.stopped <- cause
	}
}

// closeWhenStopped completes the trace, unless the file has failed, and tells the device.
func (r *recorder) closeWhenStopped() {
	defer close(r.closed)
	err := <-r.stopped
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		err = r.writePosted()
	}
	switch failure := errors.Join(r.w.Close(), r.file.Close()); {
	case failure != nil:
		err = fmt.Errorf("%w; play what there is with replay --partial", failure)
	case errors.Is(err, trace.ErrFull):
		err = fmt.Errorf("%w; it can be played up to there, and --trace-size raises the limit", err)
	}
	ended := renderer.TraceEnded{Context: r.s.id}
	if err != nil {
		ended.Error = err.Error()
	}
	r.s.send(&ended)
}

// awaitClosed follows stop. It gives up on a disk that does not answer.
func (r *recorder) awaitClosed() {
	if r == nil {
		return
	}
	expired, timer := r.s.clock.After(closePatience)
	defer timer.Stop()
	select {
	case <-r.closed:
	case <-expired:
	}
}
