package check

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// A window is the part of a texture that a view starts at. DXVK trims a count
// that runs past the end, but believes the start, and a count of zero.
type window struct {
	mip, mips     uint32
	layer, layers uint32
}

var firstImage = window{0, 1, 0, 1}

// The arms of the descriptions' unions come in these few shapes.
func mipRange(u []uint32) window      { return window{u[0], u[1], 0, 1} }
func mipRangeArray(u []uint32) window { return window{u[0], u[1], u[2], u[3]} }
func oneMip(u []uint32) window        { return window{u[0], 1, 0, 1} }
func oneMipArray(u []uint32) window   { return window{u[0], 1, u[1], u[2]} }
func samplesArray(u []uint32) window  { return window{0, 1, u[0], u[1]} }

// textureView checks a view of a texture. An unknown format means the texture's.
func textureView(r *layout.Resource, format d3d.DXGI_FORMAT, w window) d3d.HRESULT {
	f := layout.Format(format)
	if f == d3d.DXGI_FORMAT_UNKNOWN {
		f = r.Format
	}
	layers := r.Layers()
	if r.Kind == layout.Texture3D {
		layers = max(r.Depth>>w.mip, 1)
	}
	return valid(r.Kind != layout.Buffer && supported(f) && !Typeless(f) &&
		w.mip < r.Mips() && w.mips != 0 && w.layer < layers && w.layers != 0)
}

// wholeView checks a view that has no description.
func wholeView(r *layout.Resource) d3d.HRESULT {
	if r.Kind == layout.Buffer {
		return valid(r.StructureByteStride != 0 && r.StructureByteStride <= r.Width)
	}
	return textureView(r, d3d.DXGI_FORMAT_UNKNOWN, firstImage)
}

// bufferView checks that the elements of a view lie within its buffer.
func bufferView(r *layout.Resource, format d3d.DXGI_FORMAT, raw bool, first, count uint32) d3d.HRESULT {
	var size uint32
	switch f := layout.Format(format); {
	case raw:
		size = 4
	case f == d3d.DXGI_FORMAT_UNKNOWN:
		size = r.StructureByteStride
	case element(f):
		size = f.Block().Bytes
	}
	if r.Kind != layout.Buffer || size == 0 || count == 0 {
		return d3d.E_INVALIDARG
	}
	return Slots(first, count, r.Width/size)
}

func cubeView(r *layout.Resource, format d3d.DXGI_FORMAT, w window) d3d.HRESULT {
	if r.MiscFlags&d3d.D3D11_RESOURCE_MISC_TEXTURECUBE == 0 || Slots(w.layer, 6, r.Layers()).Failed() {
		return d3d.E_INVALIDARG
	}
	return textureView(r, format, w)
}

// ShaderResourceView checks a view against its resource.
//
//nereid:check ID3D11Device.CreateShaderResourceView(Resource, Desc)
func ShaderResourceView(resource *Info, d *d3d.D3D11_SHADER_RESOURCE_VIEW_DESC) d3d.HRESULT {
	if d == nil {
		return ShaderResourceView1(resource, nil)
	}
	promoted := d3d.D3D11_SHADER_RESOURCE_VIEW_DESC1{Format: d.Format, ViewDimension: d.ViewDimension}
	copy(promoted.Union[:], d.Union[:])
	return ShaderResourceView1(resource, &promoted)
}

