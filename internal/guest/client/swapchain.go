package client

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// images is the size of a swap chain's pool: one that is being shown and two on their way. One
// that uses the screen has another, which stays there while the next is scanned out.
const images = 3

// fastestRefresh is shorter than any screen shows a picture. The device copies each picture that is
// scanned out, so one that follows another sooner is left out, unless it is the last.
const fastestRefresh = 4 * time.Millisecond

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
	// MiscFlags are the back buffer's too.
	MiscFlags uint32
	// OffScreen paces frames as usual but shows none.
	OffScreen bool
	// ToMemory gives each picture to its Frame's Done, and leaves the screen alone.
	ToMemory bool
	// FewImages saves a blob, at the price of a lower frame rate while a scan-out is under way.
	FewImages bool
}

// Frame says how one picture is to be presented.
type Frame struct {
	// Interval is the least time between the previous picture and this one.
	Interval time.Duration
	// Done, if set, is called from another goroutine when the frame has been shown or given up.
	// The picture is empty unless the swap chain is ToMemory, and is valid until Done returns.
	// It is empty too if Interval is 0 and a later frame is ready.
	Done func(Picture)
}

// Picture is a finished frame as rows of BGRA pixels.
type Picture struct {
	Pixels               []byte
	Width, Height, Pitch uint32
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
	// staging is a copy of the image, where the picture is wanted in memory and the blob has no mapping.
	staging d3d.ID
}

type presentation struct {
	Frame
	image *image
	// value is what the timeline reaches when the GPU has finished the frame.
	value uint64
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
		free: make(chan *image, config.poolSize()), queue: make(chan presentation, config.poolSize()), done: make(chan struct{}),
	}
	go s.show()
	return s, nil
}

func (c SwapChainConfig) poolSize() int {
	if c.ToMemory || c.OffScreen || c.FewImages {
		return images
	}
	return images + 1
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
	desc.MiscFlags = c.MiscFlags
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
	for len(s.pool) < cap(s.free) {
		img := &image{}
		if !s.config.OffScreen {
			desc := s.config.texture(d3d.DXGI_FORMAT_B8G8R8A8_UNORM)
			desc.MiscFlags = transport.MiscLinearExport
			if img.Shared, err = s.device.NewSharedTexture(desc); err != nil {
				return err
			}
		}
		if s.convert != nil {
			img.conversion, err = s.convert.record(img.ID)
		}
		if err == nil && s.config.ToMemory && img.Shared != nil && img.Blob.Bytes() == nil {
			desc := s.config.texture(d3d.DXGI_FORMAT_B8G8R8A8_UNORM)
			desc.Usage, desc.BindFlags, desc.CPUAccessFlags = d3d.D3D11_USAGE_STAGING, 0, d3d.D3D11_CPU_ACCESS_READ
			img.staging, err = s.device.NewTexture2D(&desc)
		}
		if err != nil {
			s.device.Client.Release(img.conversion, img.ID)
			return err
		}
		s.pool = append(s.pool, img)
		s.free <- img
	}
	return nil
}

// Present is PresentFrame for a picture that is to be shown as soon as it is finished.
func (s *SwapChain) Present() error { return s.PresentFrame(Frame{}) }

// PresentFrame queues the back buffer's picture. It blocks while every image is in use.
// If an earlier frame has failed, it reports that and queues nothing.
func (s *SwapChain) PresentFrame(frame Frame) error {
	if err := cmp.Or(s.failure(), s.device.Client.Err()); err != nil {
		return err
	}
	if len(s.pool) < cap(s.free) {
		if err := s.fillPool(); err != nil {
			return fmt.Errorf("present: %w", err)
		}
	}
	p := presentation{Frame: frame, image: <-s.free}
	if !s.config.OffScreen {
		s.copyTo(p.image)
	}
	p.value = s.timeline.Signal()
	s.inFlight.Add(1)
	s.queue <- p
	return nil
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
	if img.staging != 0 {
		ctx.CopyResource(img.staging, img.ID)
	}
}

// show waits for each presented frame and shows it, until Close.
func (s *SwapChain) show() {
	defer close(s.done)
	// The program's thread owns the device's own wrapper of the immediate context.
	reader := s.device.Client.AdoptDevice(s.device.ID, s.device.Immediate.ID, s.device.Level).Immediate
	// onScreen holds the image on the screen, and is empty during a scan-out. That takes longer than
	// a quick frame, so it runs beside this loop.
	onScreen := make(chan *image, 1)
	onScreen <- nil
	defer func() { <-onScreen }()
	var shownAt, scannedAt time.Time
	for p := range s.queue {
		err := s.timeline.Wait(context.Background(), p.value)
		// Counting from when a frame was due keeps late wake-ups from lowering the rate.
		if shownAt = shownAt.Add(p.Interval); time.Since(shownAt) > p.Interval {
			shownAt = time.Now()
		}
		time.Sleep(time.Until(shownAt))
		var picture Picture
		switch {
		case err != nil, s.config.OffScreen:
		case s.config.ToMemory:
			if p.Interval > 0 || s.timeline.Completed() <= p.value {
				picture, err = s.read(reader, p.image)
			}
		case p.Interval > 0 || len(s.queue) == 0 || len(onScreen) > 0 && time.Since(scannedAt) >= fastestRefresh:
			shown := <-onScreen
			scannedAt = time.Now()
			go func() {
				err := s.scanOut(p.image)
				if err == nil {
					shown, p.image = p.image, shown
				}
				s.report(p.Frame, Picture{}, err)
				s.recycle(p.image)
				onScreen <- shown
			}()
			continue
		}
		s.report(p.Frame, picture, err)
		if picture.Pixels != nil && p.image.staging != 0 {
			reader.Unmap(p.image.staging, 0)
		}
		s.recycle(p.image)
	}
}

// report tells of a frame that has been shown or given up.
func (s *SwapChain) report(frame Frame, picture Picture, err error) {
	if err != nil {
		s.mu.Lock()
		s.err = cmp.Or(s.err, fmt.Errorf("present: %w", err))
		s.mu.Unlock()
	}
	if frame.Done != nil {
		frame.Done(picture)
	}
}

// recycle ends a frame, which leaves an image free unless it was the first on the screen.
func (s *SwapChain) recycle(img *image) {
	if img != nil {
		s.free <- img
	}
	s.inFlight.Done()
}

func (s *SwapChain) scanOut(img *image) error {
	plane := img.Record.Planes[0]
	return s.device.Client.link.GPU().Scanout(img.Blob, vgpu.Framebuffer{
		Width: s.config.Width, Height: s.config.Height, Format: vgpu.FormatB8G8R8X8,
		Stride: uint32(plane.Pitch), Offset: uint32(plane.Offset),
	})
}

// read gives a finished image's pixels. It leaves a staging texture mapped.
func (s *SwapChain) read(reader *Context, img *image) (Picture, error) {
	picture := Picture{Width: s.config.Width, Height: s.config.Height}
	if img.staging == 0 {
		plane := img.Record.Planes[0]
		picture.Pixels, picture.Pitch = img.Blob.Bytes()[plane.Offset:], uint32(plane.Pitch)
		return picture, nil
	}
	data, hr := reader.Map(img.staging, 0, d3d.D3D11_MAP_READ, 0)
	picture.Pixels, picture.Pitch = data.Bytes, data.RowPitch
	return picture, s.device.Client.Check(hr)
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
			c.Release(img.conversion, img.staging, img.ID)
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
