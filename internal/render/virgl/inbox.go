package virgl

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/renderer"
)

// longestCall is how long the library may spend on one message before pings go
// unanswered, so that the device ends the plugin as hung.
const longestCall = 30 * time.Second

// pulse is how often a reader that has no room for more, and so cannot get at the
// next ping, shows a sign of life.
const pulse = 100 * time.Millisecond

const (
	// backlogBytes bounds the messages that wait for the library's thread, but for the last.
	backlogBytes = 16 << 20
	// mostHeld is how far a context may run ahead while the inbox must read on.
	mostHeld = 2 * renderer.MaxSubmit
)

var started = time.Now()

// inbox reads the device's messages ahead of the library's thread, so that
// pings are answered during a long shader compile.
type inbox struct {
	conn     *renderer.Conn
	messages chan renderer.Message
	bytes    atomic.Int64  // in messages
	taken    chan struct{} // wakes the reader when bytes has fallen
	err      error         // set before messages is closed

	// busySince is how long after started the current message was taken up, or 0.
	busySince atomic.Int64
	// held came while the library's thread was waiting for a Copied.
	held      []renderer.Message
	heldBytes map[uint32]int64 // by context
}

// weigh returns the context, if any, that can repeat m without waiting, and what m
// counts for. Small messages count for more than their size, to bound their number.
func weigh(m renderer.Message) (context uint32, bytes int64) {
	const least = 8 << 10
	switch m := m.(type) {
	case *renderer.Submit:
		return m.Context, least + int64(len(m.Data))
	case *renderer.Bind:
		return m.Context, least
	case *renderer.SetBacking:
		return 0, least + 16*int64(len(m.Ranges))
	}
	return 0, least
}

// newInbox starts a reader that ends with the connection.
func newInbox(conn *renderer.Conn) *inbox {
	in := &inbox{
		conn: conn, messages: make(chan renderer.Message, backlog), taken: make(chan struct{}, 1), heldBytes: map[uint32]int64{},
	}
	go func() {
		defer close(in.messages)
		pulses := time.NewTicker(pulse)
		defer pulses.Stop()
		for in.err == nil {
			var m renderer.Message
			m, in.err = conn.Receive()
			if ping, ok := m.(*renderer.Ping); ok {
				m, in.err = nil, in.pong(ping.Seq)
			}
			if m != nil {
				in.err = in.put(m, pulses.C)
			}
		}
	}()
	return in
}

// put waits until there is room for m.
func (in *inbox) put(m renderer.Message, pulses <-chan time.Time) error {
	_, bytes := weigh(m)
	for {
		messages := in.messages
		if in.bytes.Load() > backlogBytes {
			messages = nil
		}
		select {
		case messages <- m:
			in.bytes.Add(bytes)
			return nil
		case <-in.taken:
		case <-pulses:
			if err := in.pong(0); err != nil {
				return err
			}
		}
	}
}

// took makes room for what follows m.
func (in *inbox) took(m renderer.Message) {
	_, bytes := weigh(m)
	in.bytes.Add(-bytes)
	select {
	case in.taken <- struct{}{}:
	default:
	}
}

// pong keeps quiet if the library is stuck.
func (in *inbox) pong(seq uint64) error {
	if since := time.Duration(in.busySince.Load()); since != 0 && time.Since(started)-since >= longestCall {
		return nil
	}
	return in.conn.Send(&renderer.Pong{Seq: seq})
}

// next returns the next message, or true if polls was ready first.
func (in *inbox) next(polls <-chan struct{}) (renderer.Message, bool, error) {
	if len(in.held) > 0 {
		m := in.held[0]
		in.held[0], in.held = nil, in.held[1:]
		context, bytes := weigh(m)
		if in.heldBytes[context] -= bytes; in.heldBytes[context] == 0 {
			delete(in.heldBytes, context)
		}
		return m, false, nil
	}
	select {
	case <-polls:
		return nil, true, nil
	case m, ok := <-in.messages:
		if !ok {
			return nil, false, in.err
		}
		in.took(m)
		return m, false, nil
	}
}

// awaitCopied holds other messages back until the device has answered an
// Access, which it does within its own deadline.
func (in *inbox) awaitCopied() error {
	for m := range in.messages {
		in.took(m)
		copied, ok := m.(*renderer.Copied)
		if !ok {
			in.hold(m)
			continue
		}
		if copied.Error != "" {
			return errors.New(copied.Error)
		}
		return nil
	}
	return in.err
}

// hold ends a context that floods. The device cannot see that, since its queue is being read.
func (in *inbox) hold(m renderer.Message) {
	in.held = append(in.held, m)
	context, bytes := weigh(m)
	before := in.heldBytes[context]
	in.heldBytes[context] += bytes
	if context != 0 && before <= mostHeld && before+bytes > mostHeld {
		// If the device has gone, the reader finds out too.
		_ = in.conn.Send(&renderer.Fault{Context: context, Kind: renderer.FaultHung, Reason: "it filled the renderer's queue"})
	}
}
