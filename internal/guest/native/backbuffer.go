package native

import (
	"cmp"

	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// backBuffer is what a swap chain's buffer claims to be. Only such a buffer may
// have an sRGB view of a UNORM format, and the host knows of none, so the
// texture there is typeless and the methods here put the format back.
type backBuffer struct {
	format       d3d.DXGI_FORMAT
	usage        uint32
	multisampled bool
}

func backBufferAt(resource address) *backBuffer {
	if f := resource.face(); f != nil {
		return f.object.buffer
	}
	return nil
}

func (c *call) getTextureDesc(desc *d3d.D3D11_TEXTURE2D_DESC) {
	proxy.AsID3D11Texture2D(c, c.id).GetDesc(desc)
	if b := c.object.buffer; b != nil && desc != nil {
		desc.Format = b.format
	}
}

func (c *call) getTextureDesc1(desc *d3d.D3D11_TEXTURE2D_DESC1) {
	proxy.AsID3D11Texture2D1(c, c.id).GetDesc1(desc)
	if b := c.object.buffer; b != nil && desc != nil {
		desc.Format = b.format
	}
}

func (c *call) getSurfaceDesc(desc *d3d.DXGI_SURFACE_DESC) d3d.HRESULT {
	if desc == nil {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	hr := proxy.AsIDXGISurface(c, c.id).GetDesc(desc)
	if b := c.object.buffer; b != nil {
		desc.Format = b.format
	}
	return hr
}

func (c *call) getUsage(usage *uint32) d3d.HRESULT {
	if b := c.object.buffer; b != nil || usage == nil {
		return answer(usage, wire.At(b).usage)
	}
	return proxy.AsIDXGIResource(c, c.id).GetUsage(usage)
}

// viewHead is how the description of any view of a 2D texture starts.
type viewHead struct {
	format    d3d.DXGI_FORMAT
	dimension uint32
	// mips is there only in a shader resource view's.
	_, mips uint32
}

// createView spells out what a description leaves to a back buffer's format.
func createView[Desc viewDesc](c *call, resource address, desc *Desc, out *address, of d3d.Interface, create func(d3d.ID, *Desc, *d3d.ID) d3d.HRESULT) d3d.HRESULT {
	if b := backBufferAt(resource); b != nil {
		desc = new(wire.At(desc))
		b.complete(headOf(desc), of)
	}
	return create(c.in(resource, d3d.ID3D11Resource), desc, c.out(out, of))
}

func (b *backBuffer) complete(view *viewHead, of d3d.Interface) {
	view.format = cmp.Or(view.format, b.format)
	if view.dimension != 0 {
		return
	}
	var plain, multisampled uint32
	switch {
	case of.Is(d3d.ID3D11ShaderResourceView):
		plain, multisampled, view.mips = d3d.D3D_SRV_DIMENSION_TEXTURE2D, d3d.D3D_SRV_DIMENSION_TEXTURE2DMS, 1
	case of.Is(d3d.ID3D11RenderTargetView):
		plain, multisampled = d3d.D3D11_RTV_DIMENSION_TEXTURE2D, d3d.D3D11_RTV_DIMENSION_TEXTURE2DMS
	default:
		plain, multisampled = d3d.D3D11_UAV_DIMENSION_TEXTURE2D, d3d.D3D11_UAV_DIMENSION_UNKNOWN
	}
	if view.dimension = plain; b.multisampled {
		view.dimension = multisampled
	}
}
