package dispatch

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

// Call is a command on the general path. A hook must not keep it.
type Call struct {
	Stream *Stream
	// Target is the object whose method is called, and This its pointer as
	// the declaring interface. Both are zero for a function.
	Target *Object
	This   uintptr

	coder  wire.Coder
	method *wire.Method
	route  route
	family *family
	// earlier is the handler that Forward runs in place of the library, if any.
	earlier func(*Call)
	command []byte
	message wire.Message
	inputs  []input  // one for each of the coder's Inputs
	results []uint64 // one reference, or 0, for each of its Outputs
	err     error
	made    bool
	room    int
}

type input struct {
	object *Object
	ptr    uintptr
}

func (c *Call) execute(h transport.Header, command []byte, reply Reply) error {
	method, err := catalog().Find(c.coder.Version, h.Type)
	if err != nil {
		return err
	}
	c.method, c.command, c.message, c.err, c.made = method, command, method.New(), nil, false
	err = c.serve(h, command[transport.HeaderSize:], reply)
	c.command, c.message, c.Target = nil, nil, nil
	if err != nil && !errors.Is(err, ErrMustWait) {
		return fmt.Errorf("%s: %w", method.Name, err)
	}
	return err
}

func (c *Call) serve(h transport.Header, body []byte, reply Reply) error {
	if c.route, c.family = c.Stream.table.routeOf(c.method.Op); c.route.direct != nil {
		c.Stream.use(c.family)
	}
	var window []byte
	if h.WantsReply() {
		switch window = reply.Room(); {
		case len(window) >= transport.ReplyHeaderSize:
		case c.route.status == d3d.E_NOTIMPL && c.Stream.table.cfg.Hooks.byOp[h.Type] == nil:
			// The drivers reserve nothing for a reply that holds a host address, as
			// GetDC's does. They fail the call when they find none.
			h.Flags &^= transport.FlagReply
		default:
			return fmt.Errorf("a reply is wanted but its window has %d bytes left", len(window))
		}
	}
	c.room = len(window)
	if err := c.coder.DecodeCommand(c.message, body); err != nil {
		return err
	}
	c.results = append(c.results[:0], make([]uint64, len(c.coder.Outputs))...)
	switch err := c.resolve(d3d.ID(h.ObjectID)); {
	case err == nil:
		if err := c.run(); err != nil {
			return err
		}
	case !errors.Is(err, ErrBadObject) || h.WantsReply() && c.family.Dropped == nil:
		return err
	default:
		// Most likely the object's creation failed, unknown to the guest.
		c.Stream.table.logDrop(c.method.Name, err)
		if h.WantsReply() {
			_ = c.coder.Prepare(c.message) // outputs that are too large are left out
			c.coder.SetStatus(d3d.E_INVALIDARG)
		}
		c.reportDropped()
		c.reportFailure()
	}
	if err := c.fileResults(h.WantsReply() && c.method.HasRefs(c.coder.Version)); err != nil {
		return err
	}
	if c.made && c.family.Made != nil {
		c.family.Made(c)
	}
	if !h.WantsReply() {
		return nil
	}
	encoded, err := c.coder.EncodeReply(c.message, len(window))
	reply.Advance(copy(window, encoded))
	return err
}

// resolve looks up the target and the input objects.
func (c *Call) resolve(target d3d.ID) (err error) {
	c.Target, c.This, c.inputs = nil, 0, c.inputs[:0]
	if of := c.method.Interface(); of != 0 {
		if c.Target, c.This, err = c.Stream.Lookup(target, of); err != nil {
			return err
		}
	}
	found := c.coder.Inputs[:0]
	for _, in := range c.coder.Inputs {
		switch o, ptr, err := c.Stream.Lookup(*in.Slot, in.Type); {
		case err == nil:
			found, c.inputs = append(found, in), append(c.inputs, input{o, ptr})
		case c.route.binds && errors.Is(err, ErrBadObject):
			// A program that had been told that the creation failed would bind NULL.
			// Dropping the call would leave the previous objects bound in all its slots.
			c.Stream.table.logDrop(c.method.Name, fmt.Errorf("NULL is bound in place of a %w", err))
			*in.Slot = 0
		default:
			return err
		}
	}
	c.coder.Inputs = found
	// A result whose id is live would be refused later, but by then the
	// call has had its effects. The stream's own view may be out of date.
	c.Stream.refresh()
	for _, out := range c.coder.Outputs {
		if c.Stream.buckets.find(out.Minted) != nil {
			return errLive(out.Minted)
		}
	}
	return nil
}

// run checks the call, and makes it if it passes.
func (c *Call) run() error {
	t := c.Stream.table
	verdict, why := c.judge()
	if why != nil {
		t.logDrop(c.method.Name, why)
	}
	// A refused call may ask for outputs of any size, and then gets none.
	if err := c.coder.Prepare(c.message); err != nil && verdict == d3d.S_OK {
		return err
	}
	c.Stream.Sync()
	if verdict != d3d.S_OK {
		c.coder.SetStatus(verdict)
		c.reportDropped()
		c.reportFailure()
		return nil
	}
	if c.route.predicated && c.lock().SkipPredicated.Load() {
		return nil
	}
	t.cfg.LastCall.Store(uint32(c.method.Op))
	if proceed, err := c.observe(); !proceed {
		return err
	}
	if hook := t.cfg.Hooks.byOp[c.method.Op]; hook != nil {
		hook(c)
	} else {
		c.Forward()
	}
	if c.err != nil || c.coder.Status().Failed() {
		c.dropResults()
		c.reportFailure()
	} else {
		c.made = true
	}
	return c.err
}

