package guest

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// BufferLayout describes a buffer for Adopt.
func BufferLayout(d *d3d.D3D11_BUFFER_DESC) layout.Resource {
	return layout.Resource{
		Kind: layout.Buffer, Width: d.ByteWidth, StructureByteStride: d.StructureByteStride,
		Usage: uint32(d.Usage), BindFlags: d.BindFlags, CPUAccessFlags: d.CPUAccessFlags, MiscFlags: d.MiscFlags,
	}
}

// Texture1DLayout describes a 1D texture for Adopt.
func Texture1DLayout(d *d3d.D3D11_TEXTURE1D_DESC) layout.Resource {
	return layout.Resource{
		Kind: layout.Texture1D, Format: layout.Format(d.Format), Width: d.Width, MipLevels: d.MipLevels, ArraySize: d.ArraySize,
		Usage: uint32(d.Usage), BindFlags: d.BindFlags, CPUAccessFlags: d.CPUAccessFlags, MiscFlags: d.MiscFlags,
	}
}

// Texture2DLayout describes a 2D texture for Adopt.
func Texture2DLayout(d *d3d.D3D11_TEXTURE2D_DESC) layout.Resource {
	return layout.Resource{
		Kind: layout.Texture2D, Format: layout.Format(d.Format), Width: d.Width, Height: d.Height,
		MipLevels: d.MipLevels, ArraySize: d.ArraySize, Samples: d.SampleDesc.Count,
		Usage: uint32(d.Usage), BindFlags: d.BindFlags, CPUAccessFlags: d.CPUAccessFlags, MiscFlags: d.MiscFlags,
	}
}

// Texture3DLayout describes a 3D texture for Adopt.
func Texture3DLayout(d *d3d.D3D11_TEXTURE3D_DESC) layout.Resource {
	return layout.Resource{
		Kind: layout.Texture3D, Format: layout.Format(d.Format), Width: d.Width, Height: d.Height, Depth: d.Depth, MipLevels: d.MipLevels,
		Usage: uint32(d.Usage), BindFlags: d.BindFlags, CPUAccessFlags: d.CPUAccessFlags, MiscFlags: d.MiscFlags,
	}
}
