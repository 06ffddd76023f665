package client

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// images is the size of a swap chain's pool: one on the screen and two on their way.
const images = 3

// SwapChainConfig describes a swap chain.
type SwapChainConfig struct {
	Width, Height uint32
	// Format is the back buffer's; 0 means B8G8R8A8_UNORM.
	Format d3d.DXGI_FORMAT
	// Typeless, if set, is the format of Format's family that the back buffer is made with.
	Typeless d3d.DXGI_FORMAT
	// Samples above 1 make the back buffer multisampled.
	Samples uint32
	// BindFlags are the back buffer's; 0 means render target and shader resource.
	BindFlags uint32
	// OffScreen paces frames as usual but shows none.
	OffScreen bool
}

// SwapChain lives in the guest, as the host knows of no such thing. Present copies its one back
// buffer into an exported texture, whose blob is scanned out when the GPU has finished.
// It belongs to the goroutine that uses the immediate context.
type SwapChain struct {
	// BackBuffer keeps its contents after Present.
	BackBuffer d3d.ID

	device   *Device
	config   SwapChainConfig
	lent     bool
	timeline *Timeline
	convert  *converter // Nil if a copy or a resolve gives a displayable picture.
	pool     []*image
	free     chan *image
	queue    chan presentation
	inFlight sync.WaitGroup
	done     chan struct{}

	mu  sync.Mutex
	err error
}

// image is a picture for the screen. Off screen it is only a place in the queue.
type image struct {
	*Shared
	// conversion is the command list that draws the image, if it needs one.
	conversion d3d.ID
}

type presentation struct {
	image *image
	event *link.Event // Nil if the frame was finished already.
}

// NewSwapChain creates a swap chain.
func (d *Device) NewSwapChain(config SwapChainConfig) (*SwapChain, error) {
	if config.Format == 0 {
		config.Format = d3d.DXGI_FORMAT_B8G8R8A8_UNORM
	}
	timeline, err := d.NewTimeline()
	if err != nil {
		return nil, err
	}
	desc := config.BackBuffer()
	backBuffer, err := d.NewTexture2D(&desc)
	if err != nil {
		timeline.Close()
		return nil, err
	}
	s := &SwapChain{
		BackBuffer: backBuffer, device: d, config: config, timeline: timeline,
		free: make(chan *image, images), queue: make(chan presentation, images), done: make(chan struct{}),
	}
	go s.show()
	return s, nil
}

const drawAndSample = d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_SHADER_RESOURCE

func (c SwapChainConfig) texture(format d3d.DXGI_FORMAT) d3d.D3D11_TEXTURE2D_DESC {
	return d3d.D3D11_TEXTURE2D_DESC{
		Width: c.Width, Height: c.Height, MipLevels: 1, ArraySize: 1, Format: format,
		SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: 1}, BindFlags: drawAndSample,
	}
}

// BackBuffer describes the back buffer.
func (c SwapChainConfig) BackBuffer() d3d.D3D11_TEXTURE2D_DESC {
	desc := c.texture(cmp.Or(c.Typeless, c.Format))
	desc.SampleDesc.Count, desc.BindFlags = max(c.Samples, 1), cmp.Or(c.BindFlags, drawAndSample)
	return desc
}

// TakeBackBuffer leaves the back buffer's release to the caller, who must not make it before
// the last Present.
func (s *SwapChain) TakeBackBuffer() d3d.ID {
	s.lent = true
	return s.BackBuffer
}

// fillPool runs at the first Present, since many swap chains never present.
func (s *SwapChain) fillPool() (err error) {
	if format := withoutSRGB(s.config.Format); format != d3d.DXGI_FORMAT_B8G8R8A8_UNORM && !s.config.OffScreen && s.convert == nil {
		if s.convert, err = newConverter(s.device, s.config.texture(format)); err != nil {
			return err
		}
	}
	for len(s.pool) < images {
		img := &image{}
		if !s.config.OffScreen {
			desc := s.config.texture(d3d.DXGI_FORMAT_B8G8R8A8_UNORM)
			desc.MiscFlags = transport.MiscLinearExport
			if img.Shared, err = s.device.NewSharedTexture(desc); err != nil {
				return err
			}
		}
		if s.convert != nil {
			if img.conversion, err = s.convert.record(img.ID); err != nil {
				s.device.Client.Release(img.ID)
				return err
			}
		}
		s.pool = append(s.pool, img)
		s.free <- img
	}
	return nil
}

// Present queues the back buffer's picture for the screen. It blocks while two earlier frames
// are unfinished, and reports the failure of any earlier one.
func (s *SwapChain) Present() error {
	if len(s.pool) < images {
		if err := s.fillPool(); err != nil {
			return fmt.Errorf("present: %w", err)
		}
	}
	p := presentation{image: <-s.free}
	if !s.config.OffScreen {
		s.copyTo(p.image)
	}
	if value := s.timeline.Signal(); s.timeline.Completed() < value {
		var err error
		if p.event, err = s.timeline.Event(value); err != nil {
			s.free <- p.image
			return fmt.Errorf("present: %w", err)
		}
	}
	s.inFlight.Add(1)
	s.queue <- p
	return s.failure()
}

func (s *SwapChain) copyTo(img *image) {
	ctx, target := s.device.Immediate, img.ID
	if s.convert != nil {
		target = s.convert.source
	}
	if s.config.Samples > 1 {
		ctx.ResolveSubresource(target, 0, s.BackBuffer, 0, withoutSRGB(s.config.Format))
	} else {
		ctx.CopyResource(target, s.BackBuffer)
	}
	if s.convert != nil {
		const restoreState = 1
		ctx.ExecuteCommandList(img.conversion, restoreState)
	}
}

// show plays the part of the kernel driver or the X server, until Close.
func (s *SwapChain) show() {
	defer close(s.done)
	var onScreen *image
	for p := range s.queue {
		var err error
		if p.event != nil {
			err = p.event.Wait(context.Background())
		}
		if img := p.image; err == nil && img.Shared != nil {
			plane := img.Record.Planes[0]
			err = s.device.Client.link.GPU().Scanout(img.Blob, vgpu.Framebuffer{
				Width: s.config.Width, Height: s.config.Height, Format: vgpu.FormatB8G8R8X8,
				Stride: uint32(plane.Pitch), Offset: uint32(plane.Offset),
			})
		}
		if err == nil {
			onScreen, p.image = p.image, onScreen
		}
		if p.image != nil {
			s.free <- p.image
		}
		s.mu.Lock()
		if s.err == nil && err != nil {
			s.err = fmt.Errorf("present: %w", err)
		}
		s.mu.Unlock()
		s.inFlight.Done()
	}
}

func (s *SwapChain) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Wait blocks until every presented frame has been shown.
func (s *SwapChain) Wait() error {
	s.inFlight.Wait()
	return s.failure()
}

// Close waits for the presented frames and releases everything, the back buffer included.
func (s *SwapChain) Close() {
	close(s.queue)
	<-s.done
	c := s.device.Client
	for _, img := range s.pool {
		if img.Shared != nil {
			c.Release(img.conversion, img.ID)
		}
	}
	if s.convert != nil {
		s.convert.close()
	}
	if !s.lent {
		c.Release(s.BackBuffer)
	}
	s.timeline.Close()
}
