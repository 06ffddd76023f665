// Package client is a Neptune client: Direct3D 11 for a program in the guest, sent over the wire
// the way the Triton and Wine drivers send it.
//
// Most methods are the generated ones of package proxy. This package adds what the drivers
// write by hand: initial data, updates and maps, feedback slots for queries and fences, events,
// shared textures and swap chains. Objects are plain ids, so another driver can be built on it.
//
// A Client and a Device are safe for concurrent use. A Context, as in Direct3D, is for one
// goroutine at a time.
package client

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// Options choose among the behaviours of the real drivers. The zero value is their default.
type Options struct {
	// With MultiRing, immediate contexts share a second ring and each deferred context has one.
	link.Options
	// SyncCreation makes Create calls wait for their result. Otherwise they report S_OK, and
	// the host drops later calls that name an object which it could not create.
	SyncCreation bool

	// The rest depart from the real drivers, within the same protocol, to be faster.

	// PollFences makes Fence.Wait watch the feedback slot, and arm no event.
	PollFences bool
	// BindEagerly moves a buffer into a bound blob at its first append, and gives it more blobs.
	BindEagerly bool
}

// Client is one process's connection to the host's Direct3D.
type Client struct {
	link    *link.Link
	options Options
	primary *Lane
	// immediate carries the immediate contexts. It is primary unless there are several rings.
	immediate *Lane
	// prepared is the primary ring's position after the last initial data or registration.
	// Other rings wait for it, since the host orders them only by the objects that they name.
	prepared   atomic.Uint32
	preparedMu sync.Mutex
	// batched counts the buffers that have memory for batches.
	batched atomic.Int32

	mu      sync.RWMutex
	objects map[d3d.ID]*object
}

// Open connects to a device's Neptune capset.
func Open(device vgpu.Device, options Options) (*Client, error) {
	l, err := link.Open(device, options.Options)
	if err != nil {
		return nil, err
	}
	c := &Client{link: l, options: options, objects: map[d3d.ID]*object{}}
	c.primary = c.newLane(l.Primary())
	c.immediate = c.primary
	if options.MultiRing {
		ring, err := l.NewRing()
		if err != nil {
			return nil, errors.Join(err, l.Close())
		}
		c.immediate = c.newFollower(ring)
	}
	return c, nil
}

// Conn is the connection for the generated calls of everything but device contexts.
func (c *Client) Conn() proxy.Conn { return c.primary }

// Primary is the lane that the client starts with.
func (c *Client) Primary() *Lane { return c.primary }

// Link is the transport under the client.
func (c *Client) Link() *link.Link { return c.link }

// Err is nil while the client works, and then the first reason why it does not.
func (c *Client) Err() error { return c.link.Err() }

// Check turns the result of a call into an error, which names the cause of a lost device.
func (c *Client) Check(hr d3d.HRESULT) error {
	if err := c.Err(); err != nil {
		return err
	}
	return hr.Err()
}

// Close ends the context, and with it every object. No other call may be in progress or follow.
// It reports a failure of the link that happened at any time.
func (c *Client) Close() error {
	// The host may still be opening a texture whose blob is about to go. A failure shows below.
	_ = c.primary.ring.Drain()
	var errs []error
	for _, o := range c.objects {
		if o.blob != nil {
			errs = append(errs, o.blob.Close())
		}
		if o.resource != nil {
			errs = append(errs, o.resource.bound.close())
			c.freeBatches(&o.resource.batches)
		}
	}
	c.objects = nil
	return errors.Join(append(errs, c.link.Close())...)
}

// publish makes all rings wait for what the primary one holds now.
func (c *Client) publish() {
	if c.options.MultiRing {
		c.preparedMu.Lock()
		defer c.preparedMu.Unlock()
		c.prepared.Store(c.primary.ring.Position())
	}
}
