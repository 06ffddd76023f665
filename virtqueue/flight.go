package virtqueue

import (
	"fmt"
	"iter"
)

// This file lets a chain that is in flight when a VM is saved be completed after it is restored.

// Head returns the number of the chain's first descriptor.
func (c *Chain) Head() uint16 { return c.head }

// Queue returns the queue that the chain came from.
func (c *Chain) Queue() *Queue { return c.q }

// Unsent yields the chains that were completed since Stop, in that order, with their replies.
// The queue is locked meanwhile.
func (q *Queue) Unsent() iter.Seq2[*Chain, []byte] {
	return func(yield func(*Chain, []byte) bool) {
		q.mu.Lock()
		defer q.mu.Unlock()
		for _, c := range q.parked {
			if !yield(c, c.parked) {
				return
			}
		}
	}
}

// Adopt returns a chain that an earlier queue on the same ring popped and did not return.
func (q *Queue) Adopt(head uint16) (*Chain, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if head >= q.cfg.Size || q.chains[head].inFlight {
		return nil, fmt.Errorf("chain %d cannot be in flight in a queue of %d", head, q.cfg.Size)
	}
	c := &q.chains[head]
	if err := q.mem.Access(c.walk); err != nil {
		return nil, fmt.Errorf("chain %d: %w", head, err)
	}
	c.inFlight = true
	return c, nil
}
