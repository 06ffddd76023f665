package device

import (
	"errors"
	"slices"

	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// A link's queue holds this many messages, beside one for each resource
	// that a context may have, and this many bytes.
	queueMessages = 4096
	queueBytes    = 2 * renderer.MaxSubmit
	// allQueuesBytes bounds the queues of all links together.
	allQueuesBytes = 2 * queueBytes
)

var (
	errQueueFull = errors.New("the renderer does not take its commands, and its queue is full")
	errFlooded   = errors.New("it filled the queue of a renderer that serves other contexts too")
)

// backlog returns the bytes in l's queue, and whether it is over its bounds.
func (l *link) backlog() (bytes int, overfull bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bytes, l.overfull()
}

// overfull is for those who hold both locks.
func (l *link) overfull() bool {
	return room(uint64(len(l.queue)), queueMessages) > l.d.limits.ContextResources || l.bytes > queueBytes
}

// shed brings the queues back within their bounds. Contexts end here and not
// where a message is queued, which is in the middle of a command.
func (d *Device) shed() {
	for d.overflow || d.queued.Load() > allQueuesBytes {
		d.overflow = false
		var fullest *link
		most := -1
		for l := range d.running {
			bytes, overfull := l.backlog()
			if overfull {
				fullest, d.overflow = l, true
				break
			}
			if bytes > most {
				fullest, most = l, bytes
			}
		}
		if d.overflow || d.queued.Load() > allQueuesBytes {
			fullest.relieve()
		}
	}
}

// relieve takes the mildest step that can shorten l's queue.
func (l *link) relieve() {
	if l == l.plugin.shared {
		if dropped := l.dropOrphans(); dropped > 0 {
			l.d.log.Warn("a renderer's queue is full, so the commands of ended contexts are dropped", "plugin", l.plugin.name, "messages", dropped)
			return
		}
		if c := l.greediest(); c != nil {
			l.d.failContext(c, ContextHung, errFlooded)
			return
		}
	}
	l.fail(ContextHung, errQueueFull)
}

// workOf returns the context for which m is sent, if the plugin can do without m
// once that context has ended. Otherwise it returns 0.
func workOf(m renderer.Message) uint32 {
	switch m := m.(type) {
	case *renderer.Submit:
		return m.Context
	case *renderer.Fence:
		return m.Context
	case *renderer.Transfer:
		return m.Context
	case *renderer.Attach:
		return m.Context
	case *renderer.Bind:
		return m.Context
	case *renderer.Detach:
		return m.Context
	case *renderer.SetLimits:
		return m.Context
	}
	return 0
}

// dropOrphans takes the work of ended contexts out of the queue, and counts it. A
// context that the plugin has not heard of yet goes whole, unless a message about
// it awaits an answer.
func (l *link) dropOrphans() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	unheardOf := map[uint32]bool{}
	for _, o := range l.queue {
		switch m := o.message.(type) {
		case *renderer.CreateContext:
			unheardOf[m.Context] = true
		case *renderer.CreateBlob:
			delete(unheardOf, m.Context)
		case *renderer.StartTrace:
			delete(unheardOf, m.Context)
		}
	}
	before := len(l.queue)
	l.queue = slices.DeleteFunc(l.queue, func(o outgoing) bool {
		id, needless := workOf(o.message), true
		switch m := o.message.(type) {
		case *renderer.CreateContext:
			id, needless = m.Context, unheardOf[m.Context]
		case *renderer.DestroyContext:
			id, needless = m.Context, unheardOf[m.Context]
		}
		if id == 0 || !needless || l.contexts[id] != nil {
			return false
		}
		l.count(-o.bulk())
		o.release()
		return true
	})
	return before - len(l.queue)
}

// greediest returns the context whose work takes most of the queue, or nil.
func (l *link) greediest() *context {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A message takes a share of each of the two bounds.
	place := queueBytes / (queueMessages + int(min(l.d.limits.ContextResources, queueBytes)))
	shares := map[*context]int{}
	var worst *context
	for _, o := range l.queue {
		if c := l.contexts[workOf(o.message)]; c != nil {
			if shares[c] += place + o.bulk(); shares[c] > shares[worst] {
				worst = c
			}
		}
	}
	return worst
}
