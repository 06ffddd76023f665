package dispatch

import (
	"errors"
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

func (c *Call) dropResults() {
	for i, ptr := range c.results {
		c.Stream.lib.release(c.family.Convention, ptr)
		c.results[i] = 0
	}
}

// fileResults binds the minted ids, or records that they failed.
func (c *Call) fileResults(reuse bool) error {
	for i := range c.coder.Outputs {
		out := &c.coder.Outputs[i]
		r := result{minted: out.Minted, ptr: c.results[i], of: out.Type, family: c.family, reuse: reuse}
		c.results[i] = 0
		var err error
		switch out.Ref, err = c.Stream.file(r); {
		case errors.Is(err, ErrTooManyObjects):
			c.refuseResults(c.coder.Outputs[:i])
		case err != nil:
			c.dropResults()
			return err
		}
	}
	return nil
}

// refuseResults fails a call of which only some objects could be filed. A guest
// releases nothing after a failure, so those are taken back.
func (c *Call) refuseResults(filed []wire.Output) {
	if c.coder.SetStatus(d3d.E_OUTOFMEMORY); !c.coder.Status().Failed() {
		return // it has no status, so the guest keeps what it is given
	}
	c.dropResults()
	for i := range filed {
		c.Stream.Release(filed[i].Ref.ID)
		c.Stream.table.fail(filed[i].Minted)
		filed[i].Ref = wire.Ref{}
	}
}

// result returns where the reference for an output parameter is kept, or nil.
func (c *Call) result(slot *d3d.ID) *uint64 {
	if i := slices.IndexFunc(c.coder.Outputs, func(o wire.Output) bool { return o.Slot == slot }); i >= 0 && slot != nil {
		return &c.results[i]
	}
	return nil
}

// Return makes ptr the result of an output parameter, in place of any other,
// and takes over the reference. If the parameter is NULL, ptr is released.
func (c *Call) Return(slot *d3d.ID, ptr uintptr) {
	unwanted := uint64(ptr)
	if r := c.result(slot); r != nil {
		*r, unwanted = unwanted, *r
	}
	c.Stream.lib.release(c.family.Convention, unwanted)
}

// Result returns the object that an output parameter holds so far, or 0.
func (c *Call) Result(slot *d3d.ID) uintptr { return uintptr(wire.At(c.result(slot))) }
