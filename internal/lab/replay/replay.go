// Package replay has a renderer play a recorded trace, with no VM.
package replay

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"math"
	"os"
	"slices"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// maxSide is the largest side of a Direct3D 11 texture.
	maxSide = 16384
	// processRoom is added to the limit on memory for the renderer's own, as the device adds it.
	processRoom = 256 << 20
)

// Limits gives a replay the limits that a device gives its only context.
func Limits(l device.Limits) renderer.Limits {
	return renderer.Limits{
		Memory: min(l.ContextMemory, math.MaxInt64) + processRoom, CommandSize: l.CommandSize,
		Objects: uint32(min(l.ContextObjects, math.MaxUint32)), HangTimeout: l.HangTimeout,
	}
}

// Show receives a replay's pictures in order. kind is trace.PictureFrame or
// trace.PictureReadBack.
type Show func(kind uint64, picture *image.RGBA) error

// Play has a renderer from source, which must be set to replay, play a trace.
// It returns the number of calls made.
func Play(ctx context.Context, source renderer.Source, file *os.File, limits renderer.Limits, show Show) (calls uint64, err error) {
	status, statusFile, err := renderer.NewStatus()
	if err != nil {
		return 0, err
	}
	defer status.Unmap()
	defer unixfd.Close(statusFile)
	process, err := source.Open(ctx)
	if err != nil {
		return 0, err
	}
	defer context.AfterFunc(ctx, process.Kill)()

	const id = 1
	conn := process.Conn()
	err = errors.Join(
		conn.Send(&renderer.Setup{Version: renderer.Version, Role: renderer.RoleContexts}),
		conn.Send(&renderer.CreateContext{Context: id, Capset: uint32(capset.Neptune), Name: "replay", Limits: limits, Status: statusFile}),
		conn.Send(&renderer.StartTrace{Context: id, File: file}),
	)
	if err == nil {
		_, err = conn.ReceiveHello()
	}
	if err == nil {
		err = follow(conn, show)
	}
	process.Kill()
	exit := process.Wait()
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, io.EOF):
		err = &Crash{Exit: exit, LastCall: status.LastCall.Load()}
	}
	return status.Calls.Load(), err
}

// Crash is the error of a renderer that ended in the middle of a trace.
type Crash struct {
	Exit error
	// LastCall is the cmd_type of the call that it was in.
	LastCall uint32
}

func (c *Crash) Error() string { return fmt.Sprintf("the renderer ended (%v)", c.Exit) }

func follow(conn *renderer.Conn, show Show) error {
	for {
		m, err := conn.Receive()
		if err != nil {
			return err
		}
		switch m := m.(type) {
		case *renderer.Fault:
			return m
		case *renderer.TraceEnded:
			if m.Error != "" {
				return errors.New(m.Error)
			}
			return nil
		case *renderer.Export:
			var picture *image.RGBA
			if picture, err = readPicture(m.Memory); err == nil {
				err = show(m.BlobID, picture)
			}
			if err == nil {
				err = conn.Send(&renderer.Exported{Context: m.Context, BlobID: m.BlobID})
			}
		}
		renderer.CloseFiles(m)
		if err != nil {
			return err
		}
	}
}

// readPicture makes an opaque picture, as a screen would, of a linear texture.
func readPicture(m renderer.Memory) (*image.RGBA, error) {
	const formatRGBA = 67
	t := m.Texture
	if t.Width > maxSide || t.Height > maxSide {
		return nil, fmt.Errorf("the renderer sent a picture of %dx%d", t.Width, t.Height)
	}
	picture := image.NewRGBA(image.Rect(0, 0, int(t.Width), int(t.Height)))
	for y := range int(t.Height) {
		if _, err := m.File.ReadAt(picture.Pix[y*picture.Stride:][:picture.Stride], int64(y)*int64(t.Stride)); err != nil {
			return nil, fmt.Errorf("the renderer sent a picture with no row %d: %s", y, err.Error())
		}
	}
	for pixel := range slices.Chunk(picture.Pix, 4) {
		if t.Format != formatRGBA {
			pixel[0], pixel[2] = pixel[2], pixel[0]
		}
		pixel[3] = 0xFF
	}
	return picture, nil
}
