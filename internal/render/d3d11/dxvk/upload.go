package dxvk

import (
	"slices"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/sys/bulk"
)

const (
	// keptShapes and maxUpload bound the memory of an Uploader, which no limit counts.
	keptShapes = 8
	maxUpload  = 8 << 20
)

// An Uploader fills large parts of textures with several processors. UpdateSubresource copies with
// one, which takes the bytes out of the guest's cache at about half the speed that it wrote them, and
// keeps the context from a ring that draws meanwhile.
//
// The zero value is ready for use. The caller of any method holds the immediate context.
type Uploader struct {
	shapes []uploadShape // the most recently used is last
	closed bool
}

// An uploadShape has a texture from its second use on, since making one costs more than a small upload.
type uploadShape struct {
	desc    layout.Resource
	texture com.Object
}

// An Update is UpdateSubresource on the immediate context, with a box that has been checked.
type Update struct {
	Context com.Object
	// Lock is the context's, or nil if no other thread may have the context during the update.
	Lock        sync.Locker
	Texture     com.Object
	Desc        *layout.Resource
	Subresource uint32
	Box         layout.Box
	Data        layout.Memory
}

// Upload makes an update, and lets go of the lock while it copies. It reports false if the caller is
// to call UpdateSubresource instead.
func (u *Uploader) Upload(c Update) bool {
	desc, block := c.Desc, c.Desc.Format.Block()
	if !bulk.Pays(len(c.Data.Data)) || desc.Kind != layout.Texture2D || desc.CPUAccessFlags != 0 || desc.MiscFlags&d3d.D3D11_RESOURCE_MISC_TILED != 0 ||
		block.Planar() || desc.Format.DepthStencil() || desc.BindFlags&d3d.D3D11_BIND_DEPTH_STENCIL != 0 ||
		(c.Box.Right-c.Box.Left)%block.Width != 0 || (c.Box.Bottom-c.Box.Top)%block.Height != 0 {
		return false
	}
	return u.inStrips(c, maxUpload)
}

// inStrips uploads as many rows at a time as fit in so many bytes.
func (u *Uploader) inStrips(c Update, size uint64) bool {
	block := c.Desc.Format.Block()
	whole := layout.Extent{Width: c.Box.Right - c.Box.Left, Height: c.Box.Bottom - c.Box.Top, Depth: 1, Block: block}
	// No row is as large as a strip, so each piece has the whole width.
	for box, piece := range whole.Pieces(size) {
		part := c
		part.Box.Top, part.Box.Bottom = c.Box.Top+box.Top, c.Box.Top+box.Bottom
		part.Data.Data = c.Data.Data[uint64(box.Top/block.Height)*uint64(c.Data.RowPitch):]
		if !u.strip(part, piece != whole) {
			return false
		}
	}
	return true
}

func (u *Uploader) strip(c Update, oneOfSeveral bool) bool {
	desc := layout.Resource{
		Kind: layout.Texture2D, Format: c.Desc.Format, Width: c.Box.Right - c.Box.Left, Height: c.Box.Bottom - c.Box.Top, Depth: 1,
		MipLevels: 1, ArraySize: 1, Samples: 1, Usage: d3d.D3D11_USAGE_DYNAMIC, CPUAccessFlags: d3d.D3D11_CPU_ACCESS_WRITE,
	}
	shape, known := u.take(desc)
	if shape.texture == 0 && (known || oneOfSeveral) {
		device := getObject(c.Texture, d3d.SlotID3D11DeviceChild_GetDevice)
		defer device.Release()
		shape.texture, _ = CreatePlain(device, desc) // without it the caller updates as usual
	}
	defer u.keep(shape)
	source := shape.texture
	if source == 0 {
		return false
	}
	m, hr := Map(c.Context, source, &desc, 0, d3d.D3D11_MAP_WRITE_DISCARD, 0)
	if hr.Failed() {
		return false
	}
	extent, _ := desc.Subresource(0)
	c.copyTo(extent, m)
	Unmap(c.Context, source, 0)
	c.Context.Call(d3d.SlotID3D11DeviceContext_CopySubresourceRegion, uintptr(c.Texture), uintptr(c.Subresource), uintptr(c.Box.Left), uintptr(c.Box.Top), 0, uintptr(source), 0, 0)
	return true
}

func (c *Update) copyTo(extent layout.Extent, m layout.Memory) {
	if c.Lock != nil {
		c.Lock.Unlock()
		defer c.Lock.Lock()
	}
	CopyRows(extent, m, c.Data)
}

// take gives the caller a shape for itself, until keep.
func (u *Uploader) take(desc layout.Resource) (shape uploadShape, known bool) {
	at := slices.IndexFunc(u.shapes, func(s uploadShape) bool { return s.desc == desc })
	if at < 0 {
		return uploadShape{desc: desc}, false
	}
	shape = u.shapes[at]
	u.shapes = slices.Delete(u.shapes, at, at+1)
	return shape, true
}

func (u *Uploader) keep(shape uploadShape) {
	if u.closed {
		shape.texture.Release()
		return
	}
	if len(u.shapes) == keptShapes {
		u.shapes[0].texture.Release()
		u.shapes = slices.Delete(u.shapes, 0, 1)
	}
	u.shapes = append(u.shapes, shape)
}

// Close releases the Uploader's textures.
func (u *Uploader) Close() {
	for _, s := range u.shapes {
		s.texture.Release()
	}
	*u = Uploader{closed: true}
}
