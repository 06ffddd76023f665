package d3d11

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/internal/sys/bell"
	"github.com/nereid-gpu/nereid/internal/sys/spin"
	"github.com/nereid-gpu/nereid/renderer"
)

// milestone is what to do once the GPU has finished a device's work so far.
type milestone struct {
	// point is on the device's private timeline.
	point uint64
	fence *fence
	value uint64
	arm   *executor.Arm
	// reached, if there is one, is closed.
	reached chan struct{}
}

// gpuDevice is an ID3D11Device, for as long as it or any child of it has an id.
type gpuDevice struct {
	s      *session
	object com.Object
	// ids is guarded by objects.mu.
	ids int

	opened    sync.Once
	err       error
	sharing   *dxvk.Sharing
	immediate com.Object
	lock      *dispatch.Lock
	timeline  *dxvk.Timeline
	queries   queries
	// timeShift is added to timestamps, so that they do not fall when the context is restored.
	timeShift atomic.Uint64
	// drawsShared says that the last draw to be watched had a shared texture bound.
	drawsShared atomic.Bool
	// submitted, uploader and gone are guarded by lock. One ring can release the last id while another
	// is in a call.
	submitted time.Time
	uploader  dxvk.Uploader
	gone      bool

	closed chan struct{}
	// changed rings for a new milestone, and after closed is closed.
	changed bell.Bell

	mu         sync.Mutex
	milestones []milestone
}

func newDevice(s *session, object com.Object) *gpuDevice {
	object.AddRef()
	d := &gpuDevice{s: s, object: object, closed: make(chan struct{})}
	d.queries.ended, d.queries.due = make(chan struct{}, 1), make(chan struct{}, 1)
	return d
}

// deviceOf gives o's device, ready for use.
func (s *session) deviceOf(o *dispatch.Object) (*gpuDevice, error) {
	d := s.objects.find(o)
	if d == nil {
		return nil, errors.New("the object belongs to no device")
	}
	d.opened.Do(d.open)
	return d, d.err
}

func (d *gpuDevice) open() {
	var library *dxvk.Library
	if library, d.err = d.s.library(); d.err != nil {
		return
	}
	if d.timeline, d.err = dxvk.NewTimeline(d.object); d.err != nil {
		return
	}
	d.immediate = dxvk.ImmediateContext(d.object)
	d.lock = d.s.Table.ContextLock(uintptr(d.immediate))
	d.sharing = library.NewSharing(d.object, d.timeline, d.lock)
	d.s.objects.threads.Go(func() {
		var poller sync.WaitGroup
		poller.Go(d.pollQueries)
		d.followGPU()
		poller.Wait()
		d.sharing.Close()
		d.timeline.Close()
		d.immediate.Release()
		d.object.Release()
	})
}

// close lets the device go once the milestones that are left have been reached.
func (d *gpuDevice) close() {
	d.opened.Do(func() { d.err = errors.New("the device is closed") })
	if d.err != nil {
		d.object.Release()
	}
	close(d.closed)
	d.changed.Ring()
}

// signal is a flush that the guest has asked for. It queues m behind the immediate context's work.
func (d *gpuDevice) signal(m milestone) { d.submit(m, true) }

// submit is signal, which leaves the work on shared textures unpublished unless handsOver is set.
// Only a ring may publish that work, because a ring notes it before the library is called.
func (d *gpuDevice) submit(m milestone, handsOver bool) {
	d.lock.Lock()
	if d.gone {
		d.lock.Unlock()
		return
	}
	if handsOver {
		d.publishTextures()
	} else {
		d.sharing.Retire()
	}
	d.notePace()
	m.point = d.timeline.Signal()
	d.queries.flushed(m.point)
	d.mu.Lock()
	d.milestones = append(d.milestones, m)
	d.mu.Unlock()
	d.lock.Unlock()
	if d.queries.count.Load() != 0 {
		d.queries.quiet.Store(true)
		d.s.querying.Store(d)
	}
	d.changed.Ring()
	d.s.Rings.HandOver()
}

// notePace lets DXVK's threads spin while submissions come so fast that waking them is much of a frame.
// At a game's usual rate they would only take processors from the guest.
func (d *gpuDevice) notePace() {
	const rapid = 2 * spin.Limit
	now := time.Now()
	if spin.Spare && now.Sub(d.submitted) < rapid {
		dxvk.LetThreadsSpin(spin.Limit, rapid)
	}
	d.submitted = now
}

// finish waits until the GPU has done the device's work so far.
func (d *gpuDevice) finish(handsOver bool) {
	reached := make(chan struct{})
	d.submit(milestone{reached: reached}, handsOver)
	select {
	case <-reached:
	case <-d.closed:
	case <-d.s.Done():
	}
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (d *gpuDevice) next() (m milestone, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.milestones) == 0 {
		return milestone{}, false
	}
	m = d.milestones[0]
	d.milestones = slices.Delete(d.milestones, 0, 1)
	return m, true
}

// followGPU sleeps in the driver until each milestone is reached. That time counts as the GPU's.
func (d *gpuDevice) followGPU() {
	var waiting executor.Activity
	var forWork, forGPU spin.Habit
	defer d.s.Watchdog.Watch(&waiting, "the GPU")()
	for open := true; open; {
		rung := d.changed.Count()
		select {
		case <-d.closed:
			d.lock.Lock()
			d.gone, open = true, false
			d.uploader.Close()
			d.lock.Unlock()
		default:
		}
		for m, ok := d.next(); ok; m, ok = d.next() {
			d.s.Watchdog.Enter(&waiting)
			began := time.Now()
			forGPU.Wait(func() bool { return d.timeline.Completed() >= m.point }, func() { d.timeline.Wait(m.point) })
			d.s.Status.GPUTime.Add(uint64(time.Since(began)))
			waiting.Leave()
			if d.checkGPU() {
				d.reach(m)
			}
		}
		if open {
			forWork.Wait(func() bool { return d.changed.Count() != rung }, func() { d.changed.Wait(rung, bell.Forever) })
		}
	}
}

func (d *gpuDevice) reach(m milestone) {
	d.sharing.Reached(m.point)
	d.publishAt(m.point)
	if m.fence != nil {
		m.fence.complete(m.value, d.s.Events)
	}
	d.s.Events.Fire(m.arm)
	if m.reached != nil {
		close(m.reached)
	}
}

// checkGPU ends the context, and returns false, if the device has been lost.
func (d *gpuDevice) checkGPU() bool {
	err := d.object.Try(d3d.SlotID3D11Device_GetDeviceRemovedReason).Err()
	if err != nil {
		d.s.Fail(renderer.FaultGPULost, fmt.Errorf("the GPU was reset or removed: %w", err))
	}
	return err == nil
}
