package executor

import (
	"fmt"
	"slices"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
	"github.com/nereid-gpu/nereid/renderer"
)

// maxBacklog bounds the bytes that wait behind a blocked context channel.
const maxBacklog = 2 * renderer.MaxSubmit

// submitOverhead is what a submit counts for beside its bytes.
const submitOverhead = 64

// control is the context channel. Real drivers send it only commands that
// cannot block, and those run on the goroutine that reads the socket. The
// protocol allows any command, so the first of another kind hands the channel
// to a worker until that has caught up.
type control struct {
	channel *Channel
	// marks has one for each live ring. Whoever has the channel has this too.
	marks map[uint64]ringMark

	mu      sync.Mutex
	working bool
	backlog [][]byte
	bytes   int
}

func neverBlocks(t transport.Type) bool {
	switch t {
	case transport.TypeRingCreate, transport.TypeRingDestroy, transport.TypeRingNotify, transport.TypeRingWriteExtra,
		transport.TypeSubmitVQSeqno, transport.TypeEventRegister, transport.TypeEventRelease:
		return true
	}
	return false
}

func (s *Context) submit(data []byte) {
	if s.ended.Load() {
		return
	}
	if err := s.control.submit(s, data); err != nil {
		s.Fail(renderer.FaultGuest, fmt.Errorf("context channel: %w", err))
	}
}

func (c *control) submit(s *Context, data []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.working {
		if s.gate.tryEnter() {
			var err error
			data, err = c.runInline(data)
			if s.gate.leave(); err != nil || len(data) == 0 {
				return err
			}
		}
		c.working, c.channel.passed = true, 0
		s.workers.Go(func() { c.work(s) })
	}
	if c.bytes += len(data) + submitOverhead; c.bytes > maxBacklog {
		return fmt.Errorf("over %d bytes are queued behind a command that blocks", maxBacklog)
	}
	c.backlog = append(c.backlog, data)
	return nil
}

// runInline runs commands up to the first that might block.
func (c *control) runInline(data []byte) (rest []byte, err error) {
	ch := c.channel
	ch.inline = true
	defer func() {
		ch.FlushAndAdvance()
		ch.inline = false
	}()
	for len(data) > 0 {
		h, cmd, next, err := transport.Next(data)
		if err != nil || !neverBlocks(h.Type) {
			return data, err
		}
		if _, err := ch.transport(cmd); err != nil {
			return nil, err
		}
		// The next command may resolve the same id after a detach.
		ch.unpin()
		data = next
	}
	return nil, nil
}

// work keeps a submit in the backlog until it is done, so that a save finds what is left of it.
func (c *control) work(s *Context) {
	for data := c.next(s, false); data != nil; data = c.next(s, true) {
		if err := c.channel.run(ring.Flat(data)); err != nil {
			s.Fail(renderer.FaultGuest, fmt.Errorf("context channel: %w", err))
		}
	}
}

// next returns the oldest submit, after dropping one if done is set. Without any, the channel is free again.
func (c *control) next(s *Context, done bool) []byte {
	c.channel.rest()
	s.gate.enter()
	defer s.gate.leave()
	c.mu.Lock()
	defer c.mu.Unlock()
	if done {
		c.bytes -= len(c.backlog[0]) + submitOverhead
		c.backlog[0], c.backlog = nil, c.backlog[1:]
	}
	c.channel.passed = 0
	if c.working = len(c.backlog) > 0; c.working {
		return c.backlog[0]
	}
	return nil
}

// unexecuted returns the commands that wait on a quiesced context channel.
func (c *control) unexecuted() [][]byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	left := slices.Clone(c.backlog)
	if len(left) > 0 {
		left[0] = left[0][c.channel.passed:]
	}
	return left
}
