package qmp

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/nereid-gpu/nereid/internal/qapi"
)

const (
	negotiate   = "qmp_capabilities"
	eventBuffer = 1024
)

// A session is one client. A client that does not read blocks only the two
// goroutines of its own session.
type session struct {
	*Server
	conn net.Conn

	events     chan *event
	subscribed atomic.Bool
	dropped    atomic.Uint64

	// writing is held from the start of a command to the end of its reply, so
	// no event comes before the reply that turns events on.
	writing    sync.Mutex
	negotiated bool
	quitting   bool
}

func newSession(s *Server, conn net.Conn) *session {
	return &session{Server: s, conn: conn, events: make(chan *event, eventBuffer)}
}

func (c *session) refuse(err error) {
	_ = send(c.conn, newResponse(nil, nil, err)) // A new socket has room, and it is closed either way.
	_ = c.conn.Close()
}

func (c *session) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() {
		<-ctx.Done()
		_ = c.conn.Close()
	})

	var hello greeting
	hello.QMP.Version = ownVersion()
	if send(c.conn, hello) != nil {
		return
	}
	wg.Go(func() { c.forwardEvents(ctx) })

	in := framer{r: bufio.NewReader(c.conn)}
	for {
		message, err := in.next()
		if _, recoverable := errors.AsType[*Error](err); err != nil && !recoverable {
			return
		}
		if c.answer(ctx, message, err) != nil {
			return
		}
	}
}

// answer replies to a message, or to the fault that took its place.
func (c *session) answer(ctx context.Context, message []byte, err error) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	var r request
	var result json.RawMessage
	if err == nil {
		r, err = parseRequest(message)
	}
	if err == nil {
		result, err = c.dispatch(ctx, r)
	}
	err = send(c.conn, newResponse(r.id, result, err))
	if c.quitting {
		c.cfg.Quit()
	}
	return err
}

func (c *session) dispatch(ctx context.Context, r request) (json.RawMessage, error) {
	handle, known := commands()[r.command]
	switch {
	case !c.negotiated && r.command != negotiate:
		return nil, &Error{classCommandNotFound, "Expecting capabilities negotiation with 'qmp_capabilities'"}
	case c.negotiated && r.command == negotiate:
		return nil, &Error{classCommandNotFound, "Capabilities negotiation is already complete, command ignored"}
	case !known:
		return nil, &Error{classCommandNotFound, fmt.Sprintf("The command %.60s has not been found", r.command)}
	}
	return handle(ctx, c, r.arguments)
}

func (c *session) post(e *event) {
	if !c.subscribed.Load() {
		return
	}
	select {
	case c.events <- e:
	default:
		c.dropped.Add(1)
	}
}

func (c *session) forwardEvents(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-c.events:
			c.sendEvent(e)
		}
		if len(c.events) > 0 {
			continue
		}
		if n := c.dropped.Swap(0); n > 0 {
			c.sendEvent(new(newEvent(qapi.EventDropped, qapi.EventData{Count: n})))
		}
	}
}

func (c *session) sendEvent(e *event) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.subscribed.Load() {
		_ = send(c.conn, *e) // The reader notices a broken connection too, and ends the session.
	}
}

func send[M greeting | response | event](conn net.Conn, message M) error {
	line, err := marshalASCII(message)
	if err != nil {
		return err
	}
	_, err = conn.Write(append(line, '\r', '\n'))
	return err
}

// marshalASCII escapes all other characters, since QMP promises its clients ASCII.
func marshalASCII[T any](value T) ([]byte, error) {
	text, err := json.Marshal(value)
	if !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf }) {
		return text, err
	}
	var ascii []byte
	for _, r := range string(text) {
		if r < utf8.RuneSelf {
			ascii = append(ascii, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			ascii = fmt.Appendf(ascii, `\u%04x`, unit)
		}
	}
	return ascii, nil
}
