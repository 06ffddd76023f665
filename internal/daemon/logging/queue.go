package logging

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	queueLines   = 4096
	drainTimeout = 2 * time.Second
)

// queue is a writer that drops lines rather than wait for a full pipe.
type queue struct {
	lines   chan []byte
	closing chan struct{}
	done    chan struct{}
	lost    atomic.Uint64
}

// newQueue writes lines to w in the background. direct must write to w too.
func newQueue(w io.Writer, direct slog.Handler) *queue {
	q := &queue{lines: make(chan []byte, queueLines), closing: make(chan struct{}), done: make(chan struct{})}
	var reported uint64
	write := func(line []byte) {
		if _, err := w.Write(line); err != nil {
			q.lost.Add(1)
			return
		}
		if lost := q.lost.Load(); lost > reported && len(q.lines) == 0 {
			r := slog.NewRecord(time.Now(), slog.LevelWarn, "log lines were dropped because the log was not being read or could not be written", 0)
			r.AddAttrs(slog.Uint64("dropped", lost-reported))
			if direct.Handle(context.Background(), r) == nil {
				reported = lost
			}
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
		q.lost.Add(1)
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
