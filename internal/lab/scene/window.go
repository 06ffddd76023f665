package scene

import (
	"context"
	"encoding/binary"
	"errors"
	"image"
	"io"
	"net"
	"os"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Paint is the program behind one of the compositor's windows. It draws the frames that
// the compositor asks for, until the socket closes.
func Paint(gpu vgpu.Device, options client.Options, window int, compositor *net.UnixConn) error {
	// Each window is shared in a different way.
	desc := texture(windowSide, windowSide, [Windows]d3d.DXGI_FORMAT{bgra8, rgba8, bgra8}[window], renderTarget|shaderResource)
	desc.MiscFlags = [Windows]uint32{0, 0, transport.MiscLinearExport}[window]
	return WithDevice(gpu, options, func(device *client.Device) error {
		s := newStage(device)
		defer s.close()
		p := newPainter(s)
		timeline, err := device.NewTimeline()
		if err != nil {
			return err
		}
		defer timeline.Close()
		var views [buffers]d3d.ID
		for b := range views {
			shared, err := device.NewSharedTexture(*desc)
			if err != nil {
				return err
			}
			views[b] = s.targetView(s.own(shared.ID, nil))
			s.check("hand over a texture", handOver(shared, compositor))
		}
		for s.failure() == nil {
			var frame uint32
			if err := binary.Read(compositor, binary.LittleEndian, &frame); errors.Is(err, io.EOF) || !s.check("hear from the compositor", err) {
				break
			}
			// Black and then in bands, so that a frame taken too soon looks wrong.
			view := views[frame%buffers]
			setTarget(s.ctx, view, 0, windowSide, windowSide)
			s.ctx.ClearRenderTargetView(view, &[4]float32{})
			for y := 0; y < side; y += side / 4 {
				p.fill(image.Rect(0, y, side, y+side/4), windowColour(window, frame))
			}
			if s.check("finish a frame", timeline.Finish(context.Background())) {
				s.check("answer the compositor", binary.Write(compositor, binary.LittleEndian, frame))
			}
		}
		return s.failure()
	})
}

func handOver(shared *client.Shared, compositor *net.UnixConn) error {
	handle, err := shared.Blob.Share()
	if err != nil {
		return err
	}
	message := pack(offer{handle.ID, shared.Description})
	if handle.File == nil {
		return unixfd.Write(compositor, message)
	}
	defer unixfd.Close(handle.File)
	return unixfd.Write(compositor, message, handle.File)
}

// RunCompositor runs the compositor with three windows. start begins a window on its end of a socket,
// which start then owns, and returns a function that waits for it. A nil start runs the windows
// in this process, each with a context, and so a renderer, of its own.
func RunCompositor(gpu vgpu.Device, options client.Options, frames uint32, start StartWindow, shown func(frame uint32) error) (err error) {
	if start == nil {
		start = inProcess(gpu, options)
	}
	var windows [Windows]*net.UnixConn
	for w := range windows {
		near, far, pairErr := unixfd.Pair(unixfd.SeqPacket)
		if pairErr != nil {
			return pairErr
		}
		wait, startErr := start(w, far)
		if startErr != nil {
			return errors.Join(startErr, near.Close())
		}
		defer func() { err = errors.Join(err, near.Close(), wait()) }()
		windows[w] = near
	}
	return compose(gpu, options, windows, frames, shown)
}

// StartWindow is how RunCompositor starts a window.
type StartWindow func(window int, socket *os.File) (wait func() error, err error)

func inProcess(gpu vgpu.Device, options client.Options) StartWindow {
	return func(window int, socket *os.File) (func() error, error) {
		conn, err := unixfd.Conn(socket)
		if err != nil {
			return nil, err
		}
		done := make(chan error, 1)
		go func() { done <- errors.Join(Paint(gpu, options, window, conn), conn.Close()) }()
		return func() error { return <-done }, nil
	}
}
