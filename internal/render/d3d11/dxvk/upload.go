package dxvk

import (
	"slices"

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
// one, which takes the bytes out of the guest's cache at about half the speed that it wrote them.
// The zero value is ready for use. Its user holds the immediate context.
type Uploader struct {
	shapes []uploadShape // the most recently used is last
}

// An uploadShape has a texture from its second use on, since making one costs more than an upload.
type uploadShape struct {
	desc    layout.Resource
	texture com.Object
}

// Upload does what UpdateSubresource would with a box that has been checked. It reports false, having
// done nothing, if that call is as quick.
func (u *Uploader) Upload(context, texture com.Object, desc *layout.Resource, subresource uint32, box layout.Box, data layout.Memory) bool {
	block := desc.Format.Block()
	shape := layout.Resource{
		Kind: layout.Texture2D, Format: desc.Format, Width: box.Right - box.Left, Height: box.Bottom - box.Top, Depth: 1,
		MipLevels: 1, ArraySize: 1, Samples: 1, Usage: d3d.D3D11_USAGE_DYNAMIC, CPUAccessFlags: d3d.D3D11_CPU_ACCESS_WRITE,
	}
	if !bulk.Pays(len(data.Data)) || desc.Kind != layout.Texture2D || desc.CPUAccessFlags != 0 || desc.MiscFlags&d3d.D3D11_RESOURCE_MISC_TILED != 0 ||
		block.Planar() || desc.Format.DepthStencil() || desc.BindFlags&d3d.D3D11_BIND_DEPTH_STENCIL != 0 ||
		shape.Size() > maxUpload || shape.Width%block.Width != 0 || shape.Height%block.Height != 0 {
		return false
	}
	return u.through(context, texture, shape, subresource, box, data)
}

func (u *Uploader) through(context, texture com.Object, shape layout.Resource, subresource uint32, box layout.Box, data layout.Memory) bool {
	source := u.find(texture, shape)
	if source == 0 {
		return false
	}
	m, hr := Map(context, source, &shape, 0, d3d.D3D11_MAP_WRITE_DISCARD, 0)
	if hr.Failed() {
		return false
	}
	extent, _ := shape.Subresource(0)
	CopyRows(extent, m, data)
	Unmap(context, source, 0)
	context.Call(d3d.SlotID3D11DeviceContext_CopySubresourceRegion, uintptr(texture), uintptr(subresource), uintptr(box.Left), uintptr(box.Top), 0, uintptr(source), 0, 0)
	return true
}

func (u *Uploader) find(sibling com.Object, desc layout.Resource) com.Object {
	shape := uploadShape{desc: desc}
	if at := slices.IndexFunc(u.shapes, func(s uploadShape) bool { return s.desc == desc }); at >= 0 {
		shape = u.shapes[at]
		u.shapes = slices.Delete(u.shapes, at, at+1)
		if shape.texture == 0 {
			device := getObject(sibling, d3d.SlotID3D11DeviceChild_GetDevice)
			defer device.Release()
			shape.texture, _ = CreatePlain(device, desc) // without it the caller updates as usual
		}
	} else if len(u.shapes) == keptShapes {
		u.shapes[0].texture.Release()
		u.shapes = slices.Delete(u.shapes, 0, 1)
	}
	u.shapes = append(u.shapes, shape)
	return shape.texture
}

// Close releases the Uploader's textures.
func (u *Uploader) Close() {
	for _, s := range u.shapes {
		s.texture.Release()
	}
	u.shapes = nil
}
