package virtqueue

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/nereid-gpu/nereid/internal/proto/vring"
	"github.com/nereid-gpu/nereid/internal/sys/prefetch"
)

// maxSize is QEMU's largest queue.
const maxSize = 1024

// ErrStopped is what Pop and Arm return between Stop and Resume.
var ErrStopped = errors.New("the queue is stopped")

// Config says where a split ring lies and how the driver uses it.
type Config struct {
	Size              uint16 // a power of two, 1024 at most
	Desc, Avail, Used uint64 // guest physical addresses
	EventIdx          bool   // VIRTIO_F_EVENT_IDX was negotiated
}

// Queue is the device's side of one split virtqueue. It always accepts indirect
// descriptors. Its methods may be called from any goroutine. A device reset is
// Stop followed by a new Queue, which leaves the old one's chains harmless.
type Queue struct {
	mem    *Memory
	cfg    Config
	notify func()
	chains []Chain // by head descriptor

	mu        sync.Mutex
	nextAvail uint16
	offered   uint16 // chains known to wait from there on
	nextUsed  uint16
	armed     bool // the driver was last told to send notifications
	stopped   bool
	broken    error
	parked    []*Chain // completed while stopped, in order
	// avail and used are the rings as table number mappedAt of the memory has them.
	avail, used []byte
	mappedAt    uint64
}

