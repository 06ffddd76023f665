package server

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"syscall"
	"testing"

	"github.com/nereid-gpu/nereid/renderer"
)

// An ending is a signal, or 0 for an exit with a status.
type ending syscall.Signal

func (e ending) Error() string          { return syscall.Signal(e).String() }
func (e ending) Signal() syscall.Signal { return syscall.Signal(e) }

type process struct {
	conn   *renderer.Conn
	ending error
}

func (p process) Conn() *renderer.Conn { return p.conn }
func (p process) PID() int             { return 0 }
func (p process) Kill()                { _ = p.conn.Close() }
func (p process) Wait() error          { return p.ending }

// A shakySource starts processes that end in the given ways, and then ones that answer.
type shakySource struct {
	endings []error
	started int
}

func (s *shakySource) Open(context.Context) (renderer.Process, error) {
	near, far, err := renderer.Pair()
	if err != nil {
		return nil, err
	}
	if s.started++; s.started <= len(s.endings) {
		return process{near, s.endings[s.started-1]}, far.Close()
	}
	go func() {
		_, _ = far.Accept(func(renderer.Role) (renderer.Hello, error) { return renderer.Hello{Name: "shaky"}, nil })
		_ = far.Close()
	}()
	return process{conn: near}, nil
}

func TestOnlyACrashIsProbedOnceMore(t *testing.T) {
	for _, c := range []struct {
		name    string
		endings []error
		starts  int
		want    error
	}{
		{"an answer", nil, 1, nil},
		{"one crash", []error{ending(syscall.SIGSEGV)}, 2, nil},
		{"two crashes", []error{ending(syscall.SIGSEGV), ending(syscall.SIGABRT)}, 2, ending(syscall.SIGABRT)},
		{"an exit", []error{ending(0)}, 1, ending(0)},
	} {
		t.Run(c.name, func(t *testing.T) {
			var log strings.Builder
			source := &shakySource{endings: c.endings}
			answer, err := probeOne(t.Context(), source, slog.New(slog.NewTextHandler(&log, nil)))
			if !errors.Is(err, c.want) || (answer.Hello.Name == "shaky") != (c.want == nil) || source.started != c.starts {
				t.Errorf("got %q and %v after %d starts, want the error %v after %d", answer.Hello.Name, err, source.started, c.want, c.starts)
			}
			if strings.Contains(log.String(), syscall.SIGSEGV.String()) != (c.starts == 2) {
				t.Errorf("the log is %q after %d starts", log.String(), source.started)
			}
		})
	}
}