func (c *Call) reportDropped() {
	if c.family.Dropped != nil && c.Target != nil {
		c.family.Dropped(c)
	}
}

func (c *Call) reportFailure() {
	if f := c.Stream.table.cfg.Hooks.failed[c.method.Op]; f != nil {
		f(c.message)
	}
}

// lock gives the lock of a target whose interface needs one.
func (c *Call) lock() *Lock {
	if c.Target.lock == nil { // filed under an ancestor
		return c.Stream.table.lockOf(c.Target.identity.unknown)
	}
	return c.Target.lock
}

// judge returns S_OK if the call may be made, and otherwise its answer.
func (c *Call) judge() (d3d.HRESULT, error) {
	if c.coder.Missing != "" {
		return d3d.E_INVALIDARG, fmt.Errorf("%s is NULL", c.coder.Missing)
	}
	// The library would take another device's object for one of its own.
	for i, in := range c.inputs {
		device := in.object.Info.Device
		if c.Target != nil && c.Target.Info.Device != 0 && device != 0 && device != c.Target.Info.Device &&
			c.coder.Inputs[i].Type != d3d.IUnknown {
			return d3d.E_INVALIDARG, fmt.Errorf("id %#x belongs to another device", in.object.ID)
		}
		if in.object.Info.IsTilePool() && c.coder.Inputs[i].Type.Is(d3d.ID3D11Resource) && !takesTilePool(c.message) {
			return d3d.E_INVALIDARG, fmt.Errorf("id %#x is a tile pool, which has no memory of its own", in.object.ID)
		}
	}
	if c.route.check == nil {
		return d3d.S_OK, nil
	}
	verdict := c.route.check(c)
	return verdict, verdict.Err()
}

func takesTilePool(m wire.Message) bool {
	switch m.(type) {
	case *msg.ID3D11DeviceContext2_UpdateTileMappings, *msg.ID3D11DeviceContext2_ResizeTilePool:
		return true
	}
	return false
}

// Forward makes the call on the library, under the context's lock if the target
// is one, and stores its results. A method that the library must not see gets
// its fixed answer instead.
func (c *Call) Forward() {
	if c.earlier != nil {
		c.earlier(c)
		return
	}
	if c.route.forward == nil {
		c.coder.SetStatus(c.route.status)
		c.reportDropped()
		return
	}
	if c.family.NeedsLock(c.method.Interface()) {
		lock := c.lock()
		lock.Lock()
		defer lock.Unlock()
	}
	// For the length of the call, the message holds pointers in place of ids.
	c.dropResults()
	for i, in := range c.coder.Inputs {
		*in.Slot = d3d.ID(c.inputs[i].ptr)
	}
	for _, out := range c.coder.Outputs {
		if out.Slot != nil {
			*out.Slot = 0
		}
	}
	c.route.forward(c)
	for i, in := range c.coder.Inputs {
		*in.Slot = c.inputs[i].object.ID
	}
	for i, out := range c.coder.Outputs {
		if out.Slot != nil {
			c.results[i], *out.Slot = uint64(*out.Slot), out.Minted
		}
	}
}

// invoke is how generated code calls the target.
func (c *Call) invoke(shape batch.Shape, slot int, args ...uint64) uint64 {
	header := batch.Header(uint32(c.method.Op), shape|c.family.Convention, slot, batch.Slack)
	return c.Stream.lib.call(c.Stream.table.cfg.LastCall, header, uint64(c.This), args...)
}

// maskedPointer is what the guest reads back of an interface that it stored as
// private data. The library would give it the address.
var maskedPointer uint64

// setMaskedData serves SetPrivateDataInterface with the SetPrivateData at slot.
func (c *Call) setMaskedData(slot int, key *d3d.GUID, object d3d.ID) d3d.HRESULT {
	var size, data uint64
	if object != 0 {
		size, data = 8, address(&maskedPointer)
	}
	return d3d.HRESULT(c.invoke(batch.Short, slot, address(key), size, data))
}

func (c *Call) input(id d3d.ID) input {
	if i := slices.IndexFunc(c.inputs, func(in input) bool { return in.object.ID == id }); i >= 0 {
		return c.inputs[i]
	}
	return input{}
}

// Object returns the object that an argument names, or nil for NULL.
func (c *Call) Object(id d3d.ID) *Object { return c.input(id).object }

// Ptr returns an argument's pointer as the interface of its parameter.
func (c *Call) Ptr(id d3d.ID) uintptr { return c.input(id).ptr }

func (c *Call) info(id d3d.ID) *check.Info {
	if o := c.Object(id); o != nil {
		return &o.Info
	}
	return nil
}

// ReplyRoom returns the size of the call's reply window, or 0 if it wants no reply.
func (c *Call) ReplyRoom() int { return c.room }

// SetStatus sets the call's result, if that is an HRESULT.
func (c *Call) SetStatus(hr d3d.HRESULT) { c.coder.SetStatus(hr) }

// Fail makes the command a fatal error.
func (c *Call) Fail(err error) { c.err = err }