// New returns a running queue that takes its first chain from position base of
// the available ring. It calls notify, with no lock held, whenever the driver
// wants an interrupt.
func New(mem *Memory, cfg Config, base uint16, notify func()) (*Queue, error) {
	if cfg.Size == 0 || cfg.Size > maxSize || cfg.Size&(cfg.Size-1) != 0 {
		return nil, fmt.Errorf("queue size %d is not a power of two up to %d", cfg.Size, maxSize)
	}
	if cfg.Desc%vring.DescSize != 0 || cfg.Avail%2 != 0 || cfg.Used%4 != 0 {
		return nil, fmt.Errorf("rings at %#x, %#x and %#x are misaligned", cfg.Desc, cfg.Avail, cfg.Used)
	}
	if err := mem.Check(cfg.Desc, uint64(cfg.Size)*vring.DescSize); err != nil {
		return nil, fmt.Errorf("descriptor table: %w", err)
	}
	q := &Queue{mem: mem, cfg: cfg, notify: notify, nextAvail: base, chains: make([]Chain, cfg.Size)}
	for i := range q.chains {
		q.chains[i].q, q.chains[i].head = q, uint16(i)
	}
	err := q.access(func(_ View, _, used []byte) error {
		q.nextUsed = vring.Load(used, vring.Index)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return q, nil
}

// access calls f with both rings, which it looks up again if the memory table has
// changed.
func (q *Queue) access(f func(v View, avail, used []byte) error) error {
	return q.mem.Access(func(v View) (err error) {
		if q.used == nil || q.mappedAt != v.m.tables {
			q.used, q.mappedAt = nil, v.m.tables
			if q.avail, err = ring(v, q.cfg.Avail, vring.AvailSize(q.cfg.Size)); err != nil {
				return fmt.Errorf("available ring: %w", err)
			}
			if q.used, err = ring(v, q.cfg.Used, vring.UsedSize(q.cfg.Size)); err != nil {
				return fmt.Errorf("used ring: %w", err)
			}
		}
		return f(v, q.avail, q.used)
	})
}

func ring(v View, addr uint64, size int) ([]byte, error) {
	b, err := v.Bytes(addr, uint64(size))
	if err == nil && len(b) < size {
		return nil, outside(addr + uint64(len(b)))
	}
	return b, err
}

func (q *Queue) state() error {
	if q.stopped {
		return ErrStopped
	}
	return q.broken
}

// Pop returns the next request, or nil if there is none. While it finds requests
// it asks the driver not to notify, so call Arm before waiting. A malformed ring
// breaks the queue: Pop returns that error from then on, while chains already
// popped can still be completed.
func (q *Queue) Pop() (*Chain, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.state(); err != nil {
		return nil, err
	}
	var c *Chain
	q.broken = q.access(func(v View, avail, used []byte) error {
		// A look at the index takes its cache line from the driver.
		if q.offered == 0 {
			q.offered = vring.Load(avail, vring.Index) - q.nextAvail
		}
		switch waiting := q.offered; {
		case waiting == 0:
			return nil
		case waiting > q.cfg.Size:
			return fmt.Errorf("the driver offers %d chains in a queue of %d", waiting, q.cfg.Size)
		}
		if q.armed && !q.cfg.EventIdx {
			vring.Store(used, vring.Flags, vring.Quiet)
			v.Wrote(q.cfg.Used, uint64(len(used)))
		}
		q.armed = false
		head := vring.Load(avail, vring.AvailEntry(q.nextAvail&(q.cfg.Size-1)))
		if head >= q.cfg.Size {
			return fmt.Errorf("descriptor %d is beyond a table of %d", head, q.cfg.Size)
		}
		if c = &q.chains[head]; c.inFlight {
			return fmt.Errorf("chain %d is offered again before it was returned", head)
		}
		if err := c.walk(v); err != nil {
			return fmt.Errorf("chain %d: %w", head, err)
		}
		c.inFlight = true
		q.nextAvail++
		q.offered--
		q.lookAhead(v, avail)
		return nil
	})
	if q.broken != nil {
		return nil, q.broken
	}
	return c, nil
}

// lookAhead starts to fetch what a later chain's head points to, since a small
// request takes less time to serve than to get from the driver's core. It is only
// a hint, so it checks no more than that the memory is the guest's.
func (q *Queue) lookAhead(v View, avail []byte) {
	const distance = 2
	if q.offered <= distance {
		return
	}
	mask := q.cfg.Size - 1
	head := vring.Load(avail, vring.AvailEntry((q.nextAvail+distance)&mask)) & mask
	if desc, _ := v.Bytes(q.cfg.Desc+uint64(head)*vring.DescSize, 8); len(desc) == 8 {
		b, _ := v.Bytes(binary.LittleEndian.Uint64(desc), 1)
		prefetch.ForWrite(b)
	}
	// A nearer chain's indirect table has arrived by now, and names its request.
	head = vring.Load(avail, vring.AvailEntry(q.nextAvail&mask)) & mask
	desc, _ := v.Bytes(q.cfg.Desc+uint64(head)*vring.DescSize, vring.DescSize)
	if len(desc) == vring.DescSize && binary.LittleEndian.Uint16(desc[12:])&vring.DescIndirect != 0 {
		if first, _ := v.Bytes(binary.LittleEndian.Uint64(desc), 8); len(first) == 8 {
			b, _ := v.Bytes(binary.LittleEndian.Uint64(first), 1)
			prefetch.ForWrite(b)
		}
	}
}

// Empty reports whether Pop would return neither a request nor an error. Unlike Arm, it does not
// ask the driver to notify.
func (q *Queue) Empty() (empty bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.state() == nil {
		q.broken = q.access(func(_ View, avail, _ []byte) error {
			empty = vring.Load(avail, vring.Index) == q.nextAvail
			return nil
		})
	}
	return empty
}

// Arm asks the driver to notify the device of the next request. It reports
// whether the queue is empty even so; only then may the caller wait.
func (q *Queue) Arm() (empty bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.state(); err != nil {
		return false, err
	}
	q.broken = q.access(func(v View, avail, used []byte) error {
		if q.cfg.EventIdx {
			vring.Store(used, vring.UsedEntry(q.cfg.Size), q.nextAvail)
		} else {
			vring.Store(used, vring.Flags, 0)
		}
		v.Wrote(q.cfg.Used, uint64(len(used)))
		q.armed = true
		empty = vring.Load(avail, vring.Index) == q.nextAvail
		return nil
	})
	return empty, q.broken
}

func (q *Queue) complete(c *Chain, reply []byte) {
	q.mu.Lock()
	interrupt := false
	if q.stopped {
		c.parked = append(c.parked[:0], reply...)
		q.parked = append(q.parked, c)
	} else {
		interrupt = q.push(c, reply)
	}
	q.mu.Unlock()
	if interrupt {
		q.notify()
	}
}

// push puts c in the used ring and reports whether the driver wants to be told.
func (q *Queue) push(c *Chain, reply []byte) (interrupt bool) {
	c.inFlight = false
	err := q.access(func(v View, avail, used []byte) error {
		entry := used[vring.UsedEntry(q.nextUsed&(q.cfg.Size-1)):]
		binary.LittleEndian.PutUint32(entry, uint32(c.head))
		binary.LittleEndian.PutUint32(entry[4:], c.write(v, reply))
		q.nextUsed++
		vring.Store(used, vring.Index, q.nextUsed)
		v.Wrote(q.cfg.Used, uint64(len(used)))
		if q.cfg.EventIdx {
			interrupt = vring.NeedEvent(vring.Load(avail, vring.AvailEntry(q.cfg.Size)), q.nextUsed, q.nextUsed-1)
		} else {
			interrupt = vring.Load(avail, vring.Flags)&vring.Quiet == 0
		}
		return nil
	})
	if q.broken == nil {
		q.broken = err
	}
	return interrupt
}

// Stop makes the queue leave guest memory alone, and returns the position of the
// next chain in the available ring. It does not wait for chains in flight.
func (q *Queue) Stop() (base uint16) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stopped, q.offered = true, 0
	return q.nextAvail
}

// Resume undoes Stop and delivers the replies that came meanwhile.
func (q *Queue) Resume() {
	q.mu.Lock()
	q.stopped = false
	interrupt := false
	for _, c := range q.parked {
		interrupt = q.push(c, c.parked) || interrupt
	}
	q.parked = q.parked[:0]
	q.mu.Unlock()
	if interrupt {
		q.notify()
	}
}
