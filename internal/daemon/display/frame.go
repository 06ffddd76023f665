package display

import (
	"errors"
	"fmt"
	"image"
	"net"
	"os"
	"slices"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
)

const pixelSize = 4

// ShowFrame shows f in the best way that QEMU and the host allow.
func (c *Conn) ShowFrame(index int, f device.Frame, damage []image.Rectangle) (kept bool, err error) {
	o, err := c.output(index)
	if err != nil {
		return false, err
	}
	misfit := func(r image.Rectangle) bool { return r.Empty() || !r.In(o.bounds()) }
	if f.Size != o.size || len(damage) == 0 || len(damage) > vhostmsg.MaxShmRects || slices.ContainsFunc(damage, misfit) {
		return false, fmt.Errorf("a frame of size %v with damage %v does not fit output %d of size %v", f.Size, damage, index, o.size)
	}
	if err := c.negotiate(); err != nil {
		return false, err
	}
	if buf := c.wrap(o, f); buf != nil {
		return true, c.showWrapped(index, f, buf, union(damage))
	}
	if err := c.leaveDMABuf(index); err != nil {
		return false, err
	}
	if !o.announced {
		damage = []image.Rectangle{o.bounds()}
	}
	if c.has(vhostmsg.GPUProtocolShm) {
		if err := c.showShared(index, f, damage); !errors.Is(err, vhostmsg.ErrRefused) {
			return false, err
		}
		c.consoles.log.Warn("QEMU refused a frame in shared memory, so frames go through its socket; its own output says why")
		c.features &^= vhostmsg.GPUProtocolShm
	}
	r := union(damage)
	return false, c.drawPixels(index, r, f.Pixels[r.Min.Y*f.Stride+r.Min.X*pixelSize:], f.Stride)
}

func union(rects []image.Rectangle) (all image.Rectangle) {
	for _, r := range rects {
		all = all.Union(r)
	}
	return all
}

// showShared returns once QEMU has copied the damage out of the frame.
func (c *Conn) showShared(index int, f device.Frame, damage []image.Rectangle) error {
	o := &c.outputs[index]
	if o.buffers[f.Slot] != f.ID {
		buffer := vhostmsg.ShmBuffer{
			Output: uint32(index), Index: uint32(f.Slot), Width: uint32(f.Size.X), Height: uint32(f.Size.Y), Stride: uint32(f.Stride),
		}
		if err := c.callShm(vhostmsg.GPUShmBuffer, vhostmsg.Encode(buffer), f.File); err != nil {
			return err
		}
		o.buffers[f.Slot] = f.ID
	}
	payload := vhostmsg.Encode(vhostmsg.ShmFrame{Output: uint32(index), Index: uint32(f.Slot), Count: uint32(len(damage))})
	for _, r := range damage {
		payload = vhostmsg.Append(payload, vhostmsg.Rect{X: uint32(r.Min.X), Y: uint32(r.Min.Y), Width: uint32(r.Dx()), Height: uint32(r.Dy())})
	}
	err := c.callShm(vhostmsg.GPUShmFrame, payload)
	o.announced = o.announced || err == nil
	return err
}

// dropBuffers has QEMU unmap an output's frames.
func (c *Conn) dropBuffers(index int) error {
	for slot, id := range c.outputs[index].buffers {
		if id == 0 {
			continue
		}
		if err := c.callShm(vhostmsg.GPUShmBuffer, vhostmsg.Encode(vhostmsg.ShmBuffer{Output: uint32(index), Index: uint32(slot)})); err != nil {
			return err
		}
	}
	return nil
}

func (c *Conn) callShm(r vhostmsg.Request, payload []byte, files ...*os.File) error {
	reply, err := c.call(r, payload, files...)
	if err != nil {
		return err
	}
	return vhostmsg.Status(reply)
}

// Update draws tightly packed XRGB8888 pixels into r.
func (c *Conn) Update(index int, r image.Rectangle, pixels []byte) error {
	o, err := c.output(index)
	if err != nil || r.Empty() {
		return err
	}
	stride := pixelSize * r.Dx()
	if !r.In(o.bounds()) || len(pixels) < stride*r.Dy() {
		return fmt.Errorf("%d bytes for %v do not fit output %d of size %v", len(pixels), r, index, o.size)
	}
	if err := c.leaveDMABuf(index); err != nil {
		return err
	}
	return c.drawPixels(index, r, pixels, stride)
}

// drawPixels sends r, whose first pixel starts pixels, as one message. QEMU does
// nothing else until it has read a message to its end, so no display sees a part of it.
func (c *Conn) drawPixels(index int, r image.Rectangle, pixels []byte, stride int) error {
	if err := c.announce(index, r.Min, pixels[:pixelSize]); err != nil {
		return err
	}
	return c.sendUpdate(index, r, pixels, stride)
}

// announce gives the console a surface of the output's size, unless it has one.
// Stock QEMU 11.1 switches surfaces only at the next UPDATE, which SPICE never
// draws. So that UPDATE is one pixel that is about to be sent again.
func (c *Conn) announce(index int, at image.Point, pixel []byte) error {
	o := &c.outputs[index]
	if o.announced {
		return nil
	}
	o.announced = true
	s := vhostmsg.Scanout{Output: uint32(index), Width: uint32(o.size.X), Height: uint32(o.size.Y)}
	if err := c.send(vhostmsg.GPUScanout, vhostmsg.Encode(s)); err != nil {
		return err
	}
	return c.sendUpdate(index, image.Rectangle{Min: at, Max: at.Add(image.Pt(1, 1))}, pixel, pixelSize)
}

func (c *Conn) sendUpdate(index int, r image.Rectangle, pixels []byte, stride int) error {
	fields, row, rows := vhostmsg.Encode(area(index, r)), pixelSize*r.Dx(), r.Dy()
	parts := net.Buffers{vhostmsg.Header{Request: vhostmsg.GPUUpdate, Size: uint32(len(fields) + row*rows)}.Append(nil), fields}
	if row == stride {
		row, rows = row*rows, 1
	}
	for y := range rows {
		parts = append(parts, pixels[y*stride:][:row])
	}
	_, err := parts.WriteTo(c.conn)
	return err
}
