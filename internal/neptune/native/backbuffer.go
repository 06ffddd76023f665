package native

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/proxy"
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
	hr := proxy.AsIDXGISurface(c, c.id).GetDesc(desc)
	if b := c.object.buffer; b != nil && desc != nil {
		desc.Format = b.format
	}
	return hr
}

func (c *call) getUsage(usage *uint32) d3d.HRESULT {
	if b := c.object.buffer; b != nil && usage != nil {
		*usage = b.usage
		return d3d.S_OK
	}
	return proxy.AsIDXGIResource(c, c.id).GetUsage(usage)
}

// createView spells out what a description leaves to a back buffer's format.
// complete gets a copy, which is zero if the program gave none.
func createView[Desc any](c *call, resource address, desc *Desc, out *address, of d3d.Interface,
	create func(d3d.ID, *Desc, *d3d.ID) d3d.HRESULT, complete func(*backBuffer, *Desc),
) d3d.HRESULT {
	if b := backBufferAt(resource); b != nil {
		full := new(Desc)
		if desc != nil {
			*full = *desc
		}
		complete(b, full)
		desc = full
	}
	return create(c.in(resource, d3d.ID3D11Resource), desc, c.out(out, of))
}

// completeView reports whether it chose the dimension.
func completeView[Dimension ~uint32](b *backBuffer, format *d3d.DXGI_FORMAT, dimension *Dimension, plain, multisampled Dimension) bool {
	if *format == d3d.DXGI_FORMAT_UNKNOWN {
		*format = b.format
	}
	if *dimension != 0 {
		return false
	}
	if *dimension = plain; b.multisampled {
		*dimension = multisampled
	}
	return true
}

func (c *call) createRenderTargetView(resource address, desc *d3d.D3D11_RENDER_TARGET_VIEW_DESC, out *address) d3d.HRESULT {
	return createView(c, resource, desc, out, d3d.ID3D11RenderTargetView, c.device().CreateRenderTargetView,
		func(b *backBuffer, d *d3d.D3D11_RENDER_TARGET_VIEW_DESC) {
			completeView(b, &d.Format, &d.ViewDimension, d3d.D3D11_RTV_DIMENSION_TEXTURE2D, d3d.D3D11_RTV_DIMENSION_TEXTURE2DMS)
		})
}

func (c *call) createRenderTargetView1(resource address, desc *d3d.D3D11_RENDER_TARGET_VIEW_DESC1, out *address) d3d.HRESULT {
	return createView(c, resource, desc, out, d3d.ID3D11RenderTargetView1, c.device().CreateRenderTargetView1,
		func(b *backBuffer, d *d3d.D3D11_RENDER_TARGET_VIEW_DESC1) {
			completeView(b, &d.Format, &d.ViewDimension, d3d.D3D11_RTV_DIMENSION_TEXTURE2D, d3d.D3D11_RTV_DIMENSION_TEXTURE2DMS)
		})
}

func (c *call) createShaderResourceView(resource address, desc *d3d.D3D11_SHADER_RESOURCE_VIEW_DESC, out *address) d3d.HRESULT {
	return createView(c, resource, desc, out, d3d.ID3D11ShaderResourceView, c.device().CreateShaderResourceView,
		func(b *backBuffer, d *d3d.D3D11_SHADER_RESOURCE_VIEW_DESC) {
			if completeView(b, &d.Format, &d.ViewDimension, d3d.D3D_SRV_DIMENSION_TEXTURE2D, d3d.D3D_SRV_DIMENSION_TEXTURE2DMS) {
				d.Texture2D().MipLevels = 1
			}
		})
}

func (c *call) createShaderResourceView1(resource address, desc *d3d.D3D11_SHADER_RESOURCE_VIEW_DESC1, out *address) d3d.HRESULT {
	return createView(c, resource, desc, out, d3d.ID3D11ShaderResourceView1, c.device().CreateShaderResourceView1,
		func(b *backBuffer, d *d3d.D3D11_SHADER_RESOURCE_VIEW_DESC1) {
			if completeView(b, &d.Format, &d.ViewDimension, d3d.D3D_SRV_DIMENSION_TEXTURE2D, d3d.D3D_SRV_DIMENSION_TEXTURE2DMS) {
				d.Texture2D().MipLevels = 1
			}
		})
}

func (c *call) createUnorderedAccessView(resource address, desc *d3d.D3D11_UNORDERED_ACCESS_VIEW_DESC, out *address) d3d.HRESULT {
	return createView(c, resource, desc, out, d3d.ID3D11UnorderedAccessView, c.device().CreateUnorderedAccessView,
		func(b *backBuffer, d *d3d.D3D11_UNORDERED_ACCESS_VIEW_DESC) {
			completeView(b, &d.Format, &d.ViewDimension, d3d.D3D11_UAV_DIMENSION_TEXTURE2D, d3d.D3D11_UAV_DIMENSION_UNKNOWN)
		})
}

func (c *call) createUnorderedAccessView1(resource address, desc *d3d.D3D11_UNORDERED_ACCESS_VIEW_DESC1, out *address) d3d.HRESULT {
	return createView(c, resource, desc, out, d3d.ID3D11UnorderedAccessView1, c.device().CreateUnorderedAccessView1,
		func(b *backBuffer, d *d3d.D3D11_UNORDERED_ACCESS_VIEW_DESC1) {
			completeView(b, &d.Format, &d.ViewDimension, d3d.D3D11_UAV_DIMENSION_TEXTURE2D, d3d.D3D11_UAV_DIMENSION_UNKNOWN)
		})
}
