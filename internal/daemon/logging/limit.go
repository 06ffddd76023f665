package logging

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Each distinct message has its own allowance, so that a flood of one hides no
// other. Messages beyond the first maxMessages share one.
const (
	burst       = 50
	perSecond   = 2
	maxMessages = 512
	otherKey    = "(other messages)"
)

type allowance struct {
	tokens     *rate.Limiter
	suppressed uint64
}

type limits struct {
	out slog.Handler

	mu        sync.Mutex
	byMessage map[string]*allowance
}

func newLimits(out slog.Handler) *limits {
	return &limits{out: out, byMessage: map[string]*allowance{}}
}

// admit says whether a message may be logged now and, if so, how many like it
// were suppressed since the last.
func (l *limits) admit(message string, now time.Time) (suppressed uint64, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byMessage[message] == nil && len(l.byMessage) >= maxMessages {
		message = otherKey
	}
	a := l.byMessage[message]
	if a == nil {
		a = &allowance{tokens: rate.NewLimiter(perSecond, burst)}
		l.byMessage[message] = a
	}
	if !a.tokens.AllowN(now, 1) {
		a.suppressed++
		return 0, false
	}
	suppressed, a.suppressed = a.suppressed, 0
	return suppressed, true
}

func (l *limits) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for message, a := range l.byMessage {
		if a.suppressed > 0 {
			slog.New(l.out).Warn("log messages were suppressed", "message", message, "suppressed", a.suppressed)
			a.suppressed = 0
		}
	}
}

// limiter is a handler that applies limits. Debug records, which only an
// operator can turn on, pass freely.
type limiter struct {
	slog.Handler
	limits *limits
}

func (l limiter) Handle(ctx context.Context, r slog.Record) error {
	if r.Level > slog.LevelDebug {
		suppressed, ok := l.limits.admit(r.Message, r.Time)
		if !ok {
			return nil
		}
		if suppressed > 0 {
			r = r.Clone()
			r.AddAttrs(slog.Uint64("suppressed", suppressed))
		}
	}
	return l.Handler.Handle(ctx, r)
}

func (l limiter) WithAttrs(attrs []slog.Attr) slog.Handler {
	return limiter{l.Handler.WithAttrs(attrs), l.limits}
}

func (l limiter) WithGroup(name string) slog.Handler {
	return limiter{l.Handler.WithGroup(name), l.limits}
}
