package qmp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"sync"
)

// Client is a connection to the QMP socket of a device or of QEMU.
//
// It does without go-qemu's monitor, which hands out each reply in the buffer
// that it goes on reading into, so that an event can overwrite a long one.
type Client struct {
	conn  net.Conn
	close func() error

	mu       sync.Mutex // held for a whole exchange
	messages *json.Decoder
	input    io.LimitedReader
}

// maxReply bounds one message from a server. QEMU's longest, its schema, is well under 1 MiB.
const maxReply = 16 << 20

var errLongReply = errors.New("the server sent a message of over 16 MiB")

func newClient(conn net.Conn) *Client {
	c := &Client{conn: conn, close: sync.OnceValue(conn.Close), input: io.LimitedReader{R: conn}}
	c.messages = json.NewDecoder(&c.input)
	return c
}

// decode reads the next message. The caller holds c.mu.
func decode[M incoming | Event](c *Client, message *M) error {
	c.input.N = maxReply
	err := c.messages.Decode(message)
	if err != nil && c.input.N == 0 {
		return errLongReply
	}
	return err
}

// incoming tells the kinds of a server's messages apart.
type incoming struct {
	Greeting json.RawMessage `json:"QMP"`
	Event    string          `json:"event"`
	Return   json.RawMessage `json:"return"`
	Error    *Error          `json:"error"`
}

// Event is what a server sends unasked. It encodes as it was sent.
type Event struct {
	Name string `json:"event"`
	// Data is a JSON object, or nil.
	Data      json.RawMessage `json:"data,omitempty"`
	Timestamp Timestamp       `json:"timestamp"`
}

// Dial connects to a Unix socket and negotiates capabilities.
func Dial(ctx context.Context, path string) (*Client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	c := newClient(conn)
	greeting, err := c.exchange(ctx, nil)
	if err == nil && greeting.Greeting == nil {
		err = errors.New("it sent something else")
	}
	if err == nil {
		_, err = Call[struct{}](ctx, c, "qmp_capabilities", struct{}{})
	}
	if err != nil {
		_ = c.Close()
		return nil, fmt.Errorf("no QMP greeting from %s: %w", path, err)
	}
	return c, nil
}

// Close ends the connection.
func (c *Client) Close() error { return c.close() }

// exchange sends a request, unless it is nil, and returns the next message that
// is no event. If ctx ends first, so does the connection.
func (c *Client) exchange(ctx context.Context, request []byte) (m incoming, err error) {
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	c.mu.Lock()
	defer c.mu.Unlock()
	if request != nil {
		_, err = c.conn.Write(request)
	}
	for wanted := true; wanted && err == nil; wanted = m.Event != "" {
		m = incoming{}
		err = decode(c, &m)
	}
	switch {
	case !stop():
		err = context.Cause(ctx)
	case errors.Is(err, io.EOF):
		err = io.ErrUnexpectedEOF
	case err == nil && m.Error != nil:
		err = m.Error
	}
	return m, err
}

// Call runs a command with arguments that encode as a JSON object, and decodes
// what it returns. A refusal wraps an *Error. Events that come before the reply
// are passed over. If ctx ends first, the connection is closed.
func Call[Result, Args any](ctx context.Context, c *Client, command string, args Args) (result Result, err error) {
	request, err := json.Marshal(struct {
		Execute   string `json:"execute"`
		Arguments Args   `json:"arguments"`
	}{command, args})
	if err != nil {
		return result, err
	}
	reply, err := c.exchange(ctx, request)
	if err == nil {
		err = json.Unmarshal(reply.Return, &result)
	}
	if err != nil {
		return result, fmt.Errorf("%s: %w", command, err)
	}
	return result, nil
}

// Events yields the events since the last reply, until ctx ends or the server
// hangs up. Any other end is yielded as an error. The client can then run no
// more commands, and it is closed when the loop ends.
func (c *Client) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		defer func() { _ = c.Close() }()
		defer context.AfterFunc(ctx, func() { _ = c.Close() })()
		for {
			var e Event
			c.mu.Lock()
			err := decode(c, &e)
			c.mu.Unlock()
			if err != nil {
				if ctx.Err() == nil && !errors.Is(err, io.EOF) {
					yield(Event{}, err)
				}
				return
			}
			if e.Name != "" && !yield(e, nil) {
				return
			}
		}
	}
}
