package executor

import (
	"sync"

	"github.com/nereid-gpu/nereid/renderer"
)

// recounts lets any number of goroutines ask the device to work the context's limits
// out again, with one request outstanding at a time.
type recounts struct {
	mu sync.Mutex
	// sent is closed by the answer to the outstanding request, and next by the answer
	// to the one after it. Each is nil if there is no such request.
	sent, next chan struct{}
}

// recount returns a channel that is closed once the device has answered a request
// that was made after this call. It is nil for a device that takes no such requests.
func (s *Context) recount() <-chan struct{} {
	if s.limits.budget.Load() == 0 {
		return nil
	}
	r := &s.recounts
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sent == nil {
		r.sent = make(chan struct{})
		s.send(&renderer.Recount{Context: s.id})
		return r.sent
	}
	if r.next == nil {
		r.next = make(chan struct{})
	}
	return r.next
}

// awaitRecount returns once the limits are up to date, and the device's earlier
// messages have been handled. The goroutine that reads the socket must not call it.
func (s *Context) awaitRecount() {
	if answered := s.recount(); answered != nil {
		s.Watchdog.device.begin()
		defer s.Watchdog.device.end()
		select {
		case <-answered:
		case <-s.done:
		}
	}
}

func (s *Context) recounted() {
	r := &s.recounts
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sent != nil {
		close(r.sent)
	}
	if r.sent, r.next = r.next, nil; r.sent != nil {
		s.send(&renderer.Recount{Context: s.id})
	}
}
