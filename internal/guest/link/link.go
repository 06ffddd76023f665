// Package link is the guest's end of the Neptune transport: one context with its command
// rings, reply windows, shared-memory pools and events. It knows nothing of Direct3D.
//
// A link fails as a whole and for good. After that, commands are dropped, replies are empty,
// and Err says why, so code that only draws need not check each call.
package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// The ways in which a link ends.
var (
	ErrFatal  = errors.New("the host marked the context fatal; its log says why")
	ErrSilent = errors.New("the host's renderer stopped answering")
	ErrClosed = errors.New("the context is closed")
)

// ErrWireVersion is in the error of Open when the device speaks a version that a link does not.
var ErrWireVersion = errors.New("wire format mismatch")

// The real drivers' sizes.
const (
	pageSize         = 4096
	singleRingSize   = 2 << 20
	multiRingPrimary = 256 << 10
	secondaryRing    = 16 << 10
	firstWindowBlob  = 1 << 20
	firstDataPool    = 64 << 10
	firstMapPool     = 16 << 20
	firstFeedback    = 16 << 10
)

const (
	largeRing = 1 << 20
)

// Options choose among the behaviours of the real drivers. The zero value is their default.
type Options struct {
	// Name appears in the host's log.
	Name string
	// MultiRing makes the primary ring small, for a client that adds more with NewRing.
	MultiRing bool
	// NotifyByClock ignores the ring's IDLE bit and wakes the host whenever the idle timeout
	// has passed since the previous command, as some version 2 drivers do.
	NotifyByClock bool
	// Heartbeat is how often the host must show a sign of life; 0 means 3 s. A wait gives up
	// after three and a half periods without one.
	Heartbeat time.Duration
}

// Link is one Neptune context. It is safe for concurrent use.
type Link struct {
	// Data holds small records that the host writes, Maps the memory of mapped subresources,
	// and Feedback the slots of queries and fences.
	Data, Maps, Feedback *Pool

	gpu     vgpu.Context
	caps    capset.NeptuneCaps
	options Options
	primary *Ring
	lastID  atomic.Uint64

	// life ends, with the reason as its cause, when the link does.
	life context.Context
	fail context.CancelCauseFunc

	ringsMu    sync.Mutex
	rings      []*Ring
	lastRingID uint64

	eventsMu sync.Mutex
	events   uint64
	// waiting counts the events that are awaited on each timeline.
	waiting [transport.Timelines]atomic.Int32
}

// Open creates a context and its primary ring, in whichever wire version the device serves.
func Open(device vgpu.Device, options Options) (*Link, error) {
	data, err := device.Capset(uint32(capset.Neptune))
	if err != nil {
		return nil, err
	}
	caps, err := capset.ParseNeptune(data)
	if err != nil {
		return nil, err
	}
	if caps.WireVersion != 1 && caps.WireVersion != 2 {
		return nil, fmt.Errorf("%w: the device speaks version %d, and this driver 1 and 2; set wire-version = 2 for nereid on the host, or update this driver", ErrWireVersion, caps.WireVersion)
	}
	gpu, err := device.NewContext(uint32(capset.Neptune), transport.Timelines, options.Name)
	if err != nil {
		return nil, err
	}
	if options.Heartbeat == 0 {
		options.Heartbeat = 3 * time.Second
	}
	l := &Link{gpu: gpu, caps: caps, options: options}
	l.life, l.fail = context.WithCancelCause(context.Background())
	l.Data, l.Maps, l.Feedback = newPool(l, firstDataPool), newPool(l, firstMapPool), newPool(l, firstFeedback)
	size := uint32(singleRingSize)
	if options.MultiRing {
		size = multiRingPrimary
	}
	if l.primary, err = l.createRing(size, time.Millisecond); err != nil {
		return nil, errors.Join(err, gpu.Close())
	}
	return l, nil
}

// Version is the wire version, 1 or 2.
func (l *Link) Version() int { return int(l.caps.WireVersion) }

// BindsBuffers reports whether the host takes a blob as the storage of a dynamic buffer.
func (l *Link) BindsBuffers() bool {
	return l.caps.WireVersion > 1 && l.caps.Flags&capset.NeptuneBoundBuffers != 0
}

// HasDirect3D12 reports whether the host serves that API.
func (l *Link) HasDirect3D12() bool {
	return l.caps.WireVersion > 1 && l.caps.Flags&capset.NeptuneDirect3D12 != 0
}

// GPU is the context under the link, for sharing and showing blobs.
func (l *Link) GPU() vgpu.Context { return l.gpu }

// Primary is the ring that the link starts with.
func (l *Link) Primary() *Ring { return l.primary }

// NewID draws an object id.
func (l *Link) NewID() uint64 { return l.lastID.Add(1) }

// Err is nil while the link works, and then the first reason why it does not.
func (l *Link) Err() error { return context.Cause(l.life) }

// Fail ends the link, unless it has ended already or err is nil.
func (l *Link) Fail(err error) {
	if err != nil {
		l.fail(err)
	}
}

// NewRing adds a small ring, as multi-ring mode has for device contexts and threads.
func (l *Link) NewRing() (*Ring, error) { return l.createRing(secondaryRing, 10*time.Millisecond) }

// NewLargeRing adds a ring that can carry as much as the primary one.
func (l *Link) NewLargeRing() (*Ring, error) { return l.createRing(largeRing, time.Millisecond) }

// peers appends the published position of every other ring that still has work to do. A
// release sent on r waits for them.
func (r *Ring) peers(waits []transport.Seqno) []transport.Seqno {
	r.link.ringsMu.Lock()
	defer r.link.ringsMu.Unlock()
	for _, peer := range r.link.rings {
		if at := peer.Position(); peer != r && !peer.Passed(at) {
			waits = append(waits, transport.Seqno{RingID: peer.id, Seqno: at})
		}
	}
	return waits
}

// submitAndWait runs context-channel commands and waits until the host has done them.
func (l *Link) submitAndWait(payload []byte) error {
	fence, err := l.gpu.SubmitFenced(0, payload)
	if err != nil {
		return err
	}
	return fence.Wait(l.life)
}

// Close lets the host finish what was sent and frees everything. No other call may be in
// progress or follow. It reports a failure of the link that happened at any time.
func (l *Link) Close() error {
	var errs []error
	for i := len(l.rings) - 1; i >= 0; i-- {
		errs = append(errs, l.rings[i].Close())
	}
	errs = append(errs, l.Err(), l.Data.close(), l.Maps.close(), l.Feedback.close(), l.gpu.Close())
	l.fail(ErrClosed)
	return errors.Join(errs...)
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
