package device

import (
	"sync"

	"github.com/nereid-gpu/nereid/renderer"
)

// A program asks for a turn in each frame that it presents, and its GPU runs dry if that waits for
// Device.mu. The copy of a frame to the screen holds that lock for milliseconds, and touches only
// pixels. So it lends the lock out meanwhile, to the messages about turns and one at a time.
type loan struct {
	mu   sync.Mutex
	open bool
	// except is the key of the texture that is being read. A turn with that one waits for the copy.
	except uint64
}

func (l *loan) set(open bool, except uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open, l.except = open, except
}

// lendDuring calls read, which must use nothing that turns use. The caller holds Device.mu.
func (d *Device) lendDuring(res *resource, read func() error) error {
	var key uint64
	if res.host != nil {
		key = res.host.key()
	}
	d.loan.set(true, key)
	defer d.loan.set(false, 0)
	return read()
}

// handleOnLoan is handle for a message about a turn, and reports false if m must wait for Device.mu.
// Queues that overflow are left to the lender.
func (l *link) handleOnLoan(m renderer.Message) (handled, asked bool, err error) {
	loan := &l.d.loan
	loan.mu.Lock()
	defer loan.mu.Unlock()
	if !loan.open {
		return false, false, nil
	}
	switch m := m.(type) {
	case *renderer.AskTurn:
		if c := l.contexts[m.Context]; c != nil && m.Key != loan.except {
			return true, true, l.d.askTurn(c, m)
		}
	case *renderer.Settled:
		if c := l.contexts[m.Context]; c != nil {
			if s := c.turns.settling[m.Seq]; s != nil && s.turn.Key != loan.except {
				return true, c.settled(m.Seq), nil
			}
		}
	}
	return false, false, nil
}
