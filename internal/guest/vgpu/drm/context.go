package drm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
)

// Context is an open render node with a context of its own.
type Context struct {
	fd     int
	screen *screen

	mu sync.Mutex
	// handles counts the blobs that use each GEM handle. The kernel gives a file one handle
	// for an object however often it is imported, and one close ends it.
	handles map[uint32]int
}

// Submit implements vgpu.Context.
func (c *Context) Submit(payload []byte) error {
	_, err := c.execute(0, 0, payload)
	return err
}

// SubmitFenced implements vgpu.Context.
func (c *Context) SubmitFenced(timeline int, payload []byte) (vgpu.Fence, error) {
	fd, err := c.execute(execFenceFDOut, timeline, payload)
	if err != nil {
		return nil, err
	}
	// Non-blocking mode puts the sync file in the runtime's poller.
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return fence{os.NewFile(uintptr(fd), "virtio-gpu fence")}, nil
}

func (c *Context) execute(flags uint32, timeline int, payload []byte) (fenceFD int, err error) {
	var pin runtime.Pinner
	defer pin.Unpin()
	arg := execbufferArg{
		flags:   flags | execRingIdx,
		size:    uint32(len(payload)),
		command: address(&pin, payload),
		fenceFD: -1,
		ringIdx: uint32(timeline),
	}
	if err := ioctl(c.fd, nrExecbuffer, &arg); err != nil {
		return -1, fmt.Errorf("submit on timeline %d: %w", timeline, err)
	}
	return int(arg.fenceFD), nil
}

// Scanout implements vgpu.Context.
func (c *Context) Scanout(b vgpu.Blob, fb vgpu.Framebuffer) error {
	own, ok := b.(*blob)
	if !ok {
		return errors.New("scan out: the blob belongs to another device")
	}
	if err := c.screen.show(own, fb); err != nil {
		return err
	}
	// KMS only queues its commands. A fence behind them shows that the device has seen them.
	f, err := c.SubmitFenced(0, nil)
	if err != nil {
		return err
	}
	return f.Wait(context.Background())
}

// Close implements vgpu.Context.
func (c *Context) Close() error { return unix.Close(c.fd) }

// fence is a sync file, which polls readable once it has signalled.
type fence struct{ file *os.File }

func (f fence) Wait(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, f.file.Close()) }()
	raw, err := f.file.SyscallConn()
	if err != nil {
		return err
	}
	// The deadline can only fail on a closed file, when the wait is over anyway.
	defer context.AfterFunc(ctx, func() { _ = f.file.SetReadDeadline(time.Unix(1, 0)) })()
	err = raw.Read(func(fd uintptr) bool {
		for {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if !errors.Is(err, unix.EINTR) {
				return n > 0
			}
		}
	})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return context.Cause(ctx)
	}
	return err
}
