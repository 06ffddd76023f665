package executor

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/renderer"
)

// bare starts a context with no back end, and returns it with the device's end of its socket.
func bare(t *testing.T, opts Options) (*Context, *renderer.Conn) {
	t.Helper()
	near, far, err := renderer.Pair()
	must(t, err)
	status, file, err := renderer.NewStatus()
	must(t, err)
	opts.WireVersion, opts.Log = 2, slog.New(slog.DiscardHandler)
	s, err := newContext(far, &renderer.CreateContext{Context: 1, Status: file}, opts)
	must(t, err)
	t.Cleanup(func() {
		s.stop()
		s.close()
		status.Unmap()
		must(t, errors.Join(near.Close(), far.Close()))
	})
	return s, near
}

func nextFault(t *testing.T, conn *renderer.Conn) *renderer.Fault {
	t.Helper()
	for {
		m, err := conn.Receive()
		must(t, err)
		if fault, ok := m.(*renderer.Fault); ok {
			return fault
		}
	}
}

func TestComputingIsNoHang(t *testing.T) {
	s, device := bare(t, Options{HangTimeout: 10 * time.Hour})
	// The watchdog counts its looks, so the test can make the time pass.
	w := &s.Watchdog
	w.period = time.Hour
	var call Activity
	defer w.Watch(&call, "a call")()
	w.Enter(&call)
	var cpu time.Duration
	for range 40 {
		cpu += w.period
		w.look(cpu)
	}
	if s.ended.Load() {
		t.Fatal("a call that computes for four timeouts, as a shader compiler may, was taken for a hang")
	}
	for range 10 {
		w.look(cpu)
	}
	if fault := nextFault(t, device); fault.Kind != renderer.FaultHung {
		t.Errorf("reported as %+v", fault)
	}
}

func TestMemoryBehindNoResourceEndsTheContext(t *testing.T) {
	s, device := bare(t, Options{HangTimeout: time.Hour})
	s.limits.ceiling.Store(1 << 20)
	s.audit()
	if fault := nextFault(t, device); !strings.Contains(fault.Reason, "--context-memory") {
		t.Errorf("reported as %+v", fault)
	}
}

// A ring can name a blob before the socket's goroutine has read its attach.
func TestRingWaitsForAnAttachThatIsQueued(t *testing.T) {
	s, _ := bare(t, Options{HangTimeout: time.Hour})
	s.Status.Changes.Store(1)
	found := make(chan error)
	go func() {
		ch := s.newChannel(nil)
		_, err := ch.Blob(7)
		ch.rest()
		found <- err
	}()
	testenv.Eventually(t, "the ring to wait", func() bool {
		s.blobs.mu.Lock()
		defer s.blobs.mu.Unlock()
		return s.blobs.changed != nil
	})
	s.blobs.set(7, (&Blob{id: 7}).Hold())
	must(t, <-found)
}
