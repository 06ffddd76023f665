package d3d12

import (
	"fmt"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

// record is one of the guest's objects.
type record interface {
	dispatch.Annex
	header() *object
	// destroy follows the last reference.
	destroy()
}

// object is what all records start with.
type object struct {
	gpu  *gpu
	self record
	refs atomic.Int64
	// token is the COM object that stands for the record in the context's table.
	token uintptr
	// latest is the last version of the record's interface that is served.
	latest d3d.Interface
	// device is nil for a device.
	device *device
}

// Identity returns the token.
func (o *object) Identity() uintptr { return o.token }

func (o *object) header() *object { return o }

// begin gives a record its first reference, which is the caller's.
func (g *gpu) begin(r record, latest d3d.Interface, of *device) {
	o := r.header()
	o.gpu, o.self, o.latest, o.device, o.token = g, r, latest, of, newToken(o)
	o.refs.Store(1)
	if g.s.live.Add(1); of != nil {
		of.hold()
	}
}

// hold is for a caller that knows of another reference.
func (o *object) hold() { o.refs.Add(1) }

// tryHold fails if the last reference has gone.
func (o *object) tryHold() bool {
	for n := o.refs.Load(); n > 0; n = o.refs.Load() {
		if o.refs.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (o *object) drop() {
	if o.refs.Add(-1) != 0 {
		return
	}
	o.self.destroy()
	freeToken(o.token)
	if o.gpu.s.live.Add(-1); o.device != nil {
		o.device.drop()
	}
}

func (o *object) offers(iid *d3d.GUID) bool {
	wanted := d3d.InterfaceOf(iid)
	return *wanted.IID() == *iid && o.latest.Is(wanted)
}

// inputs has the records that a call's arguments name.
type inputs map[d3d.ID]record

// input returns an argument, whose type the dispatcher has checked, or nil for NULL.
func input[T record](in inputs, id d3d.ID) T {
	r, _ := in[id].(T)
	return r
}

// request is a call on its way through a handler.
type request struct {
	*dispatch.Call
	inputs
}

func newRequest(c *dispatch.Call) request {
	r := request{Call: c}
	for _, o := range c.Inputs() {
		if found, ok := o.Annex.(record); ok {
			if r.inputs == nil {
				r.inputs = inputs{}
			}
			r.inputs[o.ID] = found
		}
	}
	return r
}

// give returns an object to the guest, and takes over the caller's reference.
func (r request) give(made record, iid *d3d.GUID, out *d3d.ID) error {
	o := made.header()
	switch {
	case wire.At(out) == 0: // the guest asks only whether it could be made
		r.SetStatus(d3d.S_FALSE)
	case !o.offers(iid):
		r.SetStatus(d3d.E_NOINTERFACE)
	default:
		r.Return(out, o.token)
		return nil
	}
	o.drop()
	return nil
}

// invalid is the error for arguments that Direct3D does not allow.
func invalid(format string, args ...any) error { return fmt.Errorf(format, args...) }

// refused is an error with a status other than E_INVALIDARG.
func refused(hr d3d.HRESULT, why string) error { return fmt.Errorf("%s: %w", why, hr.Err()) }

// on makes serve the handler of a method. Its error is logged, and becomes the call's status.
func on[T record, M wire.Message](h *dispatch.Hooks, serve func(target T, r request, m M) error) {
	dispatch.Handle(h, func(c *dispatch.Call, m M) {
		target := c.Target.Annex.(T)
		target.header().gpu.s.report(c, serve(target, newRequest(c), m))
	})
}

// answer is on for a method that only reads a record.
func answer[T record, M wire.Message](h *dispatch.Hooks, serve func(target T, m M)) {
	dispatch.Handle(h, func(c *dispatch.Call, m M) { serve(c.Target.Annex.(T), m) })
}

// accept serves a method that has no effect.
func accept[M wire.Message](h *dispatch.Hooks) { dispatch.Handle(h, func(*dispatch.Call, M) {}) }

func (s *session) report(c *dispatch.Call, err error) {
	if err != nil {
		s.Table.LogRefusal(c.Method().Name, err)
		c.SetStatus(executor.StatusOf(err))
	}
}
