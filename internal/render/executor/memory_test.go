package executor

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/renderer"
)

const mib = 1 << 20

// admit calls Admit as a ring would, and answers a Recount with a new limit.
func admit(t *testing.T, s *Context, device *renderer.Conn, size, newLimit uint64) bool {
	t.Helper()
	admitted := make(chan bool)
	go func() { admitted <- s.Admit(size) }()
	next[*renderer.Recount](t, device)
	s.handle(&renderer.SetLimits{Limits: renderer.Limits{Memory: newLimit, Budget: 1 << 40}})
	s.handle(&renderer.Recounted{})
	return <-admitted
}

func TestLimitsAreAskedForBeforeARefusalAndAfterGrowth(t *testing.T) {
	s, device := bare(t, renderer.Limits{Memory: 10 * mib, Budget: 1 << 40}, new(fakeAPI))
	if !admit(t, s, device, 20*mib, 1000*mib) {
		t.Error("memory that another context had freed was refused")
	}
	if admit(t, s, device, 500*mib, 400*mib) {
		t.Error("memory that another context had taken was given")
	}
}

func TestLingeringMemoryDelaysARequestAndRefusesNone(t *testing.T) {
	api := new(fakeAPI)
	s, _ := bare(t, renderer.Limits{Memory: 100 * mib}, api)
	for _, c := range []struct {
		refunded uint64
		finishes int32
	}{{80 * mib, 0}, {90 * mib, 1}, {170 * mib, 1}} {
		if api.refunded.Store(c.refunded); !s.Admit(16*mib) || api.finishes.Load() != c.finishes {
			t.Fatalf("after refunds of %d MiB there were %d waits for the GPU, or a refusal", c.refunded/mib, api.finishes.Load())
		}
	}
	s.auditMemory()
	testenv.Eventually(t, "the audit to free what lingers", func() bool { return s.lingering() == 0 })
}

func TestALoweredLimitEndsOnlyAContextThatGoesOnGrowing(t *testing.T) {
	api := new(fakeAPI)
	s, device := bare(t, renderer.Limits{Memory: 4096 * mib}, api)
	api.charged.Store(4000 * mib)
	api.allocated.Store(5000 * mib)
	s.handle(&renderer.SetLimits{Limits: renderer.Limits{Memory: mib}})
	if s.auditMemory(); s.ended.Load() {
		t.Fatal("a context was ended for what it held already")
	}
	api.allocated.Store(10_000 * mib)
	s.auditMemory()
	if fault := next[*renderer.Fault](t, device); !strings.Contains(fault.Reason, "10000 MiB") {
		t.Errorf("reported as %+v", fault)
	}
}

func touch(mem []byte) {
	for i := 0; i < len(mem); i += 4096 {
		mem[i] = 1
	}
}

func TestBlobsAreNoPartOfTheProcessMemory(t *testing.T) {
	p, err := openProcess()
	must(t, err)
	file, err := unixfd.Memfd("blob", 64*mib)
	must(t, err)
	defer unixfd.Close(file)
	blob, err := unixfd.Map(file, 0, 64*mib)
	must(t, err)
	defer unixfd.Unmap(blob)
	before := p.memory()
	if touch(blob); before == 0 || p.memory() > before+32*mib {
		t.Errorf("a blob of 64 MiB took the process from %d to %d bytes", before, p.memory())
	}
}

// A shader compiler goes on after the last command, on threads that no ring waits for.
func TestGrowthIsFoundWhileTheRingsAreIdle(t *testing.T) {
	api := new(fakeAPI)
	s, device := bare(t, renderer.Limits{Memory: mib, HangTimeout: 100 * time.Millisecond}, api)
	var err error
	s.process, err = openProcess()
	must(t, err)
	var call Activity
	s.Watchdog.Enter(&call)
	for deadline := time.Now().Add(testenv.Patience); api.audits.Load() < 2*quietLooks; {
		if time.Now().After(deadline) {
			t.Fatal("the audits stopped while the process computed")
		}
	}
	heap, err := unix.Mmap(-1, 0, processMargin+8*mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	must(t, err)
	defer unixfd.Unmap(heap)
	touch(heap)
	if fault := next[*renderer.Fault](t, device); !strings.Contains(fault.Reason, "--context-memory") {
		t.Errorf("reported as %+v", fault)
	}
}

func TestHeldMemoryIsReleasedOnce(t *testing.T) {
	s, device := bare(t, renderer.Limits{})
	release := s.Hold(&Blob{key: 7, texture: &renderer.Memory{Size: mib}})
	release()
	release()
	s.send(&renderer.Pong{})
	for _, want := range []renderer.Message{&renderer.Hold{Context: 1, Key: 7, Size: mib}, &renderer.Release{Context: 1, Key: 7}, &renderer.Pong{}} {
		if diff := cmp.Diff(want, next[renderer.Message](t, device)); diff != "" {
			t.Error(diff)
		}
	}
}
