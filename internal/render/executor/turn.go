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
	// asked has a channel for each open request, which gets its Turn's Refusal.
	asked map[uint64]chan uint64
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
	s.ask(func(seq uint64) renderer.Message {
		m := &renderer.AskTurn{Context: s.id, Seq: seq, Key: key, Write: write, Flushes: flushes, CaughtUp: s.turns.caughtUp}
		for _, c := range s.turns.catchingUp {
			if s.Rings.Reached(c.tails) {
				m.CaughtUp = max(m.CaughtUp, c.seq)
			}
		}
		return m
	})
}

// Lock tries to take, or releases, the keyed mutex of the memory with this key. It returns 0 or a
// renderer.Turn's Refusal.
func (s *Context) Lock(key, value uint64, release bool) uint64 {
	return s.ask(func(seq uint64) renderer.Message {
		return &renderer.Lock{Context: s.id, Seq: seq, Key: key, Value: value, Release: release}
	})
}

// ask sends a request, which it makes under the lock of the turns, and waits for its Turn.
func (s *Context) ask(request func(seq uint64) renderer.Message) (refusal uint64) {
	t, answer := &s.turns, make(chan uint64, 1)
	t.mu.Lock()
	t.lastSeq++
	m := request(t.lastSeq)
	if t.asked == nil {
		t.asked = map[uint64]chan uint64{}
	}
	t.asked[t.lastSeq] = answer
	t.mu.Unlock()
	s.send(m)
	select {
	case refusal = <-answer:
		return refusal
	case <-s.done:
		return renderer.LockAbandoned
	}
}

func (t *turns) answered(m *renderer.Turn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if answer := t.asked[m.Seq]; answer != nil {
		answer <- m.Refusal
		delete(t.asked, m.Seq)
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
