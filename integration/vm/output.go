package vm

import (
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. It suits an emulated guest on a busy host.
const Patience = 3 * time.Minute

// maxOutput bounds what is kept of a process's output, because QEMU can print errors without end.
const maxOutput = 64 << 20

// stream is what a process, on the host or in the guest, has printed, and how it ended.
type stream struct {
	name string
	done chan struct{} // closed at the end, after status is set

	mu      sync.Mutex
	text    strings.Builder
	matched int           // how much of text Expect has consumed
	grown   chan struct{} // holds a token if text has grown
	status  int
}

func newStream(name string) *stream {
	return &stream{name: name, done: make(chan struct{}), grown: make(chan struct{}, 1)}
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.text.Len() < maxOutput {
		s.text.Write(p)
	}
	select {
	case s.grown <- struct{}{}:
	default:
	}
	return len(p), nil
}

func (s *stream) end(status int) {
	s.status = status
	close(s.done)
}

// Output returns all that the process has printed so far, on standard output and standard error.
func (s *stream) Output() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// tail returns as much of the output as suits a failure's message.
func (s *stream) tail() string {
	text := s.Output()
	return text[max(0, len(text)-6000):]
}

// Expect waits for a whole line that contains want, after the line that the last call returned,
// and returns that line.
func (s *stream) Expect(tb testing.TB, want string) string {
	tb.Helper()
	deadline := time.After(Patience)
	for ended := false; ; {
		if line, ok := s.nextLine(want); ok {
			return line
		}
		if ended {
			tb.Fatalf("%s ended with status %d before it printed %q:\n%s", s.name, s.status, want, s.tail())
		}
		select {
		case <-s.grown:
		case <-s.done:
			ended = true
		case <-deadline:
			tb.Fatalf("%s did not print %q in %v:\n%s", s.name, want, Patience, s.tail())
		}
	}
}

func (s *stream) nextLine(want string) (string, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for line := range strings.Lines(s.text.String()[s.matched:]) {
		if !strings.HasSuffix(line, "\n") {
			break
		}
		s.matched += len(line)
		if strings.Contains(line, want) {
			return strings.TrimRight(line, "\r\n"), true
		}
	}
	return "", false
}

// Wait waits for the process to end and returns its exit status. In the guest that is 128 plus the
// signal's number if a signal ended it. It is -1 for a signal on the host, or if the guest went away.
func (s *stream) Wait(tb testing.TB) int {
	tb.Helper()
	select {
	case <-s.done:
	case <-time.After(Patience):
		tb.Fatalf("%s did not end in %v:\n%s", s.name, Patience, s.tail())
	}
	return s.status
}

// Allow waits until the process has ended, or for a time that may be longer than Patience.
func (s *stream) Allow(limit time.Duration) {
	select {
	case <-s.done:
	case <-time.After(limit):
	}
}

// Ended reports whether the process has ended.
func (s *stream) Ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// Succeed waits for the process to end with status 0 and returns its output.
func (s *stream) Succeed(tb testing.TB) string {
	tb.Helper()
	if status := s.Wait(tb); status != 0 {
		tb.Fatalf("%s ended with status %d:\n%s", s.name, status, s.tail())
	}
	return s.Output()
}

// Eventually calls check until it returns nil, and fails with its last error if it never does.
func Eventually(tb testing.TB, check func() error) {
	tb.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, time.Second/2) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			tb.Fatalf("after %v: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}
