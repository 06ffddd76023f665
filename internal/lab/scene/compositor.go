package scene

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"net"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// The compositor's screen is a row of square windows, each drawn by a program of its own.
const (
	Windows    = 3
	windowSide = 128
	// buffers is how many textures each window has: it draws one while the other is composed.
	buffers = 2
)

// windowColour is what a window shows in a frame. It is never black.
func windowColour(window int, frame uint32) colour {
	return colour{uint8(frame), uint8(frame >> 8), uint8(64 * (window + 1)), 255}
}

// FrameNumber reads the number of a composed frame, and fails if the frame is torn or black.
func FrameNumber(picture *image.RGBA) (uint32, error) {
	return frameNumber(picture, func(c colour) colour { return c })
}

// frameNumber takes a picture whose bytes are in the order that swizzle gives, and its own inverse.
func frameNumber(picture *image.RGBA, swizzle func(colour) colour) (uint32, error) {
	if size := picture.Rect.Size(); size != image.Pt(Windows*windowSide, windowSide) {
		return 0, fmt.Errorf("the screen's size is %v, which is not the compositor's", size)
	}
	first := swizzle(colour(picture.Pix))
	frame := uint32(first[0]) | uint32(first[1])<<8
	var want []byte
	for window := range Windows {
		c := swizzle(windowColour(window, frame))
		want = append(want, bytes.Repeat(c[:], windowSide)...)
	}
	for y := range windowSide {
		if row := picture.Pix[y*picture.Stride:][:len(want)]; !bytes.Equal(row, want) {
			x := 0
			for colour(row[4*x:]) == colour(want[4*x:]) {
				x++
			}
			return 0, fmt.Errorf("frame %d is torn or black: pixel (%d, %d) is %v, not %v", frame, x, y, swizzle(colour(row[4*x:])), swizzle(colour(want[4*x:])))
		}
	}
	return frame, nil
}

// inspector stands between a swap chain and the device, and looks at each frame's memory at
// the moment when it is scanned out. A screen may drop frames; this sees them all.
type inspector struct {
	vgpu.Device
	vgpu.Context
	shown atomic.Uint32
}

func (i *inspector) NewContext(capset uint32, timelines int, name string) (_ vgpu.Context, err error) {
	i.Context, err = i.Device.NewContext(capset, timelines, name)
	return i, err
}

func (i *inspector) Scanout(blob vgpu.Blob, fb vgpu.Framebuffer) error {
	if blob.Bytes() == nil {
		return errors.New("the device did not map a texture that is for display")
	}
	picture := &image.RGBA{Pix: blob.Bytes()[fb.Offset:], Stride: int(fb.Stride), Rect: image.Rect(0, 0, int(fb.Width), int(fb.Height))}
	frame, err := frameNumber(picture, func(c colour) colour { return colour{c[2], c[1], c[0], c[3]} })
	if err != nil {
		return err
	}
	if want := i.shown.Add(1); frame != want {
		return fmt.Errorf("frame %d came when frame %d was due", frame, want)
	}
	return i.Context.Scanout(blob, fb)
}

// compose opens the textures of three windows, each of which runs Paint at the other end of a
// SOCK_SEQPACKET socket, and shows frames numbered from 1. It fails if any is torn, black or
// out of order. It calls shown while each frame is on the screen.
func compose(gpu vgpu.Device, options client.Options, windows [Windows]*net.UnixConn, frames uint32, shown func(frame uint32) error) error {
	watch := &inspector{Device: gpu}
	return WithDevice(watch, options, func(device *client.Device) error {
		s := newStage(device)
		defer s.close()
		p := newPainter(s)
		var views [Windows][buffers]d3d.ID
		for w, conn := range windows {
			for b := range buffers {
				views[w][b] = s.shaderView(s.own(openWindow(device, conn)))
			}
		}
		// RGBA makes the swap chain convert, as it must for many programs.
		chain, err := device.NewSwapChain(client.SwapChainConfig{Width: Windows * windowSide, Height: windowSide, Format: rgba8})
		if !s.check("create a swap chain", err) {
			return s.failure()
		}
		defer chain.Close()
		screen := s.targetView(chain.BackBuffer)
		setTarget(s.ctx, screen, 0, Windows*windowSide, windowSide)
		s.ctx.PSSetShader(p.textured, nil, 0)

		each := func(what string, do func(*net.UnixConn) error) {
			for w, conn := range windows {
				if s.failure() == nil {
					s.check(fmt.Sprintf("%s window %d", what, w), do(conn))
				}
			}
		}
		ask := func(frame uint32) {
			each("ask", func(conn *net.UnixConn) error { return binary.Write(conn, binary.LittleEndian, frame) })
		}
		ask(1)
		for frame := uint32(1); frame <= frames && s.failure() == nil; frame++ {
			each("hear from", func(conn *net.UnixConn) error { return binary.Read(conn, binary.LittleEndian, new(uint32)) })
			// Once the previous frame is out, the windows may draw over what it was made of.
			if s.check("show a frame", chain.Wait()) && frame < frames {
				ask(frame + 1)
			}
			if frame > 1 {
				s.check("at a frame", shown(frame-1))
			}
			s.ctx.ClearRenderTargetView(screen, &[4]float32{})
			for w := range Windows {
				s.ctx.PSSetShaderResources(0, 1, views[w][frame%buffers:][:1])
				p.draw(rectangle{Seed: seed{Area: [4]float32{float32(w) / Windows, 0, float32(w+1) / Windows, 1}}})
			}
			s.check("show a frame", chain.Present())
		}
		if s.check("show the last frame", chain.Wait()) && expect(s, "frames shown", watch.shown.Load(), frames) {
			s.check("at the last frame", shown(frames))
		}
		return s.failure()
	})
}

// offer is the message in which a window hands over one of its textures.
type offer struct {
	ResourceID  uint32
	Description client.Description
}

func openWindow(device *client.Device, conn *net.UnixConn) (d3d.ID, error) {
	var o offer
	message := make([]byte, binary.Size(o))
	n, files, err := unixfd.Read(conn, message, 1)
	defer unixfd.Close(files...)
	if err == nil {
		_, err = binary.Decode(message[:n], binary.LittleEndian, &o)
	}
	if err != nil {
		return 0, fmt.Errorf("receive a window's texture: %w", err)
	}
	handle := vgpu.Handle{ID: o.ResourceID}
	if len(files) > 0 {
		handle.File = files[0]
	}
	return device.OpenShared(handle, o.Description)
}
