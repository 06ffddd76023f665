// Package display is the back end's side of the vhost-user-gpu display socket,
// which carries pictures and the cursor to QEMU's consoles.
//
// QEMU trusts what arrives there, so this package sends nothing that does not fit
// the output it is meant for.
package display

import (
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// maxBand bounds one UPDATE. QEMU's main loop, which also delivers the guest's
// INTx interrupts, does nothing else while it reads one. But each also costs it a
// turn of that loop, which for minBand takes longer than the copying.
const minBand, maxBand = 128 << 10, 512 << 10

// Conn is one display socket. It implements device.Display, whose methods are
// called one at a time; Close may be called at any time, and unblocks them.
type Conn struct {
	conn     *net.UnixConn
	outputs  [virtiogpu.MaxScanouts]output
	features *uint64 // nil until the first dma-buf
	header   []byte
	band     int // the most bytes in one UPDATE
}

type output struct {
	size      image.Point
	announced bool // QEMU knows size
	dmabuf    bool
}

// New takes over a connected display socket.
func New(conn *net.UnixConn) *Conn {
	// With room for a whole band, QEMU never waits for the rest of one. The
	// kernel grants what it can, and less is only slower.
	var granted int
	if raw, err := conn.SyscallConn(); err == nil && conn.SetWriteBuffer(4*maxBand) == nil {
		_ = raw.Control(func(fd uintptr) { granted, _ = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF) })
	}
	return &Conn{conn: conn, band: min(max(granted/2, minBand), maxBand)}
}

// Close closes the socket.
func (c *Conn) Close() error { return c.conn.Close() }

func (c *Conn) send(r vhostmsg.Request, payload []byte, files ...*os.File) error {
	return vhostmsg.Write(c.conn, vhostmsg.Message{Request: r, Payload: payload, Files: files})
}

func (c *Conn) output(index int) (*output, error) {
	if index < 0 || index >= len(c.outputs) {
		return nil, fmt.Errorf("there is no output %d", index)
	}
	return &c.outputs[index], nil
}

// Modes asks which size the viewer would like for each output.
func (c *Conn) Modes() ([]device.Mode, error) {
	reply, err := vhostmsg.Call(c.conn, vhostmsg.Message{Request: vhostmsg.GPUGetDisplayInfo})
	if err != nil {
		return nil, err
	}
	var info virtiogpu.DisplayInfo
	if _, ok := virtiogpu.Decode(reply[min(len(reply), virtiogpu.HeaderSize):], &info); !ok {
		return nil, fmt.Errorf("display information of %d bytes is too short", len(reply))
	}
	modes := make([]device.Mode, len(info.Modes))
	for i, m := range info.Modes {
		x, y := int(m.Rect.X), int(m.Rect.Y)
		modes[i] = device.Mode{Rect: image.Rect(x, y, x+int(m.Rect.Width), y+int(m.Rect.Height)), Enabled: m.Enabled != 0}
	}
	return modes, nil
}

// Scanout sets an output's size. QEMU hears of a new size with its first pixels,
// because QEMU 11.1 leaks a surface that is replaced before it was drawn to.
func (c *Conn) Scanout(index int, size image.Point) error {
	o, err := c.output(index)
	if err != nil {
		return err
	}
	if o.dmabuf {
		// With no descriptor, this takes the dma-buf off the output.
		off := vhostmsg.DMABufScanout{Update: vhostmsg.Update{Output: uint32(index)}}
		if err := c.send(vhostmsg.GPUDMABufScanout, vhostmsg.Encode(off)); err != nil {
			return err
		}
	}
	if size.X > 0 && size.Y > 0 {
		*o = output{size: size, announced: o.announced && o.size == size}
		return nil
	}
	*o = output{}
	return c.send(vhostmsg.GPUScanout, vhostmsg.Encode(vhostmsg.Scanout{Output: uint32(index)}))
}

// Update draws tightly packed XRGB8888 pixels into r.
func (c *Conn) Update(index int, r image.Rectangle, pixels []byte) error {
	o, err := c.output(index)
	if err != nil || r.Empty() {
		return err
	}
	stride := 4 * r.Dx()
	if !r.In(image.Rectangle{Max: o.size}) || len(pixels) < stride*r.Dy() {
		return fmt.Errorf("%d bytes for %v do not fit output %d of size %v", len(pixels), r, index, o.size)
	}
	if !o.announced {
		o.announced = true
		s := vhostmsg.Scanout{Output: uint32(index), Width: uint32(o.size.X), Height: uint32(o.size.Y)}
		if err := c.send(vhostmsg.GPUScanout, vhostmsg.Encode(s)); err != nil {
			return err
		}
		// QEMU 11.1 takes the first UPDATE only as its cue to switch surfaces, and
		// SPICE never draws it. So that one is a pixel which is about to come again.
		if err := c.sendBand(index, image.Rectangle{Min: r.Min, Max: r.Min.Add(image.Pt(1, 1))}, pixels[:4]); err != nil {
			return err
		}
	}
	for rows := max(1, c.band/stride); !r.Empty(); {
		band := r
		band.Max.Y = min(r.Max.Y, r.Min.Y+rows)
		n := stride * band.Dy()
		if err := c.sendBand(index, band, pixels[:n]); err != nil {
			return err
		}
		r.Min.Y, pixels = band.Max.Y, pixels[n:]
	}
	return nil
}

