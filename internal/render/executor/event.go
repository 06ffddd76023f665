package executor

import (
	"slices"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// maxEvents bounds registered tokens, and arms that have not retired.
const maxEvents = 1 << 16

// event stands for one Win32 event of the guest.
type event struct {
	registered int
	// arms are those that have not retired, oldest first.
	arms []*Arm
	// early is a wait whose Direct3D call came while the token had no arm.
	early *Arm
}

// Arm is one wait for an event. A Direct3D call claims the arm that the guest
// made for it and fires that arm alone, so no signal is ever left over for a
// later use of the token.
type Arm struct {
	token          uint64
	claimed, fired bool
	// timeline is nil until the guest arms the wait, and after it retires.
	timeline *timeline
}

// timeline pairs arms with fences, first in first out.
type timeline struct {
	index  uint32
	arms   []*Arm
	fences []uint64
}

// Events turns the guest's events into retirements of virtio fences. The guest
// takes a retirement for finished work, so no wait has a deadline. The device
// answers the fences that are left when the context ends.
type Events struct {
	// retire is called under the lock, which keeps each timeline in order.
	retire func(timeline uint32, seq uint64)

	mu        sync.Mutex
	byToken   map[uint64]*event
	timelines [transport.Timelines]timeline
	armed     int
}

func newEvents(retire func(timeline uint32, seq uint64)) *Events {
	e := &Events{retire: retire, byToken: map[uint64]*event{}}
	for i := range e.timelines {
		e.timelines[i].index = uint32(i)
	}
	return e
}

func (e *Events) findOrMake(token uint64) *event {
	ev := e.byToken[token]
	if ev == nil {
		ev = &event{}
		e.byToken[token] = ev
	}
	return ev
}

func (e *Events) forgetIfUnused(token uint64, ev *event) {
	if ev.registered == 0 && len(ev.arms) == 0 {
		delete(e.byToken, token)
	}
}

// register adds a reference to a token. Past the limit it need do nothing,
// since an arm makes its own event.
func (e *Events) register(token uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if token != 0 && (len(e.byToken) < maxEvents || e.byToken[token] != nil) {
		e.findOrMake(token).registered++
	}
}

func (e *Events) release(token uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if ev := e.byToken[token]; ev != nil && ev.registered > 0 {
		ev.registered--
		e.forgetIfUnused(token, ev)
	}
}

// arm queues a wait on a timeline. If it cannot, the guest sends no Direct3D
// call, so the fences that were held for lack of an arm retire.
func (e *Events) arm(c transport.EventArm) bool {
	if c.Timeline < transport.FirstEventTimeline || c.Timeline >= transport.Timelines {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	t := &e.timelines[c.Timeline]
	if c.Token == 0 || e.armed >= maxEvents {
		for len(t.arms) < len(t.fences) {
			e.queue(t, &Arm{fired: true})
		}
		e.advance(t)
		return false
	}
	ev := e.findOrMake(c.Token)
	a := ev.early
	if ev.early = nil; a == nil || c.Flags&transport.ArmAutoRelease != 0 {
		a = &Arm{token: c.Token}
	}
	ev.arms = append(ev.arms, a)
	e.queue(t, a)
	e.advance(t)
	return true
}

// Gate queues a wait that has no token on a timeline, and returns the arm to fire. It returns nil if it cannot.
func (e *Events) Gate(index uint32) *Arm {
	e.mu.Lock()
	defer e.mu.Unlock()
	if index < transport.FirstEventTimeline || index >= transport.Timelines || e.armed >= maxEvents {
		return nil
	}
	a := &Arm{claimed: true}
	e.queue(&e.timelines[index], a)
	return a
}

func (e *Events) queue(t *timeline, a *Arm) {
	a.timeline = t
	t.arms = append(t.arms, a)
	e.armed++
}

// fence holds a virtio fence until its arm has come and fired.
func (e *Events) fence(index uint32, seq uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if index < transport.FirstEventTimeline || index >= transport.Timelines {
		e.retire(index, seq)
		return
	}
	t := &e.timelines[index]
	t.fences = append(t.fences, seq)
	e.advance(t)
}

// Claim gives a Direct3D call that carries token the arm to fire, or nil if
// the token is unknown.
func (e *Events) Claim(token uint64) *Arm {
	e.mu.Lock()
	defer e.mu.Unlock()
	ev := e.byToken[token]
	if ev == nil {
		return nil
	}
	// Newest first, so that an arm whose call never came is passed over.
	for _, a := range slices.Backward(ev.arms) {
		if !a.claimed {
			a.claimed = true
			return a
		}
	}
	if len(ev.arms) > 0 {
		return ev.arms[len(ev.arms)-1]
	}
	if ev.early == nil {
		ev.early = &Arm{token: token, claimed: true}
	}
	return ev.early
}

// Fire signals a claimed arm. It ignores nil.
func (e *Events) Fire(a *Arm) {
	if a == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	a.fired = true
	if a.timeline != nil {
		e.advance(a.timeline)
	}
}

// advance retires the fences at the front of a timeline whose arms have fired.
func (e *Events) advance(t *timeline) {
	n := 0
	for ; n < len(t.arms) && n < len(t.fences) && t.arms[n].fired; n++ {
		a := t.arms[n]
		a.timeline = nil
		if ev := e.byToken[a.token]; ev != nil {
			ev.arms = slices.DeleteFunc(ev.arms, func(other *Arm) bool { return other == a })
			e.forgetIfUnused(a.token, ev)
		}
	}
	if n > 0 {
		e.retire(t.index, t.fences[n-1])
		t.arms, t.fences = slices.Delete(t.arms, 0, n), slices.Delete(t.fences, 0, n)
		e.armed -= n
	}
}

// InUse counts the tokens and arms that the table holds.
func (e *Events) InUse() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.byToken) + e.armed
}
