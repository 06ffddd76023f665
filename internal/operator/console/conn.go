// Package console shows a running device to a person: the tables of "nereid
// ctl" and the live view of "nereid top".
package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"
	"time"

	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/qmp"
)

const replyTimeout = 30 * time.Second

var errNoReply = errors.New("the device has not answered for 30 s")

// Dial connects to a device. Events are on only if asked for, so that they do not
// pile up for a client that waits between commands.
func Dial(ctx context.Context, path string, events bool) (*qmp.Client, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, replyTimeout, errNoReply)
	defer cancel()
	c, err := qmp.Dial(ctx, path)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%s is for its owner alone; run this as that user, or with sudo", path)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("no device listens on %s; start one with --qmp=%[1]s", path)
	case errors.Is(err, errNoReply):
		return nil, fmt.Errorf("%w; is that its --socket-path, and not its --qmp?", err)
	case err != nil:
		return nil, err
	}
	// This also keeps a "quit" that is meant for a device away from QEMU's socket.
	if _, err := Call[qapi.None](ctx, c, "set-events", qapi.Switch{Enable: &events}); err != nil {
		_ = c.Close()
		if _, refused := errors.AsType[*qmp.Error](err); refused {
			err = fmt.Errorf("%s is not the QMP socket of a Nereid device; is it QEMU's? (%w)", path, err)
		}
		return nil, err
	}
	return c, nil
}

// Call is qmp.Call with a deadline.
func Call[Result, Args any](ctx context.Context, c *qmp.Client, command string, args Args) (Result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, replyTimeout, errNoReply)
	defer cancel()
	result, err := qmp.Call[Result](ctx, c, command, args)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
		err = errors.New("the device has ended")
	}
	return result, err
}

// Contexts returns all pages of query-contexts.
func Contexts(ctx context.Context, c *qmp.Client) ([]qapi.Context, error) {
	return pages(ctx, c, "query-contexts", func(got []qapi.Context) qapi.Page { return qapi.Page{After: got[len(got)-1].ID} })
}

// EndedContexts returns all pages of query-ended-contexts.
func EndedContexts(ctx context.Context, c *qmp.Client) ([]qapi.Context, error) {
	return pages(ctx, c, "query-ended-contexts", nextOffset[qapi.Context])
}

// AllContexts returns the contexts that exist, followed by the failed ones that are gone.
func AllContexts(ctx context.Context, c *qmp.Client) ([]qapi.Context, error) {
	present, err := Contexts(ctx, c)
	if err != nil {
		return nil, err
	}
	gone, err := EndedContexts(ctx, c)
	// A VM that was started before Nereid was upgraded still has the older device.
	if _, refused := errors.AsType[*qmp.Error](err); refused {
		err = nil
	}
	return append(present, gone...), err
}

func nextOffset[T any](got []T) qapi.OffsetPage { return qapi.OffsetPage{Offset: uint32(len(got))} }

// Resources returns all pages of query-resources.
func Resources(ctx context.Context, c *qmp.Client) ([]qapi.Resource, error) {
	return pages(ctx, c, "query-resources", func(got []qapi.Resource) qapi.Page { return qapi.Page{After: got[len(got)-1].ID} })
}

// Fences returns all pages of query-fences.
func Fences(ctx context.Context, c *qmp.Client) ([]qapi.Fence, error) {
	return pages(ctx, c, "query-fences", nextOffset[qapi.Fence])
}

func pages[T, P any](ctx context.Context, c *qmp.Client, command string, next func([]T) P) ([]T, error) {
	all := []T{}
	var cursor P
	for {
		page, err := Call[[]T](ctx, c, command, cursor)
		if err != nil || len(page) == 0 {
			return all, err
		}
		all = append(all, page...)
		cursor = next(all)
	}
}
