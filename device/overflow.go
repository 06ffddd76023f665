package device

import (
	"errors"

	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// A link's queue holds this many messages, and messagesPerResource more for
	// each resource that there may be. The messages of contexts and those about
	// the keeper's resources are counted apart.
	queueMessages = 4096
	// messagesPerResource lets a guest make, use and free every resource that it
	// may have while the renderer reads nothing.
	messagesPerResource = 4
	queueBytes          = 2 * renderer.MaxSubmit
	// allQueuesBytes bounds the queues of all links together.
	allQueuesBytes = 2 * queueBytes
	// Dropping needless messages takes a pass over the queue, so it counts as a
	// cure only if it frees this fraction.
	cureFraction = 16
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

// capacity returns how many messages of contexts the queue holds, and how many others.
func (l *link) capacity() (work, upkeep int) {
	places := func(resources uint64) int { return queueMessages + messagesPerResource*int(min(resources, queueBytes)) }
	return places(l.d.limits.ContextResources), places(l.d.limits.Resources)
}

// overfull is for those who hold both locks.
func (l *link) overfull() bool {
	work, upkeep := l.capacity()
	return len(l.queue)-l.upkeep > work || l.upkeep > upkeep || l.bytes > queueBytes
}

// weight returns how much of the queue's bounds a message takes, in bytes.
func (l *link) weight(o outgoing) int {
	work, upkeep := l.capacity()
	if o.isUpkeep() {
		return queueBytes/upkeep + o.bulk()
	}
	return queueBytes/work + o.bulk()
}

// enforceQueueLimits brings the queues back within their bounds. Contexts end here
// and not where a message is queued, which is in the middle of a command.
func (d *Device) enforceQueueLimits() {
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
			fullest.shrinkQueue()
		}
	}
}

// shrinkQueue drops the messages of ended contexts and freed resources. If that
// is too little it ends the largest context, and failing that the renderer.
func (l *link) shrinkQueue() {
	if l == l.plugin.shared {
		if dropped, kept := l.dropNeedless(); dropped > kept/cureFraction {
			l.d.log.Warn("a renderer's queue is full, so the commands of ended contexts and freed resources are dropped", "plugin", l.plugin.name)
			return
		}
		if c := l.largestContext(); c != nil {
			l.d.failContext(c, ContextHung, errFlooded)
			l.dropNeedless()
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
	case *renderer.Recounted:
		return m.Context
	}
	return 0
}

// resourceOf returns the keeper's resource that m is about, or 0.
func resourceOf(m renderer.Message) uint32 {
	switch m := m.(type) {
	case *renderer.CreateResource:
		return m.Resource
	case *renderer.CreateBlob:
		return m.Resource
	case *renderer.Lend:
		return m.Resource
	case *renderer.SetBacking:
		return m.Resource
	case *renderer.Bind:
		return m.Resource
	case *renderer.Detach:
		return m.Resource
	case *renderer.Transfer:
		return m.Resource
	case *renderer.Access:
		return m.Resource
	case *renderer.DestroyResource:
		return m.Resource
	}
	return 0
}

// A lifetime is what a queue says of one resource. The guest reuses ids, so one
// id may have many.
type lifetime struct {
	created, destroyed bool     // those messages are in the queue
	awaited            bool     // a message about it must be answered
	user               *context // the first running context that names it
}

// needless reports whether the plugin need never hear of the resource.
func (t *lifetime) needless() bool {
	return t != nil && t.created && t.destroyed && !t.awaited && t.user == nil
}

// lifetimes returns, for each message in the queue, that of its resource or nil.
// The caller holds both locks.
func (l *link) lifetimes() []*lifetime {
	all, current := make([]*lifetime, len(l.queue)), map[uint32]*lifetime{}
	for i, o := range l.queue {
		id := resourceOf(o.message)
		if id == 0 {
			continue
		}
		t := current[id]
		if t == nil {
			t = new(lifetime)
			current[id] = t
		}
		if all[i] = t; t.user == nil {
			t.user = l.contexts[workOf(o.message)]
		}
		switch o.message.(type) {
		case *renderer.CreateResource, *renderer.Lend:
			t.created = true
		case *renderer.CreateBlob, *renderer.Access:
			t.awaited = true
		case *renderer.DestroyResource:
			t.destroyed = true
			delete(current, id)
		}
	}
	// The Bind of a resource that still exists may have left the queue.
	for id, t := range current {
		if res := l.d.resources[id]; t.user == nil && res != nil && len(res.contexts) == 1 {
			for c := range res.contexts {
				if c.link == l {
					t.user = c
				}
			}
		}
	}
	return all
}

// dropNeedless takes out of the queue the work of ended contexts, and resources
// that were made and freed with no running context using them. A context that the
// plugin has not heard of yet goes whole, unless a message about it awaits an
// answer. It returns the weights of what it dropped and kept.
func (l *link) dropNeedless() (dropped, kept int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	unheardOf := map[uint32]bool{}
	var lastFence *renderer.Fence
	for _, o := range l.queue {
		switch m := o.message.(type) {
		case *renderer.CreateContext:
			unheardOf[m.Context] = true
		case *renderer.CreateBlob:
			delete(unheardOf, m.Context)
		case *renderer.StartTrace:
			delete(unheardOf, m.Context)
		case *renderer.Fence:
			if m.Context == 0 {
				lastFence = m
			}
		}
	}
	ended := func(id uint32) bool { return id != 0 && l.contexts[id] == nil }
	lifetimes, rest := l.lifetimes(), l.queue[:0]
	for i, o := range l.queue {
		needless := ended(workOf(o.message)) || lifetimes[i].needless()
		switch m := o.message.(type) {
		case *renderer.CreateContext:
			needless = ended(m.Context) && unheardOf[m.Context]
		case *renderer.DestroyContext:
			needless = ended(m.Context) && unheardOf[m.Context]
		case *renderer.Fence: // retiring the last of context 0 retires the earlier ones
			needless = needless || m.Context == 0 && m != lastFence
		}
		if needless {
			dropped += l.weight(o)
			l.unqueue(o)
			l.count(-o.bulk())
			o.release()
		} else {
			kept, rest = kept+l.weight(o), append(rest, o)
		}
	}
	clear(l.queue[len(rest):])
	l.queue = rest
	return dropped, kept
}

// largestContext returns the context whose commands and resources take most of
// the queue. It returns nil if most of the queue belongs to no context.
func (l *link) largestContext() *context {
	l.mu.Lock()
	defer l.mu.Unlock()
	shares, total := map[*context]int{}, 0
	var largest *context
	for i, t := range l.lifetimes() {
		o := l.queue[i]
		c := l.contexts[workOf(o.message)]
		if c == nil && t != nil {
			c = t.user
		}
		shares[c], total = shares[c]+l.weight(o), total+l.weight(o)
		if c != nil && (largest == nil || shares[c] > shares[largest]) {
			largest = c
		}
	}
	if shares[nil] > total/2 {
		return nil
	}
	return largest
}
