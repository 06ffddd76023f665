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

var started = time.Now()

// inbox reads the device's messages ahead of the library's thread, so that
// pings are answered during a long shader compile.
type inbox struct {
	messages chan renderer.Message
	err      error // set before messages is closed

	// busySince is how long after started the current message was taken up, or 0.
	busySince atomic.Int64
	// held came while the library's thread was waiting for a Copied.
	held []renderer.Message
}

// newInbox starts a reader that ends with the connection.
func newInbox(conn *renderer.Conn) *inbox {
	in := &inbox{messages: make(chan renderer.Message, backlog)}
	go func() {
		defer close(in.messages)
		pulses := time.NewTicker(pulse)
		defer pulses.Stop()
		for in.err == nil {
			var m renderer.Message
			m, in.err = conn.Receive()
			if ping, ok := m.(*renderer.Ping); ok {
				m, in.err = nil, in.pong(conn, ping.Seq)
			}
			for m != nil && in.err == nil {
				select {
				case in.messages <- m:
					m = nil
				case <-pulses.C:
					in.err = in.pong(conn, 0)
				}
			}
		}
	}()
	return in
}

// pong keeps quiet if the library is stuck.
func (in *inbox) pong(conn *renderer.Conn, seq uint64) error {
	if since := time.Duration(in.busySince.Load()); since != 0 && time.Since(started)-since >= longestCall {
		return nil
	}
	return conn.Send(&renderer.Pong{Seq: seq})
}

// next returns the next message, or true if polls was ready first.
func (in *inbox) next(polls <-chan time.Time) (renderer.Message, bool, error) {
	if len(in.held) > 0 {
		m := in.held[0]
		in.held[0], in.held = nil, in.held[1:]
		return m, false, nil
	}
	select {
	case <-polls:
		return nil, true, nil
	case m, ok := <-in.messages:
		if !ok {
			return nil, false, in.err
		}
		return m, false, nil
	}
}

// awaitCopied holds other messages back until the device has answered an
// Access, which it does within its own deadline.
func (in *inbox) awaitCopied() error {
	for m := range in.messages {
		copied, ok := m.(*renderer.Copied)
		if !ok {
			in.held = append(in.held, m)
			continue
		}
		if copied.Error != "" {
			return errors.New(copied.Error)
		}
		return nil
	}
	return in.err
}
