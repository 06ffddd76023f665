package check

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// copyable reports whether Vulkan can copy between two resources. DXVK compares
// only the sizes of their elements, and then trims the copy to fit both.
func copyable(dst, src *layout.Resource) bool {
	if dst.Kind == layout.Buffer || src.Kind == layout.Buffer {
		return dst.Kind == src.Kind
	}
	if isDepth(dst) || isDepth(src) {
		return Family(dst.Format) == Family(src.Format) && dst.Kind == src.Kind
	}
	plain := func(f layout.Format) bool { return texels(f) || f.Block().Compressed() }
	return dst.Format == src.Format || plain(dst.Format) && plain(src.Format)
}

// CopyResource checks a copy of a whole resource.
//
//nereid:check ID3D11DeviceContext.CopyResource(DstResource, SrcResource)
func CopyResource(dst, src *Info) d3d.HRESULT {
	return valid(copyable(resourceOf(dst), resourceOf(src)))
}

// CopyRegion checks a copy of a box. DXVK takes no notice of chroma samples.
//
//nereid:check ID3D11DeviceContext*.CopySubresourceRegion*(DstResource, DstX, DstY, SrcResource, SrcBox)
func CopyRegion(dst *Info, x, y uint32, src *Info, box *d3d.D3D11_BOX) d3d.HRESULT {
	if hr := CopyResource(dst, src); hr.Failed() {
		return hr
	}
	block := resourceOf(src).Format.Block()
	if !block.Planar() {
		return d3d.S_OK
	}
	// The sizes of chroma samples are powers of two.
	if box != nil {
		x, y = x|box.Left|box.Right, y|box.Top|box.Bottom
	}
	return valid(x%block.ChromaWidth == 0 && y%block.ChromaHeight == 0)
}

// Resolve checks a multisample resolve, for which DXVK takes the size from the
// destination alone and assumes that both textures are on the GPU.
//
//nereid:check ID3D11DeviceContext.ResolveSubresource(DstResource, DstSubresource, SrcResource, SrcSubresource, Format)
func Resolve(dst *Info, dstIndex uint32, src *Info, srcIndex uint32, format d3d.DXGI_FORMAT) d3d.HRESULT {
	to, from := resourceOf(dst), resourceOf(src)
	toExtent, toOK := to.Subresource(dstIndex)
	fromExtent, fromOK := from.Subresource(srcIndex)
	group := Family(to.Format)
	return valid(toOK && fromOK && toExtent.Width <= fromExtent.Width && toExtent.Height <= fromExtent.Height &&
		to.Usage != d3d.D3D11_USAGE_STAGING && from.Usage != d3d.D3D11_USAGE_STAGING &&
		texels(from.Format) && isDepth(to) == isDepth(from) && (Family(from.Format) == group || Converts(to.Format, from.Format)) &&
		(format == d3d.DXGI_FORMAT_UNKNOWN || Family(layout.Format(format)) == group))
}

// presentable gives, for each family that a swap chain can have, its member that holds plain values.
var presentable = map[layout.Format]layout.Format{
	d3d.DXGI_FORMAT_R16G16B16A16_TYPELESS: d3d.DXGI_FORMAT_R16G16B16A16_FLOAT,
	d3d.DXGI_FORMAT_R10G10B10A2_TYPELESS:  d3d.DXGI_FORMAT_R10G10B10A2_UNORM,
	d3d.DXGI_FORMAT_R8G8B8A8_TYPELESS:     d3d.DXGI_FORMAT_R8G8B8A8_UNORM,
	d3d.DXGI_FORMAT_B8G8R8A8_TYPELESS:     d3d.DXGI_FORMAT_B8G8R8A8_UNORM,
	d3d.DXGI_FORMAT_B8G8R8X8_TYPELESS:     d3d.DXGI_FORMAT_B8G8R8X8_UNORM,
	d3d.DXGI_FORMAT_B5G6R5_UNORM:          d3d.DXGI_FORMAT_B5G6R5_UNORM,
	d3d.DXGI_FORMAT_B5G5R5A1_UNORM:        d3d.DXGI_FORMAT_B5G5R5A1_UNORM,
	d3d.DXGI_FORMAT_B4G4R4A4_UNORM:        d3d.DXGI_FORMAT_B4G4R4A4_UNORM,
}

// Presented returns the format in which a swap chain's picture of format f is read, or 0.
func Presented(f layout.Format) layout.Format { return presentable[Family(f)] }

// Converts picks out the resolve from one swap chain format to another. Direct3D has none, but
// Triton turns DXGI's Blt into one. The library must not see it as it is.
func Converts(to, from layout.Format) bool {
	return Family(to) != Family(from) && Presented(to) != 0 && Presented(from) != 0
}
