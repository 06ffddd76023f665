package executor

import (
	"testing"

	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/renderer"
)

// A ring can name a blob before the socket's goroutine has read its attach.
func TestRingWaitsForAnAttachThatIsQueued(t *testing.T) {
	s, _ := bare(t, renderer.Limits{})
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
	s.blobs.set(7, (&Blob{id: 7, table: &s.blobs}).Hold())
	must(t, <-found)
}
