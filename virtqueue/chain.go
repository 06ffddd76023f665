package virtqueue

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/nereid-gpu/nereid/internal/proto/vring"
)

// maxIndirect bounds an indirect table. Linux lets those outgrow the queue; this
// is room for 64 MiB in pages, beside a command and its reply.
const maxIndirect = 16<<10 + 8

var errLongTable = fmt.Errorf("its indirect table has more than %d descriptors", maxIndirect)

// segment is the guest memory that one descriptor names.
type segment struct {
	addr uint64
	len  uint32
}

// Chain is one request: the bytes that the driver wrote, and room for a reply.
// It belongs to whoever popped it until Complete, and the queue reuses it after.
type Chain struct {
	q    *Queue
	head uint16

	segments           []segment // the readable ones, then the writable ones
	firstWritable      int
	readable, writable int
	descriptors        int
	err                error // why it has no segments

	inFlight bool   // guarded by q.mu
	parked   []byte // guarded by q.mu: the reply, while the queue is stopped
}

// Readable returns the size of the request in bytes.
func (c *Chain) Readable() int { return c.readable }

// Writable returns the room for the reply in bytes.
func (c *Chain) Writable() int { return c.writable }

// Descriptors returns how many of the queue's own descriptors the chain holds. An
// indirect table takes one.
func (c *Chain) Descriptors() int { return c.descriptors }

// ReadAt fills p from offset off of the request, however the driver has split
// it. It returns io.ErrUnexpectedEOF if the request is too short, and ErrAddress
// if a descriptor points outside guest memory. A chain with too many descriptors
// to follow looks empty, and every read of it fails.
func (c *Chain) ReadAt(p []byte, off int) error {
	if c.err != nil {
		return c.err
	}
	if off < 0 || len(p) > c.readable-off {
		return io.ErrUnexpectedEOF
	}
	return c.q.mem.Access(func(v View) error {
		for _, s := range c.segments[:c.firstWritable] {
			if len(p) == 0 {
				break
			}
			if off >= int(s.len) {
				off -= int(s.len)
				continue
			}
			n := min(len(p), int(s.len)-off)
			if err := v.ReadAt(p[:n], s.addr+uint64(off)); err != nil {
				return err
			}
			p, off = p[n:], 0
		}
		return nil
	})
}

// Complete writes as much of reply as fits and returns the chain to the driver.
// Call it once, from any goroutine, in any order with other chains. It does not
// block or keep reply. On a stopped queue the reply is delivered when the queue
// resumes; a queue that never resumes never touches guest memory again.
func (c *Chain) Complete(reply []byte) {
	c.q.complete(c, reply[:min(len(reply), c.writable)])
}

// write returns how much of reply reached the guest.
func (c *Chain) write(v View, reply []byte) uint32 {
	written := 0
	for _, s := range c.segments[c.firstWritable:] {
		n := min(len(reply)-written, int(s.len))
		if v.WriteAt(reply[written:written+n], s.addr) != nil {
			break
		}
		written += n
	}
	return uint32(written)
}

// walk reads the descriptors from c.head on (virtio 1.3, section 2.7.5).
func (c *Chain) walk(v View) error {
	c.clear()
	c.descriptors = 0

	table, size, indirect := c.q.cfg.Desc, uint32(c.q.cfg.Size), false
	index, budget := c.head, size
	for {
		if uint32(index) >= size {
			return fmt.Errorf("descriptor %d is beyond a table of %d", index, size)
		}
		if budget == 0 {
			return errors.New("its descriptors form a loop")
		}
		budget--
		if !indirect {
			c.descriptors++
		}
		var d [vring.DescSize]byte
		if err := v.ReadAt(d[:], table+uint64(index)*vring.DescSize); err != nil {
			return err
		}
		s := segment{binary.LittleEndian.Uint64(d[:]), binary.LittleEndian.Uint32(d[8:])}
		flags := binary.LittleEndian.Uint16(d[12:])
		if s.addr > math.MaxUint64-uint64(s.len) {
			return outside(s.addr)
		}

		if flags&vring.DescIndirect != 0 {
			switch {
			case indirect || flags&vring.DescNext != 0:
				return errors.New("an indirect descriptor is nested or chained")
			case s.len == 0 || s.len%vring.DescSize != 0:
				return fmt.Errorf("an indirect table of %d bytes is not whole descriptors", s.len)
			case s.len/vring.DescSize > maxIndirect:
				// Any program in a Linux guest can cause this with a large command,
				// so it must not break the queue.
				c.clear()
				c.err = errLongTable
				return nil
			}
			table, size, indirect = s.addr, s.len/vring.DescSize, true
			index, budget = 0, size
			continue
		}
		if err := c.add(s, flags&vring.DescWrite != 0); err != nil {
			return err
		}
		if flags&vring.DescNext == 0 {
			return nil
		}
		index = binary.LittleEndian.Uint16(d[14:])
	}
}

func (c *Chain) clear() {
	if cap(c.segments) > len(c.q.chains) {
		c.segments = nil // one huge chain must not pin its memory for good
	}
	c.segments, c.firstWritable, c.readable, c.writable, c.err = c.segments[:0], 0, 0, 0, nil
}

func (c *Chain) add(s segment, writable bool) error {
	if uint64(c.readable)+uint64(c.writable)+uint64(s.len) > math.MaxInt32 {
		return errors.New("it is longer than 2 GiB")
	}
	switch {
	case writable:
		c.writable += int(s.len)
	case c.firstWritable < len(c.segments):
		return errors.New("a readable descriptor follows a writable one")
	default:
		c.readable += int(s.len)
		c.firstWritable++
	}
	c.segments = append(c.segments, s)
	return nil
}
