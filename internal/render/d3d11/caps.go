package d3d11

import (
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
)

// The capset's flags that this renderer can serve. Triton answers Windows'
// questions about the GPU from them.
const (
	capForcedSampleCountOne = 1 << 2
	capExtendedSharing      = 1 << 3
	capMapDefaultBuffers    = 1 << 4
)

// probeCaps asks a device of its own what the capset may promise.
func probeCaps(library *dxvk.Library) (flags uint32, err error) {
	device, err := library.CreateDevice()
	if err != nil {
		return 0, err
	}
	defer device.Release()
	options, options1 := featureOptions(device)
	if options.MultisampleRTVWithForcedSampleCountOne != 0 {
		flags |= capForcedSampleCountOne
	}
	if options1.MapOnDefaultBuffers != 0 {
		flags |= capMapDefaultBuffers
	}
	if sharesExtendedFormats(library, device) {
		flags |= capExtendedSharing
	}
	return flags, nil
}

// sharesExtendedFormats tries each family of formats that Direct3D 11.1's
// extended resource sharing covers, as an array with mip levels.
func sharesExtendedFormats(library *dxvk.Library, device com.Object) bool {
	var immediate sync.Mutex
	for _, format := range []layout.Format{
		d3d.DXGI_FORMAT_R8G8B8A8_TYPELESS, d3d.DXGI_FORMAT_B8G8R8A8_TYPELESS, d3d.DXGI_FORMAT_B8G8R8X8_TYPELESS,
		d3d.DXGI_FORMAT_R10G10B10A2_UNORM, d3d.DXGI_FORMAT_R16G16B16A16_FLOAT,
		d3d.DXGI_FORMAT_A8_UNORM, d3d.DXGI_FORMAT_R8_UNORM, d3d.DXGI_FORMAT_R8G8_UNORM,
		d3d.DXGI_FORMAT_BC1_TYPELESS, d3d.DXGI_FORMAT_BC2_TYPELESS, d3d.DXGI_FORMAT_BC3_TYPELESS,
	} {
		texture, err := library.CreateShared(device, layout.Resource{
			Kind: layout.Texture2D, Format: format, Width: 8, Height: 8, MipLevels: 2, ArraySize: 2, Samples: 1,
			BindFlags: d3d.D3D11_BIND_SHADER_RESOURCE, MiscFlags: d3d.D3D11_RESOURCE_MISC_SHARED,
		}, &immediate)
		if err != nil {
			return false
		}
		route := library.Shared(texture).Route
		texture.Release()
		if route != dxvk.RouteOpaque {
			return false
		}
	}
	return true
}
