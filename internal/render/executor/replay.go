package executor

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// replayBlob stands in for every blob that MAP and UNMAP name.
	replayBlob = 1
	// replayReplies is room for the longest reply, which nobody reads.
	replayReplies = 64 << 20
)

// replay plays a trace on a context's context channel. The trace is as hostile
// as a guest, and meets the same checks.
type replay struct {
	s       *Context
	ch      *Channel
	reader  *trace.Reader
	memory  []byte
	replies []byte
	// written is the length of the last Memory record.
	written uint64
	// ahead reads the coming frame's textures, once one has been opened. frame has the offset of
	// each one's record, by object.
	ahead *trace.Reader
	frame map[uint64]int64
}

func (s *Context) startReplay(file *os.File) {
	s.replay = &replay{s: s, ch: s.control.channel}
	s.workers.Go(func() {
		ended := renderer.TraceEnded{Context: s.id}
		if err := errors.Join(s.replay.play(file), file.Close()); err != nil {
			ended.Error = err.Error()
		}
		s.replay.ch.rest()
		s.send(&ended)
	})
}

func (r *replay) play(file *os.File) (err error) {
	for _, b := range r.s.opts.Backends {
		if err := b.Load(); err != nil {
			return err
		}
	}
	if r.reader, err = trace.OpenFile(file); err != nil {
		return err
	}
	r.reader.CommandLimit = r.s.limits.commandSize.Load()
	r.reader.Wants = func(kind trace.Kind) bool { return kind != trace.Texture }
	// Pages are paid for only when a map touches them.
	r.memory, err = unix.Mmap(-1, 0, math.MaxUint32, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return fmt.Errorf("reserving memory for maps: %w", err)
	}
	r.s.blobs.set(replayBlob, (&Blob{id: replayBlob, mem: r.memory, table: &r.s.blobs}).Hold())
	r.replies = make([]byte, replayReplies)
	for !r.s.ended.Load() {
		record, err := r.reader.Next()
		if err == nil {
			err = r.apply(record)
		}
		if err != nil {
			r.ch.FlushAndAdvance()
			for _, api := range r.s.apis {
				api.FrameEnded()
			}
			if errors.Is(err, io.EOF) || errors.Is(err, trace.ErrCutOff) {
				return nil // whether a cut-off trace may be played is the caller's choice
			}
			return fmt.Errorf("at byte %d: %w", record.Offset, err)
		}
	}
	return ring.ErrStopped
}

func (r *replay) apply(record trace.Record) error {
	switch record.Kind {
	case trace.Commands:
		for stream := record.Data; len(stream) > 0; {
			h, cmd, rest, err := transport.Next(stream)
			if err == nil {
				err = r.command(h, cmd)
			}
			if err != nil {
				return err
			}
			stream = rest
		}
	case trace.Memory:
		r.written = uint64(copy(r.memory, record.Data))
	case trace.Finished:
		for _, api := range r.s.apis {
			api.Finish()
		}
	case trace.Boundary:
		if r.ahead != nil {
			return r.loadFrame()
		}
	}
	return nil
}

func (r *replay) command(h transport.Header, cmd []byte) error {
	switch h.Type {
	case transport.TypeMap:
		c, err := transport.Decode[transport.Map](cmd)
		if err != nil {
			return err
		}
		c.BlobID, c.BlobOffset, c.MapFlags = replayBlob, 0, 0
		cmd = transport.Append(nil, 0, h.Flags, c)
	case transport.TypeUnmap:
		c, err := transport.Decode[transport.Unmap](cmd)
		if err != nil {
			return err
		}
		c.BlobID, c.BlobOffset, c.ByteSize = replayBlob, 0, r.written
		cmd = transport.Append(nil, 0, h.Flags, c)
	case transport.TypeUpdate, transport.TypeRelease, transport.TypeQueryInterface, transport.TypeExportBlob, transport.TypeOpenResource,
		transport.TypeCreateHeap:
	default:
		if h.Type.IsTransport() {
			return nil // rings, events and feedback serve only a guest that waits
		}
	}
	r.ch.reply.set(nil, r.replies)
	if err := r.ch.run(ring.Flat(cmd)); err != nil {
		return err
	}
	if h.Type != transport.TypeOpenResource {
		return nil
	}
	if r.ahead == nil {
		r.ahead, r.frame = r.reader.Fork(), map[uint64]int64{}
		return r.loadFrame()
	}
	c, err := transport.Decode[transport.OpenResource](cmd)
	if offset, recorded := r.frame[c.ObjectID]; err == nil && recorded {
		return r.loadTexture(c.ObjectID, offset)
	}
	return err
}

// loadFrame finds the textures of the coming frame, which were recorded at its end, and loads those
// that are open. One that is opened later in the frame is loaded then.
func (r *replay) loadFrame() error {
	clear(r.frame)
	r.ahead.MoveTo(r.reader.Offset())
	r.ahead.Wants = func(trace.Kind) bool { return false }
	var textures []trace.Record
	// The main reader reports a fault in the file when it gets there.
	for record, fault := r.ahead.Next(); fault == nil && record.Kind != trace.Boundary; record, fault = r.ahead.Next() {
		if record.Kind == trace.Texture {
			r.frame[record.Object], textures = record.Offset, append(textures, record)
		}
	}
	r.ahead.Wants = nil
	for _, record := range textures {
		if err := r.loadTexture(record.Object, record.Offset); err != nil {
			return err
		}
	}
	return nil
}

// loadTexture gives a texture the pixels of the record at offset, if it is open.
func (r *replay) loadTexture(object uint64, offset int64) error {
	if _, _, unknown := r.ch.Stream().Lookup(d3d.ID(object), d3d.ID3D11Texture2D); unknown != nil {
		return nil //nolint:nilerr // it has yet to be opened
	}
	r.ahead.MoveTo(offset)
	record, err := r.ahead.Next()
	if err != nil {
		return err
	}
	return r.ch.run(ring.Flat(transport.AppendUpdate(nil, 2, object, transport.Update{RowPitch: record.Stride}, record.Data)))
}

// Replaying reports whether the context plays a trace instead of serving a guest.
func (s *Context) Replaying() bool { return s.replay != nil }

// ShowPicture sends a picture to whoever asked for the replay, as an export. kind is
// trace.PictureFrame or trace.PictureReadBack.
func (s *Context) ShowPicture(kind uint64, texture renderer.Texture, pixels []byte) {
	memory := renderer.Memory{Kind: renderer.MemoryShared, Size: uint64(texture.Stride) * uint64(texture.Height), Texture: texture}
	var err error
	if memory.File, err = unixfd.Memfd("nereid-picture", memory.Size); err == nil {
		defer unixfd.Close(memory.File)
		if _, err = memory.File.WriteAt(pixels, 0); err == nil {
			_, err = s.stage(renderer.Export{BlobID: kind, Memory: memory})
		}
	}
	if err != nil {
		s.Fail(renderer.FaultFailed, fmt.Errorf("handing a picture over: %w", err))
	}
}
