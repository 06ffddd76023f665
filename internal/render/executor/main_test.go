package executor

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/renderer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeAPI is a back end whose figures a test sets. It serves no command.
type fakeAPI struct {
	Worker
	charged, refunded, allocated atomic.Uint64
	finishes, audits             atomic.Int32
	// stuck, if set, holds every Audit until it is closed.
	stuck chan struct{}
}

func (*fakeAPI) Load() error                   { return nil }
func (*fakeAPI) Probe() (Caps, error)          { return Caps{}, nil }
func (f *fakeAPI) Open(*Context) API           { return f }
func (*fakeAPI) Register(r *Routes)            { r.Families = append(r.Families, dispatch.Direct3D11()) }
func (f *fakeAPI) NewWorker(*Channel) Worker   { return f }
func (*fakeAPI) Idle() bool                    { return false }
func (*fakeAPI) Forget()                       {}
func (f *fakeAPI) Charged() (host, gpu uint64) { return 0, f.charged.Load() }
func (f *fakeAPI) Refunded() uint64            { return f.refunded.Load() }
func (f *fakeAPI) Allocated() uint64           { return f.allocated.Load() }
func (*fakeAPI) TrimHeap()                     {}
func (*fakeAPI) Settle(uint64, bool)           {}
func (*fakeAPI) Finish()                       {}
func (f *fakeAPI) FreeRefunded()               { f.finishes.Add(1) }
func (*fakeAPI) FrameEnded()                   {}
func (*fakeAPI) Close()                        {}

func (f *fakeAPI) Audit() {
	if f.audits.Add(1); f.stuck != nil {
		<-f.stuck
	}
}

// bare starts a context, and returns it with the device's end of its socket.
func bare(t *testing.T, limits renderer.Limits, backends ...Backend) (*Context, *renderer.Conn) {
	t.Helper()
	near, far, err := renderer.Pair()
	must(t, err)
	status, file, err := renderer.NewStatus()
	must(t, err)
	opts := Options{WireVersion: 2, Backends: backends, Linger: true, Log: slog.New(slog.DiscardHandler)}
	s, err := newContext(far, &renderer.CreateContext{Context: 1, Status: file, Limits: limits}, opts)
	must(t, err)
	hangUp := time.AfterFunc(time.Minute, func() { _ = far.Close() }) // fails a test that waits in vain
	t.Cleanup(func() {
		hangUp.Stop()
		s.stop()
		s.close()
		status.Unmap()
		must(t, errors.Join(near.Close(), far.Close()))
	})
	return s, near
}

// next passes over messages until one of type M comes.
func next[M renderer.Message](t *testing.T, conn *renderer.Conn) M {
	t.Helper()
	for {
		m, err := conn.Receive()
		must(t, err)
		if wanted, ok := m.(M); ok {
			return wanted
		}
	}
}

func (*fakeAPI) Freeze(func(uint64, renderer.Memory)) error { return nil }
func (*fakeAPI) Save(*Saving) error                         { return nil }
func (*fakeAPI) Restore(*Restoring) error                   { return nil }
