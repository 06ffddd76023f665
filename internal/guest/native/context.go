package native

import (
	"slices"

	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

func (c *call) unbindAll() {
	graph.Lock()
	defer graph.unlock()
	c.bindings().reset()
}

// context is the proxy for the latest version of the context whose method is called.
func (c *call) context() proxy.ID3D11DeviceContext4 { return proxy.AsID3D11DeviceContext4(c, c.id) }

func (c *call) flush() { c.object.recorder.context.Flush() }

// signal counts as a flush, since the host submits the work before it.
func (c *call) signal(fence address, value uint64) d3d.HRESULT {
	hr := c.context().Signal(c.in(fence, d3d.ID3D11Fence), value)
	if !hr.Failed() {
		c.object.recorder.context.Flushes.Add(1)
	}
	return hr
}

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
	if r := c.object.recorder; r.deferred != 0 {
		r.context.NextCommandList()
		r.list = lastList.Add(1)
	}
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
	if r := context.recorder; previous != nil {
		previous.bindings = r.bindings
	} else {
		r.bindings.free()
	}
	if next.bindings == nil {
		next.bindings = newBindings()
	}
	context.recorder.bindings, next.bindings, context.held = next.bindings, nil, next.hold()
	active.drop()
}

func (c *call) getData(query address, data []byte, size, flags uint32) d3d.HRESULT {
	if query == 0 || data == nil && size != 0 {
		return d3d.E_INVALIDARG
	}
	return c.object.recorder.context.GetData(c.in(query, d3d.ID3D11Asynchronous), data, flags)
}

// videoProcessorBlt has the only objects that travel inside a struct.
func (c *call) videoProcessorBlt(processor, target address, frame, count uint32, streams []d3d.D3D11_VIDEO_PROCESSOR_STREAM) d3d.HRESULT {
	id := func(view d3d.ID) d3d.ID { return c.in(address(view), d3d.ID3D11VideoProcessorInputView) }
	ids := func(views **d3d.ID, n uint32) {
		list := slices.Clone(wire.Elements(*views, uint64(n)))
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
