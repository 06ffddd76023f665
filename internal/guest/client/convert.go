package client

import (
	_ "embed" // The shaders.
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

var (
	//go:embed convert.vs_cover.dxbc
	coverShader []byte
	//go:embed convert.ps_copy.dxbc
	copyShader []byte
	//go:embed convert.ps_encode.dxbc
	encodeShader []byte
)

// withoutSRGB gives the format that holds the same bytes and does not convert them.
func withoutSRGB(format d3d.DXGI_FORMAT) d3d.DXGI_FORMAT {
	switch format {
	case d3d.DXGI_FORMAT_B8G8R8A8_UNORM_SRGB:
		return d3d.DXGI_FORMAT_B8G8R8A8_UNORM
	case d3d.DXGI_FORMAT_R8G8B8A8_UNORM_SRGB:
		return d3d.DXGI_FORMAT_R8G8B8A8_UNORM
	}
	return format
}

// shaderFor picks the pixel shader. A floating-point swap chain holds linear light, and every other holds sRGB already.
func shaderFor(format d3d.DXGI_FORMAT) []byte {
	if format == d3d.DXGI_FORMAT_R16G16B16A16_FLOAT {
		return encodeShader
	}
	return copyShader
}

// converter draws a picture in any format into BGRA, the only order that the guest kernel
// shows. It records command lists, so that the program's own state survives.
type converter struct {
	device               *Device
	source, view, vs, ps d3d.ID
	viewport             d3d.D3D11_VIEWPORT
}

func newConverter(d *Device, desc d3d.D3D11_TEXTURE2D_DESC) (*converter, error) {
	source, err := d.NewTexture2D(&desc)
	if err != nil {
		return nil, err
	}
	c := &converter{device: d, source: source, viewport: d3d.D3D11_VIEWPORT{Width: float32(desc.Width), Height: float32(desc.Height), MaxDepth: 1}}
	shader := shaderFor(desc.Format)
	for _, hr := range []d3d.HRESULT{
		d.CreateShaderResourceView(source, nil, &c.view),
		d.CreateVertexShader(coverShader, uint64(len(coverShader)), 0, &c.vs),
		d.CreatePixelShader(shader, uint64(len(shader)), 0, &c.ps),
	} {
		if err := d.Client.Check(hr); err != nil {
			c.close()
			return nil, fmt.Errorf("prepare to convert format %d: %w", desc.Format, err)
		}
	}
	return c, nil
}

// record returns a command list that draws the source into target.
func (c *converter) record(target d3d.ID) (d3d.ID, error) {
	d := c.device
	var view, list d3d.ID
	if err := d.Client.Check(d.CreateRenderTargetView(target, nil, &view)); err != nil {
		return 0, err
	}
	defer d.Client.Release(view)
	ctx, err := d.NewDeferredContext()
	if err != nil {
		return 0, err
	}
	defer ctx.Close()
	ctx.OMSetRenderTargets(1, []d3d.ID{view}, 0)
	ctx.RSSetViewports(1, []d3d.D3D11_VIEWPORT{c.viewport})
	ctx.IASetPrimitiveTopology(d3d.D3D_PRIMITIVE_TOPOLOGY_TRIANGLESTRIP)
	ctx.VSSetShader(c.vs, nil, 0)
	ctx.PSSetShader(c.ps, nil, 0)
	ctx.PSSetShaderResources(0, 1, []d3d.ID{c.view})
	ctx.Draw(4, 0)
	err = d.Client.Check(ctx.FinishCommandList(0, &list))
	return list, err
}

func (c *converter) close() { c.device.Client.Release(c.view, c.source, c.vs, c.ps) }
