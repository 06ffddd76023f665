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
	"bytes"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// Options choose among the behaviours of the real drivers. The zero value is their default.
type Options struct {
	// With MultiRing, immediate contexts share a second ring and each deferred context has one.
	link.Options
	// SyncCreation makes Create calls wait for their result. Otherwise they report S_OK, and
	// the host drops later calls that name an object which it could not create.
	SyncCreation bool
}

// Client is one process's connection to the host's Direct3D.
type Client struct {
	link    *link.Link
	options Options
	primary *conn
	// immediate carries the immediate contexts. It is primary unless there are several rings.
	immediate *conn
	// prepared is the primary ring's position after the last initial data or registration.
	// Other rings wait for it, since the host orders them only by the objects that they name.
	prepared   atomic.Uint32
	preparedMu sync.Mutex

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
	c.primary = c.newConn(l.Primary())
	c.immediate = c.primary
	if options.MultiRing {
		ring, err := l.NewRing()
		if err != nil {
			return nil, errors.Join(err, l.Close())
		}
		c.immediate = c.newConn(ring)
	}
	return c, nil
}

// Conn is the connection for the generated calls of everything but device contexts.
func (c *Client) Conn() proxy.Conn { return c.primary }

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

// conn is a ring as the generated calls see it.
type conn struct {
	client    *Client
	ring      *link.Ring
	version   wire.Version
	secondary bool
	// seen is the value of Client.prepared that this ring has waited for.
	seen atomic.Uint32
	// wantsReply is guarded by the ring, from Begin to End.
	wantsReply bool
}

func (c *Client) newConn(ring *link.Ring) *conn {
	return &conn{client: c, ring: ring, version: wire.Version(c.link.Version()), secondary: ring != c.link.Primary()}
}

// ordered returns the ring, once it is set to wait for the objects prepared on the primary.
func (c *conn) ordered() *link.Ring {
	if c.secondary {
		c.catchUp()
	}
	return c.ring
}

func (c *conn) catchUp() {
	if at := c.client.prepared.Load(); at != c.seen.Load() {
		c.ring.After(c.client.primary.ring, at)
		c.seen.Store(at)
	}
}

func (c *conn) Version() wire.Version { return c.version }
func (c *conn) NewID() d3d.ID         { return d3d.ID(c.client.link.NewID()) }
func (c *conn) Fail(err error)        { c.client.link.Fail(err) }

func (c *conn) Begin(size, replySize int) []byte {
	buffer := c.ordered().Begin(size, replySize)
	c.wantsReply = replySize > 0
	return buffer
}

func (c *conn) End() (reply []byte, err error) {
	if c.wantsReply {
		if reply = bytes.Clone(c.ring.Wait()); reply == nil {
			err = c.client.Err()
		}
	}
	c.ring.End()
	return reply, err
}

// SyncCreation is also true where a version 1 host could meet an id on one ring before another
// has created it.
func (c *conn) SyncCreation() bool {
	return c.client.options.SyncCreation || c.client.options.MultiRing && c.version == 1
}

func (c *conn) Bound(ref wire.Ref) {
	if o := c.client.object(ref.ID); o != nil {
		o.registrations.Add(1)
	}
}
