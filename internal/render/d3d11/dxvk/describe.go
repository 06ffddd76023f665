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
	"github.com/nereid-gpu/nereid/internal/render/exported"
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

// originOf reads the description that came with exported memory. Another process wrote it, so it
// gets the limits of Direct3D 11 applied.
func originOf(t renderer.Texture) (exported.Origin, error) {
	var o exported.Origin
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
func originOfSurface(t renderer.Texture, format layout.Format) (exported.Origin, error) {
	const bgra, bgrx, rgba, rgbx = 1, 2, 67, 134
	order := map[uint32]uint32{bgra: bgra, bgrx: bgra, rgba: rgba, rgbx: rgba}
	if order[t.Format] == 0 || order[t.Format] != order[exported.DisplayFormat(format)] {
		return exported.Origin{}, fmt.Errorf("a surface of the virtio format %d cannot be seen in the format %d", t.Format, format)
	}
	t.Description = exported.Origin{Desc: layout.Resource{
		Kind: layout.Texture2D, Format: format, Width: t.Width, Height: t.Height, Depth: 1, MipLevels: 1, ArraySize: 1, Samples: 1,
		BindFlags: d3d.D3D11_BIND_SHADER_RESOURCE | d3d.D3D11_BIND_RENDER_TARGET, MiscFlags: d3d.D3D11_RESOURCE_MISC_SHARED,
	}}.Encode()
	return originOf(t)
}

// matches reports whether an importer's description fits the creator's. The drivers swap sRGB and
// typeless formats for their UNORM forms.
func matches(claim, desc layout.Resource) bool {
	sameFormat := claim.Format == desc.Format || exported.DisplayFormat(desc.Format) != 0 && exported.DisplayFormat(claim.Format) == exported.DisplayFormat(desc.Format)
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
