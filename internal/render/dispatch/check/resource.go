package check

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

const (
	bindOutput = d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_DEPTH_STENCIL | d3d.D3D11_BIND_UNORDERED_ACCESS

	// maxMapped keeps DXVK's 32-bit pitches and sizes from wrapping. It is
	// Direct3D's own bound on a resource.
	maxMapped = d3d.D3D11_REQ_RESOURCE_SIZE_IN_MEGABYTES_EXPRESSION_C_TERM << 20
)

// usage checks how a resource's usage, bindings and CPU access go together.
func usage(usage, bind, cpu uint32) bool {
	if cpu&^(d3d.D3D11_CPU_ACCESS_READ|d3d.D3D11_CPU_ACCESS_WRITE) != 0 {
		return false
	}
	switch usage {
	case d3d.D3D11_USAGE_DEFAULT:
		return true
	case d3d.D3D11_USAGE_IMMUTABLE:
		return cpu == 0
	case d3d.D3D11_USAGE_DYNAMIC:
		return cpu&d3d.D3D11_CPU_ACCESS_READ == 0 && bind&bindOutput == 0
	case d3d.D3D11_USAGE_STAGING:
		return bind == 0
	}
	return false
}

// sharing checks that a resource is shared in at most one way, and asks for an
// NT handle only if it is. DXVK cannot, since it never sees these flags.
func sharing(misc uint32) bool {
	switch misc & (d3d.D3D11_RESOURCE_MISC_SHARED | d3d.D3D11_RESOURCE_MISC_SHARED_KEYEDMUTEX) {
	case 0:
		return misc&d3d.D3D11_RESOURCE_MISC_SHARED_NTHANDLE == 0
	case d3d.D3D11_RESOURCE_MISC_SHARED, d3d.D3D11_RESOURCE_MISC_SHARED_KEYEDMUTEX:
		return true
	}
	return false
}

// Buffer checks the description of a buffer.
//
//nereid:check ID3D11Device.CreateBuffer(Desc)
func Buffer(d *d3d.D3D11_BUFFER_DESC) d3d.HRESULT {
	return valid(usage(uint32(d.Usage), d.BindFlags, d.CPUAccessFlags) && sharing(d.MiscFlags))
}

// Texture1D checks the description of a 1D texture.
//
//nereid:check ID3D11Device.CreateTexture1D(Desc)
func Texture1D(d *d3d.D3D11_TEXTURE1D_DESC) d3d.HRESULT {
	return Texture(new(layout.OfTexture1D(d)))
}

// Texture2D checks the description of a 2D texture.
//
//nereid:check ID3D11Device.CreateTexture2D(Desc)
func Texture2D(d *d3d.D3D11_TEXTURE2D_DESC) d3d.HRESULT {
	return Texture(new(layout.OfTexture2D(d)))
}

// Texture2D1 is Texture2D for Direct3D 11.3.
//
//nereid:check ID3D11Device3.CreateTexture2D1(Desc1)
func Texture2D1(d *d3d.D3D11_TEXTURE2D_DESC1) d3d.HRESULT {
	return Texture2D(d.Older())
}

// Texture3D checks the description of a 3D texture.
//
//nereid:check ID3D11Device.CreateTexture3D(Desc)
func Texture3D(d *d3d.D3D11_TEXTURE3D_DESC) d3d.HRESULT {
	return Texture(new(layout.OfTexture3D(d)))
}

// Texture3D1 is Texture3D for Direct3D 11.3.
//
//nereid:check ID3D11Device3.CreateTexture3D1(Desc1)
func Texture3D1(d *d3d.D3D11_TEXTURE3D_DESC1) d3d.HRESULT {
	return Texture3D(d.Older())
}

// Texture checks the description of any texture. Whether the GPU can make it is
// for DXVK to say.
func Texture(r *layout.Resource) d3d.HRESULT {
	if !supported(r.Format) || !usage(r.Usage, r.BindFlags, r.CPUAccessFlags) || !sharing(r.MiscFlags) || !fitsLimits(r) || !fitsFormat(r) {
		return d3d.E_INVALIDARG
	}
	cube := r.MiscFlags&d3d.D3D11_RESOURCE_MISC_TEXTURECUBE != 0
	if cube && (r.Kind != layout.Texture2D || r.Width != r.Height || r.ArraySize < 6) {
		return d3d.E_INVALIDARG
	}
	if r.Samples > 1 && (cube || r.CPUAccessFlags != 0 || r.BindFlags&d3d.D3D11_BIND_UNORDERED_ACCESS != 0 || !texels(r.Format)) {
		return d3d.E_INVALIDARG
	}
	if top, _ := r.Subresource(0); r.CPUAccessFlags != 0 && top.Size() > maxMapped {
		return d3d.E_OUTOFMEMORY
	}
	return d3d.S_OK
}

func fitsLimits(r *layout.Resource) bool {
	side := uint32(d3d.D3D11_REQ_TEXTURE2D_U_OR_V_DIMENSION)
	if r.Kind == layout.Texture3D {
		side = d3d.D3D11_REQ_TEXTURE3D_U_V_OR_W_DIMENSION
	}
	// Zero wraps, and so fails too.
	return max(r.Width-1, r.Height-1, r.Depth-1) < side && r.ArraySize-1 < d3d.D3D11_REQ_TEXTURE2D_ARRAY_AXIS_DIMENSION &&
		r.Samples-1 < d3d.D3D11_MAX_MULTISAMPLE_SAMPLE_COUNT
}

func fitsFormat(r *layout.Resource) bool {
	block := r.Format.Block()
	switch {
	case isDepth(r):
		mapped := r.CPUAccessFlags != 0 && r.BindFlags&d3d.D3D11_BIND_DEPTH_STENCIL != 0
		return !mapped && r.Kind != layout.Texture3D && r.BindFlags&(d3d.D3D11_BIND_RENDER_TARGET|d3d.D3D11_BIND_UNORDERED_ACCESS) == 0
	case block.Planar():
		return r.Kind == layout.Texture2D && r.Mips() == 1 && r.Width%block.ChromaWidth == 0 && r.Height%block.ChromaHeight == 0
	case block.Compressed():
		return r.Kind != layout.Texture1D && r.BindFlags&bindOutput == 0
	}
	return r.Width%block.Width == 0
}
