package device

import (
	"cmp"
	"slices"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// A parkedCommand is a restored command that has yet to run.
type parkedCommand struct {
	turn    uint32
	request *request
}

func (l *loader) restoreCommand(e *savedCommand) error {
	d := l.d
	r := new(request)
	if _, whole := virtiogpu.Decode(e.Header, &r.header); !whole && e.Header != nil || r.ring() >= virtiogpu.MaxTimelines ||
		e.Seq > l.serial || int(e.BodySize) > maxWaiting-l.parkedBytes {
		return l.r.Damaged("a command cannot exist")
	}
	var err error
	if r.cmd, err = l.queues.Revive(e.Flight); err != nil {
		return l.r.Damaged(err.Error())
	}
	if e.Header == nil {
		d.replies.mu.Lock()
		defer d.replies.mu.Unlock()
		r.cmd.Complete(e.Reply)
		return nil
	}
	r.body, l.parkedBytes = make([]byte, e.BodySize), l.parkedBytes+int(e.BodySize)
	if err := l.r.Fill(r.body); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	r.answer(e.Result)
	r.reply = append(r.reply, e.Reply...)
	switch c := d.contexts[r.header.CtxID]; {
	case e.Turn != 0:
		l.parked = append(l.parked, parkedCommand{e.Turn, d.own(r)})
	case e.Seq != 0 && c != nil && c.link != nil:
		d.replies.awaitRetire(d.hold(r), &c.fences, r.ring(), e.Seq)
	default:
		d.replies.send(r)
	}
	return nil
}

// finishCommands puts the commands of different timelines back in one order.
func (l *loader) finishCommands() {
	d := l.d
	slices.SortFunc(l.parked, func(a, b parkedCommand) int { return cmp.Compare(a.turn, b.turn) })
	for _, p := range l.parked {
		d.waiting.add(&waiter{needs: d.needsOf(p.request), request: p.request})
	}
	for id, c := range d.contexts {
		d.replies.mu.Lock()
		slices.SortFunc(c.fences.waiting, func(a, b *pending) int { return cmp.Compare(a.seq, b.seq) })
		c.fences.lastSeq = l.serial
		d.replies.mu.Unlock()
		d.watchFences(id)
	}
}
