package d3d11

import (
	"errors"
	"fmt"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/renderer"
)

// attachPatience is how long an import waits for its attach. Windows resets the
// GPU after two seconds.
const attachPatience = time.Second

func (ch *channel) exportBlob(h transport.Header, c transport.ExportBlob) error {
	if err := ch.tryExport(d3d.ID(h.ObjectID), c); err != nil {
		return ch.Refuse(h, err)
	}
	return ch.Result(h, d3d.S_OK)
}

func (ch *channel) tryExport(id d3d.ID, c transport.ExportBlob) error {
	s := ch.s
	if c.BlobID == 0 {
		return errors.New("blob id 0 is for plain memory")
	}
	o, ptr, err := ch.Stream().Lookup(id, d3d.ID3D11Texture2D)
	if err != nil {
		return err
	}
	d, err := s.deviceOf(o)
	if err != nil {
		return err
	}
	shared := s.textures.find(o.Tag)
	if shared == nil {
		return fmt.Errorf("texture %d was not made for sharing, or the GPU cannot share its kind", id)
	}
	if s.Replaying() {
		s.watched.add(id, d, com.Object(ptr))
		return nil
	}
	_, window, err := ch.Window(c.DataResourceID, c.DataOffset, transport.ExportRecordSize)
	if err != nil {
		return err
	}
	if err := s.export(shared, id, c.BlobID); err != nil {
		return err
	}

	const modifierLinear, modifierInvalid = 0, 1<<56 - 1
	record := transport.ExportRecord{Modifier: modifierInvalid, AllocationSize: shared.Memory.Size, PlaneCount: 1}
	record.Planes[0] = transport.Plane{Offset: shared.Memory.Texture.Offset, Pitch: shared.RowPitch()}
	if shared.Memory.Kind != renderer.MemoryOpaque {
		record.Modifier, record.TextureLayout = modifierLinear, d3d.D3D11_TEXTURE_LAYOUT_ROW_MAJOR
	}
	record.Append(window[:0])
	return nil
}

// export hands a texture's memory to the device, which counts it from then on. The texture itself
// is still charged only if that memory is a twin.
func (s *session) export(t *sharedTexture, id d3d.ID, blobID uint64) error {
	if !t.HasTwin() {
		s.setCharge(s.gpu, t.Texture, 0)
	}
	key, release, err := s.Export(id, renderer.Export{BlobID: blobID, Memory: t.Memory, WriteCount: t.WriteCount()})
	if err != nil {
		s.charge(t.Texture, t.storage())
		return err
	}
	s.textures.setKey(t, key)
	t.exports.Add(1)
	t.device.sharing.OnFree(t.Shared, release)
	return nil
}

// open makes a texture on an attached one, which stays in the device's account while it lives.
func (s *session) open(d *gpuDevice, b *executor.Blob, claim layout.Resource) (com.Object, error) {
	if b.Texture().Kind != renderer.MemoryOpaque && !s.admit(&claim) {
		return 0, d3d.E_OUTOFMEMORY.Err()
	}
	shared, err := d.sharing.Open(*b.Texture(), &claim)
	if err != nil {
		return 0, err
	}
	t := s.textures.add(d, shared)
	s.textures.setKey(t, b.Key())
	t.exports.Add(1)
	d.sharing.OnFree(shared, s.Hold(b))
	if t.HasTwin() {
		s.charge(t.Texture, t.storage())
	}
	return t.Texture, nil
}

func (ch *channel) openResource(h transport.Header, c transport.OpenResource) error {
	// Windows reads this reply without asking for it.
	if ch.ReplyRoom() >= transport.ReplyHeaderSize {
		h.Flags |= transport.FlagReply
	}
	if c.ObjectID == 0 {
		return ch.Refuse(h, errors.New("the texture is given no id"))
	}
	texture, err := ch.tryOpen(d3d.ID(h.ObjectID), c)
	hr := d3d.S_OK
	if err != nil {
		if err := ch.Refusal(h, err); err != nil {
			return err
		}
		hr = executor.StatusOf(err)
	}
	if err := ch.Stream().Register(d3d.ID(c.ObjectID), uintptr(texture), d3d.ID3D11Texture2D); err != nil {
		return ch.Refuse(h, err)
	}
	if opened := ch.Stream().Find(d3d.ID(c.ObjectID), d3d.ID3D11Texture2D); opened != nil {
		if device, _, err := ch.Stream().Lookup(d3d.ID(h.ObjectID), d3d.ID3D11Device); err == nil {
			ch.s.history.keepOpened(opened, device)
		}
	}
	if texture != 0 && ch.s.Recording() {
		ch.watchImport(d3d.ID(c.ObjectID))
	}
	return ch.Result(h, hr)
}

func (ch *channel) tryOpen(deviceID d3d.ID, c transport.OpenResource) (com.Object, error) {
	s := ch.s
	var b *executor.Blob
	if !s.Replaying() {
		err := ch.Block(func() (err error) {
			b, err = s.AwaitBlob(c.ResourceID, attachPatience)
			return err
		})
		if err != nil {
			return 0, err
		}
		defer b.Drop()
		if b.Texture() == nil {
			return 0, fmt.Errorf("resource %d is not a texture", c.ResourceID)
		}
	}
	o, _, err := ch.Stream().Lookup(deviceID, d3d.ID3D11Device)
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
	s.Status.LastCall.Store(uint32(transport.TypeOpenResource))
	if b == nil {
		return standIn(d, claim)
	}
	return s.open(d, b, claim)
}