func (c *Conn) sendBand(index int, r image.Rectangle, pixels []byte) error {
	fields := [...]int{index, r.Min.X, r.Min.Y, r.Dx(), r.Dy()}
	c.header = vhostmsg.Header{Request: vhostmsg.GPUUpdate, Size: uint32(4*len(fields) + len(pixels))}.Append(c.header[:0])
	for _, f := range fields {
		c.header = binary.LittleEndian.AppendUint32(c.header, uint32(f))
	}
	parts := net.Buffers{c.header, pixels}
	_, err := parts.WriteTo(c.conn)
	return err
}

func area(index int, r image.Rectangle) vhostmsg.Update {
	return vhostmsg.Update{Output: uint32(index), X: uint32(r.Min.X), Y: uint32(r.Min.Y), Width: uint32(r.Dx()), Height: uint32(r.Dy())}
}

// ScanoutDMABuf makes an output show a dma-buf. It returns errors.ErrUnsupported,
// and the socket stays good, if the viewer needs pixels.
func (c *Conn) ScanoutDMABuf(index int, buf device.DMABuf) error {
	o, err := c.output(index)
	if err != nil {
		return err
	}
	features, err := c.negotiate()
	if err != nil {
		return err
	}
	if features&vhostmsg.GPUProtocolDMABuf2 == 0 {
		return fmt.Errorf("the viewer takes no dma-bufs: %w", errors.ErrUnsupported)
	}
	payload := vhostmsg.Append(vhostmsg.Encode(vhostmsg.DMABufScanout{
		Update: area(index, buf.Rect), BufWidth: uint32(buf.Size.X), BufHeight: uint32(buf.Size.Y),
		Stride: buf.Stride, FourCC: buf.FourCC,
	}), buf.Modifier)
	fd, err := unix.FcntlInt(uintptr(buf.FD), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("dup", err)
	}
	f := os.NewFile(uintptr(fd), "dma-buf")
	defer unixfd.Close(f)
	*o = output{dmabuf: true}
	return c.send(vhostmsg.GPUDMABufScanout2, payload, f)
}

func (c *Conn) negotiate() (uint64, error) {
	if c.features != nil {
		return *c.features, nil
	}
	reply, err := vhostmsg.Call(c.conn, vhostmsg.Message{Request: vhostmsg.GPUGetProtocolFeatures})
	if err != nil {
		return 0, err
	}
	features, _, err := vhostmsg.Decode[uint64](reply)
	if err != nil {
		return 0, err
	}
	features &= vhostmsg.GPUProtocolDMABuf2
	c.features = &features
	return features, c.send(vhostmsg.GPUSetProtocolFeatures, vhostmsg.Encode(features))
}

// UpdateDMABuf says that r has changed in the output's dma-buf, and returns once
// the viewer has drawn it.
func (c *Conn) UpdateDMABuf(index int, r image.Rectangle) error {
	o, err := c.output(index)
	if err != nil {
		return err
	}
	if !o.dmabuf {
		return fmt.Errorf("output %d shows no dma-buf", index)
	}
	_, err = vhostmsg.Call(c.conn, vhostmsg.Message{Request: vhostmsg.GPUDMABufUpdate, Payload: vhostmsg.Encode(area(index, r))})
	return err
}

func cursorPos(index int, pos image.Point) vhostmsg.CursorPos {
	return vhostmsg.CursorPos{Output: uint32(index), X: int32(pos.X), Y: int32(pos.Y)}
}

// CursorShape shows a 64 by 64 ARGB8888 cursor with the given hot spot.
func (c *Conn) CursorShape(index int, pos, hot image.Point, pixels []byte) error {
	if len(pixels) != vhostmsg.CursorBytes {
		return fmt.Errorf("a cursor has %d bytes, not %d", vhostmsg.CursorBytes, len(pixels))
	}
	const last = virtiogpu.CursorSize - 1
	u := vhostmsg.CursorUpdate{CursorPos: cursorPos(index, pos), HotX: uint32(min(max(hot.X, 0), last)), HotY: uint32(min(max(hot.Y, 0), last))}
	return c.send(vhostmsg.GPUCursorUpdate, append(vhostmsg.Encode(u), pixels...))
}

// CursorMove moves the cursor, or hides it.
func (c *Conn) CursorMove(index int, pos image.Point, visible bool) error {
	request := vhostmsg.GPUCursorPosHide
	if visible {
		request = vhostmsg.GPUCursorPos
	}
	return c.send(request, vhostmsg.Encode(cursorPos(index, pos)))
}
