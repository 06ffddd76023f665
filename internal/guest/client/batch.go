package client

import (
	"math/bits"

	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Some programs discard a large buffer for each small batch of vertices. A DISCARD costs the host a
// write of the whole buffer, however little is sent, since it must clear the rest. So such a batch
// is not sent as a DISCARD. The pages that the program has touched go to a small buffer, the carrier,
// which the GPU copies to the large one between two draws.

const (
	// A copy ends the GPU's render pass, which costs about as much as writing 300 KiB.
	minBatchedBuffer = 1 << 20
	// A batch may fill one part in batchShare of its buffer.
	batchShare = 8
	// A buffer with no more than fewDiscards between two flushes is left alone.
	fewDiscards = 8
	// missCost is the number of copied batches that pays for one which cannot be copied.
	missCost, maxCredit = 32, 256
	// Each such buffer takes one of the program's file descriptors.
	maxBatchedBuffers = 32
)

// CopyBatches lets the immediate context send small DISCARDs of large buffers as copies, which the
// real drivers never do. predicated reports whether the context has a predicate, which could skip a copy.
func (d *Device) CopyBatches(predicated func() bool) {
	d.Immediate.device, d.Immediate.predicated = d.ID, predicated
}

// batches is the state of one buffer.
type batches struct {
	// memory lasts as long as the buffer, since programs write through stale pointers.
	memory *unixfd.Touched
	open   bool
	// current says that memory, and not the slot, has the buffer's contents.
	current bool

	carrier       d3d.ID
	carrierLayout layout.Resource

	// discards counts those since the context had flushes flushes.
	flushes, discards uint32
	// credit counts copied batches. After a miss that it cannot pay for, pause DISCARDs pass before
	// the next try, and left of them are still to come.
	credit, pause, left uint64
}

// mapBatch precedes every map on a context that copies batches. It returns nil if the map is to be a usual one.
func (c *Context) mapBatch(m *mappable, mapType d3d.D3D11_MAP, flags uint32) []byte {
	b := &m.resource.batches
	switch {
	case b.open:
	case mapType == d3d.D3D11_MAP_WRITE_DISCARD && flags == 0:
		b.open = !m.shadow.mapped && c.wantsBatch(m.resource)
		b.current = b.open
	case b.current:
		// An append would overtake the GPU's copy, and the draws before that.
		c.discardBatch(m)
	}
	if !b.open {
		return nil
	}
	return b.memory.Bytes
}

func (c *Context) wantsBatch(r *resource) bool {
	b := &r.batches
	if flushes := c.Flushes.Load(); b.flushes != flushes {
		b.flushes, b.discards = flushes, 0
	}
	b.discards++
	switch {
	case r.deferredMap.Load(), !b.current && b.discards <= fewDiscards:
		return false
	case b.left > 0:
		b.left--
		return false
	case b.memory != nil:
		return true
	}
	if c.client.batched.Add(1) <= maxBatchedBuffers {
		b.memory, _ = unixfd.NewTouched("nereid-batches", uint64(r.layout.Width)) // The buffer works without.
	}
	if b.memory == nil {
		c.client.batched.Add(-1)
		b.miss()
	}
	return b.memory != nil
}

func (c *Context) unmapBatch(m *mappable) {
	r, b := m.resource, &m.resource.batches
	b.open = false
	size := uint64(1) << bits.Len(uint(max(b.memory.End(), 16)-1))
	// After a command list's DISCARD the buffer is that list's memory, which its next run needs unchanged.
	if size > uint64(r.layout.Width/batchShare) || r.deferredMap.Load() || c.predicated() || !c.fitCarrier(b, uint32(size)) {
		c.discardBatch(m)
		return
	}
	b.credit = min(b.credit+1, maxCredit)
	c.lane.update(0, b.carrier, &b.carrierLayout, 0, nil, Data{Bytes: b.memory.Bytes[:size]})
	c.CopySubresourceRegion(m.id, 0, 0, 0, 0, b.carrier, 0, nil)
}

// discardBatch sends the last batch as the DISCARD that it was.
func (c *Context) discardBatch(m *mappable) {
	b := &m.resource.batches
	data, hr := c.mapShared(m, d3d.D3D11_MAP_WRITE_DISCARD, 0)
	if hr.Failed() {
		c.client.link.Fail(hr.Err()) // The program's own map has succeeded, and its data is lost.
	} else {
		copy(data.Bytes, b.memory.Bytes[:b.memory.End()])
		c.sendUnmap(m.id, m.shadow, m.shadow.size)
	}
	b.memory.Forget()
	b.miss()
}

func (b *batches) miss() {
	if b.credit >= missCost {
		b.credit, b.pause = b.credit-missCost, 0
	} else {
		b.credit, b.pause = 0, 2*b.pause+fewDiscards
	}
	b.current, b.left = false, b.pause
}

// waitingLane is a lane whose Create calls report their failures.
type waitingLane struct{ *Lane }

func (waitingLane) SyncCreation() bool { return true }

// fitCarrier reports whether the carrier now has the given size.
func (c *Context) fitCarrier(b *batches, size uint32) bool {
	if b.carrier != 0 && b.carrierLayout.Width == size {
		return true
	}
	c.client.Release(b.carrier)
	desc := d3d.D3D11_BUFFER_DESC{ByteWidth: size, Usage: d3d.D3D11_USAGE_DYNAMIC, BindFlags: d3d.D3D11_BIND_VERTEX_BUFFER, CPUAccessFlags: d3d.D3D11_CPU_ACCESS_WRITE}
	b.carrierLayout = layout.OfBuffer(&desc)
	if proxy.AsID3D11Device(waitingLane{c.lane}, c.device).CreateBuffer(&desc, nil, &b.carrier).Failed() {
		b.carrier = 0
	}
	return b.carrier != 0
}

// freeBatches leaves the carrier to the caller.
func (c *Client) freeBatches(b *batches) {
	if b.memory != nil {
		b.memory.Close()
		c.batched.Add(-1)
	}
}
