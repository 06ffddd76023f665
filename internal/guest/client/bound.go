package client

import (
	"errors"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// An UNMAP carries all of its buffer, since Direct3D does not say which bytes a program wrote.
// So a large dynamic buffer that is appended to gets blobs that the host uses as its storage,
// where the capset offers that. The sequence on the wire is Triton's:
//
//   - The first NO_OVERWRITE map binds the first blob, and ends in the usual UNMAP.
//   - Each later DISCARD is a MAP that waits. Its reply names the blob that is now the storage.
//     Until the next DISCARD, NO_OVERWRITE maps write to that blob and send nothing.
//   - If the GPU may still read every blob, the reply names none. The guest binds one more, and
//     uses the slot and UNMAP until the next DISCARD.
//
// A buffer may take hundreds of frames to fill, so BindEagerly waits for no DISCARD in either
// case. It discards the buffer by itself as soon as it has bound a blob.

// Triton's sizes.
const (
	minBoundBuffer = 1 << 20
	boundBlobUnit  = 16 << 10
)

// With BindEagerly, a buffer's blobs may take this much, and Nereid takes no more than so many.
const eagerBytes, eagerBlobs = 128 << 20, 64

func (c *Client) maxBoundBlobs(width uint32) int {
	switch {
	case c.options.BindEagerly:
		return min(max(int(eagerBytes/width), 3), eagerBlobs)
	case width <= 4<<20:
		return 8
	case width <= 32<<20:
		return 4
	}
	return 3
}

// boundBlobs is the state of one buffer in that sequence.
type boundBlobs struct {
	// blobs are indexed by cookie. They last as long as the buffer.
	blobs []vgpu.Blob
	// current is the memory of the blob that is the buffer's storage, or nil if none is.
	current []byte
	// left is set once the buffer has gone back to UNMAP for good.
	left bool
}

func (c *Context) mayEnterBound(r *resource) bool {
	return len(r.bound.blobs) == 0 && !r.bound.left && r.layout.Width >= minBoundBuffer && IsDynamicBuffer(&r.layout) && c.client.link.BindsBuffers()
}

// enterBound precedes a NO_OVERWRITE map.
func (c *Context) enterBound(id d3d.ID, m *mappable) {
	r, s, eager := m.resource, m.shadow, c.client.options.BindEagerly
	if !c.mayEnterBound(r) || eager && s.slot.Bytes == nil {
		return
	}
	if c.bindBlob(id, r); !eager || r.bound.left {
		return
	}
	// The slot has all of the buffer, so a discard loses nothing.
	s.replay = transport.AccessWrite | transport.AccessDiscard
	if memory, hr := c.mapOnHost(id, m, 0); hr == d3d.S_OK {
		copy(memory, s.slot.Bytes)
		c.sendUnmap(id, s, s.size)
	}
}

// mapOnNewBlob is mapOnHost that, with BindEagerly, discards once more if the first discard
// has added a blob.
func (c *Context) mapOnNewBlob(id d3d.ID, m *mappable, flags uint32) ([]byte, d3d.HRESULT) {
	if c.deferred || !c.client.options.BindEagerly {
		return c.mapOnHost(id, m, flags)
	}
	how, blobs := m.shadow.replay, len(m.resource.bound.blobs)
	memory, hr := c.mapOnHost(id, m, flags)
	if hr != d3d.S_OK || len(m.resource.bound.blobs) == blobs {
		return memory, hr
	}
	c.sendUnmap(id, m.shadow, 1)
	m.shadow.replay = how
	return c.mapOnHost(id, m, flags)
}

// bindBlob gives the buffer one more blob, or makes it leave.
func (c *Context) bindBlob(id d3d.ID, r *resource) {
	b, width := &r.bound, uint64(r.layout.Width)
	if len(b.blobs) == c.client.maxBoundBlobs(r.layout.Width) {
		b.left = !c.client.options.BindEagerly
		return
	}
	b.left = true
	ring := c.lane.Ring()
	blob, err := ring.NewBlob((width + boundBlobUnit - 1) / boundBlobUnit * boundBlobUnit)
	if err != nil {
		return // The buffer works without.
	}
	result, _, err := link.Call[transport.Result](ring, uint64(id), transport.BindBuffer{BlobID: blob.ID(), Cookie: uint32(len(b.blobs)), ByteSize: width})
	if hresult(result, err).Failed() {
		c.client.link.Fail(blob.Close())
		return
	}
	b.blobs, b.left = append(b.blobs, blob), false
}

// discardsOnHost reports whether a DISCARD on the immediate context must be a MAP that waits.
func (r *resource) discardsOnHost() bool {
	b := &r.bound
	if len(b.blobs) == 0 {
		return false
	}
	b.current, b.left = nil, b.left || r.deferredMap.Load()
	return !b.left
}

// landOnBlob takes in the reply to a MAP, and reports whether the map is of a bound blob.
func (c *Context) landOnBlob(id d3d.ID, r *resource, how transport.Access, cookie uint32) bool {
	b := &r.bound
	if uint64(cookie) < uint64(len(b.blobs)) {
		b.current = b.blobs[cookie].Bytes()[:r.layout.Width]
		return true
	}
	if b.current = nil; len(b.blobs) > 0 && !b.left && how&transport.AccessDiscard != 0 {
		c.bindBlob(id, r)
	}
	return false
}

// close frees the blobs. The host keeps their memory while its GPU may read them.
func (b *boundBlobs) close() error {
	var errs []error
	for _, blob := range b.blobs {
		errs = append(errs, blob.Close())
	}
	*b = boundBlobs{}
	return errors.Join(errs...)
}
