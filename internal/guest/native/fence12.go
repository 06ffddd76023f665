package native

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

func (c *call) createFence12(initial uint64, flags d3d.D3D12_FENCE_FLAGS, iid *d3d.GUID, out *address) d3d.HRESULT {
	return c.create12(d3d.ID3D12Fence, iid, out, func(iid *d3d.GUID, id *d3d.ID) d3d.HRESULT {
		return c.device12().CreateFence(initial, flags, iid, id)
	}, func(o *object) (err error) {
		o.fence, err = c.host.AdoptFence12(o.main.id, initial)
		return err
	})
}

func (c *call) signalOnQueue(fence address, value uint64) d3d.HRESULT {
	return proxy.AsID3D12CommandQueue(c.lane, c.id).Signal(c.in(fence, d3d.ID3D12Fence), value)
}

func (c *call) waitOnQueue(fence address, value uint64) d3d.HRESULT {
	return proxy.AsID3D12CommandQueue(c.lane, c.id).Wait(c.in(fence, d3d.ID3D12Fence), value)
}

// signalFence waits for the host, since the program may look at the value and at its events at once.
func (c *call) signalFence(value uint64) d3d.HRESULT {
	defer fenceWaits.setReached()
	return proxy.AsID3D12Fence(c, c.id).Signal(value)
}

// fenceWait is an event of the program's that is to be set when so many fences have their values.
type fenceWait struct {
	event  Event
	handle d3d.Handle
	fences []*client.Fence
	values []uint64
	needed int
}

func (w *fenceWait) reached() bool {
	count := 0
	for i, f := range w.fences {
		count += int(cBool(f.Completed() >= w.values[i]))
	}
	return count >= w.needed
}

// fenceWaits has those whose events have not been set.
var fenceWaits waitList

type waitList struct {
	mu   sync.Mutex
	open []*fenceWait
}

// end closes the waits that which picks out, after setting their events if set is true.
func (l *waitList) end(set bool, which func(*fenceWait) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = slices.DeleteFunc(l.open, func(w *fenceWait) bool {
		ends := which(w)
		if ends && set {
			w.event.Set()
		}
		if ends {
			w.event.Close()
		}
		return ends
	})
}

// setReached comes before a program learns of any fence's value, since it may then expect the events of earlier signals.
func (l *waitList) setReached() { l.end(true, (*fenceWait).reached) }

// add reports false if the same wait is there already.
func (l *waitList) add(w *fenceWait) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.ContainsFunc(l.open, func(other *fenceWait) bool {
		return other.handle == w.handle && other.needed == w.needed && slices.Equal(other.fences, w.fences) && slices.Equal(other.values, w.values)
	}) {
		return false
	}
	l.open = append(l.open, w)
	return true
}

// forgetWaits comes before a fence gives up its slot.
func (o *object) forgetWaits() {
	if o.fence != nil && o.direct3D12 {
		fenceWaits.end(true, func(w *fenceWait) bool { return slices.Contains(w.fences, o.fence) && w.reached() })
		fenceWaits.end(false, func(w *fenceWait) bool { return slices.Contains(w.fences, o.fence) })
	}
}

func (c *call) watchFence(value uint64, handle d3d.Handle) d3d.HRESULT {
	w := &fenceWait{handle: handle, fences: []*client.Fence{c.object.fence}, values: []uint64{value}, needed: 1}
	return c.watch(w, func(token d3d.Handle) { proxy.AsID3D12Fence(c.lane, c.id).SetEventOnCompletion(value, token) })
}

func (c *call) watchFences(fences []address, values []uint64, count uint32, flags d3d.D3D12_MULTIPLE_FENCE_WAIT_FLAGS, handle d3d.Handle) d3d.HRESULT {
	if count == 0 || fences == nil || values == nil || slices.Contains(fences, 0) {
		return d3d.E_INVALIDARG
	}
	w := &fenceWait{handle: handle, values: slices.Clone(values), needed: len(fences)}
	for _, f := range fences {
		w.fences = append(w.fences, f.object().fence)
	}
	if flags&d3d.D3D12_MULTIPLE_FENCE_WAIT_FLAG_ANY != 0 {
		w.needed = 1
	}
	return c.watch(w, func(token d3d.Handle) {
		proxy.AsID3D12Device1(c.lane, c.id).SetEventOnMultipleFenceCompletion(c.ins(fences, d3d.ID3D12Fence), values, count, flags, token)
	})
}

// recheckPeriod is how often a wait looks at its fences. The host's event comes sooner, unless
// all timelines are behind events for distant values.
const recheckPeriod = 20 * time.Millisecond

// watch arms an event on the host, whose token it gives to send. With no event it polls, since the
// host would hold up the ring, and with it the other threads.
func (c *call) watch(w *fenceWait, send func(token d3d.Handle)) (hr d3d.HRESULT) {
	ring := c.host.Link().Primary()
	if w.handle == 0 {
		defer fenceWaits.setReached()
		return c.ok(ring.Poll(w.reached))
	}
	var err error
	if w.event, err = front.KeepEvent(w.handle); err != nil {
		return c.ok(err)
	}
	reached := w.reached()
	if reached {
		fenceWaits.setReached()
		w.event.Set()
	}
	if reached || !fenceWaits.add(w) {
		w.event.Close()
		return d3d.S_OK
	}
	fire := func() {
		fenceWaits.end(true, func(other *fenceWait) bool { return other != w && other.reached() })
		fenceWaits.end(true, func(other *fenceWait) bool { return other == w })
	}
	armed, err := ring.NewEvent()
	if err != nil {
		fire()
		return c.ok(err)
	}
	send(d3d.Handle(armed.Token))
	fired := make(chan struct{})
	go func() {
		_ = armed.Wait(context.Background()) // a lost device sets the event too
		fire()
		close(fired)
	}()
	go fenceWaits.recheck(fired)
	return d3d.S_OK
}

func (l *waitList) recheck(until <-chan struct{}) {
	for ticks := time.Tick(recheckPeriod); ; {
		select {
		case <-until:
			return
		case <-ticks:
			l.setReached()
		}
	}
}
