package drm

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
)

// screen drives a card's first CRTC. It opens the card at the first frame, so that a program
// which shows nothing never becomes the DRM master.
type screen struct {
	renderNode string

	mu              sync.Mutex
	fd              int
	crtc, connector uint32
	framebuffers    map[*blob]framebuffer
}

type framebuffer struct {
	id     uint32
	layout vgpu.Framebuffer
}

func (s *screen) open() error {
	pattern := filepath.Join("/sys/class/drm", filepath.Base(s.renderNode), "device/drm/card*")
	cards, _ := filepath.Glob(pattern) // The pattern is well formed.
	if len(cards) == 0 {
		return fmt.Errorf("nothing matches %s; is sysfs mounted?", pattern)
	}
	fd, err := openNode(filepath.Join("/dev/dri", filepath.Base(cards[0])))
	if err != nil {
		return err
	}
	var pin runtime.Pinner
	defer pin.Unpin()
	crtc, connector := make([]uint32, 1), make([]uint32, 1)
	arg := cardResourcesArg{crtcs: address(&pin, crtc), crtcCount: 1, connectors: address(&pin, connector), connectorCount: 1}
	if err := ioctl(fd, nrModeGetResources, &arg); err != nil || arg.crtcCount == 0 {
		return errors.Join(errors.New("the card has no screen"), err, unix.Close(fd))
	}
	s.fd, s.crtc, s.connector = fd, crtc[0], connector[0]
	s.framebuffers = map[*blob]framebuffer{}
	return nil
}

func (s *screen) show(b *blob, layout vgpu.Framebuffer) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fd < 0 {
		if err := s.open(); err != nil {
			return fmt.Errorf("scan out: %w", err)
		}
	}
	fb, ok := s.framebuffers[b]
	if !ok || fb.layout != layout {
		id, err := s.addFramebuffer(b, layout)
		if err != nil {
			return fmt.Errorf("scan out resource %d: %w", b.id, err)
		}
		if err := s.remove(b); err != nil {
			return err
		}
		fb = framebuffer{id, layout}
		s.framebuffers[b] = fb
	}
	var pin runtime.Pinner
	defer pin.Unpin()
	// With an unchanged mode this is a flip that returns when it is done.
	err := ioctl(s.fd, nrModeSetCRTC, &setCRTCArg{
		connectors: address(&pin, []uint32{s.connector}), connectorCount: 1,
		crtc: s.crtc, fb: fb.id, modeValid: 1, mode: mode(uint16(layout.Width), uint16(layout.Height)),
	})
	if errors.Is(err, unix.EACCES) {
		return fmt.Errorf("scan out resource %d: another program owns the screen: %w", b.id, err)
	}
	if err != nil {
		return fmt.Errorf("scan out resource %d: %w", b.id, err)
	}
	return nil
}

// mode makes up 60 Hz timings; a virtual screen takes any size.
func mode(w, h uint16) modeInfo {
	m := modeInfo{
		hDisplay: w, hSyncStart: w + 8, hSyncEnd: w + 16, hTotal: w + 32,
		vDisplay: h, vSyncStart: h + 2, vSyncEnd: h + 4, vTotal: h + 8,
		refresh: 60,
	}
	m.clock = uint32(uint64(m.hTotal) * uint64(m.vTotal) * uint64(m.refresh) / 1000)
	return m
}

func (s *screen) addFramebuffer(b *blob, layout vgpu.Framebuffer) (id uint32, err error) {
	if layout.Format != vgpu.FormatB8G8R8A8 && layout.Format != vgpu.FormatB8G8R8X8 {
		return 0, fmt.Errorf("the kernel shows BGRA pictures only, not format %d", layout.Format)
	}
	shared, err := b.Share()
	if err != nil {
		return 0, err
	}
	handle, err := importPrime(s.fd, shared.File)
	if err = errors.Join(err, shared.File.Close()); err != nil {
		return 0, err
	}
	arg := addFB2Arg{
		width: layout.Width, height: layout.Height, format: fourccXRGB8888,
		handles: [4]uint32{handle}, pitches: [4]uint32{layout.Stride}, offsets: [4]uint32{layout.Offset},
	}
	err = ioctl(s.fd, nrModeAddFB2, &arg)
	// The framebuffer holds the object from here on.
	return arg.fb, errors.Join(err, ioctl(s.fd, nrGEMClose, &gemCloseArg{handle: handle}))
}

// forget removes a blob's framebuffer, which blanks the screen if it is the one shown.
func (s *screen) forget(b *blob) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.remove(b)
}

func (s *screen) remove(b *blob) error {
	fb, ok := s.framebuffers[b]
	if !ok {
		return nil
	}
	delete(s.framebuffers, b)
	return ioctl(s.fd, nrModeRmFB, &fb.id)
}

func (s *screen) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fd < 0 {
		return nil
	}
	fd := s.fd
	s.fd, s.framebuffers = -1, nil
	return unix.Close(fd)
}
