package d3d11

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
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

// replay plays a trace on a session's context channel. The trace is as hostile
// as a guest, and meets the same checks. Its methods do nothing on nil.
type replay struct {
	s       *session
	ch      *channel
	reader  *trace.Reader
	memory  []byte
	replies []byte
	// written is the length of the last Memory record.
	written  uint64
	imported bool
}

func (s *session) startReplay(file *os.File) {
	s.replay = &replay{s: s, ch: &s.control.channel}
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
	if _, err := r.s.library(); err != nil {
		return err
	}
	if r.reader, err = trace.OpenFile(file); err != nil {
		return err
	}
	// Pages are paid for only when a map touches them.
	r.memory, err = unix.Mmap(-1, 0, math.MaxUint32, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return fmt.Errorf("reserving memory for maps: %w", err)
	}
	r.s.blobs.set(replayBlob, (&blob{id: replayBlob, mem: r.memory}).hold())
	r.replies = make([]byte, replayReplies)
	for !r.s.ended.Load() {
		record, err := r.reader.Next()
		if err == nil {
			err = r.apply(record)
		}
		if err != nil {
			r.ch.settle()
			r.frameEnded()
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
		r.finish()
	case trace.Boundary:
		return r.loadImports()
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
	case transport.TypeUpdate, transport.TypeRelease, transport.TypeQueryInterface, transport.TypeExportBlob, transport.TypeOpenResource:
	default:
		if h.Type.IsTransport() {
			return nil // rings, events and feedback serve only a guest that waits
		}
	}
	r.ch.reply.set(nil, r.replies)
	if err := r.ch.run(ring.Flat(cmd)); err != nil {
		return err
	}
	if h.Type == transport.TypeOpenResource {
		r.imported = true
		return r.loadImports()
	}
	return nil
}

// loadImports gives the imported textures the contents that they were found to
// have at the end of the coming frame.
func (r *replay) loadImports() error {
	if !r.imported {
		return nil
	}
	// The main reader reports a fault in the file when it gets there.
	ahead := r.reader.Fork()
	for record, fault := ahead.Next(); fault == nil && record.Kind != trace.Boundary; record, fault = ahead.Next() {
		if record.Kind != trace.Texture {
			continue
		}
		// A texture that is opened later in the frame is loaded then.
		if _, _, err := r.ch.stream().Lookup(d3d.ID(record.Object), d3d.ID3D11Texture2D); err != nil {
			continue
		}
		update := transport.AppendUpdate(nil, 2, record.Object, transport.Update{RowPitch: record.Stride}, record.Data)
		if err := r.ch.run(ring.Flat(update)); err != nil {
			return err
		}
	}
	return nil
}

// standIn makes a private texture in place of another context's.
func standIn(d *gpuDevice, claim layout.Resource) (com.Object, error) {
	if !d.s.admit(&claim) {
		return 0, d3d.E_OUTOFMEMORY.Err()
	}
	claim.MiscFlags &^= dxvk.MiscSharing
	texture, err := dxvk.CreatePlain(d.object, claim)
	if err == nil {
		d.s.charge(texture, &claim)
	}
	return texture, err
}

// finish waits for the GPU, as the guest did before it reused memory.
func (r *replay) finish() {
	for _, d := range *r.s.objects.devices.Load() {
		if d.opened.Do(d.open); d.err == nil {
			d.finish()
		}
	}
}

func (r *replay) frameEnded() {
	if r != nil {
		r.finish()
		r.s.watched.changed(func(_ d3d.ID, p picture) { r.show(trace.PictureFrame, p) })
	}
}

func (r *replay) readBack(desc *layout.Resource, subresource uint32, m layout.Memory) {
	if r != nil && desc.Kind == layout.Texture2D && subresource == 0 {
		r.show(trace.PictureReadBack, picture{*desc, m.RowPitch, m.Data})
	}
}

// show sends a picture to whoever asked for the replay, as an export.
func (r *replay) show(kind uint64, p picture) {
	memory := renderer.Memory{Kind: renderer.MemoryShared, Size: uint64(p.stride) * uint64(p.desc.Height), Texture: renderer.Texture{
		Width: p.desc.Width, Height: p.desc.Height, Format: dxvk.DisplayFormat(p.desc.Format), Stride: p.stride,
	}}
	if memory.Texture.Format == 0 {
		return
	}
	var err error
	if memory.File, err = unixfd.Memfd("nereid-picture", memory.Size); err == nil {
		defer unixfd.Close(memory.File)
		if _, err = memory.File.WriteAt(p.pixels, 0); err == nil {
			err = r.s.stage(kind, memory)
		}
	}
	if err != nil {
		r.s.fail(renderer.FaultFailed, fmt.Errorf("handing a picture over: %w", err))
	}
}
