package native

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// Event is the library's own hold on an event of the program's, which may close its handle at any time.
type Event interface {
	// Set and Close may be called from any goroutine. There is nobody to tell of a failure.
	Set()
	Close()
}

// eventFD is an event in a Linux program, whose HANDLE is the number of an eventfd.
type eventFD int

func keepEventFD(handle d3d.Handle) (Event, error) {
	fd, err := unix.FcntlInt(uintptr(handle), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("an event must be the number of an eventfd: %w", d3d.E_INVALIDARG.Err())
	}
	return eventFD(fd), nil
}

func (e eventFD) Set()   { _, _ = unix.Write(int(e), binary.NativeEndian.AppendUint64(nil, 1)) }
func (e eventFD) Close() { _ = unix.Close(int(e)) }

// event arms an event on the host, and returns its token. The program's event is set when
// the host's fires or the device is lost.
func (c *call) event(handle d3d.Handle) d3d.Handle {
	token, err := c.arm(handle)
	c.ok(err)
	return token
}

func (c *call) arm(handle d3d.Handle) (d3d.Handle, error) {
	if handle == 0 {
		return 0, nil
	}
	own, err := front.KeepEvent(handle)
	if err != nil {
		return 0, err
	}
	event, err := c.host.Link().Primary().NewEvent()
	if err != nil {
		own.Set()
		own.Close()
		return 0, err
	}
	go func() {
		_ = event.Wait(context.Background())
		own.Set()
		own.Close()
	}()
	return d3d.Handle(event.Token), nil
}

// removalPeriod is how often the host is asked about a device whose removal a program waits for.
// The wire has no message for a lost GPU, and a renderer that has died sends nothing.
const removalPeriod = 500 * time.Millisecond

var lastCookie atomic.Uint32

// removalKey names the private data of a device that stands for one registration.
func removalKey(cookie uint32) *d3d.GUID {
	return &d3d.GUID{Data1: cookie, Data2: 0x7c41, Data3: 0x4e0b, Data4: [8]byte{0x9f, 0x32, 0x5d, 0x18, 0xa6, 0xe4, 0x70, 0xcb}}
}

func (c *call) registerDeviceRemovedEvent(handle d3d.Handle, cookie *uint32) d3d.HRESULT {
	if handle == 0 || cookie == nil {
		return d3d.E_INVALIDARG
	}
	own, err := front.KeepEvent(handle)
	if err != nil {
		return c.ok(err)
	}
	*cookie = lastCookie.Add(1)
	host, device := c.host, proxy.AsID3D11Device(c.host.Conn(), c.id)
	ended := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer own.Close()
		for host.Check(device.GetDeviceRemovedReason()) == nil {
			select {
			case <-ended:
				return
			case <-time.After(removalPeriod):
			}
		}
		own.Set()
	})
	return c.replacePrivateData(removalKey(*cookie), privateData{bytes: []byte{}, end: func() {
		close(ended)
		watcher.Wait()
	}})
}

func (c *call) unregisterDeviceRemoved(cookie uint32) {
	c.replacePrivateData(removalKey(cookie), privateData{})
}

func (c *call) getCompletedValue() uint64 {
	if c.host.Err() != nil {
		return ^uint64(0) // as Direct3D answers for a lost device
	}
	if c.object.direct3D12 {
		defer fenceWaits.setReached()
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

// unarmed is the token of an event for a change that never comes, such as of stereo or of the
// list of adapters. The program's handle will not do, since it may equal the token of another.
func unarmed(d3d.Handle) d3d.Handle { return 0 }
