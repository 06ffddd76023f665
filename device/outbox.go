package device

import (
	"errors"

	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// A link's queue holds this many messages, beside one for each resource
	// that a context may have, and this many bytes.
	queueMessages = 4096
	queueBytes    = 2 * renderer.MaxSubmit
	// allQueuesBytes bounds the queues of all links together.
	allQueuesBytes = 2 * queueBytes

	// messageBytes is about what a message takes beside its data.
	messageBytes = 128
)

var errQueueFull = errors.New("the renderer does not take its commands, and its queue is full")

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

// sendWith queues m, and calls done once it is sent or dropped. An overflow ends
// the link, but not before the caller has let go of Device.mu.
func (l *link) sendWith(m renderer.Message, done func()) {
	o := outgoing{m, done}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.shut && (room(uint64(len(l.queue)), queueMessages) >= l.d.limits.ContextResources || l.bytes+o.bulk() > queueBytes) {
		l.shut = true
		l.d.links.Go(func() { l.report(ContextHung, errQueueFull) })
	}
	if l.shut {
		o.release()
		return
	}
	l.queue = append(l.queue, o)
	l.count(o.bulk())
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
	l.shut, l.dropped = true, true
	l.mu.Unlock()
	for o, ok := l.pop(0); ok; o, ok = l.pop(0) {
		o.release()
	}
}

// shed ends the renderers that are furthest behind, while the queues hold too much together.
func (d *Device) shed() {
	for d.queued.Load() > allQueuesBytes {
		var fullest *link
		most := -1
		for l := range d.running {
			l.mu.Lock()
			if l.bytes > most {
				fullest, most = l, l.bytes
			}
			l.mu.Unlock()
		}
		fullest.fail(ContextHung, errQueueFull)
	}
}
