package device

import (
	"errors"
	"fmt"

	"golang.org/x/time/rate"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// A plugin may send this many messages that the device did not ask for.
	floodRate  = 5000 // a second
	floodBurst = 20000
)

// breach blames the plugin, which ends it.
func breach(what string) error { return fmt.Errorf("%w: %s", renderer.ErrProtocol, what) }

func faultState(f *renderer.Fault) ContextState {
	if f.Kind == renderer.FaultHung {
		return ContextHung
	}
	return ContextCrashed
}

// read handles what the plugin sends, until it is gone or does wrong.
func (l *link) read(conn *renderer.Conn) error {
	if _, err := conn.ReceiveHello(); err != nil {
		return err
	}
	l.d.mu.Lock()
	l.greeted, l.ticks = true, 0
	l.d.mu.Unlock()

	allowance := rate.NewLimiter(floodRate, floodBurst)
	for {
		m, err := conn.Receive()
		if err != nil {
			return err
		}
		var asked bool
		if retire, ok := m.(*renderer.Retire); ok {
			asked, err = l.retire(retire)
		} else {
			asked, err = l.handle(m)
		}
		if err != nil {
			return err
		}
		switch {
		case asked:
		case l.credit.Load() > 0:
			l.credit.Add(-1)
		case !allowance.Allow():
			return breach(fmt.Sprintf("a flood of messages, the last of them %T", m))
		}
	}
}

// retire does without Device.mu, so that a fence never waits for a copy.
func (l *link) retire(m *renderer.Retire) (asked bool, err error) {
	l.mu.Lock()
	c := l.contexts[m.Context]
	l.mu.Unlock()
	fences := &l.keeper.handled
	if c != nil {
		fences = &c.fences
	} else if m.Context != 0 {
		return false, nil
	}
	n, ok := l.d.replies.retire(fences, m.Timeline, m.Seq)
	if !ok || m.Timeline >= virtiogpu.MaxTimelines {
		return false, breach(fmt.Sprintf("it retired fence %d of timeline %d, which it was never given", m.Seq, m.Timeline))
	}
	return n > 0, nil
}

// handle takes over m's files. A message about a context that is not on the link
// is ignored, since it may have crossed that context's end.
func (l *link) handle(m renderer.Message) (asked bool, err error) {
	if handled, asked, err := l.handleOnLoan(m); handled {
		return asked, err
	}
	d := l.d
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.enforceQueueLimits()
	switch m := m.(type) {
	case *renderer.Pong:
		if asked = l.ping != 0 && m.Seq == l.ping; asked {
			l.ping = 0
		} else if m.Seq == 0 && l.ping != 0 {
			l.ticks = 0
		}
	case *renderer.Copied:
		asked = l.answer(m.Seq, pluginError(m.Error))
	case *renderer.Done:
		asked = l.answer(m.Seq, pluginError(m.Error))
	case *renderer.Keep:
		asked, err = l.keep(m)
	case *renderer.TraceEnded:
		d.traceEnded(l, pluginError(m.Error))
	case *renderer.Fault:
		if m.Context == 0 {
			return false, m
		}
		if c := l.contexts[m.Context]; c != nil {
			d.failContext(c, faultState(m), m)
		}
	case *renderer.Export:
		err = l.export(m)
	case *renderer.Withdraw:
		if c := l.contexts[m.Context]; c != nil {
			d.withdraw(c, m.BlobID)
		}
	case *renderer.Hold:
		if m.Key == 0 || m.Key > d.serial {
			return false, breach(fmt.Sprintf("it holds memory %d, which it was never given", m.Key))
		}
		if c := l.contexts[m.Context]; c != nil {
			d.holdMemory(c, m)
		}
	case *renderer.Release:
		if c := l.contexts[m.Context]; c != nil {
			asked = d.releaseHold(c, m.Key) // no more can come than there were holds
		}
	case *renderer.Recount:
		if c := l.contexts[m.Context]; c != nil {
			d.sendLimits(c, d.usage())
			l.send(&renderer.Recounted{Context: m.Context})
			asked = true // each waits for its answer, and a guest can cause any number
		}
	case *renderer.AskTurn:
		if c := l.contexts[m.Context]; c != nil {
			asked, err = true, d.askTurn(c, m) // each is answered, and a guest can cause any number
		}
	case *renderer.Lock:
		if c := l.contexts[m.Context]; c != nil {
			asked = true // each is answered, and a guest can cause any number
			l.send(&renderer.Turn{Context: m.Context, Seq: m.Seq, Refusal: d.lock(c, m)})
		}
	case *renderer.Settled:
		if c := l.contexts[m.Context]; c != nil {
			asked = c.settled(m.Seq)
		}
	case *renderer.Mark:
		if c := l.contexts[m.Context]; c != nil {
			err = c.setMark(m)
		}
	case *renderer.LimitReached:
		if c := l.contexts[m.Context]; c != nil {
			total := d.usage()
			d.sendLimits(c, total) // for a plugin that sends no Recount
			b := d.bound(c, m.Limit, total)
			if b.name == "" {
				return false, breach(fmt.Sprintf("it names limit %d, which does not exist", m.Limit))
			}
			_ = d.overLimit(c, b.name, b.value) // the plugin has told the guest
		}
	default:
		return l.handleKept(m)
	}
	return asked, err
}

func pluginError(text string) error {
	if text == "" {
		return nil
	}
	return errors.New(safetext.Escape(text))
}
