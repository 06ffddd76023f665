package d3d11

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
	"github.com/nereid-gpu/nereid/internal/sys/bulk"
)

// update is UpdateSubresource. head is a private copy of the start of whole.
func (ch *channel) update(h transport.Header, head, whole []byte) error {
	u, offset, err := transport.DecodeUpdate(head, h.Size)
	if err != nil {
		return err
	}
	return ch.updateWith(h, u, whole[offset:][:u.ByteSize])
}

func (ch *channel) updateWith(h transport.Header, u transport.Update, data []byte) error {
	t, err := ch.target(h.ObjectID, u.ContextID)
	if err == nil {
		err = ch.useTarget(t, true)
	}
	if err != nil {
		return ch.Refuse(h, err)
	}
	if ch.copies.forget(h.ObjectID); t.recorder != nil {
		ch.s.history.recordUpdate(t, u, data)
	}
	ch.Stream().SetOp(uint32(h.Type))
	var box *layout.Box
	if u.HasBox != 0 {
		box = (*layout.Box)(&u.Box)
	}
	if luma, ok := check.LumaUpdate(t.desc, u.Subresource, box, u.RowPitch, uint64(len(data))); ok {
		ch.enterLibrary(h.Type, t)
		err := dxvk.UpdateLuma(t.context, t.resource, t.desc, u.Subresource, luma, layout.Memory{Data: data, RowPitch: u.RowPitch})
		if t.lock.Unlock(); err != nil {
			return ch.Refuse(h, err)
		}
		return ch.Result(h, d3d.S_OK)
	}
	checked, err := check.Update(t.desc, u.Subresource, box, u.RowPitch, u.DepthPitch, uint64(len(data)))
	if err != nil {
		return ch.Refuse(h, err)
	}
	if !checked.Box.Empty() && !ch.upload(t, u.Subresource, checked.Box, layout.Memory{Data: data, RowPitch: u.RowPitch}) {
		var boxAddress uint64
		if !checked.Whole {
			boxAddress = ch.Stream().Stash(boxBytes(&checked.Box))
		}
		ch.Stream().Queue(t.lock, uintptr(t.context), d3d.SlotID3D11DeviceContext1_UpdateSubresource1, uint64(t.resource),
			uint64(u.Subresource), boxAddress, addressOf(data), uint64(u.RowPitch), uint64(u.DepthPitch), uint64(checked.Flags))
	}
	return ch.Result(h, d3d.S_OK)
}

// upload reports whether it has made an update of a texture by the quicker way for large ones.
func (ch *channel) upload(t target, subresource uint32, box layout.Box, data layout.Memory) bool {
	if t.recorder != nil || !bulk.Pays(len(data.Data)) || t.lock.SkipPredicated.Load() {
		return false
	}
	d, err := ch.s.deviceOf(t.object)
	if err != nil {
		return false
	}
	update := dxvk.Update{Context: t.context, Texture: t.resource, Desc: t.desc, Subresource: subresource, Box: box, Data: data}
	// Another ring's flush would hand a shared texture over without the update, and count it as done.
	if t.object.Tag == 0 {
		update.Lock = t.lock
	}
	ch.enterLibrary(transport.TypeUpdate, t)
	defer t.lock.Unlock()
	return !d.gone && d.uploader.Upload(update)
}

// queueUpdate is the short way for an update of a whole buffer. For any other it does nothing and
// reports false.
func (ch *channel) queueUpdate(h transport.Header, cmd []byte) bool {
	u, offset, err := transport.DecodeUpdate(cmd, h.Size)
	if err != nil {
		return false
	}
	t, err := ch.target(h.ObjectID, u.ContextID)
	if err != nil || !isWholeBufferUpdate(t.desc, &u) {
		return false
	}
	if ch.copies.forget(h.ObjectID); t.recorder != nil {
		ch.s.history.recordUpdate(t, u, cmd[offset:][:u.ByteSize])
	}
	calls := ch.Stream()
	calls.SetOp(uint32(h.Type))
	calls.Queue(t.lock, uintptr(t.context), d3d.SlotID3D11DeviceContext_UpdateSubresource, uint64(t.resource), 0, 0, addressOf(cmd[offset:]), 0, 0)
	return true
}

// isWholeBufferUpdate picks out the update of constants that comes between any
// two draws, and that has no box or pitch to check.
func isWholeBufferUpdate(desc *layout.Resource, u *transport.Update) bool {
	return desc.Kind == layout.Buffer && desc.MiscFlags == 0 && u.Subresource|u.HasBox == 0 && u.ByteSize >= desc.Width
}
