package frontend

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"net"
	"os"
	"slices"
	"sync"

	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// maxSurface bounds the bytes of one output, and so of one message.
const maxSurface = 1 << 30

// Screen is the far end of the display socket: QEMU's consoles and their viewer.
// Its methods may be called from any goroutine.
type Screen struct {
	features uint64 // of the protocol

	mu      sync.Mutex
	conn    *net.UnixConn
	served  chan struct{} // closed when conn's goroutine has ended
	changed chan struct{} // not nil while somebody waits; closed at a change
	err     error
	outputs [virtiogpu.MaxScanouts]console
	stats   ScreenStats
}

type console struct {
	size    image.Point
	pixels  []byte // XRGB8888
	cursor  Cursor
	buffers [vhostmsg.MaxShmBuffers]buffer
}

// Cursor is the pointer of one output.
type Cursor struct {
	Visible  bool
	Pos, Hot image.Point
	Pixels   []byte // 64 by 64 of ARGB8888, or nil
}

// ScreenStats counts what a Screen has received.
type ScreenStats struct {
	// Bytes counts the pixels drawn, whether they came through the socket or in shared memory.
	Bytes uint64
	// Updates counts the messages of pixels, and SharedFrames the frames in shared memory.
	Updates, SharedFrames uint64
}

func wake(c *chan struct{}) {
	if *c != nil {
		close(*c)
		*c = nil
	}
}

// Stats returns the counters.
func (s *Screen) Stats() ScreenStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats
}

// Cursor returns an output's pointer.
func (s *Screen) Cursor(output int) Cursor {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outputs[output].cursor
}

// Frame returns a copy of what an output shows, which is empty while it is off.
func (s *Screen) Frame(output int) *image.RGBA {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &s.outputs[output]
	frame := image.NewRGBA(image.Rectangle{Max: c.size})
	for from, to := c.pixels, frame.Pix; len(from) >= 4; from, to = from[4:], to[4:] {
		to[0], to[1], to[2], to[3] = from[2], from[1], from[0], 0xff
	}
	return frame
}

// Until waits for done, which it asks at once and after every change.
func (s *Screen) Until(ctx context.Context, done func() bool) error {
	for {
		s.mu.Lock()
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed, err := s.changed, s.err
		s.mu.Unlock()
		if err != nil || done() {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("waiting for the screen: %w", ctx.Err())
		}
	}
}

// WaitFrame waits until an output shows a frame that check has no complaint about.
// If ctx ends first, it returns the last frame and complaint.
func (s *Screen) WaitFrame(ctx context.Context, output int, check func(*image.RGBA) error) (frame *image.RGBA, err error) {
	var complaint error
	err = s.Until(ctx, func() bool {
		if frame = s.Frame(output); frame.Rect.Empty() {
			complaint = errors.New("the output is off")
		} else {
			complaint = check(frame)
		}
		return complaint == nil
	})
	return frame, errors.Join(err, complaint)
}

// attach replaces the socket. It forgets the pictures, which a back end must send again.
func (s *Screen) attach(conn *net.UnixConn) {
	s.detach()
	served := make(chan struct{})
	s.mu.Lock()
	s.conn, s.served = conn, served
	clear(s.outputs[:])
	s.mu.Unlock()
	go func() {
		defer close(served)
		defer s.dropBuffers()
		s.serve(conn)
	}()
}

// detach closes the socket.
func (s *Screen) detach() {
	s.mu.Lock()
	conn, served := s.conn, s.served
	s.conn = nil
	s.mu.Unlock()
	if conn != nil {
		_ = conn.Close()
		<-served
	}
}

func (s *Screen) serve(conn *net.UnixConn) {
	var payload []byte
	for {
		h, files, err := vhostmsg.ReadHeader(conn)
		if err == nil && h.Size <= maxSurface {
			payload = slices.Grow(payload[:0], int(h.Size))[:h.Size]
			_, err = io.ReadFull(conn, payload)
		}
		if err != nil || h.Size > maxSurface {
			unixfd.Close(files...)
			return
		}
		s.mu.Lock()
		reply, err := s.handle(h.Request, payload, files)
		unixfd.Close(files...)
		if err != nil && s.err == nil {
			s.err = fmt.Errorf("display message %d would upset QEMU: %w", h.Request, err)
		}
		wake(&s.changed)
		s.mu.Unlock()
		if reply != nil && vhostmsg.Reply(conn, vhostmsg.Message{Request: h.Request}, reply) != nil {
			return
		}
	}
}

