package client

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/sys/bulk"
)

const (
	// pieceSize is the most data in one UPDATE. A larger update is sent as several boxes, which
	// bounds the memory that carries it, and lets the host copy one while the guest writes the next.
	pieceSize = 4 << 20
	// maxUpdate is the most data that every known host takes in one UPDATE. A planar or depth
	// texture is split only above it, since hosts differ on boxes in those.
	maxUpdate = 256 << 20
)

// Update is UpdateSubresource. Wire version 1 cannot name a deferred context, and its host
// applies such an update at once.
func (c *Context) Update(id d3d.ID, subresource uint32, box *d3d.D3D11_BOX, data Data) d3d.HRESULT {
	r := c.client.resource(id)
	if r == nil {
		return d3d.E_INVALIDARG
	}
	return c.lane.update(c.deferredID(), id, &r.layout, subresource, box, data)
}

func (l *Lane) update(context, id d3d.ID, r *layout.Resource, subresource uint32, box *d3d.D3D11_BOX, data Data) d3d.HRESULT {
	extent, ok := r.Subresource(subresource)
	cmd := transport.Update{Subresource: subresource, RowPitch: data.RowPitch, DepthPitch: data.DepthPitch, ContextID: uint64(context)}
	if ok && box != nil {
		if layout.Box(*box).Empty() {
			return d3d.S_OK
		}
		extent, ok = extent.Crop(layout.Box(*box))
		cmd.HasBox, cmd.Box = 1, transport.Box(*box)
	}
	if cmd.RowPitch == 0 && !data.Literal {
		cmd.RowPitch = uint32(extent.RowBytes())
	}
	if cmd.DepthPitch == 0 && !data.Literal {
		cmd.DepthPitch = cmd.RowPitch * uint32(extent.Rows())
	}
	size := extent.Span(cmd.RowPitch, cmd.DepthPitch)
	if !ok || size > uint64(len(data.Bytes)) {
		return d3d.E_INVALIDARG
	}
	most := uint64(pieceSize)
	if extent.Block.Planar() || r.BindFlags&d3d.D3D11_BIND_DEPTH_STENCIL != 0 {
		most = maxUpdate
	}
	// A narrow box of a wide picture is packed, so that the gaps between its rows are not sent.
	if size > most || size > 2*extent.Size() {
		l.updateInPieces(id, cmd, extent, data.Bytes, most)
		return d3d.S_OK
	}
	bulk.Copy(l.beginUpdate(id, cmd, size), data.Bytes)
	l.ring.End()
	return d3d.S_OK
}

// beginUpdate takes the ring, and returns the room for the command's data.
func (l *Lane) beginUpdate(id d3d.ID, cmd transport.Update, size uint64) []byte {
	cmd.ByteSize = uint32(size)
	var storage [transport.UpdateSizeV2]byte
	head, padding := transport.AppendUpdateHead(storage[:0], int(l.version), uint64(id), cmd)
	buffer := l.Ring().Begin(len(head)+int(size)+padding, 0)
	return buffer[copy(buffer, head):][:size]
}

// updateInPieces sends the box of whole as boxes of at most so many bytes, tightly packed.
func (l *Lane) updateInPieces(id d3d.ID, whole transport.Update, extent layout.Extent, data []byte, most uint64) {
	source := layout.Memory{Data: data, RowPitch: whole.RowPitch, DepthPitch: whole.DepthPitch}
	for box, piece := range extent.Pieces(most) {
		cmd, at, tight := whole, whole.Box, piece.Tight(nil)
		if piece != extent {
			cmd.HasBox, cmd.Box = 1, transport.Box{
				Left: at.Left + box.Left, Top: at.Top + box.Top, Front: at.Front + box.Front,
				Right: at.Left + box.Right, Bottom: at.Top + box.Bottom, Back: at.Front + box.Back,
			}
		}
		cmd.RowPitch, cmd.DepthPitch = tight.RowPitch, tight.DepthPitch
		extent.Pack(l.beginUpdate(id, cmd, piece.Size()), source, box)
		l.ring.End()
	}
}
