package frontend

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/proto/vring"
)

// patience is how long the driver waits where its caller gave no deadline.
const patience = time.Minute

// ErrReset fails the commands that a reset overtook.
var ErrReset = errors.New("the device was reset")

// DriverOptions chooses a driver's habits. The zero value is like Linux.
type DriverOptions struct {
	// Windows mimics the Triton kernel driver: no INDIRECT_DESC, EVENT_IDX or
	// EDID, and chains of direct descriptors, with the command, each page of its
	// payload and the reply apart.
	Windows bool
	// Decline lists more feature bits to leave out.
	Decline uint64
}

// Driver is a virtio-gpu driver. It implements vgpu.Device. Its methods may be
// called from any goroutine.
type Driver struct {
	transport Transport
	options   DriverOptions
	features  uint64
	ram       *arena

	epoch   atomic.Pointer[epoch]
	fenceID atomic.Uint64
}

// epoch is all that a device reset takes away.
type epoch struct {
	queues                [2]*queue
	window                *arena
	resourceID, contextID atomic.Uint32
	resources             resourceTable
}

// Interrupt implements Listener.
func (e *epoch) Interrupt(queue int) { e.queues[queue].reap() }

// Lost implements Listener.
func (e *epoch) Lost(cause error) {
	for _, q := range e.queues {
		q.fail(cause)
	}
}

// NewDriver negotiates features and starts the device behind t.
func NewDriver(t Transport, o DriverOptions) (*Driver, error) {
	wanted := vring.FeatureVersion1 | virtiogpu.FeatureVirgl | virtiogpu.FeatureResourceUUID |
		virtiogpu.FeatureResourceBlob | virtiogpu.FeatureContextInit
	if !o.Windows {
		wanted |= virtiogpu.FeatureEDID | vring.FeatureIndirectDesc | vring.FeatureEventIdx
	}
	d := &Driver{transport: t, options: o, features: t.Features() & wanted &^ o.Decline, ram: newArena(uint64(len(t.RAM())))}
	if err := d.start(); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Driver) start() error {
	e := &epoch{window: newArena(uint64(len(d.transport.Window())))}
	var rings [2]Ring
	for i := range e.queues {
		q, err := newQueue(d, i)
		if err != nil {
			return err
		}
		e.queues[i], rings[i] = q, q.ring
	}
	d.epoch.Store(e)
	return d.transport.Start(d.features, rings, e)
}

// Reset resets the device and starts it again, as a reboot does: the new rings lie
// where the old ones did, and ids count from 1. Pages from Alloc stay valid, but
// contexts and blobs must not be used again.
func (d *Driver) Reset() error {
	if err := d.transport.Reset(); err != nil {
		return err
	}
	e := d.epoch.Load()
	e.Lost(ErrReset)
	for _, q := range e.queues {
		q.pages.Free()
	}
	return d.start()
}

// Features returns the negotiated feature bits.
func (d *Driver) Features() uint64 { return d.features }

// Config reads the device's configuration space.
func (d *Driver) Config() (virtiogpu.Config, error) { return d.transport.Config() }

// Window returns the host-visible region. A blob appears at the offset that it
// was mapped at.
func (d *Driver) Window() []byte { return d.transport.Window() }

// NewResourceID returns an id that the driver will not use itself.
func (d *Driver) NewResourceID() uint32 { return d.epoch.Load().resourceID.Add(1) }

// NewContextID returns an id that the driver will not use itself.
func (d *Driver) NewContextID() uint32 { return d.epoch.Load().contextID.Add(1) }

// Fenced returns h with the FENCE flag and the next fence id.
func (d *Driver) Fenced(h virtiogpu.Header) virtiogpu.Header {
	h.Flags |= virtiogpu.FlagFence
	h.FenceID = d.fenceID.Add(1)
	return h
}

// Pages is a piece of guest RAM that starts on a page.
type Pages struct {
	Bytes []byte

	driver *Driver
	span   span
}

// Alloc returns size bytes of zeroed guest RAM.
func (d *Driver) Alloc(size int) (*Pages, error) {
	p, err := d.alloc(size)
	if err != nil {
		return nil, err
	}
	clear(p.Bytes)
	return &p, nil
}

func (d *Driver) alloc(size int) (Pages, error) {
	s, ok := d.ram.take(roundUp(uint64(max(size, 1)), PageSize))
	if !ok {
		return Pages{}, fmt.Errorf("guest RAM has no room for %d bytes", size)
	}
	return Pages{Bytes: d.transport.RAM()[s.offset:][:size:size], driver: d, span: s}, nil
}

