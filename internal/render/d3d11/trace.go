package d3d11

import (
	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/exported"
	"github.com/nereid-gpu/nereid/renderer"
)

func (ch *channel) watchImport(id d3d.ID) {
	if o, ptr, err := ch.Stream().Lookup(id, d3d.ID3D11Texture2D); err == nil {
		if d, err := ch.s.deviceOf(o); err == nil {
			ch.s.watched.add(id, d, com.Object(ptr))
		}
	}
}

// recordImports records the textures that other contexts have drawn into. It
// runs at the end of a frame, when the guest still holds their producers off.
func (s *session) recordImports() {
	if !s.Recording() || s.watched.count.Load() == 0 {
		return
	}
	s.watched.changed(func(id d3d.ID, p picture) { s.RecordTexture(id, p.stride, p.pixels) })
	s.RecordBoundary()
}

// FrameEnded comes after each signal that a guest can wait for.
func (s *session) FrameEnded() {
	s.recordImports()
	if s.Replaying() {
		s.Finish()
		s.watched.changed(func(_ d3d.ID, p picture) { s.show(trace.PictureFrame, p) })
	}
}

// showReadBack shows a replay what the guest read from a texture.
func (s *session) showReadBack(desc *layout.Resource, subresource uint32, m layout.Memory) {
	if s.Replaying() && desc.Kind == layout.Texture2D && subresource == 0 {
		s.show(trace.PictureReadBack, picture{*desc, m.RowPitch, m.Data})
	}
}

func (s *session) show(kind uint64, p picture) {
	if format := exported.DisplayFormat(p.desc.Format); format != 0 {
		s.ShowPicture(kind, renderer.Texture{Width: p.desc.Width, Height: p.desc.Height, Format: format, Stride: p.stride}, p.pixels)
	}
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
