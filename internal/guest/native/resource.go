package native

import (
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// createResource sends a Create without its initial data, and then the data.
func createResource[Desc any](c *call, desc *Desc, initial *d3d.D3D11_SUBRESOURCE_DATA, out *address, of d3d.Interface,
	describe func(*Desc) layout.Resource, create func(*Desc, []d3d.D3D11_SUBRESOURCE_DATA, *d3d.ID) d3d.HRESULT,
) d3d.HRESULT {
	store(out, 0)
	if desc == nil {
		return d3d.E_INVALIDARG
	}
	r := describe(desc)
	// The host cannot judge these, since it is not told whether there is data.
	if initial == nil && r.Usage == d3d.D3D11_USAGE_IMMUTABLE || initial != nil && (initial.SysMem == nil || r.Samples > 1) {
		return d3d.E_INVALIDARG
	}
	// Nor does it refuse these, which a Windows driver may need for its own ends.
	const shared = d3d.D3D11_RESOURCE_MISC_SHARED | d3d.D3D11_RESOURCE_MISC_SHARED_KEYEDMUTEX
	if r.MiscFlags&shared != 0 && c.object.gpu.Level < d3d.D3D_FEATURE_LEVEL_10_0 {
		return d3d.E_INVALIDARG
	}
	described := plain(&r) && !c.like.none
	c.judgeResource(r)
	hr := create(desc, nil, c.out(out, of))
	o := c.deliver()
	if o == nil {
		return hr
	}
	var data []client.Data
	for _, d := range wire.Elements(initial, uint64(r.Mips())*uint64(r.Layers())) {
		data = append(data, programData(d.SysMem, d.SysMemPitch, d.SysMemSlicePitch))
	}
	if hr = c.adopt(o, r, data); hr.Failed() {
		releaseAll(out)
		*out = 0
		return hr
	}
	o.described = described
	return hr
}

// adopt sends a new resource's initial data, and lets C serve it if it is a buffer.
func (c *call) adopt(o *object, r layout.Resource, initial []client.Data) d3d.HRESULT {
	if r.MiscFlags&d3d.D3D11_RESOURCE_MISC_TILED == 0 {
		o.size = r.Size()
		resourceBytes.Add(o.size)
	}
	hr := c.lane.Adopt(o.main.id, r, initial)
	o.origin = originOn(c.lane)
	if hr.Failed() || r.Kind != layout.Buffer {
		return hr
	}
	h := o.main.address.header()
	h.size, h.isDynamic = r.Width, uint32(cBool(client.IsDynamicBuffer(&r)))
	if h.isDynamic == 0 || initial == nil {
		return hr
	}
	// An append sends all of the guest's copy, so that must start with the data.
	if s := c.object.held.recorder.addShadow(o.main.address); s.kind == shadowPrivate {
		copy(wire.Elements(s.data, uint64(r.Width)), initial[0].Bytes)
		return hr
	}
	return c.lane.KeepContents(o.main.id, initial[0].Bytes)
}

func programData(p *byte, rowPitch, depthPitch uint32) client.Data {
	return client.Data{Bytes: unbounded(p), RowPitch: rowPitch, DepthPitch: depthPitch, Literal: true}
}

func (c *call) createBuffer(desc *d3d.D3D11_BUFFER_DESC, initial *d3d.D3D11_SUBRESOURCE_DATA, out *address) d3d.HRESULT {
	return createResource(c, desc, initial, out, d3d.ID3D11Buffer, layout.OfBuffer,
		func(desc *d3d.D3D11_BUFFER_DESC, _ []d3d.D3D11_SUBRESOURCE_DATA, id *d3d.ID) d3d.HRESULT {
			return c.device().CreateBuffer(desc, nil, id)
		})
}

func (c *call) createTexture1D(desc *d3d.D3D11_TEXTURE1D_DESC, initial *d3d.D3D11_SUBRESOURCE_DATA, out *address) d3d.HRESULT {
	return createResource(c, desc, initial, out, d3d.ID3D11Texture1D, layout.OfTexture1D, c.device().CreateTexture1D)
}

func (c *call) createTexture2D(desc *d3d.D3D11_TEXTURE2D_DESC, initial *d3d.D3D11_SUBRESOURCE_DATA, out *address) d3d.HRESULT {
	// A layout leaves out the quality of samples and the order of texels, so the host judges those.
	c.like.none = wire.At(desc).SampleDesc.Quality != 0
	return createResource(c, desc, initial, out, d3d.ID3D11Texture2D, layout.OfTexture2D, c.device().CreateTexture2D)
}

func (c *call) createTexture2D1(desc *d3d.D3D11_TEXTURE2D_DESC1, initial *d3d.D3D11_SUBRESOURCE_DATA, out *address) d3d.HRESULT {
	describe := func(d *d3d.D3D11_TEXTURE2D_DESC1) layout.Resource { return layout.OfTexture2D(d.Older()) }
	c.like.none = wire.At(desc).SampleDesc.Quality != 0 || wire.At(desc).TextureLayout != 0
	return createResource(c, desc, initial, out, d3d.ID3D11Texture2D1, describe, c.device().CreateTexture2D1)
}

func (c *call) createTexture3D(desc *d3d.D3D11_TEXTURE3D_DESC, initial *d3d.D3D11_SUBRESOURCE_DATA, out *address) d3d.HRESULT {
	return createResource(c, desc, initial, out, d3d.ID3D11Texture3D, layout.OfTexture3D, c.device().CreateTexture3D)
}

func (c *call) createTexture3D1(desc *d3d.D3D11_TEXTURE3D_DESC1, initial *d3d.D3D11_SUBRESOURCE_DATA, out *address) d3d.HRESULT {
	describe := func(d *d3d.D3D11_TEXTURE3D_DESC1) layout.Resource { return layout.OfTexture3D(d.Older()) }
	c.like.none = wire.At(desc).TextureLayout != 0
	return createResource(c, desc, initial, out, d3d.ID3D11Texture3D1, describe, c.device().CreateTexture3D1)
}

// resource gives an id that the client can update and map, or 0. A resource that
// no Create call of ours made, such as a DXGI surface, is described on first use.
func (c *call) resource(f *face) d3d.ID {
	if f == nil {
		return 0
	}
	o, id := f.object, f.object.main.id
	o.awaitOn(c.lane)
	if _, ok := c.host.Layout(id); ok {
		return id
	}
	return max(
		adoptAs(o, d3d.ID3D11Texture2D, proxy.AsID3D11Texture2D, proxy.ID3D11Texture2D.GetDesc, layout.OfTexture2D),
		adoptAs(o, d3d.ID3D11Texture1D, proxy.AsID3D11Texture1D, proxy.ID3D11Texture1D.GetDesc, layout.OfTexture1D),
		adoptAs(o, d3d.ID3D11Texture3D, proxy.AsID3D11Texture3D, proxy.ID3D11Texture3D.GetDesc, layout.OfTexture3D),
		adoptAs(o, d3d.ID3D11Buffer, proxy.AsID3D11Buffer, proxy.ID3D11Buffer.GetDesc, layout.OfBuffer),
	)
}

func adoptAs[Proxy, Desc any](o *object, i d3d.Interface,
	as func(proxy.Conn, d3d.ID) Proxy, getDesc func(Proxy, *Desc), describe func(*Desc) layout.Resource,
) d3d.ID {
	f, _ := o.query(i)
	if f == nil {
		return 0
	}
	h := connection()
	if _, ok := h.Layout(f.id); !ok {
		var desc Desc
		getDesc(as(h.Conn(), f.id), &desc)
		h.Adopt(f.id, describe(&desc), nil)
	}
	return f.id
}

func (c *call) updateSubresource(resource address, subresource uint32, box *d3d.D3D11_BOX, data *byte, rowPitch, depthPitch uint32) {
	c.ok(c.object.recorder.context.Update(c.resource(resource.face()), subresource, box, programData(data, rowPitch, depthPitch)).Err())
}

// updateSubresource1 drops the copy flags, which are hints that the wire lacks.
func (c *call) updateSubresource1(resource address, subresource uint32, box *d3d.D3D11_BOX, data *byte, rowPitch, depthPitch, _ uint32) {
	c.updateSubresource(resource, subresource, box, data, rowPitch, depthPitch)
}
