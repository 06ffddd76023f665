// Package renderertest runs renderers inside a test's own process, so that the race detector sees
// them and the test can look inside.
package renderertest

import (
	"context"

	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/renderer"
)

// InProcess is a renderer.Source whose renderers are goroutines.
type InProcess executor.Options

type goroutine struct {
	conn *renderer.Conn
	done chan struct{}
}

// Open starts a renderer.
func (p InProcess) Open(context.Context) (renderer.Process, error) {
	near, far, err := renderer.Pair()
	if err != nil {
		return nil, err
	}
	g := goroutine{near, make(chan struct{})}
	go func() {
		defer close(g.done)
		_ = executor.Serve(far, executor.Options(p))
		_ = far.Close()
	}()
	return g, nil
}

func (g goroutine) Conn() *renderer.Conn { return g.conn }
func (g goroutine) PID() int             { return 0 }
func (g goroutine) Kill()                { _ = g.conn.Close() }
func (g goroutine) Wait() error          { <-g.done; return nil }
