package native

import (
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// layout describes a resource that the client knows. It accepts nil.
func (o *object) layout() (layout.Resource, bool) {
	if o == nil {
		return layout.Resource{}, false
	}
	return connection().Layout(o.main.id)
}

// description is the layout of a resource that Direct3D describes just as it was created.
// The host is asked about any other, once.
func (c *call) description() (layout.Resource, bool) {
	r, ok := c.object.layout()
	return r, ok && c.object.described
}

func (c *call) getDimension(out *d3d.D3D11_RESOURCE_DIMENSION) {
	if r, ok := c.object.layout(); ok {
		store(out, d3d.D3D11_RESOURCE_DIMENSION(r.Kind))
	} else {
		proxy.AsID3D11Resource(c, c.id).GetType(out)
	}
}

func (c *call) describeBuffer(out *d3d.D3D11_BUFFER_DESC) {
	r, ok := c.description()
	if !ok {
		proxy.AsID3D11Buffer(c, c.id).GetDesc(out)
		return
	}
	if r.MiscFlags&d3d.D3D11_RESOURCE_MISC_BUFFER_STRUCTURED == 0 {
		r.StructureByteStride = 0
	}
	store(out, d3d.D3D11_BUFFER_DESC{
		ByteWidth: r.Width, StructureByteStride: r.StructureByteStride,
		Usage: d3d.D3D11_USAGE(r.Usage), BindFlags: r.BindFlags, CPUAccessFlags: r.CPUAccessFlags, MiscFlags: r.MiscFlags,
	})
}

func (c *call) describeTexture1D(out *d3d.D3D11_TEXTURE1D_DESC) {
	r, ok := c.description()
	if !ok {
		proxy.AsID3D11Texture1D(c, c.id).GetDesc(out)
		return
	}
	store(out, d3d.D3D11_TEXTURE1D_DESC{
		Width: r.Width, MipLevels: r.Mips(), ArraySize: r.ArraySize, Format: d3d.DXGI_FORMAT(r.Format),
		Usage: d3d.D3D11_USAGE(r.Usage), BindFlags: r.BindFlags, CPUAccessFlags: r.CPUAccessFlags, MiscFlags: r.MiscFlags,
	})
}

func (c *call) describeTexture2D(out *d3d.D3D11_TEXTURE2D_DESC) {
	r, ok := c.description()
	if !ok {
		c.getTextureDesc(out)
		return
	}
	store(out, d3d.D3D11_TEXTURE2D_DESC{
		Width: r.Width, Height: r.Height, MipLevels: r.Mips(), ArraySize: r.ArraySize, Format: d3d.DXGI_FORMAT(r.Format),
		SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: r.Samples},
		Usage:      d3d.D3D11_USAGE(r.Usage), BindFlags: r.BindFlags, CPUAccessFlags: r.CPUAccessFlags, MiscFlags: r.MiscFlags,
	})
}

func (c *call) describeTexture3D(out *d3d.D3D11_TEXTURE3D_DESC) {
	r, ok := c.description()
	if !ok {
		proxy.AsID3D11Texture3D(c, c.id).GetDesc(out)
		return
	}
	store(out, d3d.D3D11_TEXTURE3D_DESC{
		Width: r.Width, Height: r.Height, Depth: r.Depth, MipLevels: r.Mips(), Format: d3d.DXGI_FORMAT(r.Format),
		Usage: d3d.D3D11_USAGE(r.Usage), BindFlags: r.BindFlags, CPUAccessFlags: r.CPUAccessFlags, MiscFlags: r.MiscFlags,
	})
}
