package client

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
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
	// Buffer picks one of the back buffers of Direct3D 12.
	Buffer int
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

// SwapChain lives in the guest, as the host knows of no such thing. Present copies a back
// buffer into an exported texture, whose blob is scanned out when the GPU has finished.
// It belongs to the goroutine that uses the immediate context.
type SwapChain struct {
	// BackBuffer is that of Direct3D 11. It keeps its contents after Present.
	BackBuffer d3d.ID

	client  *Client
	config  SwapChainConfig
	painter painter
	// fence follows the painter's frames.
	fence *Fence
	pool  []*image
	free  chan *image
	queue chan presentation
	// starved tells that a Present has found no free image.
	starved  chan struct{}
	inFlight sync.WaitGroup
	done     chan struct{}

	mu  sync.Mutex
	err error
}

// painter is the part of a swap chain that belongs to one API.
type painter interface {
	// prepare gives an image its texture.
	prepare(*image) error
	// paint has the GPU fill an image from a back buffer, and returns what the fence then reaches.
	paint(img *image, buffer int) (uint64, error)
	// read is for an image whose blob has no mapping. The picture is valid until done is called.
	read(*image) (picture Picture, done func(), err error)
	close([]*image)
}

func (c *Client) newSwapChain(config SwapChainConfig, p painter, fence *Fence) *SwapChain {
	s := &SwapChain{
		client: c, config: config, painter: p, fence: fence,
		free: make(chan *image, config.poolSize()), queue: make(chan presentation, config.poolSize()),
		starved: make(chan struct{}, 1), done: make(chan struct{}),
	}
	go s.show()
	return s
}

// fillPool runs at the first Present, since many swap chains never present.
func (s *SwapChain) fillPool() error {
	for len(s.pool) < cap(s.free) {
		img := &image{}
		if !s.config.OffScreen {
			if err := s.painter.prepare(img); err != nil {
				return err
			}
		}
		s.pool = append(s.pool, img)
		s.free <- img
	}
	return nil
}

// read gives a finished image's pixels.
func (s *SwapChain) read(img *image) (picture Picture, done func(), err error) {
	if pixels := img.Blob.Bytes(); pixels == nil {
		picture, done, err = s.painter.read(img)
	} else {
		plane := img.Record.Planes[0]
		picture.Pixels, picture.Pitch = pixels[plane.Offset:], uint32(plane.Pitch)
	}
	picture.Width, picture.Height = s.config.Width, s.config.Height
	return picture, done, err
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
	// value is what the fence reaches when the GPU has finished the frame.
	value uint64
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

// Present is PresentFrame for a picture that is to be shown as soon as it is finished.
func (s *SwapChain) Present() error { return s.PresentFrame(Frame{}) }

// PresentFrame queues the back buffer's picture. It blocks while every image is in use.
// If an earlier frame has failed, it reports that and queues nothing.
func (s *SwapChain) PresentFrame(frame Frame) error {
	if err := cmp.Or(s.failure(), s.client.Err()); err != nil {
		return err
	}
	if len(s.pool) < cap(s.free) {
		if err := s.fillPool(); err != nil {
			return fmt.Errorf("present: %w", err)
		}
	}
	if len(s.free) == 0 && len(s.starved) == 0 {
		s.starved <- struct{}{}
	}
	p := presentation{Frame: frame, image: <-s.free}
	var err error
	if p.value, err = s.painter.paint(p.image, frame.Buffer); err != nil {
		s.free <- p.image
		return fmt.Errorf("present: %w", err)
	}
	s.inFlight.Add(1)
	s.queue <- p
	return nil
}

// show waits for each presented frame and shows it, until Close.
func (s *SwapChain) show() {
	defer close(s.done)
	// onScreen holds the image on the screen, and is empty during a scan-out. That takes longer than
	// a quick frame, so it runs beside this loop.
	onScreen := make(chan *image, 1)
	onScreen <- nil
	defer func() { <-onScreen }()
	var shownAt, scannedAt time.Time
	for p := range s.queue {
		err := s.fence.Wait(context.Background(), p.value)
		// Counting from when a frame was due keeps late wake-ups from lowering the rate.
		if shownAt = shownAt.Add(p.Interval); time.Since(shownAt) > p.Interval {
			shownAt = time.Now()
		}
		time.Sleep(time.Until(shownAt))
		var picture Picture
		var done func()
		switch {
		case err != nil, s.config.OffScreen:
		case s.config.ToMemory:
			if p.Interval > 0 || s.fence.Completed() <= p.value {
				picture, done, err = s.read(p.image)
			}
		case p.Interval > 0 || len(s.queue) == 0 || len(onScreen) > 0 && time.Since(scannedAt) >= fastestRefresh:
			shown, ok := s.awaitScreen(onScreen, p.Interval == 0)
			if !ok {
				break
			}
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
		if done != nil {
			done()
		}
		s.recycle(p.image)
	}
}

// awaitScreen waits for the end of a scan-out, and returns the image on the screen. A frame that is
// optional gives up once the program waits for its image, if a later frame can take its place.
func (s *SwapChain) awaitScreen(onScreen <-chan *image, optional bool) (shown *image, ok bool) {
	for {
		select {
		case shown = <-onScreen:
			return shown, true
		case <-s.starved:
			if optional && len(onScreen) == 0 && len(s.free) == 0 && len(s.queue) > 0 {
				return nil, false
			}
		}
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
	return s.client.link.GPU().Scanout(img.Blob, vgpu.Framebuffer{
		Width: s.config.Width, Height: s.config.Height, Format: vgpu.FormatB8G8R8X8,
		Stride: uint32(plane.Pitch), Offset: uint32(plane.Offset),
	})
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
	s.painter.close(s.pool)
}