// handle acts like a QEMU with no GL. The caller holds s.mu.
func (s *Screen) handle(r vhostmsg.Request, payload []byte, files []*os.File) (reply []byte, err error) {
	switch r {
	case vhostmsg.GPUGetProtocolFeatures:
		return vhostmsg.Encode(s.features), nil
	case vhostmsg.GPUSetProtocolFeatures:
		return nil, nil
	case vhostmsg.GPUGetDisplayInfo:
		var info virtiogpu.DisplayInfo
		info.Modes[0] = virtiogpu.DisplayOne{Rect: virtiogpu.Rect{Width: 1280, Height: 800}, Enabled: 1}
		return Request(virtiogpu.Header{Type: virtiogpu.OKDisplayInfo}, info), nil
	}
	// Every other message starts with its output.
	if len(payload) < 4 || payload[0] >= virtiogpu.MaxScanouts {
		return nil, errors.New("it names no output")
	}
	c := &s.outputs[payload[0]]
	switch r {
	case vhostmsg.GPUScanout:
		return nil, c.resize(payload)
	case vhostmsg.GPUUpdate:
		return nil, c.update(payload, &s.stats)
	case vhostmsg.GPUShmBuffer:
		return status(c.setBuffer(payload, files))
	case vhostmsg.GPUShmFrame:
		return status(c.showFrame(payload, &s.stats))
	case vhostmsg.GPUCursorPos, vhostmsg.GPUCursorPosHide:
		pos, _, err := vhostmsg.Decode[vhostmsg.CursorPos](payload)
		c.cursor.Pos, c.cursor.Visible = image.Pt(int(pos.X), int(pos.Y)), r == vhostmsg.GPUCursorPos
		return nil, err
	case vhostmsg.GPUCursorUpdate:
		u, pixels, err := vhostmsg.Decode[vhostmsg.CursorUpdate](payload)
		c.cursor = Cursor{true, image.Pt(int(u.X), int(u.Y)), image.Pt(int(u.HotX), int(u.HotY)), slices.Clone(pixels)}
		return nil, err
	}
	return nil, errors.ErrUnsupported
}

func (c *console) resize(payload []byte) error {
	m, _, err := vhostmsg.Decode[vhostmsg.Scanout](payload)
	if err != nil {
		return err
	}
	if uint64(m.Width)*uint64(m.Height) > maxSurface/4 {
		return fmt.Errorf("a surface of %dx%d is too large", m.Width, m.Height)
	}
	c.size = image.Pt(int(m.Width), int(m.Height))
	c.pixels = make([]byte, 4*c.size.X*c.size.Y)
	return nil
}

func (c *console) update(payload []byte, stats *ScreenStats) error {
	m, pixels, err := vhostmsg.Decode[vhostmsg.Update](payload)
	if err != nil {
		return err
	}
	r := image.Rect(0, 0, int(m.Width), int(m.Height)).Add(image.Pt(int(m.X), int(m.Y)))
	if r.Empty() || !r.In(image.Rectangle{Max: c.size}) || len(pixels) != 4*r.Dx()*r.Dy() {
		return fmt.Errorf("%d bytes for %v do not fit a surface of %v", len(pixels), r, c.size)
	}
	c.draw(r, pixels, 4*r.Dx(), stats)
	stats.Updates++
	return nil
}

// draw copies r, whose first pixel starts pixels.
func (c *console) draw(r image.Rectangle, pixels []byte, stride int, stats *ScreenStats) {
	for y := range r.Dy() {
		copy(c.pixels[4*((r.Min.Y+y)*c.size.X+r.Min.X):], pixels[y*stride:][:4*r.Dx()])
	}
	stats.Bytes += uint64(4 * r.Dx() * r.Dy())
}
