package d3d11

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/executor/ring"
	"github.com/nereid-gpu/nereid/renderer"
)

// attachPatience is how long an import waits for its attach. Windows resets the
// GPU after two seconds.
const attachPatience = time.Second

// exports is the textures that have been staged with the device.
type exports struct {
	// staging lets one export at a time wait for its answer.
	staging sync.Mutex
	// count is the length of blobIDs.
	count atomic.Int32

	mu      sync.Mutex
	answer  chan *renderer.Exported
	blobIDs map[d3d.ID]uint64
}

func (e *exports) answered(m *renderer.Exported) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.answer != nil {
		e.answer <- m
		e.answer = nil
	}
}

// stage hands memory to the device and waits until the guest can claim it.
func (s *session) stage(blobID uint64, memory renderer.Memory) error {
	e := &s.exports
	e.staging.Lock()
	defer e.staging.Unlock()
	answer := make(chan *renderer.Exported, 1)
	e.mu.Lock()
	e.answer = answer
	e.mu.Unlock()
	if err := s.conn.Send(&renderer.Export{Context: s.id, BlobID: blobID, Memory: memory}); err != nil {
		return err
	}
	select {
	case m := <-answer:
		if m.Error != "" {
			return fmt.Errorf("%s: %w", m.Error, d3d.E_OUTOFMEMORY.Err())
		}
		return nil
	case <-s.done:
		return ring.ErrStopped
	}
}

// withdraw drops the export of a released texture, unless the guest has claimed
// it. Nobody would claim it now, and the device would hold its memory.
func (s *session) withdraw(id d3d.ID) {
	e := &s.exports
	if e.count.Load() == 0 {
		return
	}
	e.mu.Lock()
	blobID, ok := e.blobIDs[id]
	delete(e.blobIDs, id)
	e.count.Store(int32(len(e.blobIDs)))
	e.mu.Unlock()
	if ok {
		s.send(&renderer.Withdraw{Context: s.id, BlobID: blobID})
	}
}

func (ch *channel) exportBlob(h transport.Header, c transport.ExportBlob) error {
	if err := ch.tryExport(d3d.ID(h.ObjectID), c); err != nil {
		return ch.refuse(h, err)
	}
	return ch.result(h, d3d.S_OK)
}

func (ch *channel) tryExport(id d3d.ID, c transport.ExportBlob) error {
	s := ch.s
	if c.BlobID == 0 {
		return errors.New("blob id 0 is for plain memory")
	}
	o, ptr, err := ch.stream().Lookup(id, d3d.ID3D11Texture2D)
	if err != nil {
		return err
	}
	d, err := s.deviceOf(o)
	if err != nil {
		return err
	}
	shared := d.library.Shared(com.Object(ptr))
	if shared == nil || shared.Route == 0 {
		return fmt.Errorf("texture %d was not made for sharing, or the GPU cannot share its kind", id)
	}
	if s.replay != nil {
		s.watched.add(id, d, com.Object(ptr))
		return nil
	}
	_, window, err := ch.window(c.DataResourceID, c.DataOffset, transport.ExportRecordSize)
	if err != nil {
		return err
	}
	if err := s.stage(c.BlobID, shared.Memory); err != nil {
		return err
	}
	e := &s.exports
	e.mu.Lock()
	if e.blobIDs == nil {
		e.blobIDs = map[d3d.ID]uint64{}
	}
	e.blobIDs[id] = c.BlobID
	e.count.Store(int32(len(e.blobIDs)))
	e.mu.Unlock()

	const modifierLinear, modifierInvalid = 0, 1<<56 - 1
	record := transport.ExportRecord{Modifier: modifierInvalid, AllocationSize: shared.Memory.Size, PlaneCount: 1}
	record.Planes[0] = transport.Plane{Offset: shared.Memory.Texture.Offset, Pitch: shared.RowPitch()}
	if shared.Memory.Kind != renderer.MemoryOpaque {
		record.Modifier, record.TextureLayout = modifierLinear, d3d.D3D11_TEXTURE_LAYOUT_ROW_MAJOR
	}
	record.Append(window[:0])
	return nil
}

func (ch *channel) openResource(h transport.Header, c transport.OpenResource) error {
	// Windows reads this reply without asking for it.
	if len(ch.reply.room) >= transport.ReplyHeaderSize {
		h.Flags |= transport.FlagReply
	}
	if c.ObjectID == 0 {
		return ch.refuse(h, errors.New("the texture is given no id"))
	}
	texture, err := ch.tryOpen(d3d.ID(h.ObjectID), c)
	hr := d3d.S_OK
	if err != nil {
		if err := ch.refusal(h, err); err != nil {
			return err
		}
		hr = statusOf(err)
	}
	if err := ch.stream().Register(d3d.ID(c.ObjectID), uintptr(texture), d3d.ID3D11Texture2D); err != nil {
		return ch.refuse(h, err)
	}
	if texture != 0 && ch.s.recorder.active() {
		ch.watchImport(d3d.ID(c.ObjectID))
	}
	return ch.result(h, hr)
}

func (ch *channel) tryOpen(deviceID d3d.ID, c transport.OpenResource) (com.Object, error) {
	s := ch.s
	var b *blob
	if s.replay == nil {
		err := ch.block(func() (err error) {
			b, err = s.blobs.get(c.ResourceID, s.blobs.queued.Load(), time.After(attachPatience))
			return err
		})
		if err != nil {
			return 0, err
		}
		defer b.drop()
		if b.texture == nil {
			return 0, fmt.Errorf("resource %d is not a texture", c.ResourceID)
		}
	}
	o, _, err := ch.stream().Lookup(deviceID, d3d.ID3D11Device)
	if err != nil {
		return 0, err
	}
	d, err := s.deviceOf(o)
	if err != nil {
		return 0, err
	}
	claim := layout.Resource{
		Kind: layout.Texture2D, Format: layout.Format(c.Format), Width: c.Width, Height: c.Height, Depth: 1,
		MipLevels: c.MipLevels, ArraySize: c.ArraySize, Samples: c.SampleCount,
		Usage: c.Usage, BindFlags: c.BindFlags, CPUAccessFlags: c.CPUAccessFlags, MiscFlags: c.MiscFlags,
	}
	s.status.LastCall.Store(uint32(transport.TypeOpenResource))
	if b == nil {
		return standIn(d, claim)
	}
	return d.library.OpenShared(d.object, *b.texture, &claim, d.lock)
}
