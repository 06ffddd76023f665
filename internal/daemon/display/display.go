// Package display is the back end's side of the vhost-user-gpu display socket,
// which carries pictures and the cursor to QEMU's consoles.
//
// A frame always travels in a way that lets QEMU show it whole: as a dma-buf, in
// shared memory, or as one message of pixels. A stock QEMU trusts what arrives, so
// this package sends nothing that does not fit the output it is meant for.
package display

import (
	"errors"
	"fmt"
	"image"
	"log/slog"
	"net"
	"os"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// writeBuffer lets QEMU read a message of pixels in few turns.
const writeBuffer = 4 << 20

// Options say when frames go to a display with OpenGL as dma-bufs.
type Options struct {
	// Wrap makes a dma-buf of a memfd's first size bytes. If it is nil, none is made.
	Wrap func(memfd *os.File, size uint64) (*os.File, error)
	// AnyDisplay sends them also to a display that only reads them back, and to a
	// stock QEMU, whose vhost-user-vga crashes if it is reset while it shows one.
	AnyDisplay bool
}

// Consoles are the outputs of one QEMU, which opens a new display socket each
// time that the VM is continued or its driver starts.
type Consoles struct {
	options Options
	log     *slog.Logger
	dmabuf  [virtiogpu.MaxScanouts]atomic.Bool // the output was last given a dma-buf
}

// NewConsoles returns consoles that show nothing yet.
func NewConsoles(o Options, log *slog.Logger) *Consoles { return &Consoles{options: o, log: log} }

// Connect takes over a connected display socket.
func (c *Consoles) Connect(conn *net.UnixConn) *Conn {
	_ = conn.SetWriteBuffer(writeBuffer) // a smaller one is only slower
	return &Conn{consoles: c, conn: conn}
}

// Conn is one display socket. It implements device.FrameDisplay, whose methods are
// called one at a time; Close may be called at any time, and unblocks them.
type Conn struct {
	consoles   *Consoles
	conn       *net.UnixConn
	outputs    [virtiogpu.MaxScanouts]output
	negotiated bool
	features   uint64
}

type output struct {
	size      image.Point
	announced bool                      // the console has a surface of that size
	noDMABuf  bool                      // the kernel makes no dma-buf of that size
	buffers   [device.FrameSlots]uint64 // the ids of the frames that QEMU has mapped
}

func (o *output) bounds() image.Rectangle { return image.Rectangle{Max: o.size} }

// Close closes the socket.
func (c *Conn) Close() error { return c.conn.Close() }

func (c *Conn) send(r vhostmsg.Request, payload []byte, files ...*os.File) error {
	return vhostmsg.Write(c.conn, vhostmsg.Message{Request: r, Payload: payload, Files: files})
}

// call sends a request and returns its reply.
func (c *Conn) call(r vhostmsg.Request, payload []byte, files ...*os.File) ([]byte, error) {
	if err := c.send(r, payload, files...); err != nil {
		return nil, err
	}
	for {
		reply, err := vhostmsg.Read(c.conn)
		reply.Close()
		switch {
		case err != nil:
			return nil, err
		case reply.Request == r:
			return reply.Payload, nil
		case reply.Request != vhostmsg.GPUDMABufUpdate: // stock QEMU 11.1 can answer one from the previous socket
			return nil, fmt.Errorf("request %d was answered by message %d", r, reply.Request)
		}
	}
}

// negotiate sets c.features, the first time that it is called.
func (c *Conn) negotiate() error {
	if c.negotiated {
		return nil
	}
	reply, err := c.call(vhostmsg.GPUGetProtocolFeatures, nil)
	if err != nil {
		return err
	}
	offered, _, err := vhostmsg.Decode[uint64](reply)
	if err != nil {
		return err
	}
	c.negotiated = true
	c.features = offered & (vhostmsg.GPUProtocolDMABuf2 | vhostmsg.GPUProtocolPreferShm | vhostmsg.GPUProtocolShm)
	return c.send(vhostmsg.GPUSetProtocolFeatures, vhostmsg.Encode(c.features))
}

func (c *Conn) has(feature uint64) bool { return c.features&feature != 0 }

func (c *Conn) output(index int) (*output, error) {
	if index < 0 || index >= len(c.outputs) {
		return nil, fmt.Errorf("there is no output %d", index)
	}
	return &c.outputs[index], nil
}

// Modes asks which size the viewer would like for each output.
func (c *Conn) Modes() ([]device.Mode, error) {
	reply, err := c.call(vhostmsg.GPUGetDisplayInfo, nil)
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

// Scanout sets an output's size. QEMU hears of a new size with its first frame,
// because stock QEMU 11.1 leaks a surface that is replaced before it was drawn to.
func (c *Conn) Scanout(index int, size image.Point) error {
	o, err := c.output(index)
	if err != nil {
		return err
	}
	on := size.X > 0 && size.Y > 0
	if on && size == o.size {
		return nil
	}
	if err := c.dropBuffers(index); err != nil {
		return err
	}
	if on {
		*o = output{size: size}
		return nil
	}
	*o = output{}
	return errors.Join(c.leaveDMABuf(index), c.send(vhostmsg.GPUScanout, vhostmsg.Encode(vhostmsg.Scanout{Output: uint32(index)})))
}

func area(index int, r image.Rectangle) vhostmsg.Update {
	return vhostmsg.Update{Output: uint32(index), X: uint32(r.Min.X), Y: uint32(r.Min.Y), Width: uint32(r.Dx()), Height: uint32(r.Dy())}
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
