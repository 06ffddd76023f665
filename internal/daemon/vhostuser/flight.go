package vhostuser

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/virtqueue"
)

// maxQueueSize is QEMU's.
const maxQueueSize = 1024

// flights implements device.Queues. A ring's base counts the commands that are not answered, so a
// new device would never see them again. It is restored before it has guest memory, and so gets
// stand-ins, whose chains are walked again when their ring starts.
type flights struct {
	// rings is read only while they are stopped.
	rings *[2]ring

	mu sync.Mutex
	// restored is set for each ring that has not started since a load.
	restored [2]bool
	// waiting has the stand-ins that have no chain yet. Those that were completed are last, in that order.
	waiting []*revived
}

// A revived command stands in for one of the saved device's.
type revived struct {
	flights *flights
	device.Flight
	chain     *virtqueue.Chain
	completed bool
	reply     []byte
}

func (*revived) Readable() int            { return 0 }
func (*revived) ReadAt([]byte, int) error { return errors.ErrUnsupported }
func (c *revived) Writable() int          { return int(c.Flight.Writable) }
func (c *revived) Descriptors() int       { return int(c.Flight.Descriptors) }

func (c *revived) Complete(reply []byte) {
	f := c.flights
	f.mu.Lock()
	defer f.mu.Unlock()
	if c.chain != nil {
		c.chain.Complete(reply)
	} else if at := slices.Index(f.waiting, c); at >= 0 {
		c.completed, c.reply = true, slices.Clone(reply)
		f.waiting = append(slices.Delete(f.waiting, at, at+1), c)
	}
}

// Describe implements device.Queues.
func (f *flights) Describe(c device.Command) device.Flight {
	chain, ok := c.(*virtqueue.Chain)
	if !ok {
		return c.(*revived).Flight
	}
	flight := device.Flight{Head: chain.Head(), Writable: uint32(chain.Writable()), Descriptors: uint16(chain.Descriptors())}
	if chain.Queue() == f.rings[1].queue {
		flight.Queue = 1
	}
	return flight
}

// Unsent implements device.Queues.
func (f *flights) Unsent() iter.Seq2[device.Flight, []byte] {
	return func(yield func(device.Flight, []byte) bool) {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, c := range f.waiting {
			if c.completed && !yield(c.Flight, c.reply) {
				return
			}
		}
		for i := range f.rings {
			if q := f.rings[i].queue; q != nil {
				for chain, reply := range q.Unsent() {
					if !yield(f.Describe(chain), reply) {
						return
					}
				}
			}
		}
	}
}

// Revive implements device.Queues.
func (f *flights) Revive(flight device.Flight) (device.Command, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if int(flight.Queue) >= len(f.rings) || flight.Head >= maxQueueSize ||
		slices.ContainsFunc(f.waiting, func(c *revived) bool { return c.Queue == flight.Queue && c.Head == flight.Head }) {
		return nil, fmt.Errorf("chain %d of queue %d cannot be in flight", flight.Head, flight.Queue)
	}
	c := &revived{flights: f, Flight: flight}
	f.waiting = append(f.waiting, c)
	return c, nil
}

// expect comes before a load.
func (f *flights) expect() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.restored = [2]bool{true, true}
}

func (f *flights) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.restored, f.waiting = [2]bool{}, nil
}

// adopt gives the stand-ins of a ring their chains in its new queue.
func (f *flights) adopt(r *ring) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	index := 0
	if r == &f.rings[1] {
		index = 1
	}
	if !f.restored[index] {
		return nil
	}
	f.restored[index], r.used = false, true
	f.waiting = slices.DeleteFunc(f.waiting, func(c *revived) bool {
		if int(c.Queue) != index || err != nil {
			return false
		}
		if c.chain, err = r.queue.Adopt(c.Head); err == nil && c.completed {
			c.chain.Complete(c.reply)
		}
		return true
	})
	r.interrupt() // one may have been on its way to the guest
	return err
}
