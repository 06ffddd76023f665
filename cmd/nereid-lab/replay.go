package main

import (
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/nereid-gpu/nereid/internal/daemon/server"
	"github.com/nereid-gpu/nereid/internal/lab/replay"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/operator/settings"
	"github.com/nereid-gpu/nereid/internal/sys/safefile"
)

type replayCmd struct{ settings.Replay }

func (c *replayCmd) Run(ctx context.Context) (err error) {
	file, err := os.Open(c.Trace)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	s, err := c.Resolve()
	if err != nil {
		return err
	}
	cfg, err := s.Server("")
	if err != nil {
		return err
	}
	limits := replay.Limits(cfg.Device.Limits)
	wireVersion, err := c.verify(file, limits.CommandSize)
	if err != nil {
		return fmt.Errorf("%s: %w", c.Trace, err)
	}
	r := cfg.Renderers
	helper, err := server.StartReplayer(
		server.Renderers{WireVersion: wireVersion, GPU: r.GPU, RenderNode: r.RenderNode, DXVK: r.DXVK, VKD3D: r.VKD3D},
		cfg.Sandbox, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, helper.Close()) }()

	var frames, readBacks int
	start := time.Now()
	calls, err := replay.Play(ctx, helper.Source(0), file, limits, func(kind uint64, picture *image.RGBA) error {
		if kind == trace.PictureFrame {
			frames++
			return c.save(fmt.Sprintf("frame-%06d.png", frames), picture)
		}
		readBacks++
		return c.save(fmt.Sprintf("readback-%06d.png", readBacks), picture)
	})
	if crash, ok := errors.AsType[*replay.Crash](err); ok {
		err = fmt.Errorf("%w in %s", err, callName(transport.Type(crash.LastCall)))
	}
	if err != nil {
		return fmt.Errorf("%s: after %d calls and %d frames: %w", c.Trace, calls, frames, err)
	}
	_, err = fmt.Printf("%d calls, %d frames and %d read-backs in %v\n", calls, frames, readBacks, time.Since(start).Round(time.Millisecond))
	return err
}

// verify reads the whole trace before anything is started or written.
func (c *replayCmd) verify(file *os.File, commandSize uint64) (wireVersion int, err error) {
	reader, err := trace.OpenFile(file)
	if err != nil {
		return 0, err
	}
	reader.CommandLimit = commandSize
	if err = reader.Verify(); errors.Is(err, trace.ErrCutOff) {
		if c.Partial {
			return reader.WireVersion, nil
		}
		err = fmt.Errorf("%w; end a recording with trace-stop, or play what there is with --partial", err)
	}
	return reader.WireVersion, err
}

func (c *replayCmd) save(name string, picture *image.RGBA) error {
	if c.Frames == "" {
		return nil
	}
	if err := os.MkdirAll(c.Frames, 0o700); err != nil {
		return err
	}
	encoder := png.Encoder{CompressionLevel: png.BestSpeed}
	return safefile.WritePNG(filepath.Join(c.Frames, name), func(w io.Writer) error { return encoder.Encode(w, picture) })
}

func callName(t transport.Type) string {
	for _, m := range msg.Methods {
		if m.Op == t {
			return m.Name
		}
	}
	return t.String()
}
