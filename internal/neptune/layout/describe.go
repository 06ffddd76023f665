package layout

import "github.com/nereid-gpu/nereid/internal/neptune/d3d"

// OfBuffer describes a buffer.
func OfBuffer(d *d3d.D3D11_BUFFER_DESC) Resource {
	return Resource{
		Kind: Buffer, Width: d.ByteWidth, StructureByteStride: d.StructureByteStride,
		Usage: uint32(d.Usage), BindFlags: d.BindFlags, CPUAccessFlags: d.CPUAccessFlags, MiscFlags: d.MiscFlags,
	}
}

// OfTexture1D describes a 1D texture.
func OfTexture1D(d *d3d.D3D11_TEXTURE1D_DESC) Resource {
	return Resource{
		Kind: Texture1D, Format: Format(d.Format), Width: d.Width, Height: 1, Depth: 1,
		MipLevels: d.MipLevels, ArraySize: d.ArraySize, Samples: 1,
		Usage: uint32(d.Usage), BindFlags: d.BindFlags, CPUAccessFlags: d.CPUAccessFlags, MiscFlags: d.MiscFlags,
	}
}

// OfTexture2D describes a 2D texture.
func OfTexture2D(d *d3d.D3D11_TEXTURE2D_DESC) Resource {
	return Resource{
		Kind: Texture2D, Format: Format(d.Format), Width: d.Width, Height: d.Height, Depth: 1,
		MipLevels: d.MipLevels, ArraySize: d.ArraySize, Samples: d.SampleDesc.Count,
		Usage: uint32(d.Usage), BindFlags: d.BindFlags, CPUAccessFlags: d.CPUAccessFlags, MiscFlags: d.MiscFlags,
	}
}

// OfTexture3D describes a 3D texture.
func OfTexture3D(d *d3d.D3D11_TEXTURE3D_DESC) Resource {
	return Resource{
		Kind: Texture3D, Format: Format(d.Format), Width: d.Width, Height: d.Height, Depth: d.Depth,
		MipLevels: d.MipLevels, ArraySize: 1, Samples: 1,
		Usage: uint32(d.Usage), BindFlags: d.BindFlags, CPUAccessFlags: d.CPUAccessFlags, MiscFlags: d.MiscFlags,
	}
}

// OfResource12 describes a resource of Direct3D 12 whose width fits 32 bits. The two APIs number their dimensions alike.
func OfResource12(d *d3d.D3D12_RESOURCE_DESC) Resource {
	r := Resource{
		Kind: Kind(d.Dimension), Format: Format(d.Format), Width: uint32(d.Width), Height: d.Height, Depth: 1,
		MipLevels: uint32(d.MipLevels), ArraySize: uint32(d.DepthOrArraySize), Samples: d.SampleDesc.Count,
	}
	if r.Kind == Texture3D {
		r.Depth, r.ArraySize = r.ArraySize, 1
	}
	r.MipLevels = r.Mips()
	return r
}