func roundUp(n, unit uint64) uint64 { return (n + unit - 1) / unit * unit }

// Addr returns the guest physical address of a byte.
func (p *Pages) Addr(offset int) uint64 {
	return p.driver.transport.Addr(p.span.offset + uint64(offset))
}

// Entries lists the memory as backing for a resource, one entry for each page.
func (p *Pages) Entries() []virtiogpu.MemEntry {
	var entries []virtiogpu.MemEntry
	for at := 0; at < len(p.Bytes); at += PageSize {
		entries = append(entries, virtiogpu.MemEntry{Addr: p.Addr(at), Length: uint32(min(PageSize, len(p.Bytes)-at))})
	}
	return entries
}

// Free returns the memory.
func (p *Pages) Free() {
	if p.driver != nil {
		p.driver.ram.give(p.span)
	}
	*p = Pages{}
}

// Request encodes a command: its header, its body, and the bytes that follow.
func Request[M virtiogpu.Message](h virtiogpu.Header, body M, tail ...byte) []byte {
	b := make([]byte, 0, virtiogpu.HeaderSize+virtiogpu.Size[M]()+len(tail))
	return append(virtiogpu.Append(virtiogpu.Append(b, h), body), tail...)
}

// Send queues a command with room for replyLen bytes of reply, header included,
// and does not keep request. It waits only for room in the queue.
func (d *Driver) Send(queue int, request []byte, replyLen int) *Call {
	return d.epoch.Load().queues[queue].send(request, replyLen, nil)
}

// SendChain offers descriptors as they are, however wrong. Next counts from the
// first of them; one that is beyond them is left alone.
func (d *Driver) SendChain(queue int, chain ...Descriptor) *Call {
	return d.epoch.Load().queues[queue].offer(&Call{done: make(chan struct{})}, chain)
}

// Do sends a control command and waits for it to succeed.
func (d *Driver) Do(ctx context.Context, request []byte) error {
	_, err := d.Send(ControlQueue, request, virtiogpu.HeaderSize).Result(ctx)
	return err
}

// Query sends a control command and returns the body of its reply.
func Query[M virtiogpu.Message](ctx context.Context, d *Driver, request []byte) (M, error) {
	var m M
	body, err := d.Send(ControlQueue, request, virtiogpu.HeaderSize+virtiogpu.Size[M]()).Result(ctx)
	if err != nil {
		return m, err
	}
	if _, ok := virtiogpu.Decode(body, &m); !ok {
		return m, fmt.Errorf("the reply has a body of %d bytes instead of %d", len(body), virtiogpu.Size[M]())
	}
	return m, nil
}

// Call is a command that was sent.
type Call struct {
	command virtiogpu.Type
	pages   Pages
	room    []byte   // for the reply, in pages
	held    []uint16 // descriptors
	again   func() bool

	done  chan struct{}
	reply []byte
	err   error
}

// Done is closed once the command is answered or lost.
func (c *Call) Done() <-chan struct{} { return c.done }

// Wait returns the bytes that the device replied with, whatever they say.
func (c *Call) Wait(ctx context.Context) ([]byte, error) {
	select {
	case <-c.done:
	default:
		select {
		case <-c.done:
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for %v: %w", c.command, ctx.Err())
		}
	}
	if c.err != nil {
		return nil, fmt.Errorf("%v: %w", c.command, c.err)
	}
	return c.reply, nil
}

// Result returns the body of the reply, or a *ReplyError.
func (c *Call) Result(ctx context.Context) ([]byte, error) {
	reply, err := c.Wait(ctx)
	if err != nil {
		return nil, err
	}
	var h virtiogpu.Header
	body, ok := virtiogpu.Decode(reply, &h)
	if !ok {
		return nil, fmt.Errorf("%v: the reply has only %d bytes", c.command, len(reply))
	}
	if h.Type&^0xff != virtiogpu.OKNoData {
		return nil, &ReplyError{Command: c.command, Reply: h.Type}
	}
	return body, nil
}

func (c *Call) finish(err error) *Call {
	c.pages.Free()
	c.err = err
	close(c.done)
	return c
}

// ReplyError is a command's refusal by the device.
type ReplyError struct{ Command, Reply virtiogpu.Type }

func (e *ReplyError) Error() string {
	return fmt.Sprintf("the device answered %v with %v", e.Command, e.Reply)
}
