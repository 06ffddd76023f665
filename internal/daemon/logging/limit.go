package logging

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Each distinct message has its own allowance at each level, so that a flood of
// one hides no other. Messages beyond the first maxMessages share one.
const (
	burst       = 50
	perSecond   = 2
	maxMessages = 512
	otherKey    = "(other messages)"
)

// A logger with the attribute rendererKey carries one renderer's output, which the launcher
// limits for each renderer. Its messages are the same for all of them, so here they get an
// allowance that only dozens of renderers together can use up.
const (
	rendererKey    = "renderer"
	rendererFactor = 100
)

type kind struct {
	message  string
	level    slog.Level
	renderer bool
}

type allowance struct {
	tokens     *rate.Limiter
	suppressed uint64
}

type limits struct {
	out slog.Handler

	mu        sync.Mutex
	byMessage map[kind]*allowance
}

func newLimits(out slog.Handler) *limits {
	return &limits{out: out, byMessage: map[kind]*allowance{}}
}

// admit says whether a message may be logged now and, if so, how many like it
// were suppressed since the last.
func (l *limits) admit(message kind, now time.Time) (suppressed uint64, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byMessage[message] == nil && len(l.byMessage) >= maxMessages {
		message = kind{message: otherKey}
	}
	a := l.byMessage[message]
	if a == nil {
		a = &allowance{tokens: rate.NewLimiter(perSecond, burst)}
		if message.renderer {
			a.tokens = rate.NewLimiter(rendererFactor*perSecond, rendererFactor*burst)
		}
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
	for k, a := range l.byMessage {
		if a.suppressed > 0 {
			slog.New(l.out).Warn("log messages were suppressed", "message", k.message, "suppressed", a.suppressed)
			a.suppressed = 0
		}
	}
}

// limiter is a handler that applies limits, and names the VM in warnings and
// errors. Debug records, which only an operator can turn on, pass freely.
type limiter struct {
	slog.Handler
	limits   *limits
	vm       string
	renderer bool
}

func (l limiter) Handle(ctx context.Context, r slog.Record) error {
	if r.Level > slog.LevelDebug {
		suppressed, ok := l.limits.admit(kind{r.Message, r.Level, l.renderer}, r.Time)
		if !ok {
			return nil
		}
		r = r.Clone()
		if suppressed > 0 {
			r.AddAttrs(slog.Uint64("suppressed", suppressed))
		}
		if r.Level >= slog.LevelWarn && l.vm != "" {
			r.AddAttrs(slog.String("vm", l.vm))
		}
	}
	return l.Handler.Handle(ctx, r)
}

func (l limiter) WithAttrs(attrs []slog.Attr) slog.Handler {
	l.Handler = l.Handler.WithAttrs(attrs)
	l.renderer = l.renderer || slices.ContainsFunc(attrs, func(a slog.Attr) bool { return a.Key == rendererKey })
	return l
}

func (l limiter) WithGroup(name string) slog.Handler {
	l.Handler = l.Handler.WithGroup(name)
	return l
}
