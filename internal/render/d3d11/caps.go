package d3d11

import (
	"github.com/nereid-gpu/nereid/capset"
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

// probeCaps asks a device of the renderer's own what the capset may promise.
func probeCaps(device *dxvk.Device) (flags uint32) {
	options, options1 := featureOptions(device.Object)
	if options.MultisampleRTVWithForcedSampleCountOne != 0 {
		flags |= capForcedSampleCountOne
	}
	if options1.MapOnDefaultBuffers != 0 {
		flags |= capMapDefaultBuffers
	}
	if sharesExtendedFormats(device) {
		flags |= capExtendedSharing
	}
	if device.BindsBuffers() {
		flags |= capset.NeptuneBoundBuffers
	}
	return flags
}

// sharesExtendedFormats tries each family of formats that Direct3D 11.1's
// extended resource sharing covers, as an array with mip levels.
func sharesExtendedFormats(device *dxvk.Device) bool {
	for _, format := range []layout.Format{
		d3d.DXGI_FORMAT_R8G8B8A8_TYPELESS, d3d.DXGI_FORMAT_B8G8R8A8_TYPELESS, d3d.DXGI_FORMAT_B8G8R8X8_TYPELESS,
		d3d.DXGI_FORMAT_R10G10B10A2_UNORM, d3d.DXGI_FORMAT_R16G16B16A16_FLOAT,
		d3d.DXGI_FORMAT_A8_UNORM, d3d.DXGI_FORMAT_R8_UNORM, d3d.DXGI_FORMAT_R8G8_UNORM,
		d3d.DXGI_FORMAT_BC1_TYPELESS, d3d.DXGI_FORMAT_BC2_TYPELESS, d3d.DXGI_FORMAT_BC3_TYPELESS,
	} {
		shared, err := device.Create(layout.Resource{
			Kind: layout.Texture2D, Format: format, Width: 8, Height: 8, MipLevels: 2, ArraySize: 2, Samples: 1,
			BindFlags: d3d.D3D11_BIND_SHADER_RESOURCE, MiscFlags: d3d.D3D11_RESOURCE_MISC_SHARED,
		})
		if err != nil {
			return false
		}
		shared.Texture.Release()
	}
	return true
}
