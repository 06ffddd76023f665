package native

import (
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// This file has the methods of adapters and of IDXGIDevice that the wire does not carry whole.

// As in DXGI, a device keeps its adapter alive, and an adapter has a reference to its factory.
// Programs rely on the second when they release a factory once too often.

func (c *call) getAdapter(out *address) d3d.HRESULT {
	if out == nil {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	hr := proxy.AsIDXGIDevice(c, c.id).GetAdapter(c.out(out, d3d.IDXGIAdapter))
	c.keepParent()
	return hr
}

// keepParent ties the object that the call has returned to the one that was called.
func (c *call) keepParent() {
	parent := c.deliver()
	graph.Lock()
	defer graph.unlock()
	switch o := c.object; {
	case parent == nil || o.adapter != nil || o.factory != nil:
	case o.gpu != nil:
		o.adapter = parent.hold()
	case o.find(d3d.IDXGIAdapter) != nil:
		o.factory = parent
		parent.addRef()
	}
}

func (c *call) checkInterfaceSupport(iid *d3d.GUID, out *int64) d3d.HRESULT {
	var version int64
	hr := proxy.AsIDXGIAdapter(c, c.id).CheckInterfaceSupport(iid, &version)
	if !hr.Failed() {
		store(out, version)
	}
	return hr
}

func (c *call) getMaximumFrameLatency(out *uint32) d3d.HRESULT {
	if out == nil {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	return proxy.AsIDXGIDevice1(c, c.id).GetMaximumFrameLatency(out)
}

// registerVideoMemoryBudgetChangeNotificationEvent sets the event at once, as Windows does, so that
// the program reads its first budget. The wire has no message for a later change.
func (c *call) registerVideoMemoryBudgetChangeNotificationEvent(handle d3d.Handle, cookie *uint32) d3d.HRESULT {
	if handle == 0 || cookie == nil {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	event, err := front.KeepEvent(handle)
	if err != nil {
		return c.ok(err)
	}
	event.Set()
	event.Close()
	*cookie = lastCookie.Add(1)
	return d3d.S_OK
}
