package d3d12

import (
	"cmp"
	"math"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// window is the part of a texture that a view shows. The counts point into the view's description,
// where check replaces "all the rest" by a number. Those that are nil are 1.
type window struct {
	kind                        layout.Kind
	multisampled                bool
	firstMip, firstLayer, plane uint32
	mips, layers                *uint32
}

// fit cuts a count off at the end of a range.
func fit(first uint32, count *uint32, total uint32) bool {
	if first >= total || count != nil && *count == 0 {
		return false
	}
	if count != nil {
		*count = min(*count, total-first)
	}
	return true
}

// check is for a view in a format, with a use. The layers of a 3D texture are its slices.
func (w window) check(r *resource, format d3d.DXGI_FORMAT, use uint32) error {
	layers := r.shape.ArraySize
	if w.kind == layout.Texture3D {
		layers = max(r.shape.Depth>>w.firstMip, 1)
	}
	if w.kind != r.shape.Kind || w.multisampled != (r.shape.Samples > 1) || w.plane >= r.planes() ||
		!fit(w.firstMip, w.mips, r.shape.MipLevels) || !fit(w.firstLayer, w.layers, layers) {
		return invalid("the view's dimension, levels or layers are not those of %+v", r.desc)
	}
	own := r.desc.Format
	ok := !isTypeless(format) && familyOf(format) == familyOf(own)
	switch {
	case use == useUAV && isTypeless(own) && blockOf(own) == blockOf(format) && familyOf(format) == d3d.DXGI_FORMAT_R32_TYPELESS:
		ok = isElement(format)
	case r.isDepth() && use == useSample:
		// The library has formats of its own for these. A shader reads depth or stencil, never both.
		if ok = ok && format != d3d.DXGI_FORMAT_D24_UNORM_S8_UINT && format != d3d.DXGI_FORMAT_D32_FLOAT_S8X24_UINT; ok {
			return nil
		}
	case !r.isDepth():
		ok = ok && !isDepthFormat(format)
	}
	if !ok || r.gpu.formats.of(format).uses&use == 0 {
		return invalid("a texture of format %d has no such view in the format %d", own, format)
	}
	return nil
}

// whole is the window of a view that has no description.
func (r *resource) whole() window {
	return window{kind: cmp.Or(r.textureKind(), layout.Texture2D), multisampled: r.shape.Samples > 1}
}

func (r *resource) textureKind() layout.Kind {
	if r.isBuffer() {
		return 0
	}
	return r.shape.Kind
}

// checkElements is for a view of a buffer. Its format says whether it is raw, structured or typed.
// This clears the stride and the flags where they would tell the library otherwise.
func (r *resource) checkElements(format d3d.DXGI_FORMAT, first uint64, count uint32, given, flags *uint32) error {
	size, stride, raw := uint64(blockOf(format).Bytes), *given, *flags&d3d.D3D12_BUFFER_SRV_FLAG_RAW
	switch *given, *flags = 0, 0; {
	case raw != 0 && format == d3d.DXGI_FORMAT_R32_TYPELESS:
		*flags = raw
	case format == d3d.DXGI_FORMAT_UNKNOWN && stride != 0 && stride%4 == 0:
		size, *given = uint64(stride), stride
	case !isElement(format) || r.gpu.formats.of(format).uses&d3d.D3D12_FORMAT_SUPPORT1_BUFFER == 0:
		return invalid("a buffer has no elements of the format %d and the stride %d", format, stride)
	}
	if count == 0 || first > math.MaxUint32 || !r.holds(first*size, uint64(count)*size) {
		return invalid("%d elements of %d bytes from element %d are not in a buffer of %d", count, size, first, r.desc.Width)
	}
	return nil
}

func (r *resource) checkShaderView(d *d3d.D3D12_SHADER_RESOURCE_VIEW_DESC) error {
	if r.desc.Flags&denyShaders != 0 {
		return invalid("the resource is denied to shaders")
	}
	if d == nil {
		return r.whole().check(r, r.desc.Format, useSample)
	}
	for shift := 0; shift < 12; shift += 3 {
		if d.Shader4ComponentMapping>>shift&7 > d3d.D3D12_SHADER_COMPONENT_MAPPING_FORCE_VALUE_1 {
			return invalid("there is no mapping of components %#x", d.Shader4ComponentMapping)
		}
	}
	const faces = 6
	w := window{kind: layout.Texture2D}
	switch d.ViewDimension {
	case d3d.D3D12_SRV_DIMENSION_BUFFER:
		b := d.Buffer()
		return r.checkElements(d.Format, b.FirstElement, b.NumElements, &b.StructureByteStride, (*uint32)(&b.Flags))
	case d3d.D3D12_SRV_DIMENSION_TEXTURE1D:
		w.kind, w.firstMip, w.mips = layout.Texture1D, d.Texture1D().MostDetailedMip, &d.Texture1D().MipLevels
	case d3d.D3D12_SRV_DIMENSION_TEXTURE1DARRAY:
		t := d.Texture1DArray()
		w.kind, w.firstMip, w.mips, w.firstLayer, w.layers = layout.Texture1D, t.MostDetailedMip, &t.MipLevels, t.FirstArraySlice, &t.ArraySize
	case d3d.D3D12_SRV_DIMENSION_TEXTURE2D:
		t := d.Texture2D()
		w.firstMip, w.mips, w.plane = t.MostDetailedMip, &t.MipLevels, t.PlaneSlice
	case d3d.D3D12_SRV_DIMENSION_TEXTURE2DARRAY:
		t := d.Texture2DArray()
		w.firstMip, w.mips, w.firstLayer, w.layers, w.plane = t.MostDetailedMip, &t.MipLevels, t.FirstArraySlice, &t.ArraySize, t.PlaneSlice
	case d3d.D3D12_SRV_DIMENSION_TEXTURE2DMS:
		w.multisampled = true
	case d3d.D3D12_SRV_DIMENSION_TEXTURE2DMSARRAY:
		w.multisampled, w.firstLayer, w.layers = true, d.Texture2DMSArray().FirstArraySlice, &d.Texture2DMSArray().ArraySize
	case d3d.D3D12_SRV_DIMENSION_TEXTURE3D:
		w.kind, w.firstMip, w.mips = layout.Texture3D, d.Texture3D().MostDetailedMip, &d.Texture3D().MipLevels
	case d3d.D3D12_SRV_DIMENSION_TEXTURECUBE:
		w.firstMip, w.mips, w.firstLayer = d.TextureCube().MostDetailedMip, &d.TextureCube().MipLevels, faces-1
	case d3d.D3D12_SRV_DIMENSION_TEXTURECUBEARRAY:
		t := d.TextureCubeArray()
		t.NumCubes = min(t.NumCubes, (r.shape.ArraySize-min(t.First2DArrayFace, r.shape.ArraySize))/faces)
		w.firstMip, w.mips, w.firstLayer, w.layers = t.MostDetailedMip, &t.MipLevels, t.First2DArrayFace, &t.NumCubes
	default:
		return invalid("there is no view of the dimension %d", d.ViewDimension)
	}
	if d.ViewDimension >= d3d.D3D12_SRV_DIMENSION_TEXTURECUBE && r.shape.Width != r.shape.Height {
		return invalid("a cube's faces must be square")
	}
	return w.check(r, cmp.Or(d.Format, r.desc.Format), useSample)
}

func (r *resource) checkUnorderedView(d *d3d.D3D12_UNORDERED_ACCESS_VIEW_DESC, counter *resource) error {
	buffer := d != nil && d.ViewDimension == d3d.D3D12_UAV_DIMENSION_BUFFER
	if r.desc.Flags&allowUAV == 0 || counter != nil && (!buffer || d.Format != d3d.DXGI_FORMAT_UNKNOWN || counter.desc.Flags&allowUAV == 0 ||
		d.Buffer().CounterOffsetInBytes%4 != 0 || !counter.holds(d.Buffer().CounterOffsetInBytes, 4)) {
		return invalid("the resource allows no unordered access, or has no such counter")
	}
	if d == nil {
		return r.whole().check(r, r.desc.Format, useUAV)
	}
	w := window{kind: layout.Texture2D}
	switch d.ViewDimension {
	case d3d.D3D12_UAV_DIMENSION_BUFFER:
		b := d.Buffer()
		if isElement(d.Format) && r.gpu.formats.of(d.Format).uses&useUAV == 0 {
			return invalid("the format %d allows no unordered access", d.Format)
		}
		return r.checkElements(d.Format, b.FirstElement, b.NumElements, &b.StructureByteStride, (*uint32)(&b.Flags))
	case d3d.D3D12_UAV_DIMENSION_TEXTURE1D:
		w.kind, w.firstMip = layout.Texture1D, d.Texture1D().MipSlice
	case d3d.D3D12_UAV_DIMENSION_TEXTURE1DARRAY:
		t := d.Texture1DArray()
		w.kind, w.firstMip, w.firstLayer, w.layers = layout.Texture1D, t.MipSlice, t.FirstArraySlice, &t.ArraySize
	case d3d.D3D12_UAV_DIMENSION_TEXTURE2D:
		w.firstMip, w.plane = d.Texture2D().MipSlice, d.Texture2D().PlaneSlice
	case d3d.D3D12_UAV_DIMENSION_TEXTURE2DARRAY:
		t := d.Texture2DArray()
		w.firstMip, w.firstLayer, w.layers, w.plane = t.MipSlice, t.FirstArraySlice, &t.ArraySize, t.PlaneSlice
	case d3d.D3D12_UAV_DIMENSION_TEXTURE3D:
		t := d.Texture3D()
		w.kind, w.firstMip, w.firstLayer, w.layers = layout.Texture3D, t.MipSlice, t.FirstWSlice, &t.WSize
	default:
		return invalid("there is no view of the dimension %d", d.ViewDimension)
	}
	return w.check(r, cmp.Or(d.Format, r.desc.Format), useUAV)
}
