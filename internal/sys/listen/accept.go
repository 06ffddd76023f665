package listen

import (
	"context"
	"errors"
	"iter"
	"net"
	"time"
)

const retryDelay = 100 * time.Millisecond

// Accept yields connections until ctx ends or the loop does, and then closes
// the listener. It outlasts errors such as running out of descriptors.
func Accept(ctx context.Context, l net.Listener) iter.Seq[net.Conn] {
	return func(yield func(net.Conn) bool) {
		shut := func() { _ = l.Close() }
		defer shut()
		defer context.AfterFunc(ctx, shut)()
		for {
			conn, err := l.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(retryDelay)
			case !yield(conn):
				return
			}
		}
	}
}
