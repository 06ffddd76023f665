package d3d11

import (
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// target is a resource together with the device context that works on it.
type target struct {
	desc              *layout.Resource
	resource, context com.Object
	lock              *dispatch.Lock
	// recorder is set for a deferred context.
	recorder *node
	// object is the resource.
	object *dispatch.Object
}

// knownContext is the last context that a channel looked up. Like the lookup,
// it is good until the next FlushAndAdvance or release.
type knownContext struct {
	id       uint64
	device   uintptr
	object   com.Object
	lock     *dispatch.Lock
	recorder *node
}

// lookUpContext makes ch.context that of an id.
func (ch *channel) lookUpContext(id uint64) error {
	if ch.context.id == id && id != 0 {
		return nil
	}
	context, ptr, err := ch.Stream().Lookup(d3d.ID(id), d3d.ID3D11DeviceContext1)
	if err != nil {
		return err
	}
	ch.context = knownContext{id, context.Info.Device, com.Object(ptr), context.ContextLock(), nil}
	if context.Info.Deferred {
		ch.context.recorder = nodeOf(context)
	}
	if ch.context.lock == nil { // filed under an ancestor
		ch.context.lock = ch.s.Table.ContextLock(ptr)
	}
	return nil
}

// target looks both up. Context 0 is the immediate one of the resource's device.
func (ch *channel) target(resourceID, contextID uint64) (target, error) {
	calls := ch.Stream()
	resource, ptr, err := calls.Lookup(d3d.ID(resourceID), d3d.ID3D11Resource)
	if err != nil {
		return target{}, err
	}
	t := target{desc: &resource.Info.Resource, resource: com.Object(ptr), object: resource}
	if contextID == 0 {
		d, err := ch.s.deviceOf(resource)
		if err != nil {
			return target{}, err
		}
		t.context, t.lock = d.immediate, d.lock
		return t, nil
	}
	if err := ch.lookUpContext(contextID); err != nil {
		return target{}, err
	}
	c := &ch.context
	if c.device != resource.Info.Device {
		return target{}, fmt.Errorf("resource %d and context %d belong to different devices", resourceID, contextID)
	}
	t.context, t.lock, t.recorder = c.object, c.lock, c.recorder
	return t, nil
}

// enterLibrary takes t's context for a call that is not batched.
func (ch *channel) enterLibrary(command transport.Type, t target) {
	ch.Stream().Sync()
	ch.s.Status.LastCall.Store(uint32(command))
	t.lock.Lock()
}
