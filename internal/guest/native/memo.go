package native

import (
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// memo has what the host has replied to an object's constant methods and, for a device, to the
// creations that succeeded. A question that is in it costs no round trip.
type memo struct {
	mu      sync.Mutex
	answers map[question]*hostAnswer
}

// question is all that the reply to a command depends on.
type question struct {
	op transport.Type
	// resource is the one that the command creates or views, without what does not matter.
	resource layout.Resource
	rest     string
}

type hostAnswer struct {
	reply []byte
	// made is the memo of the objects that this creation makes, if they all give the same answers.
	made memo
}

// maxAnswers bounds a memo, which starts again when it is full.
const maxAnswers = 4096

func (m *memo) find(q question) *hostAnswer {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.answers[q]
}

func (m *memo) add(q question, a *hostAnswer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.answers == nil || len(m.answers) == maxAnswers {
		m.answers = map[question]*hostAnswer{}
	}
	m.answers[q] = a
}

func (m *memo) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.answers = nil
}

func (o *object) memo() *memo {
	if o.answers.Load() == nil {
		o.answers.CompareAndSwap(nil, new(memo))
	}
	return o.answers.Load()
}

// likeness says which earlier creations show that this one will succeed. The zero value stands
// for those with the same arguments. judge.go sets the others.
type likeness struct {
	// none is set if only the host can judge the creation.
	none     bool
	resource layout.Resource
	// rest, if it is not empty, stands for the arguments.
	rest string
	// view is set if the command starts with the id of the resource, which is then left out.
	view bool
}

// idSize is that of an object in a command. A creation ends with the id that it mints.
const idSize = 8

// longestArguments keeps shader code out of a memo.
const longestArguments = 512

// Foresee implements proxy.Learner.
func (c *call) Foresee(op transport.Type, body []byte) (reply []byte, send bool) {
	like := &c.like
	c.asked = question{}
	switch {
	case c.host.Err() != nil:
		return nil, true
	case c.thunk.kind == constant:
		c.asked = question{op: op, rest: string(body)}
	case !c.creating() || c.validating || like.none || c.object.direct3D12 || c.host.syncCreation:
		return nil, true
	case like.rest != "":
		c.asked = question{op, like.resource, like.rest}
	case len(body) > longestArguments || len(body) < idSize:
		return nil, true
	case like.view:
		c.asked = question{op, like.resource, string(body[idSize : len(body)-idSize])}
	default:
		c.asked = question{op: op, rest: string(body[:len(body)-idSize])}
	}
	if c.answer = c.object.memo().find(c.asked); c.answer == nil {
		return nil, true
	}
	return c.answer.reply, c.creating()
}

// Learn implements proxy.Learner. A failed creation is not remembered, since memory may come free.
func (c *call) Learn(reply []byte, status d3d.HRESULT) {
	if c.asked.op != 0 && (!c.creating() || status == d3d.S_OK) {
		c.answer = &hostAnswer{reply: reply}
		c.object.memo().add(c.asked, c.answer)
	}
}

// shareAnswers gives a new object the memo of those that were created with the same arguments.
func (c *call) shareAnswers(o *object) {
	if c.creating() && c.answer != nil && c.like.rest == "" {
		o.answers.Store(&c.answer.made)
	}
}
