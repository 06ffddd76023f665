package device

import (
	"slices"
	"sync"

	"github.com/nereid-gpu/nereid/renderer"
)

// A program asks for a turn in each frame that it presents, and its GPU runs dry if that waits for
// Device.mu. The copy of a frame, to the screen or by Windows' kernel driver, holds that lock for
// milliseconds and touches only pixels. So it lends the lock out meanwhile, to the messages about
// turns and one at a time.
type loan struct {
	mu sync.Mutex
	// copied has the keys of the copy's source and destination, and is empty between copies. A turn
	// with either waits for the copy.
	copied []uint64
}

func (l *loan) set(copied []uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.copied = append(l.copied[:0], copied...)
}

func (res *resource) key() uint64 {
	if res.host == nil {
		return 0
	}
	return res.host.key()
}

// lendDuring calls move, which must use nothing that turns use. The caller holds Device.mu.
func (d *Device) lendDuring(move func() error, keys ...uint64) error {
	d.loan.set(keys)
	defer d.loan.set(nil)
	return move()
}

// handleOnLoan is handle for a message about a turn, and reports false if m must wait for Device.mu.
// Queues that overflow are left to the lender.
func (l *link) handleOnLoan(m renderer.Message) (handled, asked bool, err error) {
	loan := &l.d.loan
	loan.mu.Lock()
	defer loan.mu.Unlock()
	if len(loan.copied) == 0 {
		return false, false, nil
	}
	switch m := m.(type) {
	case *renderer.AskTurn:
		if c := l.contexts[m.Context]; c != nil && !slices.Contains(loan.copied, m.Key) {
			return true, true, l.d.askTurn(c, m)
		}
	case *renderer.Settled:
		if c := l.contexts[m.Context]; c != nil {
			if s := c.turns.settling[m.Seq]; s != nil && !slices.Contains(loan.copied, s.turn.Key) {
				return true, c.settled(m.Seq), nil
			}
		}
	}
	return false, false, nil
}
