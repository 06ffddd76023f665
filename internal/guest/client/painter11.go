package client

import (
	"cmp"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// painter11 fills a swap chain's images from the one back buffer of Direct3D 11.
type painter11 struct {
	device     *Device
	config     SwapChainConfig
	backBuffer d3d.ID
	lent       bool
	timeline   *Timeline
	// convert is nil if a copy or a resolve gives a displayable picture.
	convert *converter
	// reader is for the goroutine that shows frames. The program's thread owns the device's own wrapper of the context.
	reader *Context
}

// NewSwapChain creates a swap chain.
func (d *Device) NewSwapChain(config SwapChainConfig) (_ *SwapChain, err error) {
	config.Format = cmp.Or(config.Format, d3d.DXGI_FORMAT_B8G8R8A8_UNORM)
	p := &painter11{device: d, config: config, reader: d.Client.AdoptDevice(d.ID, d.Immediate.ID, d.Level).Immediate}
	if p.timeline, err = d.NewTimeline(); err != nil {
		return nil, err
	}
	if p.backBuffer, err = d.NewTexture2D(new(config.BackBuffer())); err != nil {
		p.timeline.Close()
		return nil, err
	}
	s := d.Client.newSwapChain(config, p, p.timeline.Fence)
	s.BackBuffer = p.backBuffer
	return s, nil
}

// TakeBackBuffer leaves the release of Direct3D 11's back buffer to the caller, who must not make
// it before the last Present.
func (s *SwapChain) TakeBackBuffer() d3d.ID {
	s.painter.(*painter11).lent = true
	return s.BackBuffer
}

func (p *painter11) prepare(img *image) (err error) {
	if format := withoutSRGB(p.config.Format); format != d3d.DXGI_FORMAT_B8G8R8A8_UNORM && p.convert == nil {
		if p.convert, err = newConverter(p.device, p.config.texture(format)); err != nil {
			return err
		}
	}
	desc := p.config.texture(d3d.DXGI_FORMAT_B8G8R8A8_UNORM)
	desc.MiscFlags = transport.MiscLinearExport
	if img.Shared, err = p.device.NewSharedTexture(desc); err != nil {
		return err
	}
	if p.convert != nil {
		img.conversion, err = p.convert.record(img.ID)
	}
	if err == nil && p.config.ToMemory && img.Blob.Bytes() == nil {
		desc.Usage, desc.BindFlags, desc.CPUAccessFlags, desc.MiscFlags = d3d.D3D11_USAGE_STAGING, 0, d3d.D3D11_CPU_ACCESS_READ, 0
		img.staging, err = p.device.NewTexture2D(&desc)
	}
	if err != nil {
		p.device.Client.Release(img.conversion, img.ID)
	}
	return err
}

func (p *painter11) paint(img *image, _ int) (uint64, error) {
	if img.Shared != nil {
		p.copyTo(img)
	}
	return p.timeline.Signal(), nil
}

func (p *painter11) copyTo(img *image) {
	ctx, target := p.device.Immediate, img.ID
	if p.convert != nil {
		target = p.convert.source
	}
	if p.config.Samples > 1 {
		ctx.ResolveSubresource(target, 0, p.backBuffer, 0, withoutSRGB(p.config.Format))
	} else {
		ctx.CopyResource(target, p.backBuffer)
	}
	if p.convert != nil {
		const restoreState = 1
		ctx.ExecuteCommandList(img.conversion, restoreState)
	}
	if img.staging != 0 {
		ctx.CopyResource(img.staging, img.ID)
	}
}

func (p *painter11) read(img *image) (Picture, func(), error) {
	data, hr := p.reader.Map(img.staging, 0, d3d.D3D11_MAP_READ, 0)
	if err := p.device.Client.Check(hr); err != nil {
		return Picture{}, nil, err
	}
	return Picture{Pixels: data.Bytes, Pitch: data.RowPitch}, func() { p.reader.Unmap(img.staging, 0) }, nil
}

func (p *painter11) close(pool []*image) {
	c := p.device.Client
	for _, img := range pool {
		if img.Shared != nil {
			c.Release(img.conversion, img.staging, img.ID)
		}
	}
	if p.convert != nil {
		p.convert.close()
	}
	if !p.lent {
		c.Release(p.backBuffer)
	}
	p.timeline.Close()
}
