package logging

import (
	"bytes"
	"io"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	queueLines   = 1024
	drainTimeout = 2 * time.Second
)

// queue is a writer that drops lines rather than wait for a full pipe.
type queue struct {
	lines   chan []byte
	closing chan struct{}
	done    chan struct{}
	dropped atomic.Uint64
}

// newQueue writes lines to w in the background. direct must write to w too.
func newQueue(w io.Writer, direct *slog.Logger) *queue {
	q := &queue{lines: make(chan []byte, queueLines), closing: make(chan struct{}), done: make(chan struct{})}
	write := func(line []byte) {
		_, _ = w.Write(line) // There is nowhere to report a failure to log.
		if len(q.lines) > 0 {
			return
		}
		if n := q.dropped.Swap(0); n > 0 {
			direct.Warn("log lines were dropped because the log was not being read", "dropped", n)
		}
	}
	go func() {
		defer close(q.done)
		for {
			select {
			case line := <-q.lines:
				write(line)
			case <-q.closing:
				for range len(q.lines) {
					write(<-q.lines)
				}
				return
			}
		}
	}()
	return q
}

func (q *queue) Write(line []byte) (int, error) {
	select {
	case q.lines <- bytes.Clone(line):
	default:
		q.dropped.Add(1)
	}
	return len(line), nil
}

func (q *queue) close() {
	close(q.closing)
	select {
	case <-q.done:
	case <-time.After(drainTimeout):
	}
}
