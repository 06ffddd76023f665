package display

import (
	"errors"
	"fmt"
	"image"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// xrgb8888 is the DRM format of a frame.
const xrgb8888 = 'X' | 'R'<<8 | '2'<<16 | '4'<<24

// wrap returns f as a dma-buf, or nil if it is to go another way. A dma-buf pins
// its pages, so none is kept for the next time that the frame is shown.
func (c *Conn) wrap(o *output, f device.Frame) *os.File {
	options := c.consoles.options
	suits := options.AnyDisplay || c.has(vhostmsg.GPUProtocolShm) && !c.has(vhostmsg.GPUProtocolPreferShm)
	if options.Wrap == nil || o.noDMABuf || !c.has(vhostmsg.GPUProtocolDMABuf2) || !suits {
		return nil
	}
	buf, err := options.Wrap(f.File, uint64(len(f.Pixels)))
	if err != nil { // some kernels stop at 64 MiB
		o.noDMABuf = true
		c.consoles.log.Info("frames of this size cannot be dma-bufs, so QEMU copies them", "width", f.Size.X, "height", f.Size.Y, "error", err)
	}
	return buf
}

// showWrapped takes over buf, and returns once the display has been told to draw it.
func (c *Conn) showWrapped(index int, f device.Frame, buf *os.File, damage image.Rectangle) error {
	defer unixfd.Close(buf)
	whole := image.Rectangle{Max: f.Size}
	if !c.outputs[index].announced {
		damage = whole
	}
	if err := c.sendDMABuf(index, buf, device.DMABuf{Size: f.Size, Rect: whole, Stride: uint32(f.Stride), FourCC: xrgb8888}); err != nil {
		return err
	}
	return c.UpdateDMABuf(index, damage)
}

// ScanoutDMABuf makes an output show a dma-buf. It returns errors.ErrUnsupported,
// and the socket stays good, if the viewer needs pixels.
func (c *Conn) ScanoutDMABuf(index int, buf device.DMABuf) error {
	if err := errors.Join(c.Scanout(index, buf.Rect.Size()), c.negotiate()); err != nil {
		return err
	}
	if !c.has(vhostmsg.GPUProtocolDMABuf2) || buf.Rect.Empty() {
		return fmt.Errorf("the viewer takes no dma-buf of %v: %w", buf.Rect, errors.ErrUnsupported)
	}
	fd, err := unix.FcntlInt(uintptr(buf.FD), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("dup", err)
	}
	f := os.NewFile(uintptr(fd), "dma-buf")
	defer unixfd.Close(f)
	return c.sendDMABuf(index, f, buf)
}

func (c *Conn) sendDMABuf(index int, f *os.File, buf device.DMABuf) error {
	// A dma-buf does not resize QEMU's console; only a surface does.
	if err := c.announce(index, image.Point{}, make([]byte, pixelSize)); err != nil {
		return err
	}
	c.consoles.dmabuf[index].Store(true)
	return c.send(vhostmsg.GPUDMABufScanout2, vhostmsg.Append(vhostmsg.Encode(vhostmsg.DMABufScanout{
		Update: area(index, buf.Rect), BufWidth: uint32(buf.Size.X), BufHeight: uint32(buf.Size.Y),
		Stride: buf.Stride, FourCC: buf.FourCC,
	}), buf.Modifier), f)
}

// UpdateDMABuf says that r has changed in the output's dma-buf, and returns when
// QEMU replies. SPICE and D-Bus have drawn it by then, but GTK has only queued that.
func (c *Conn) UpdateDMABuf(index int, r image.Rectangle) error {
	if _, err := c.output(index); err != nil {
		return err
	}
	if !c.consoles.dmabuf[index].Load() {
		return fmt.Errorf("output %d shows no dma-buf", index)
	}
	_, err := c.call(vhostmsg.GPUDMABufUpdate, vhostmsg.Encode(area(index, r)))
	return err
}

// leaveDMABuf takes a dma-buf off an output, if it shows one. That turns a SPICE
// display off until its next surface, so it is never done between two dma-bufs.
func (c *Conn) leaveDMABuf(index int) error {
	shown := &c.consoles.dmabuf[index]
	if !shown.Load() {
		return nil
	}
	c.outputs[index].announced = false
	err := c.send(vhostmsg.GPUDMABufScanout, vhostmsg.Encode(vhostmsg.DMABufScanout{Update: vhostmsg.Update{Output: uint32(index)}}))
	if err == nil {
		shown.Store(false)
	}
	return err
}
