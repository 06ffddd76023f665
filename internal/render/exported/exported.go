// Package exported describes a texture that leaves its renderer, in terms that every back end shares.
package exported

import (
	"encoding/binary"
	"math/bits"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
)

// FitsTwin reports whether one run of rows of whole texels holds the texture.
func FitsTwin(desc layout.Resource) bool {
	block := desc.Format.Block()
	return desc.Mips() == 1 && desc.ArraySize == 1 && desc.Samples == 1 &&
		block.Width == 1 && block.Height == 1 && !block.Planar() && bits.OnesCount64(uint64(block.Bytes)) == 1 &&
		!desc.Format.DepthStencil() && desc.BindFlags&d3d.D3D11_BIND_DEPTH_STENCIL == 0
}

// TwinRows gives the rows of a texture that FitsTwin.
func TwinRows(desc layout.Resource) vulkan.Rows {
	return vulkan.NewRows(desc.Width, desc.Height, desc.Format.Block().Bytes)
}

// DisplayFormat returns the virtio-gpu format of a DXGI one, or 0.
func DisplayFormat(f layout.Format) uint32 {
	const bgra, bgrx, bgra5551, bgra4444, bgr565, rgb10a2, rgba, rgba16f = 1, 2, 5, 6, 7, 8, 67, 94
	switch f {
	case d3d.DXGI_FORMAT_R8G8B8A8_TYPELESS, d3d.DXGI_FORMAT_R8G8B8A8_UNORM, d3d.DXGI_FORMAT_R8G8B8A8_UNORM_SRGB:
		return rgba
	case d3d.DXGI_FORMAT_B8G8R8A8_TYPELESS, d3d.DXGI_FORMAT_B8G8R8A8_UNORM, d3d.DXGI_FORMAT_B8G8R8A8_UNORM_SRGB:
		return bgra
	case d3d.DXGI_FORMAT_B8G8R8X8_TYPELESS, d3d.DXGI_FORMAT_B8G8R8X8_UNORM, d3d.DXGI_FORMAT_B8G8R8X8_UNORM_SRGB:
		return bgrx
	case d3d.DXGI_FORMAT_R10G10B10A2_TYPELESS, d3d.DXGI_FORMAT_R10G10B10A2_UNORM:
		return rgb10a2
	case d3d.DXGI_FORMAT_R16G16B16A16_TYPELESS, d3d.DXGI_FORMAT_R16G16B16A16_FLOAT:
		return rgba16f
	case d3d.DXGI_FORMAT_B5G6R5_UNORM:
		return bgr565
	case d3d.DXGI_FORMAT_B5G5R5A1_UNORM:
		return bgra5551
	case d3d.DXGI_FORMAT_B4G4R4A4_UNORM:
		return bgra4444
	}
	return 0
}

// Origin is the Description of an exported texture.
type Origin struct {
	Desc   layout.Resource
	Driver vulkan.DriverBuild
}

// Encode gives the bytes of the description.
func (o Origin) Encode() []byte {
	encoded, err := binary.Append(nil, binary.LittleEndian, o)
	if err != nil {
		panic(err) // an Origin has a fixed size
	}
	return encoded
}
