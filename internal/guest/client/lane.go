package client

import (
	"bytes"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// Lane is a ring as the generated calls see it: a proxy.Conn.
type Lane struct {
	client  *Client
	ring    *link.Ring
	version wire.Version
	// follows is set for a lane of MultiRing, which waits for Client.prepared before each command.
	follows bool
	// seen is the value of Client.prepared that this ring has waited for.
	seen atomic.Uint32
	// wantsReply is guarded by the ring, from Begin to End.
	wantsReply bool
}

func (c *Client) newLane(ring *link.Ring) *Lane {
	return &Lane{client: c, ring: ring, version: wire.Version(c.link.Version())}
}

func (c *Client) newFollower(ring *link.Ring) *Lane {
	l := c.newLane(ring)
	l.follows = true
	return l
}

// NewLane adds a large ring that lasts as long as the client, and that waits for no other.
// Before the caller names an object on it, the lane that made the object must have passed it.
func (c *Client) NewLane() (*Lane, error) {
	ring, err := c.link.NewLargeRing()
	if err != nil {
		return nil, err
	}
	return c.newLane(ring), nil
}

// Ring returns the lane's ring, once it is set to wait for the objects prepared on the primary.
func (l *Lane) Ring() *link.Ring {
	if l.follows {
		l.catchUp()
	}
	return l.ring
}

func (l *Lane) catchUp() {
	if at := l.client.prepared.Load(); at != l.seen.Load() {
		l.ring.After(l.client.primary.ring, at)
		l.seen.Store(at)
	}
}

// Version is the wire version.
func (l *Lane) Version() wire.Version { return l.version }

// NewID returns an id that has not been used.
func (l *Lane) NewID() d3d.ID { return d3d.ID(l.client.link.NewID()) }

// Fail ends the client.
func (l *Lane) Fail(err error) { l.client.link.Fail(err) }

// Begin takes the ring for one command.
func (l *Lane) Begin(size, replySize int) []byte {
	buffer := l.Ring().Begin(size, replySize)
	l.wantsReply = replySize > 0
	return buffer
}

// End sends the command, and returns a copy of its reply if it asked for one.
func (l *Lane) End() (reply []byte, err error) {
	if l.wantsReply {
		if reply = bytes.Clone(l.ring.Wait()); reply == nil {
			err = l.client.Err()
		}
	}
	l.ring.End()
	return reply, err
}

// SyncCreation is also true where a version 1 host could meet an id on one ring before another
// has created it.
func (l *Lane) SyncCreation() bool {
	return l.client.options.SyncCreation || l.client.options.MultiRing && l.version == 1
}

// Bound counts a registration.
func (l *Lane) Bound(ref wire.Ref) {
	if o := l.client.object(ref.ID); o != nil {
		o.registrations.Add(1)
	}
}
