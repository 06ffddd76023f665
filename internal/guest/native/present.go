package native

import (
	"cmp"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

const (
	presentTest     = 1
	maxSyncInterval = 4
	maxFrameLatency = 16
	waitable        = d3d.DXGI_SWAP_CHAIN_FLAG_FRAME_LATENCY_WAITABLE_OBJECT
	// defaultRefresh stands for a screen whose rate is not known.
	defaultRefresh = time.Second / 60
)

// presenter is the part of a swap chain that follows its frames.
type presenter struct {
	window Window

	presents uint32

	// mu guards the rest, which the goroutine that shows frames also uses.
	mu    sync.Mutex
	stats d3d.DXGI_FRAME_STATISTICS
	// turns is a Linux program's frame-latency object, once it has asked for that: an eventfd
	// that counts the frames which it may start.
	turns Event
}

func (p *presenter) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.turns != nil {
		p.turns.Close()
		p.turns = nil
	}
}

func (s *swapChain) present(interval, flags uint32) d3d.HRESULT {
	if interval > maxSyncInterval {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	if flags&presentTest != 0 {
		if connection().Err() != nil {
			return d3d.DXGI_ERROR_DEVICE_REMOVED
		}
		return d3d.S_OK
	}
	window, width, height := s.window, s.sourceWidth, s.sourceHeight
	err := s.chain.PresentFrame(client.Frame{
		Buffer:   int(s.current),
		Interval: time.Duration(interval) * cmp.Or(window.Refresh, defaultRefresh),
		Done: func(picture client.Picture) {
			s.countShown(max(interval, 1))
			if window.Show != nil {
				picture.Width, picture.Height = min(picture.Width, width), min(picture.Height, height)
				window.Show(picture)
			}
		},
	})
	if err != nil {
		return failure("IDXGISwapChain.Present", err)
	}
	s.presents++
	if s.queue != nil {
		s.current = (s.current + 1) % uint32(len(s.buffers))
		return d3d.S_OK
	}
	// The first buffer's picture goes to the back of the queue, by way of the spare.
	if spare := len(s.buffers) - 1; spare > 0 {
		for to := spare; to <= 2*spare; to++ {
			s.device.gpu.Immediate.CopyResource(s.buffers[to%len(s.buffers)].main.id, s.buffers[(to+1)%len(s.buffers)].main.id)
		}
	}
	return d3d.S_OK
}

func (s *swapChain) present1(interval, flags uint32, _ *d3d.DXGI_PRESENT_PARAMETERS) d3d.HRESULT {
	return s.present(interval, flags)
}

func (p *presenter) countShown(refreshes uint32) {
	// This clock and unit are those of Wine's QueryPerformanceCounter.
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC_RAW, &now) // Linux always has it.
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stats.PresentCount++
	p.stats.PresentRefreshCount += refreshes
	p.stats.SyncRefreshCount, p.stats.SyncQPCTime = p.stats.PresentRefreshCount, now.Nano()/100
	if p.turns != nil {
		p.turns.Set()
	}
}

func (s *swapChain) getLastPresentCount(out *uint32) d3d.HRESULT { return answer(out, s.presents) }

func (s *swapChain) getFrameStatistics(out *d3d.DXGI_FRAME_STATISTICS) d3d.HRESULT {
	s.mu.Lock()
	defer s.mu.Unlock()
	return answer(out, s.stats)
}

// getFrameLatencyWaitableObject gives a Linux program a new descriptor, which it closes.
func (s *swapChain) getFrameLatencyWaitableObject() d3d.Handle {
	if s.desc.Flags&waitable == 0 {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turns == nil {
		fd, err := unix.Eventfd(uint(s.latency-min(s.latency, s.presents-s.stats.PresentCount)), unix.EFD_CLOEXEC|unix.EFD_SEMAPHORE)
		if err != nil {
			return 0
		}
		s.turns = eventFD(fd)
	}
	fd, _ := unix.FcntlInt(uintptr(s.turns.(eventFD)), unix.F_DUPFD_CLOEXEC, 1)
	return d3d.Handle(max(fd, 0))
}

func (s *swapChain) setMaximumFrameLatency(frames uint32) d3d.HRESULT {
	if s.desc.Flags&waitable == 0 || frames == 0 || frames > maxFrameLatency {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// As on Windows, a lower limit takes back no turns.
	for n := s.latency; n < frames && s.turns != nil; n++ {
		s.turns.Set()
	}
	s.latency = frames
	return d3d.S_OK
}

func (s *swapChain) getMaximumFrameLatency(out *uint32) d3d.HRESULT {
	if s.desc.Flags&waitable == 0 {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	return answer(out, s.latency)
}
