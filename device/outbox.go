package device

import "github.com/nereid-gpu/nereid/renderer"

// messageBytes is about what a message takes beside its data.
const messageBytes = 128

// An outgoing message may borrow files, which done gives back.
type outgoing struct {
	message renderer.Message
	done    func()
}

func (o outgoing) release() {
	if o.done != nil {
		o.done()
	}
}

func (o outgoing) bulk() int {
	switch m := o.message.(type) {
	case *renderer.Submit:
		return messageBytes + len(m.Data)
	case *renderer.SetBacking:
		return messageBytes + 16*len(m.Ranges)
	}
	return messageBytes
}

func (l *link) send(m renderer.Message) { l.sendWith(m, nil) }

// sendWith queues m, and calls done once it is sent or dropped. An overflow is
// left for Device.shed.
func (l *link) sendWith(m renderer.Message, done func()) {
	o := outgoing{m, done}
	if l.ended {
		o.release()
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = append(l.queue, o)
	l.count(o.bulk())
	l.d.overflow = l.d.overflow || l.overfull()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// count books bytes that come or go. The caller holds l.mu.
func (l *link) count(bytes int) {
	if !l.dropped {
		l.bytes += bytes
		l.d.queued.Add(int64(bytes))
	}
}

// pop returns the next message. The last one, of written bytes, counts until then.
func (l *link) pop(written int) (outgoing, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count(-written)
	if len(l.queue) == 0 {
		return outgoing{}, false
	}
	o := l.queue[0]
	l.queue[0] = outgoing{}
	l.queue = l.queue[1:]
	return o, true
}

// write leaves a failure to read, which first gets the plugin's last words. If
// the plugin only stopped reading, the watchdog finds out.
func (l *link) write(conn *renderer.Conn) {
	for {
		for o, ok := l.pop(0); ok; o, ok = l.pop(o.bulk()) {
			if l.credit.Load() < floodBurst {
				l.credit.Add(1)
			}
			err := conn.Send(o.message)
			o.release()
			if err != nil {
				return
			}
		}
		select {
		case <-l.wake:
		case <-l.life.Done():
			return
		}
	}
}

func (l *link) dropQueue() {
	l.mu.Lock()
	l.count(-l.bytes)
	l.dropped = true
	l.mu.Unlock()
	for o, ok := l.pop(0); ok; o, ok = l.pop(0) {
		o.release()
	}
}
