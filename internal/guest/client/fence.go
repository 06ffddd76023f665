package client

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// Fence is an ID3D11Fence or an ID3D12Fence with a feedback slot.
type Fence struct {
	ID        d3d.ID
	client    *Client
	completed *atomic.Uint64
	api       uint32
}

// AdoptFence gives a new fence its feedback slot.
func (c *Client) AdoptFence(id d3d.ID, initial uint64) (*Fence, error) {
	return c.adoptFence(id, initial, 11)
}

// AdoptFence12 is AdoptFence for Direct3D 12.
func (c *Client) AdoptFence12(id d3d.ID, initial uint64) (*Fence, error) {
	return c.adoptFence(id, initial, 12)
}

func (c *Client) adoptFence(id d3d.ID, initial uint64, api uint32) (*Fence, error) {
	slot, err := c.link.Feedback.Get(c.primary.ring, transport.FenceSlotSize)
	if err != nil {
		return nil, err
	}
	f := &Fence{ID: id, client: c, api: api, completed: transport.Word64(slot.Bytes, 0)}
	f.completed.Store(initial)
	c.track(id, &object{feedback: slot})
	link.Send(c.primary.ring, uint64(id), transport.RegisterFence{ResourceID: slot.Blob, Offset: slot.Offset, API: api})
	c.publish()
	return f, nil
}

// Completed is GetCompletedValue, without a round trip.
func (f *Fence) Completed() uint64 { return f.completed.Load() }

// Event is SetEventOnCompletion. The caller must Wait for the event that it returns.
func (f *Fence) Event(value uint64) (*link.Event, error) {
	lane := f.client.immediate
	event, err := lane.Ring().NewEvent()
	if err != nil {
		return nil, err
	}
	// The call is not waited for, and can fail only with the link, which Wait reports.
	if f.api == 12 {
		proxy.AsID3D12Fence(lane, f.ID).SetEventOnCompletion(value, d3d.Handle(event.Token))
	} else {
		proxy.AsID3D11Fence(lane, f.ID).SetEventOnCompletion(value, d3d.Handle(event.Token))
	}
	return event, nil
}

// Wait sleeps until the fence has reached a value.
func (f *Fence) Wait(ctx context.Context, value uint64) error {
	if f.client.options.PollFences {
		err := f.client.immediate.ring.Poll(func() bool { return f.Completed() >= value || ctx.Err() != nil })
		if err == nil && f.Completed() < value {
			return context.Cause(ctx)
		}
		return err
	}
	// Upstream's host also fires an event that has waited for 30 s.
	for f.Completed() < value {
		event, err := f.Event(value)
		if err == nil {
			err = event.Wait(ctx)
		}
		if err != nil {
			return err
		}
	}
	return f.client.Err()
}

// Timeline is a fence that an immediate context signals with rising values, to learn when
// the GPU has finished a frame.
type Timeline struct {
	*Fence
	context  *Context
	device5  d3d.ID
	context4 proxy.ID3D11DeviceContext4
	last     uint64
}

// NewTimeline creates a timeline on the device's immediate context.
func (d *Device) NewTimeline() (_ *Timeline, err error) {
	c := d.Client
	context4, contextResult := c.QueryInterface(d.Immediate.ID, d3d.ID3D11DeviceContext4.IID())
	device5, hr := c.QueryInterface(d.ID, d3d.ID3D11Device5.IID())
	var fence d3d.ID
	defer func() {
		if err != nil {
			c.Release(fence, device5.ID, context4.ID)
			err = fmt.Errorf("create a Direct3D 11.4 fence: %w", err)
		}
	}()
	if contextResult.Failed() {
		hr = contextResult
	}
	if !hr.Failed() {
		hr = proxy.AsID3D11Device5(c.primary, device5.ID).CreateFence(0, 0, d3d.ID3D11Fence.IID(), &fence)
	}
	if err := c.Check(hr); err != nil {
		return nil, err
	}
	t := &Timeline{context: d.Immediate, device5: device5.ID, context4: proxy.AsID3D11DeviceContext4(c.immediate, context4.ID)}
	if t.Fence, err = c.AdoptFence(fence, 0); err != nil {
		return nil, err
	}
	return t, nil
}

// Signal flushes the context, and returns the value that the fence reaches when the GPU has
// done the work sent so far.
func (t *Timeline) Signal() uint64 {
	t.last++
	t.context4.Signal(t.ID, t.last)
	t.context.Flush()
	return t.last
}

// Finish sleeps until the GPU has done the work sent so far.
func (t *Timeline) Finish(ctx context.Context) error { return t.Wait(ctx, t.Signal()) }

// Close releases the fence.
func (t *Timeline) Close() { t.client.Release(t.ID, t.device5, t.context4.ID) }
