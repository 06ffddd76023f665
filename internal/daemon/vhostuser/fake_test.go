package vhostuser_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
	"github.com/nereid-gpu/nereid/virtqueue"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// echo is a device that answers a command with its own bytes, but holds one that
// starts with "hold".
type echo struct {
	memory virtqueue.Memory
	held   chan device.Command
	resets atomic.Int32
	paused atomic.Bool

	mu     sync.Mutex
	window device.Window
	log    bytes.Buffer
}

func newEcho() *echo { return &echo{held: make(chan device.Command, 256)} }

func (e *echo) Memory() *virtqueue.Memory  { return &e.memory }
func (e *echo) Features() uint64           { return virtiogpu.FeatureResourceBlob }
func (e *echo) HostMemory() uint64         { return 1 << 24 }
func (e *echo) ReadConfig() []byte         { return virtiogpu.Append(nil, virtiogpu.Config{NumCapsets: 3}) }
func (e *echo) WriteConfig(uint32, []byte) {}
func (e *echo) SetDriverFeatures(uint64)   {}
func (e *echo) SetDisplay(device.Display)  {}
func (e *echo) Cursor(c device.Command)    { e.Control(c) }
func (e *echo) Pause()                     { e.paused.Store(true) }
func (e *echo) Resume()                    { e.paused.Store(false) }
func (e *echo) Reset()                     { e.resets.Add(1) }

func (e *echo) Control(c device.Command) {
	request := make([]byte, min(c.Readable(), 2<<20))
	switch err := c.ReadAt(request, 0); {
	case err != nil:
		c.Complete(nil)
	case bytes.HasPrefix(request, []byte("hold")):
		e.held <- c
	default:
		c.Complete(request)
	}
}

func (e *echo) SetWindow(w device.Window) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.window = w
}

func (e *echo) Window() device.Window {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.window
}

// Write collects the back end's log.
func (e *echo) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.log.Write(p)
}

func (e *echo) logged(text string) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return strings.Count(e.log.String(), text)
}

// bench joins an echo to the Go front end.
type bench struct {
	*echo
	t      *testing.T
	ctx    context.Context
	driver *frontend.Driver
	conn   *frontend.Conn
}

func newBench(t *testing.T, o frontend.Options) *bench {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	b := &bench{echo: newEcho(), t: t, ctx: ctx}
	b.driver, b.conn = frontendtest.Attach(t, b.echo, slog.New(slog.NewTextHandler(b.echo, nil)), o)
	return b
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) send(queue int, request string) *frontend.Call {
	return b.driver.Send(queue, []byte(request), len(request))
}

func (b *bench) expect(c *frontend.Call, want string) {
	b.t.Helper()
	got, err := c.Wait(b.ctx)
	if err != nil || string(got) != want {
		b.t.Fatalf("got reply %.40q, %v; want %.40q", got, err, want)
	}
}

func (b *bench) ping(queue int) {
	b.t.Helper()
	b.expect(b.send(queue, "ping"), "ping")
}

func (b *bench) hold() (*frontend.Call, device.Command) {
	b.t.Helper()
	call := b.send(frontend.ControlQueue, "hold")
	return call, receive(b, b.held)
}

func receive[T any](b *bench, c <-chan T) (v T) {
	b.t.Helper()
	select {
	case v = <-c:
	case <-b.ctx.Done():
		b.t.Fatal("nothing came")
	}
	return v
}

func (e *echo) Save(context.Context, io.Writer, device.Queues) error    { return errors.ErrUnsupported }
func (e *echo) Restore(context.Context, io.Reader, device.Queues) error { return errors.ErrUnsupported }
func (e *echo) Remap() error                                            { return nil }
