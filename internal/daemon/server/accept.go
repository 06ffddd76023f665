package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/daemon/vhostuser"
	"github.com/nereid-gpu/nereid/internal/sys/listen"
)

// maxWaiting bounds the connections that have not yet said anything.
const maxWaiting = 16

// serveQEMU serves one front end at a time. A connection that says nothing, or
// something other than vhost-user, does not count as QEMU coming and going.
func (s *sockets) serveQEMU(ctx context.Context, backend vhostuser.Options, dev *device.Device, keepListening bool, attached *atomic.Bool, log *slog.Logger) error {
	if s.conn != nil {
		attached.Store(true)
		return backend.Serve(ctx, s.conn, dev, log)
	}
	ctx, done := context.WithCancel(ctx)
	defer done()
	var wg sync.WaitGroup
	defer wg.Wait()
	seat, waiting := make(chan struct{}, 1), make(chan struct{}, maxWaiting)
	for accepted := range listen.Accept(ctx, s.vhost) {
		conn := accepted.(*net.UnixConn)
		if !take(ctx, waiting, 0) {
			_ = conn.Close()
			continue
		}
		wg.Go(func() {
			defer func() { _ = conn.Close(); <-waiting }()
			if !speaks(ctx, conn) {
				return
			}
			if !take(ctx, seat, handover) {
				log.Warn("a second QEMU was turned away; each VM needs a device of its own")
				return
			}
			defer func() { <-seat }()
			attached.Store(true)
			defer attached.Store(false)
			if err := backend.Serve(ctx, conn, dev, log); err != nil {
				log.Error("the vhost-user connection failed; waiting for another", "error", err)
			} else if !keepListening {
				done()
			}
		})
	}
	return nil
}

// handover is how long a new QEMU waits for the last one's state to be cleared.
const handover = 2 * time.Second

func take(ctx context.Context, slots chan<- struct{}, patience time.Duration) bool {
	select {
	case slots <- struct{}{}:
		return true
	default:
	}
	select {
	case slots <- struct{}{}:
		return true
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return false
}

// speaks waits for the peer's first byte and leaves it unread.
func speaks(ctx context.Context, conn *net.UnixConn) bool {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	n := 0
	err = raw.Read(func(fd uintptr) bool {
		var peekErr error
		n, _, _, _, peekErr = unix.Recvmsg(int(fd), make([]byte, 1), nil, unix.MSG_PEEK)
		return !errors.Is(peekErr, unix.EAGAIN) && !errors.Is(peekErr, unix.EINTR)
	})
	return err == nil && n > 0
}
