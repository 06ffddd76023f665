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
		return family(dst.Format) == family(src.Format) && dst.Kind == src.Kind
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
	group := family(from.Format)
	return valid(toOK && fromOK && toExtent.Width <= fromExtent.Width && toExtent.Height <= fromExtent.Height &&
		to.Usage != d3d.D3D11_USAGE_STAGING && from.Usage != d3d.D3D11_USAGE_STAGING &&
		texels(from.Format) && isDepth(to) == isDepth(from) && family(to.Format) == group &&
		(format == d3d.DXGI_FORMAT_UNKNOWN || family(layout.Format(format)) == group))
}
