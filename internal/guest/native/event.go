package native

import (
	"context"
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// event arms an event on the host, and returns its token. A program's HANDLE is
// the number of an eventfd, to which 1 is added when the event fires or the
// device is lost.
func (c *call) event(handle d3d.Handle) d3d.Handle {
	token, err := c.arm(handle)
	c.ok(err)
	return token
}

func (c *call) arm(handle d3d.Handle) (d3d.Handle, error) {
	if handle == 0 {
		return 0, nil
	}
	// The program may close its own before the event fires.
	fd, err := unix.FcntlInt(uintptr(handle), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		warn(c.thunk.name + ": an event must be the number of an eventfd")
		return 0, d3d.E_INVALIDARG.Err()
	}
	// There is nobody to tell of a failure here.
	signal := func() {
		_, _ = unix.Write(fd, binary.NativeEndian.AppendUint64(nil, 1))
		_ = unix.Close(fd)
	}
	event, err := c.host.Link().Primary().NewEvent()
	if err != nil {
		signal()
		return 0, err
	}
	go func() {
		_ = event.Wait(context.Background())
		signal()
	}()
	return d3d.Handle(event.Token), nil
}

func (c *call) getCompletedValue() uint64 {
	if c.host.Err() != nil {
		return ^uint64(0) // as Direct3D answers for a lost device
	}
	return c.object.fence.Completed()
}

func (c *call) setEventOnCompletion(value uint64, handle d3d.Handle) d3d.HRESULT {
	if handle == 0 {
		// Sent as it is, this would hold up the ring, and with it the other threads.
		return c.ok(c.object.fence.Wait(context.Background(), value))
	}
	token, err := c.arm(handle)
	if err != nil {
		return c.ok(err)
	}
	return proxy.AsID3D11Fence(c.Conn, c.id).SetEventOnCompletion(value, token)
}

// unarmed is the token of a registered event, which never fires. The program's
// handle will not do, since it may equal the token of another.
func unarmed(d3d.Handle) d3d.Handle { return 0 }
