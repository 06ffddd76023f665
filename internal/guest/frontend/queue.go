package frontend

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/proto/vring"
)

// maxQueueSize keeps each part of a ring, and an indirect table, within a page.
const maxQueueSize = PageSize / vring.DescSize

// Descriptor is a virtqueue descriptor. Package vring has its flags.
type Descriptor struct {
	Addr        uint64
	Len         uint32
	Flags, Next uint16
}

// Put writes the descriptor to the start of b.
func (d Descriptor) Put(b []byte) {
	binary.LittleEndian.PutUint64(b, d.Addr)
	binary.LittleEndian.PutUint32(b[8:], d.Len)
	binary.LittleEndian.PutUint16(b[12:], d.Flags)
	binary.LittleEndian.PutUint16(b[14:], d.Next)
}

// queue is the driver's side of a split virtqueue.
type queue struct {
	driver            *Driver
	index             int
	ring              Ring
	pages             *Pages
	desc, avail, used []byte
	eventIdx          bool

	sending sync.Mutex    // keeps senders in order while one waits for room
	freed   chan struct{} // wakes that one

	mu        sync.Mutex
	free      []uint16
	calls     []*Call // by head descriptor
	nextAvail uint16
	staged    uint16 // entries from there on that the device has not been shown
	nextUsed  uint16
	err       error
}

func newQueue(d *Driver, index int) (*queue, error) {
	pages, err := d.Alloc(3 * PageSize)
	if err != nil {
		return nil, err
	}
	size := min(d.transport.QueueSize(index), maxQueueSize)
	q := &queue{
		driver: d, index: index, pages: pages, eventIdx: d.features&vring.FeatureEventIdx != 0,
		ring: Ring{Size: size, Desc: pages.Addr(0), Avail: pages.Addr(PageSize), Used: pages.Addr(2 * PageSize)},
		desc: pages.Bytes, avail: pages.Bytes[PageSize:], used: pages.Bytes[2*PageSize:],
		freed: make(chan struct{}, 1), calls: make([]*Call, size),
	}
	for i := range size {
		q.free = append(q.free, size-1-i)
	}
	return q, nil
}

// commandSize returns how much of a request comes before its payload.
func commandSize(t virtiogpu.Type, total int) int {
	switch t {
	case virtiogpu.CmdSubmit3D:
		return min(total, virtiogpu.HeaderSize+virtiogpu.Size[virtiogpu.Submit3D]())
	case virtiogpu.CmdResourceAttachBacking:
		return min(total, virtiogpu.HeaderSize+virtiogpu.Size[virtiogpu.ResourceAttachBacking]())
	case virtiogpu.CmdResourceCreateBlob:
		return min(total, virtiogpu.HeaderSize+virtiogpu.Size[virtiogpu.ResourceCreateBlob]())
	}
	return total
}

// send lays a command out as request, reply and indirect table, in pages of its own.
func (q *queue) send(request []byte, replyLen int, again func() bool) *Call {
	d := q.driver
	var h virtiogpu.Header
	virtiogpu.Decode(request, &h)
	c := &Call{command: h.Type, again: again, done: make(chan struct{})}

	replyAt := int(roundUp(uint64(len(request)), 8))
	tableAt := int(roundUp(uint64(replyAt+replyLen), vring.DescSize))
	tableLen := 2 * vring.DescSize
	if tableAt+tableLen > PageSize {
		tableAt, tableLen = int(roundUp(uint64(tableAt), PageSize)), PageSize
	}
	var err error
	if c.pages, err = d.alloc(tableAt + tableLen); err != nil {
		return c.finish(err)
	}
	copy(c.pages.Bytes, request)
	c.room = c.pages.Bytes[replyAt:][:replyLen]

	split := 0
	if d.options.Windows {
		split = commandSize(h.Type, len(request))
	}
	chain := q.describe(make([]Descriptor, 0, 4), &c.pages, 0, split, 0)
	chain = q.describe(chain, &c.pages, split, len(request), 0)
	chain = q.describe(chain, &c.pages, replyAt, replyAt+replyLen, vring.DescWrite)
	for i := 1; i < len(chain); i++ {
		chain[i-1].Flags |= vring.DescNext
		chain[i-1].Next = uint16(i)
	}
	if d.features&vring.FeatureIndirectDesc != 0 && len(chain) > 1 && len(chain)*vring.DescSize <= tableLen {
		for i, desc := range chain {
			desc.Put(c.pages.Bytes[tableAt+i*vring.DescSize:])
		}
		chain = append(chain[:0], Descriptor{Addr: c.pages.Addr(tableAt), Len: uint32(len(chain) * vring.DescSize), Flags: vring.DescIndirect})
	}
	return q.offer(c, chain)
}