// ShaderResourceView1 is ShaderResourceView for Direct3D 11.3.
//
//nereid:check ID3D11Device3.CreateShaderResourceView1(Resource, Desc1)
func ShaderResourceView1(resource *Info, d *d3d.D3D11_SHADER_RESOURCE_VIEW_DESC1) d3d.HRESULT {
	r := viewed(resource, d3d.D3D11_BIND_SHADER_RESOURCE)
	if d == nil {
		return wholeView(r)
	}
	switch u := d.Union[:]; d.ViewDimension {
	case d3d.D3D11_SRV_DIMENSION_BUFFER:
		return bufferView(r, d.Format, false, u[0], u[1])
	case d3d.D3D11_SRV_DIMENSION_BUFFEREX:
		return bufferView(r, d.Format, d.BufferEx().Flags&d3d.D3D11_BUFFEREX_SRV_FLAG_RAW != 0, u[0], u[1])
	case d3d.D3D11_SRV_DIMENSION_TEXTURE1D, d3d.D3D11_SRV_DIMENSION_TEXTURE2D, d3d.D3D11_SRV_DIMENSION_TEXTURE3D:
		return textureView(r, d.Format, mipRange(u))
	case d3d.D3D11_SRV_DIMENSION_TEXTURE1DARRAY, d3d.D3D11_SRV_DIMENSION_TEXTURE2DARRAY:
		return textureView(r, d.Format, mipRangeArray(u))
	case d3d.D3D11_SRV_DIMENSION_TEXTURE2DMS:
		return textureView(r, d.Format, firstImage)
	case d3d.D3D11_SRV_DIMENSION_TEXTURE2DMSARRAY:
		return textureView(r, d.Format, samplesArray(u))
	case d3d.D3D11_SRV_DIMENSION_TEXTURECUBE:
		return cubeView(r, d.Format, mipRange(u))
	case d3d.D3D11_SRV_DIMENSION_TEXTURECUBEARRAY:
		return cubeView(r, d.Format, mipRangeArray(u))
	}
	return d3d.E_INVALIDARG
}

// UnorderedAccessView checks a view against its resource.
//
//nereid:check ID3D11Device.CreateUnorderedAccessView(Resource, Desc)
func UnorderedAccessView(resource *Info, d *d3d.D3D11_UNORDERED_ACCESS_VIEW_DESC) d3d.HRESULT {
	if d == nil {
		return UnorderedAccessView1(resource, nil)
	}
	promoted := d3d.D3D11_UNORDERED_ACCESS_VIEW_DESC1{Format: d.Format, ViewDimension: d.ViewDimension}
	copy(promoted.Union[:], d.Union[:])
	return UnorderedAccessView1(resource, &promoted)
}

// UnorderedAccessView1 is UnorderedAccessView for Direct3D 11.3.
//
//nereid:check ID3D11Device3.CreateUnorderedAccessView1(Resource, Desc1)
func UnorderedAccessView1(resource *Info, d *d3d.D3D11_UNORDERED_ACCESS_VIEW_DESC1) d3d.HRESULT {
	r := viewed(resource, d3d.D3D11_BIND_UNORDERED_ACCESS)
	if d == nil {
		return wholeView(r)
	}
	switch u := d.Union[:]; d.ViewDimension {
	case d3d.D3D11_UAV_DIMENSION_BUFFER:
		return bufferView(r, d.Format, d.Buffer().Flags&d3d.D3D11_BUFFER_UAV_FLAG_RAW != 0, u[0], u[1])
	case d3d.D3D11_UAV_DIMENSION_TEXTURE1D, d3d.D3D11_UAV_DIMENSION_TEXTURE2D:
		return textureView(r, d.Format, oneMip(u))
	case d3d.D3D11_UAV_DIMENSION_TEXTURE1DARRAY, d3d.D3D11_UAV_DIMENSION_TEXTURE2DARRAY, d3d.D3D11_UAV_DIMENSION_TEXTURE3D:
		return textureView(r, d.Format, oneMipArray(u))
	}
	return d3d.E_INVALIDARG
}

// RenderTargetView checks a view against its resource.
//
//nereid:check ID3D11Device.CreateRenderTargetView(Resource, Desc)
func RenderTargetView(resource *Info, d *d3d.D3D11_RENDER_TARGET_VIEW_DESC) d3d.HRESULT {
	if d == nil {
		return RenderTargetView1(resource, nil)
	}
	promoted := d3d.D3D11_RENDER_TARGET_VIEW_DESC1{Format: d.Format, ViewDimension: d.ViewDimension}
	copy(promoted.Union[:], d.Union[:])
	return RenderTargetView1(resource, &promoted)
}

