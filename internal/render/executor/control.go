package executor

import (
	"fmt"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
	"github.com/nereid-gpu/nereid/renderer"
)

// maxBacklog bounds the bytes that wait behind a blocked context channel.
const maxBacklog = 2 * renderer.MaxSubmit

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
		c.working = true
		s.workers.Go(func() { c.work(s) })
	}
	if c.bytes += len(data) + 64; c.bytes > maxBacklog {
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

func (c *control) work(s *Context) {
	for {
		c.mu.Lock()
		batch := c.backlog
		c.backlog, c.bytes, c.working = nil, 0, len(batch) > 0
		c.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for _, data := range batch {
			if err := c.channel.run(ring.Flat(data)); err != nil {
				s.Fail(renderer.FaultGuest, fmt.Errorf("context channel: %w", err))
				break
			}
		}
		c.channel.rest()
	}
}
