package dxvk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// MiscLinearExport is Neptune's own misc flag for a texture meant for display.
	MiscLinearExport = transport.MiscLinearExport
	// MiscSharing holds the misc flags that send a texture to Sharing.Create.
	MiscSharing = check.MiscSharing
)

// withoutSharing returns a description that DXVK accepts.
func withoutSharing(desc layout.Resource) layout.Resource {
	desc.MiscFlags &^= MiscSharing
	desc.Depth, desc.MipLevels = 1, desc.Mips()
	return desc
}

// onImage returns the description of the texture that DXVK makes of a shared image. It manages the
// memory of any texture that can be mapped, so Map and Write serve those by copies.
func onImage(desc layout.Resource) layout.Resource {
	desc = withoutSharing(desc)
	desc.Usage, desc.CPUAccessFlags = d3d.D3D11_USAGE_DEFAULT, 0
	return desc
}

// fitsImage reports whether a texture can live on an image of ours.
func fitsImage(desc layout.Resource) bool {
	return desc.Kind == layout.Texture2D && desc.MiscFlags&d3d.D3D11_RESOURCE_MISC_TILED == 0 && desc.Format.Block().Bytes != 0
}

// fitsTwin reports whether one run of rows of whole texels holds the texture.
func fitsTwin(desc layout.Resource) bool {
	block := desc.Format.Block()
	return desc.Mips() == 1 && desc.ArraySize == 1 && desc.Samples == 1 &&
		block.Width == 1 && block.Height == 1 && !block.Planar() && bits.OnesCount64(uint64(block.Bytes)) == 1 &&
		!desc.Format.DepthStencil() && desc.BindFlags&d3d.D3D11_BIND_DEPTH_STENCIL == 0
}

func twinRows(desc layout.Resource) vulkan.Rows {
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

// origin is the Description of an exported texture.
type origin struct {
	Desc   layout.Resource
	Driver vulkan.DriverBuild
}

func (o origin) encode() []byte {
	encoded, err := binary.Append(nil, binary.LittleEndian, o)
	if err != nil {
		panic(err) // an origin has a fixed size
	}
	return encoded
}

// originOf reads the description that came with exported memory. Another process wrote it, so it
// gets the limits of Direct3D 11 applied.
func originOf(t renderer.Texture) (origin, error) {
	var o origin
	n, err := binary.Decode(t.Description, binary.LittleEndian, &o)
	if err != nil || n != len(t.Description) {
		return o, errors.New("it is not a Direct3D texture that can be opened")
	}
	const maxSide, maxLayers, maxSamples = 16384, 2048, 32
	desc := o.Desc
	if !fitsImage(desc) || desc.MiscFlags&MiscSharing == 0 || desc.Usage > d3d.D3D11_USAGE_STAGING ||
		desc.Width != t.Width || desc.Height != t.Height || desc.Depth != 1 || desc.Samples-1 >= maxSamples ||
		desc.Width-1 >= maxSide || desc.Height-1 >= maxSide || desc.ArraySize-1 >= maxLayers ||
		desc.MipLevels != desc.Mips() || int(desc.MipLevels) > bits.Len32(desc.Width|desc.Height) {
		return o, fmt.Errorf("its description is false: %+v", desc)
	}
	return o, nil
}

// originOfSurface describes one of the surfaces of the Windows kernel driver, in a format whose
// channels are in the surface's order.
func originOfSurface(t renderer.Texture, format layout.Format) (origin, error) {
	const bgra, bgrx, rgba, rgbx = 1, 2, 67, 134
	order := map[uint32]uint32{bgra: bgra, bgrx: bgra, rgba: rgba, rgbx: rgba}
	if order[t.Format] == 0 || order[t.Format] != order[DisplayFormat(format)] {
		return origin{}, fmt.Errorf("a surface of the virtio format %d cannot be seen in the format %d", t.Format, format)
	}
	t.Description = origin{Desc: layout.Resource{
		Kind: layout.Texture2D, Format: format, Width: t.Width, Height: t.Height, Depth: 1, MipLevels: 1, ArraySize: 1, Samples: 1,
		BindFlags: d3d.D3D11_BIND_SHADER_RESOURCE | d3d.D3D11_BIND_RENDER_TARGET, MiscFlags: d3d.D3D11_RESOURCE_MISC_SHARED,
	}}.encode()
	return originOf(t)
}

// matches reports whether an importer's description fits the creator's. The drivers swap sRGB and
// typeless formats for their UNORM forms.
func matches(claim, desc layout.Resource) bool {
	sameFormat := claim.Format == desc.Format || DisplayFormat(desc.Format) != 0 && DisplayFormat(claim.Format) == DisplayFormat(desc.Format)
	return sameFormat && claim.Width == desc.Width && claim.Height == desc.Height && claim.Mips() == desc.MipLevels &&
		claim.Layers() == desc.ArraySize && max(claim.Samples, 1) == desc.Samples && claim.BindFlags&^desc.BindFlags == 0
}

// ClaimFor returns a description with which Open accepts a texture. format is for a surface of the
// kernel driver's, which has no description of its own.
func ClaimFor(t renderer.Texture, format layout.Format) layout.Resource {
	from, err := originOf(t)
	if err != nil {
		from, _ = originOfSurface(t, format) // Open says what is wrong
	}
	return from.Desc
}