// RenderTargetView1 is RenderTargetView for Direct3D 11.3.
//
//nereid:check ID3D11Device3.CreateRenderTargetView1(Resource, Desc1)
func RenderTargetView1(resource *Info, d *d3d.D3D11_RENDER_TARGET_VIEW_DESC1) d3d.HRESULT {
	r := viewed(resource, d3d.D3D11_BIND_RENDER_TARGET)
	if d == nil {
		return textureView(r, d3d.DXGI_FORMAT_UNKNOWN, firstImage)
	}
	switch u := d.Union[:]; d.ViewDimension {
	case d3d.D3D11_RTV_DIMENSION_BUFFER:
		if u[1] <= d3d.D3D11_REQ_RENDER_TO_BUFFER_WINDOW_WIDTH {
			return bufferView(r, d.Format, false, u[0], u[1])
		}
	case d3d.D3D11_RTV_DIMENSION_TEXTURE1D, d3d.D3D11_RTV_DIMENSION_TEXTURE2D:
		return textureView(r, d.Format, oneMip(u))
	case d3d.D3D11_RTV_DIMENSION_TEXTURE1DARRAY, d3d.D3D11_RTV_DIMENSION_TEXTURE2DARRAY, d3d.D3D11_RTV_DIMENSION_TEXTURE3D:
		return textureView(r, d.Format, oneMipArray(u))
	case d3d.D3D11_RTV_DIMENSION_TEXTURE2DMS:
		return textureView(r, d.Format, firstImage)
	case d3d.D3D11_RTV_DIMENSION_TEXTURE2DMSARRAY:
		return textureView(r, d.Format, samplesArray(u))
	}
	return d3d.E_INVALIDARG
}

// DepthStencilView checks a view against its resource.
//
//nereid:check ID3D11Device.CreateDepthStencilView(Resource, Desc)
func DepthStencilView(resource *Info, d *d3d.D3D11_DEPTH_STENCIL_VIEW_DESC) d3d.HRESULT {
	r := viewed(resource, d3d.D3D11_BIND_DEPTH_STENCIL)
	if d == nil {
		return textureView(r, d3d.DXGI_FORMAT_UNKNOWN, firstImage)
	}
	switch u := d.Union[:]; d.ViewDimension {
	case d3d.D3D11_DSV_DIMENSION_TEXTURE1D, d3d.D3D11_DSV_DIMENSION_TEXTURE2D:
		return textureView(r, d.Format, oneMip(u))
	case d3d.D3D11_DSV_DIMENSION_TEXTURE1DARRAY, d3d.D3D11_DSV_DIMENSION_TEXTURE2DARRAY:
		return textureView(r, d.Format, oneMipArray(u))
	case d3d.D3D11_DSV_DIMENSION_TEXTURE2DMS:
		return textureView(r, d.Format, firstImage)
	case d3d.D3D11_DSV_DIMENSION_TEXTURE2DMSARRAY:
		return textureView(r, d.Format, samplesArray(u))
	}
	return d3d.E_INVALIDARG
}

// viewed returns a resource if it may be bound in that way, and else one of which no view
// passes. DXVK looks for the image of a staging texture before it looks at the bind flags.
func viewed(object *Info, bind uint32) *layout.Resource {
	if r := resourceOf(object); r.BindFlags&bind != 0 {
		return r
	}
	return &noResource
}

// resourceOf returns an object's resource. That of NULL is an empty buffer.
func resourceOf(object *Info) *layout.Resource {
	if object == nil {
		return &noResource
	}
	return &object.Resource
}

var noResource = layout.Resource{Kind: layout.Buffer}
