package device

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// replies holds the commands that have taken effect but are not yet answered.
//
// Linux takes a fence's reply to signal all earlier fences of its timeline, so
// replies keep their order within a timeline. That is the order of arrival:
// Windows numbers its fences before it queues them.
type replies struct {
	mu      sync.Mutex
	all     map[*pending]struct{}
	lines   map[lineID]*timeline // those that are not empty
	fences  uint64               // answered
	latency histogram

	// Of the fences on contexts' timelines:
	perContext  map[uint32]uint64
	descriptors uint64
}

// A lineID names a timeline: one of a context's, or if it is zero the device's own.
// It holds the context's id, since a fence may arrive before its context is made.
type lineID struct {
	onRing  bool
	ring    uint8
	context uint32
}

func (r *request) line() lineID {
	if !r.onRing() {
		return lineID{}
	}
	return lineID{true, r.header.RingIdx, r.header.CtxID}
}

// A timeline is a queue of fenced replies, guarded by replies.mu.
type timeline struct{ first, last *pending }

// A pending is a reply that is held back.
type pending struct {
	cmd    Command
	header virtiogpu.Header
	since  time.Time
	line   lineID // if it is fenced

	// The rest is guarded by replies.mu.
	result virtiogpu.Type
	reply  []byte
	ready  bool
	next   *pending

	// For the limits on fences:
	descriptors uint64
	checks      int // at which it was pending

	// For a fence that a plugin is to retire:
	owner *contextFences
	ring  uint32
	seq   uint64
}

// contextFences is the part of a context that replies.mu guards.
type contextFences struct {
	waiting []*pending // for the plugin, by seq
	lastSeq uint64
	latency histogram
}

// complete answers a command. The header's room at the start of reply is filled in.
func (q *replies) complete(cmd Command, asked virtiogpu.Header, result virtiogpu.Type, reply []byte) {
	header := virtiogpu.Header{Type: result}
	if asked.Flags&virtiogpu.FlagFence != 0 {
		q.fences++
		header.Flags = asked.Flags & (virtiogpu.FlagFence | virtiogpu.FlagInfoRingIdx)
		header.FenceID, header.CtxID = asked.FenceID, asked.CtxID
		if asked.Flags&virtiogpu.FlagInfoRingIdx != 0 {
			header.RingIdx = asked.RingIdx
		}
	}
	virtiogpu.Append(reply[:0], header)
	if cmd.Writable() < len(reply) {
		reply = nil
	}
	cmd.Complete(reply)
}

// send answers r as soon as all before it on its timeline are answered.
func (q *replies) send(r *request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.place == nil && (!r.fenced() || q.lines[r.line()] == nil) {
		q.complete(r.cmd, r.header, r.result, r.reply)
		return
	}
	q.free(q.add(r))
}

func (q *replies) hold(r *request) *pending {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.add(r)
}

// add stores r's reply, in the place that r has already or at the end of its timeline.
func (q *replies) add(r *request) *pending {
	if p := r.place; p != nil {
		p.result, p.reply = r.result, slices.Clone(r.reply)
		return p
	}
	p := &pending{cmd: r.cmd, header: r.header, since: time.Now(), result: r.result, reply: slices.Clone(r.reply), line: r.line()}
	if q.all == nil {
		q.all, q.lines, q.perContext = map[*pending]struct{}{}, map[lineID]*timeline{}, map[uint32]uint64{}
	}
	q.all[p] = struct{}{}
	if !r.fenced() {
		return p
	}
	if line := q.lines[p.line]; line != nil {
		line.last.next, line.last = p, p
	} else {
		q.lines[p.line] = &timeline{p, p}
	}
	if p.line.onRing {
		p.descriptors = uint64(p.cmd.Descriptors())
		q.descriptors += p.descriptors
		q.perContext[p.line.context]++
	}
	return p
}

// release lets p go with the reply that it was held with.
func (q *replies) release(p *pending) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.free(p)
}

// finish lets p go with another reply.
func (q *replies) finish(p *pending, result virtiogpu.Type, body []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	p.result, p.reply = result, append(p.reply[:virtiogpu.HeaderSize], body...)
	q.free(p)
}

func (q *replies) free(p *pending) {
	if _, live := q.all[p]; !live {
		return // a reset came first
	}
	p.ready = true
	if p.header.Flags&virtiogpu.FlagFence == 0 {
		q.deliver(p)
		return
	}
	line := q.lines[p.line]
	for line.first != nil && line.first.ready {
		q.deliver(line.first)
		line.first = line.first.next
	}
	if line.first == nil {
		delete(q.lines, p.line)
	}
}

func (q *replies) deliver(p *pending) {
	q.complete(p.cmd, p.header, p.result, p.reply)
	delete(q.all, p)
	if id := p.line.context; p.line.onRing {
		q.descriptors -= p.descriptors
		if q.perContext[id]--; q.perContext[id] == 0 {
			delete(q.perContext, id)
		}
	}
	if p.owner != nil {
		held := time.Since(p.since)
		q.latency.add(held)
		p.owner.latency.add(held)
	}
}

// awaitRetire leaves p for the plugin to retire, as fence seq of the given timeline.
func (q *replies) awaitRetire(p *pending, f *contextFences, ring uint32, seq uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	p.owner, p.ring, p.seq = f, ring, seq
	f.waiting, f.lastSeq = append(f.waiting, p), seq
}

// retire releases the fences of a timeline up to seq, and returns how many there
// were. It reports false if the plugin was never given seq.
func (q *replies) retire(f *contextFences, ring uint32, seq uint64) (int, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if seq > f.lastSeq {
		return 0, false
	}
	return q.retireIf(f, func(p *pending) bool { return p.ring == ring && p.seq <= seq }), true
}

func (q *replies) retireAll(f *contextFences) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.retireIf(f, func(*pending) bool { return true })
}

func (q *replies) retireIf(f *contextFences, done func(*pending) bool) int {
	before := len(f.waiting)
	f.waiting = slices.DeleteFunc(f.waiting, func(p *pending) bool {
		if !done(p) {
			return false
		}
		q.free(p)
		return true
	})
	return before - len(f.waiting)
}

// forget drops every pending reply unsent.
func (q *replies) forget() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.all, q.lines, q.perContext, q.descriptors = nil, nil, nil, 0
}

// Fences lists the pending fences, oldest first.
func (d *Device) Fences() []FenceInfo {
	q := &d.replies
	q.mu.Lock()
	now := time.Now()
	var list []FenceInfo
	for p := range q.all {
		if p.header.Flags&virtiogpu.FlagFence == 0 {
			continue
		}
		info := FenceInfo{ID: p.header.FenceID, Context: p.header.CtxID, Timeline: -1, Age: now.Sub(p.since)}
		if p.header.Flags&virtiogpu.FlagInfoRingIdx != 0 {
			info.Timeline = int(p.header.RingIdx)
		}
		list = append(list, info)
	}
	q.mu.Unlock()
	slices.SortFunc(list, func(a, b FenceInfo) int { return cmp.Or(cmp.Compare(b.Age, a.Age), cmp.Compare(a.ID, b.ID)) })
	return list
}
