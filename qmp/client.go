package qmp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"
	"time"

	goqemu "github.com/digitalocean/go-qemu/qmp"
)

const dialTimeout = 5 * time.Second

// Client is a connection to the QMP socket of a device or of QEMU. It gives
// go-qemu's monitor types and deadlines.
type Client struct {
	monitor *goqemu.SocketMonitor
	close   func() error
}

// Dial connects to a Unix socket and negotiates capabilities.
func Dial(ctx context.Context, path string) (*Client, error) {
	monitor, err := goqemu.NewSocketMonitor("unix", path, dialTimeout)
	if err != nil {
		return nil, err
	}
	c := &Client{monitor, sync.OnceValue(monitor.Disconnect)}
	if err := c.within(ctx, monitor.Connect); err != nil {
		_ = c.Close()
		return nil, fmt.Errorf("no QMP greeting from %s: %w", path, err)
	}
	return c, nil
}

// Close ends the connection.
func (c *Client) Close() error { return c.close() }

// within runs f, and ends it with the connection if ctx ends first.
func (c *Client) within(ctx context.Context, f func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	err := f()
	if !stop() {
		return context.Cause(ctx)
	}
	return err
}

// Call runs a command with arguments that encode as a JSON object, and decodes
// what it returns. If ctx ends first, the connection is closed.
func Call[Result, Args any](ctx context.Context, c *Client, command string, args Args) (Result, error) {
	var reply struct {
		Return Result `json:"return"`
	}
	request, err := json.Marshal(goqemu.Command{Execute: command, Args: args})
	if err != nil {
		return reply.Return, err
	}
	err = c.within(ctx, func() error {
		line, err := c.monitor.Run(request)
		// go-qemu reports the end of the stream by parsing an empty reply.
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && syntax.Offset == 0 {
			return io.ErrUnexpectedEOF
		}
		if err != nil {
			return err
		}
		return json.Unmarshal(line, &reply)
	})
	if err != nil {
		return reply.Return, fmt.Errorf("%s: %w", command, err)
	}
	return reply.Return, nil
}

// Events returns the events from now on, each as its name and its JSON, until
// ctx or the connection ends. The client can then run no more commands, and it
// is closed when the loop ends.
func (c *Client) Events(ctx context.Context) iter.Seq2[string, []byte] {
	events, _ := c.monitor.Events(ctx) // A socket monitor never fails here.
	return func(yield func(string, []byte) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		context.AfterFunc(ctx, func() { _ = c.Close() })
		// Closing waits for go-qemu's reader, so the channel is drained to its end.
		for e := range events {
			line, err := json.Marshal(e)
			if ctx.Err() == nil && err == nil && !yield(e.Event, line) {
				cancel()
			}
		}
	}
}
