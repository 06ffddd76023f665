package executor

import (
	"slices"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/renderer"
)

// turns is the context's part in ordering the work on shared textures; see renderer.AskTurn.
type turns struct {
	mu      sync.Mutex
	lastSeq uint64
	// asked has a channel for each open request, which its Turn closes.
	asked map[uint64]chan struct{}
	// catchingUp has the Settle messages whose commands are awaited, oldest first.
	catchingUp []*catchUp
	// caughtUp is the last of those that have left the list.
	caughtUp uint64
}

type catchUp struct {
	seq   uint64
	tails []transport.Seqno
}

// AwaitTurn waits until other contexts have done the work that the guest gave them for the memory
// with this key. flushes counts the context's flushes of work on shared memory. It must run in
// Channel.Block.
func (s *Context) AwaitTurn(key uint64, write bool, flushes uint64) {
	t, granted := &s.turns, make(chan struct{})
	t.mu.Lock()
	t.lastSeq++
	ask := &renderer.AskTurn{Context: s.id, Seq: t.lastSeq, Key: key, Write: write, Flushes: flushes, CaughtUp: t.caughtUp}
	for _, c := range t.catchingUp {
		if s.Rings.Reached(c.tails) {
			ask.CaughtUp = max(ask.CaughtUp, c.seq)
		}
	}
	if t.asked == nil {
		t.asked = map[uint64]chan struct{}{}
	}
	t.asked[ask.Seq] = granted
	t.mu.Unlock()
	s.send(ask)
	select {
	case <-granted:
	case <-s.done:
	}
}

func (t *turns) grant(seq uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if granted := t.asked[seq]; granted != nil {
		close(granted)
		delete(t.asked, seq)
	}
}

// settle answers on a goroutine of its own. The device bounds how many there are.
func (s *Context) settle(m *renderer.Settle) {
	t, c := &s.turns, &catchUp{seq: m.Seq}
	if !m.OnlyGPU {
		c.tails = s.Rings.Tails(nil)
		t.mu.Lock()
		t.catchingUp = append(t.catchingUp, c)
		t.mu.Unlock()
	}
	s.workers.Go(func() {
		if !m.OnlyGPU {
			s.Rings.AwaitHeads(c.tails)
			t.mu.Lock()
			t.catchingUp = slices.DeleteFunc(t.catchingUp, func(other *catchUp) bool { return other == c })
			t.caughtUp = max(t.caughtUp, c.seq)
			t.mu.Unlock()
		}
		for _, api := range s.apis {
			api.Settle(m.Key, m.Reads)
		}
		s.send(&renderer.Settled{Context: s.id, Seq: m.Seq})
	})
}
