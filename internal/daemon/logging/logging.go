// Package logging builds the device's logger. A guest decides how often most
// messages are logged and supplies some of their text, so the logger limits
// their rate, escapes them, and never makes its caller wait for the reader.
package logging

import (
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/nereid-gpu/nereid/internal/text/safetext"
)

// Options says how and where to log.
type Options struct {
	Level slog.Level
	// JSON selects JSON lines in place of key=value text.
	JSON bool
	// Target is "stderr", "journal" or "auto": the journal where standard
	// error is discarded or leads there anyway.
	Target string
	// VM tags journal entries, warnings and errors, if it is set.
	VM string
}

// Log is a logger with a background writer.
type Log struct {
	*slog.Logger
	// Journal is true if entries go to the journal rather than standard error.
	Journal bool
	// Level may be changed at any time.
	Level *slog.LevelVar

	limits *limits
	queue  *queue
	closer io.Closer
}

// New returns a logger for the options. It opens all that it needs at once, so
// it goes on working in a confined process.
func New(opts Options) (*Log, error) {
	if opts.Target == "journal" || (opts.Target == "auto" && preferJournal()) {
		w, err := dialJournal(journalSocket, opts.VM)
		if err == nil {
			l := newLog(w, opts, true)
			l.closer = w
			return l, nil
		}
		if opts.Target == "journal" {
			return nil, fmt.Errorf("cannot log to the journal: %w; use --log-target=stderr", err)
		}
	}
	return newLog(os.Stderr, opts, false), nil
}

func newLog(w io.Writer, opts Options, journal bool) *Log {
	level := new(slog.LevelVar)
	level.Set(opts.Level)
	format := func(w io.Writer) slog.Handler {
		handlerOpts := &slog.HandlerOptions{Level: level, ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
			if journal && len(groups) == 0 && a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return escape(a)
		}}
		if opts.JSON {
			return slog.NewJSONHandler(w, handlerOpts)
		}
		return slog.NewTextHandler(w, handlerOpts)
	}
	l := &Log{Journal: journal, Level: level, queue: newQueue(w, format(w))}
	handler := format(l.queue)
	l.limits = newLimits(handler)
	l.Logger = slog.New(limiter{Handler: handler, limits: l.limits, vm: opts.VM})
	return l
}

func escape(a slog.Attr) slog.Attr {
	if kind := a.Value.Kind(); kind == slog.KindString || kind == slog.KindAny {
		return slog.String(a.Key, safetext.Escape(a.Value.String()))
	}
	return a
}

// Lost returns how many lines could not be written, because the reader was too slow or the disk full.
func (l *Log) Lost() uint64 { return l.queue.lost.Load() }

// Close reports what was suppressed and writes out what is queued, waiting only
// briefly for a reader that is stuck.
func (l *Log) Close() {
	l.limits.flush()
	l.queue.close()
	if l.closer != nil {
		_ = l.closer.Close() // A datagram socket has nothing left to write.
	}
}
