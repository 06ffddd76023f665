package executor

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/renderer"
)

// stuckCall shows the watchdog a call that never returns. The watchdog counts its looks, so a test
// makes the time pass with the returned function, which gives the time after which the call was
// taken for hung, or else 0.
func stuckCall(t *testing.T, s *Context) (pass func(d time.Duration, running, starved float64) time.Duration) {
	w, call := &s.Watchdog, new(Activity)
	t.Cleanup(w.Watch(call, "a call"))
	w.Enter(call)
	var cpu time.Duration
	return func(d time.Duration, running, starved float64) time.Duration {
		for passed := w.period; passed <= d; passed += w.period {
			w.timer.Stop()
			if cpu += time.Duration(running * float64(w.period)); w.look(cpu, starved) != nil {
				return passed
			}
		}
		return 0
	}
}

func TestWhenAStallIsAHang(t *testing.T) {
	const timeout = 10 * time.Second
	for name, c := range map[string]struct {
		running, starved float64
		hungAfter        time.Duration
	}{
		"asleep":                           {0, 0, timeout},
		"asleep on a crowded host":         {0.001, 0.2, timeout * 5 / 4},
		"computing":                        {1, 0, 5 * timeout},
		"computing beside 29 other guests": {1.0 / 30, 29.0 / 30, 30 * 5 * timeout},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := bare(t, renderer.Limits{HangTimeout: timeout})
			if got := stuckCall(t, s)(time.Hour, c.running, c.starved); got < c.hungAfter || got > c.hungAfter+time.Second {
				t.Errorf("the call had hung after %v, want %v", got, c.hungAfter)
			}
		})
	}
}

func TestSetLimitsChangesTheHangTimeout(t *testing.T) {
	s, _ := bare(t, renderer.Limits{HangTimeout: 10 * time.Second})
	pass := stuckCall(t, s)
	s.handle(&renderer.SetLimits{Limits: renderer.Limits{HangTimeout: time.Minute}})
	if got := pass(time.Hour, 0, 0); got < time.Minute || got > time.Minute+time.Second {
		t.Errorf("the call had hung after %v", got)
	}
}

func TestWaitingForAStoppedDeviceIsNoHang(t *testing.T) {
	s, device := bare(t, renderer.Limits{HangTimeout: 10 * time.Second, Budget: 1})
	pass := stuckCall(t, s)
	var waiter sync.WaitGroup
	waiter.Go(s.awaitRecount)
	next[*renderer.Recount](t, device)
	waits := &s.Watchdog.device
	testenv.Eventually(t, "the wait to begin", func() bool { return waits.begun.Load() == 2 })
	if got := pass(time.Minute, 0, 0); got != 0 {
		t.Errorf("the call had hung after %v", got)
	}
	s.handle(&renderer.Recounted{})
	if waiter.Wait(); pass(time.Minute, 0, 0) == 0 {
		t.Error("the call did not hang once the device had answered")
	}
}

func TestAHangIsReportedWhileAnAuditWaitsForIt(t *testing.T) {
	api := &fakeAPI{stuck: make(chan struct{})}
	defer close(api.stuck)
	s, device := bare(t, renderer.Limits{HangTimeout: 100 * time.Millisecond}, api)
	var call Activity
	defer s.Watchdog.Watch(&call, "a call")()
	s.Watchdog.Enter(&call)
	if fault := next[*renderer.Fault](t, device); fault.Kind != renderer.FaultHung {
		t.Errorf("reported as %+v", fault)
	}
	testenv.Eventually(t, "one audit to have begun", func() bool { return api.audits.Load() == 1 })
}

func TestThreadsThatShareAProcessorAreSeenToWait(t *testing.T) {
	p, err := openProcess()
	must(t, err)
	var allowed, one unix.CPUSet
	must(t, unix.SchedGetaffinity(0, &allowed))
	for cpu := 0; one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	const threads = 4
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads + 1))
	var stop atomic.Bool
	var busy sync.WaitGroup
	defer busy.Wait()
	defer stop.Store(true)
	for range threads {
		busy.Go(func() {
			runtime.LockOSThread() // the thread ends with the goroutine
			for err := unix.SchedSetaffinity(0, &one); err == nil && !stop.Load(); {
				continue
			}
		})
	}
	testenv.Eventually(t, "four threads on one processor to wait most of the time", func() bool {
		time.Sleep(50 * time.Millisecond)
		return p.starved() > 0.6
	})
}
