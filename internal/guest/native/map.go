package native

import (
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

func (c *call) mapResource(resource address, subresource uint32, how d3d.D3D11_MAP, flags uint32, out *d3d.D3D11_MAPPED_SUBRESOURCE) d3d.HRESULT {
	id := c.resource(resource.face())
	// Direct3D gives no pointer into a DEFAULT texture. The wire cannot say that none is wanted.
	if r, _ := c.host.Layout(id); out != nil && r.Kind != layout.Buffer && r.Usage == d3d.D3D11_USAGE_DEFAULT {
		id = 0
	}
	data, hr := c.object.recorder.context.Map(id, subresource, how, flags)
	c.object.recorder.afterMap(resource, subresource, how, data)
	switch {
	case out != nil:
		if storeData(&out.Data, data.Bytes); !hr.Failed() {
			out.RowPitch, out.DepthPitch = data.RowPitch, data.DepthPitch
		}
	case !hr.Failed():
		graph.Lock()
		defer graph.unlock()
		o := resource.face().object
		if o.mapped == nil {
			o.mapped = map[uint32]client.Data{}
		}
		o.mapped[subresource] = data
	}
	return hr
}

func (c *call) unmapResource(resource address, subresource uint32) {
	if f := resource.face(); f != nil {
		graph.Lock()
		delete(f.object.mapped, subresource)
		graph.unlock()
		c.object.recorder.context.Unmap(c.resource(f), subresource)
		c.object.recorder.afterUnmap(resource, subresource)
	}
}

func (c *call) writeToSubresource(resource address, subresource uint32, box *d3d.D3D11_BOX, data *byte, rowPitch, depthPitch uint32) {
	c.moveBox(resource, subresource, box, programData(data, rowPitch, depthPitch), layout.Extent.Copy)
}

func (c *call) readFromSubresource(data *byte, rowPitch, depthPitch uint32, resource address, subresource uint32, box *d3d.D3D11_BOX) {
	c.moveBox(resource, subresource, box, programData(data, rowPitch, depthPitch), func(e layout.Extent, mapped, own layout.Memory) { e.Copy(own, mapped) })
}

// moveBox pairs a box, in a subresource that was mapped without a pointer, with
// the program's own memory.
func (c *call) moveBox(resource address, subresource uint32, box *d3d.D3D11_BOX, own client.Data, move func(e layout.Extent, mapped, own layout.Memory)) {
	f := resource.face()
	if f == nil || own.Bytes == nil {
		return
	}
	graph.Lock()
	mapped, ok := f.object.mapped[subresource]
	graph.unlock()
	r, _ := c.host.Layout(c.resource(f))
	extent, _ := r.Subresource(subresource)
	var start uint64
	if ok && box != nil {
		extent, ok = extent.Crop(layout.Box(*box))
		start = uint64(box.Front)*uint64(mapped.DepthPitch) + uint64(box.Top/extent.Block.Height)*uint64(mapped.RowPitch) +
			uint64(box.Left/extent.Block.Width)*uint64(extent.Block.Bytes)
	}
	if !ok {
		warn(c.thunk.name + ": the box is not in a subresource that is mapped without a pointer")
		return
	}
	move(extent, layout.Memory{Data: mapped.Bytes[start:], RowPitch: mapped.RowPitch, DepthPitch: mapped.DepthPitch},
		layout.Memory{Data: own.Bytes, RowPitch: own.RowPitch, DepthPitch: own.DepthPitch})
}

var surfaceMaps = map[uint32]d3d.D3D11_MAP{
	d3d.DXGI_MAP_READ:                         d3d.D3D11_MAP_READ,
	d3d.DXGI_MAP_WRITE:                        d3d.D3D11_MAP_WRITE,
	d3d.DXGI_MAP_READ | d3d.DXGI_MAP_WRITE:    d3d.D3D11_MAP_READ_WRITE,
	d3d.DXGI_MAP_WRITE | d3d.DXGI_MAP_DISCARD: d3d.D3D11_MAP_WRITE_DISCARD,
}

func (c *call) mapSurface(out *d3d.DXGI_MAPPED_RECT, flags uint32) d3d.HRESULT {
	how, ok := surfaceMaps[flags]
	if !ok || out == nil {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	data, hr := c.object.device.gpu.Immediate.Map(c.resource(c.object.main), 0, how, 0)
	out.Pitch = int32(data.RowPitch)
	storeData(&out.Bits, data.Bytes)
	return hr
}

func (c *call) unmapSurface() d3d.HRESULT {
	c.object.device.gpu.Immediate.Unmap(c.resource(c.object.main), 0)
	return d3d.S_OK
}
