package native

import (
	"slices"

	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// bindings hold the objects in a context's slots, so that a getter can return
// the pointer that was bound even after the program has released it. Only the
// host knows what is bound: it may have emptied a slot that is still held here.
type bindings [bindingGroups][]*object

// clear accepts nil. The graph must be locked.
func (b *bindings) clear() {
	if b != nil {
		for group := range b {
			b.truncate(group, 0)
		}
	}
}

func (b *bindings) truncate(group, length int) {
	if slots := b[group]; len(slots) > length {
		b[group] = slots[:length]
		for _, o := range slots[length:] {
			o.drop()
		}
		clear(slots[length:])
	}
}

func (c *call) bind(group int, start uint32, objects ...address) {
	if uint64(start)+uint64(len(objects)) > wire.MaxSlots {
		return // the host refuses the call
	}
	graph.Lock()
	defer graph.unlock()
	if c.object.bindings == nil {
		c.object.bindings = new(bindings)
	}
	slots := c.object.bindings[group]
	if missing := int(start) + len(objects) - len(slots); missing > 0 {
		slots = append(slots, make([]*object, missing)...)
		c.object.bindings[group] = slots
	}
	// A call may move an object to another slot, so all are held before any is dropped.
	var storage [wire.MaxSlots]*object
	before := append(storage[:0], slots[start:][:len(objects)]...)
	for i, a := range objects {
		slots[int(start)+i] = nil
		if f := a.face(); f != nil {
			slots[int(start)+i] = f.object.hold()
		}
	}
	for _, o := range before {
		o.drop()
	}
}

// bindOnly is bind for a method that empties the slots after its own.
func (c *call) bindOnly(group int, objects []address) {
	c.bind(group, 0, objects...)
	graph.Lock()
	defer graph.unlock()
	if b := c.object.bindings; b != nil {
		b.truncate(group, len(objects))
	}
}

// recall gives a getter the objects of other devices that the program has bound.
// Direct3D keeps them in their slots, but they never reach the host's.
func (c *call) recall(group int, start uint32, out []address) {
	c.deliver()
	graph.Lock()
	defer graph.unlock()
	if c.object.bindings == nil {
		return
	}
	slots := c.object.bindings[group]
	slots = slots[min(int(start), len(slots)):]
	for i, o := range slots[:min(len(slots), len(out))] {
		if o != nil && o.device != c.object.device && o.device.references > 0 {
			if f := out[i].face(); f != nil {
				f.object.release()
			}
			o.addRef()
			out[i] = o.main.address
		}
	}
}

func (c *call) unbindAll() {
	graph.Lock()
	defer graph.unlock()
	c.object.bindings.clear()
}

// context is the proxy for the latest version of the context whose method is called.
func (c *call) context() proxy.ID3D11DeviceContext4 { return proxy.AsID3D11DeviceContext4(c, c.id) }

func (c *call) clearState() {
	c.context().ClearState()
	c.unbindAll()
}

func (c *call) executeCommandList(list address, restore int32) {
	c.context().ExecuteCommandList(c.in(list, d3d.ID3D11CommandList), restore)
	if restore == 0 {
		c.unbindAll()
	}
}

func (c *call) finishCommandList(restore int32, out *address) d3d.HRESULT {
	hr := c.context().FinishCommandList(restore, c.out(out, d3d.ID3D11CommandList))
	c.object.context.NextCommandList()
	if restore == 0 && !hr.Failed() {
		c.unbindAll()
	}
	return hr
}

// swapDeviceContextState moves the bindings with the state. The context holds
// the state that is active.
func (c *call) swapDeviceContextState(state address, out *address) {
	c.context().SwapDeviceContextState(c.in(state, d3d.ID3DDeviceContextState), c.out(out, d3d.ID3DDeviceContextState))
	previous, context := c.deliver(), c.object
	if state == 0 || context != context.device.held {
		return
	}
	graph.Lock()
	defer graph.unlock()
	next, active := state.face().object, context.held
	if active != nil {
		previous = active
	}
	if previous != nil {
		previous.bindings = context.bindings
	} else {
		context.bindings.clear()
	}
	context.bindings, next.bindings, context.held = next.bindings, nil, next.hold()
	active.drop()
}

// The wire carries only the rectangles that are set, and Direct3D zeroes the rest.
func (c *call) getScissorRects(count *uint32, rects []d3d.RECT) {
	clear(rects)
	c.context().RSGetScissorRects(count, rects)
}

func (c *call) getViewports(count *uint32, viewports []d3d.D3D11_VIEWPORT) {
	clear(viewports)
	c.context().RSGetViewports(count, viewports)
}

func (c *call) begin(query address) { c.object.context.Begin(c.in(query, d3d.ID3D11Asynchronous)) }

func (c *call) end(query address) { c.object.context.End(c.in(query, d3d.ID3D11Asynchronous)) }

func (c *call) getData(query address, data []byte, size, flags uint32) d3d.HRESULT {
	if query == 0 || data == nil && size != 0 {
		return d3d.E_INVALIDARG
	}
	return c.object.context.GetData(c.in(query, d3d.ID3D11Asynchronous), data, flags)
}

// videoProcessorBlt has the only objects that travel inside a struct.
func (c *call) videoProcessorBlt(processor, target address, frame, count uint32, streams []d3d.D3D11_VIDEO_PROCESSOR_STREAM) d3d.HRESULT {
	id := func(view d3d.ID) d3d.ID { return c.in(address(view), d3d.ID3D11VideoProcessorInputView) }
	ids := func(views **d3d.ID, n uint32) {
		list := slices.Clone(elements(*views, uint64(n)))
		for i := range list {
			list[i] = id(list[i])
		}
		if *views = nil; len(list) > 0 {
			*views = &list[0]
		}
	}
	streams = slices.Clone(streams)
	for i := range streams {
		s := &streams[i]
		s.InputSurface, s.InputSurfaceRight = id(s.InputSurface), id(s.InputSurfaceRight)
		ids(&s.PastSurfaces, s.PastFrames)
		ids(&s.PastSurfacesRight, s.PastFrames)
		ids(&s.FutureSurfaces, s.FutureFrames)
		ids(&s.FutureSurfacesRight, s.FutureFrames)
	}
	return proxy.AsID3D11VideoContext(c, c.id).VideoProcessorBlt(
		c.in(processor, d3d.ID3D11VideoProcessor), c.in(target, d3d.ID3D11VideoProcessorOutputView), frame, count, streams)
}
