package check

import (
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// families gives, for each typeless format, the last of the typed ones that
// follow it in DXGI_FORMAT.
var families = [][2]layout.Format{
	{d3d.DXGI_FORMAT_R32G32B32A32_TYPELESS, d3d.DXGI_FORMAT_R32G32B32A32_SINT},
	{d3d.DXGI_FORMAT_R32G32B32_TYPELESS, d3d.DXGI_FORMAT_R32G32B32_SINT},
	{d3d.DXGI_FORMAT_R16G16B16A16_TYPELESS, d3d.DXGI_FORMAT_R16G16B16A16_SINT},
	{d3d.DXGI_FORMAT_R32G32_TYPELESS, d3d.DXGI_FORMAT_R32G32_SINT},
	{d3d.DXGI_FORMAT_R32G8X24_TYPELESS, d3d.DXGI_FORMAT_X32_TYPELESS_G8X24_UINT},
	{d3d.DXGI_FORMAT_R10G10B10A2_TYPELESS, d3d.DXGI_FORMAT_R10G10B10A2_UINT},
	{d3d.DXGI_FORMAT_R8G8B8A8_TYPELESS, d3d.DXGI_FORMAT_R8G8B8A8_SINT},
	{d3d.DXGI_FORMAT_R16G16_TYPELESS, d3d.DXGI_FORMAT_R16G16_SINT},
	{d3d.DXGI_FORMAT_R32_TYPELESS, d3d.DXGI_FORMAT_R32_SINT},
	{d3d.DXGI_FORMAT_R24G8_TYPELESS, d3d.DXGI_FORMAT_X24_TYPELESS_G8_UINT},
	{d3d.DXGI_FORMAT_R8G8_TYPELESS, d3d.DXGI_FORMAT_R8G8_SINT},
	{d3d.DXGI_FORMAT_R16_TYPELESS, d3d.DXGI_FORMAT_R16_SINT},
	{d3d.DXGI_FORMAT_R8_TYPELESS, d3d.DXGI_FORMAT_R8_SINT},
	{d3d.DXGI_FORMAT_BC1_TYPELESS, d3d.DXGI_FORMAT_BC1_UNORM_SRGB},
	{d3d.DXGI_FORMAT_BC2_TYPELESS, d3d.DXGI_FORMAT_BC2_UNORM_SRGB},
	{d3d.DXGI_FORMAT_BC3_TYPELESS, d3d.DXGI_FORMAT_BC3_UNORM_SRGB},
	{d3d.DXGI_FORMAT_BC4_TYPELESS, d3d.DXGI_FORMAT_BC4_SNORM},
	{d3d.DXGI_FORMAT_BC5_TYPELESS, d3d.DXGI_FORMAT_BC5_SNORM},
	{d3d.DXGI_FORMAT_B8G8R8A8_TYPELESS, d3d.DXGI_FORMAT_B8G8R8A8_UNORM_SRGB},
	{d3d.DXGI_FORMAT_B8G8R8X8_TYPELESS, d3d.DXGI_FORMAT_B8G8R8X8_UNORM_SRGB},
	{d3d.DXGI_FORMAT_BC6H_TYPELESS, d3d.DXGI_FORMAT_BC6H_SF16},
	{d3d.DXGI_FORMAT_BC7_TYPELESS, d3d.DXGI_FORMAT_BC7_UNORM_SRGB},
}

// Family returns the typeless form of a format, or the format if it has none.
func Family(f layout.Format) layout.Format {
	switch f {
	case d3d.DXGI_FORMAT_B8G8R8A8_UNORM:
		return d3d.DXGI_FORMAT_B8G8R8A8_TYPELESS
	case d3d.DXGI_FORMAT_B8G8R8X8_UNORM:
		return d3d.DXGI_FORMAT_B8G8R8X8_TYPELESS
	}
	for _, run := range families {
		if run[0] <= f && f <= run[1] {
			return run[0]
		}
	}
	return f
}

// Typeless reports whether a format leaves the meaning of its bits to a view.
func Typeless(f layout.Format) bool {
	return slices.ContainsFunc(families, func(run [2]layout.Format) bool { return run[0] == f })
}

// supported reports whether DXVK has a Vulkan format for f. It would make a
// staging texture of any other with no memory behind it.
func supported(f layout.Format) bool {
	switch f {
	case d3d.DXGI_FORMAT_R1_UNORM, d3d.DXGI_FORMAT_R10G10B10_XR_BIAS_A2_UNORM, d3d.DXGI_FORMAT_Y410, d3d.DXGI_FORMAT_Y416:
		return false
	}
	return f != d3d.DXGI_FORMAT_UNKNOWN && f <= d3d.DXGI_FORMAT_YUY2 || f == d3d.DXGI_FORMAT_B4G4R4A4_UNORM
}

// texels reports whether each texel of a format stands alone.
func texels(f layout.Format) bool {
	block := f.Block()
	return block.Width == 1 && !block.Planar()
}

// element reports whether a format can describe the elements of a buffer.
func element(f layout.Format) bool {
	return supported(f) && texels(f) && !f.DepthStencil() && !Typeless(f)
}

// isDepth reports whether DXVK keeps a texture as depth or stencil.
func isDepth(r *layout.Resource) bool {
	return r.Format.DepthStencil() || r.BindFlags&d3d.D3D11_BIND_DEPTH_STENCIL != 0
}