// describe appends descriptors for the bytes of p from at to end.
func (q *queue) describe(chain []Descriptor, p *Pages, at, end int, flags uint16) []Descriptor {
	for first := len(chain); at < end; {
		n := min(end-at, PageSize-at%PageSize)
		if last := len(chain) - 1; !q.driver.options.Windows && last >= first && chain[last].Addr+uint64(chain[last].Len) == p.Addr(at) {
			chain[last].Len += uint32(n)
		} else {
			chain = append(chain, Descriptor{Addr: p.Addr(at), Len: uint32(n), Flags: flags})
		}
		at += n
	}
	return chain
}

// offer makes a chain available, once there is room for it.
func (q *queue) offer(c *Call, chain []Descriptor) *Call {
	if len(chain) == 0 || len(chain) > int(q.ring.Size) {
		return c.finish(fmt.Errorf("a chain of %d descriptors does not fit a queue of %d", len(chain), q.ring.Size))
	}
	q.sending.Lock()
	defer q.sending.Unlock()
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.awaitRoom(len(chain)); err != nil {
		return c.finish(err)
	}
	left := len(q.free) - len(chain)
	c.held, q.free = append(c.held, q.free[left:]...), q.free[:left]
	for i, desc := range chain {
		if int(desc.Next) < len(chain) {
			desc.Next = c.held[desc.Next]
		}
		desc.Put(q.desc[int(c.held[i])*vring.DescSize:])
	}
	q.calls[c.held[0]] = c
	q.stage(c.held[0])
	q.publish()
	return c
}

func (q *queue) stage(head uint16) {
	binary.LittleEndian.PutUint16(q.avail[vring.AvailEntry((q.nextAvail+q.staged)%q.ring.Size):], head)
	q.staged++
}

func (q *queue) publish() {
	if q.staged == 0 {
		return
	}
	old := q.nextAvail
	q.nextAvail, q.staged = old+q.staged, 0
	vring.Store(q.avail, vring.Index, q.nextAvail)

	kick := vring.Load(q.used, vring.Flags)&vring.Quiet == 0
	if q.eventIdx {
		kick = vring.NeedEvent(vring.Load(q.used, vring.UsedEntry(q.ring.Size)), q.nextAvail, old)
	}
	if kick {
		q.driver.transport.Kick(q.index)
	}
}

// awaitRoom lets go of q.mu while it waits.
func (q *queue) awaitRoom(n int) error {
	if q.err != nil || len(q.free) >= n {
		return q.err
	}
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for q.err == nil && len(q.free) < n {
		q.mu.Unlock()
		select {
		case <-q.freed:
			q.mu.Lock()
		case <-timeout.C:
			q.mu.Lock()
			return errors.New("the queue stays full")
		}
	}
	return q.err
}

// reap finishes the calls that the device has returned.
func (q *queue) reap() {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.wakeSender()
	for q.err == nil {
		if vring.Load(q.used, vring.Index) == q.nextUsed {
			q.publish()
			if !q.eventIdx {
				return
			}
			vring.Store(q.avail, vring.AvailEntry(q.ring.Size), q.nextUsed)
			if vring.Load(q.used, vring.Index) == q.nextUsed {
				return
			}
		}
		entry := q.used[vring.UsedEntry(q.nextUsed%q.ring.Size):]
		head, written := binary.LittleEndian.Uint32(entry), binary.LittleEndian.Uint32(entry[4:])
		q.nextUsed++
		if head >= uint32(len(q.calls)) || q.calls[head] == nil {
			q.failLocked(fmt.Errorf("the device returned chain %d, which it does not hold", head))
			return
		}
		c := q.calls[head]
		if c.repeats(written) {
			if q.stage(uint16(head)); q.staged == repeatBatch {
				q.publish()
			}
			continue
		}
		q.calls[head], q.free = nil, append(q.free, c.held...)
		if c.room != nil && int(written) > len(c.room) {
			c.finish(fmt.Errorf("the device claims a reply of %d bytes in a buffer of %d", written, len(c.room)))
			continue
		}
		c.reply = bytes.Clone(c.room[:min(int(written), len(c.room))])
		c.finish(nil)
	}
}

func (q *queue) wakeSender() {
	select {
	case q.freed <- struct{}{}:
	default:
	}
}

// fail ends every call, now and to come. The queue no longer touches guest RAM.
func (q *queue) fail(cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failLocked(cause)
	q.wakeSender()
}

func (q *queue) failLocked(cause error) {
	if q.err != nil {
		return
	}
	q.err = cause
	for i, c := range q.calls {
		if c != nil {
			q.calls[i] = nil
			c.finish(cause)
		}
	}
}
