package device

import "github.com/nereid-gpu/nereid/renderer"

// messageBytes is about what a message takes beside its data.
const messageBytes = 128

// maxAtOnce is the most that is encoded and written under Device.mu.
const maxAtOnce = 1 << 10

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

// isUpkeep reports whether o is about the keeper's resources, and from no context.
func (o outgoing) isUpkeep() bool {
	if fence, ok := o.message.(*renderer.Fence); ok {
		return fence.Context == 0
	}
	return workOf(o.message) == 0 && resourceOf(o.message) != 0
}

// sendLimits changes a context's SetLimits that is still in the queue, or queues
// one. Each blob changes the limits, and only the newest matter.
func (l *link) sendLimits(context uint32, limits renderer.Limits) {
	l.mu.Lock()
	queued := l.limits[context]
	if queued != nil {
		queued.Limits = limits
	}
	l.mu.Unlock()
	if queued == nil {
		l.send(&renderer.SetLimits{Context: context, Limits: limits})
	}
}

func (l *link) send(m renderer.Message) { l.sendWith(m, nil) }

// sendAtOnce is send for what a guest may be waiting for. If nothing is ahead of m, it spares it the
// wait for the link's writer to wake.
func (l *link) sendAtOnce(m renderer.Message) {
	l.mu.Lock()
	conn := l.conn
	idle := l.bytes == 0
	l.mu.Unlock()
	// Device.mu keeps other senders out.
	if l.ended || !idle || conn == nil || (outgoing{message: m}).bulk() > maxAtOnce {
		l.send(m)
		return
	}
	if l.grantCredit(); !conn.TrySend(m) {
		l.send(m)
	}
}

func (l *link) grantCredit() {
	if l.credit.Load() < floodBurst {
		l.credit.Add(1)
	}
}

// sendWith queues m, and calls done once it is sent or dropped. An overflow is
// left for Device.enforceQueueLimits.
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
	if o.isUpkeep() {
		l.upkeep++
	}
	if m, ok := m.(*renderer.SetLimits); ok {
		l.limits[m.Context] = m
	}
	l.d.overflow = l.d.overflow || l.overfull()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// unqueue undoes what sendWith noted of o, but for its bytes. The caller holds l.mu.
func (l *link) unqueue(o outgoing) {
	if o.isUpkeep() {
		l.upkeep--
	}
	if m, ok := o.message.(*renderer.SetLimits); ok {
		delete(l.limits, m.Context)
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
	l.unqueue(o)
	return o, true
}

// write sends the queue to the plugin. It does not report a failure, because read
// does so after it has handled the plugin's last messages. If the plugin only
// stopped reading, the watchdog finds out.
func (l *link) write(conn *renderer.Conn) {
	l.mu.Lock()
	l.conn = conn
	l.mu.Unlock()
	for {
		for o, ok := l.pop(0); ok; o, ok = l.pop(o.bulk()) {
			l.grantCredit()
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
