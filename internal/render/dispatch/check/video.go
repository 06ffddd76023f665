package check

import (
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// videoView checks a video processor's view, of which DXVK checks nothing.
func videoView(r *layout.Resource, w window) d3d.HRESULT {
	return valid(r.Kind == layout.Texture2D && r.Usage != d3d.D3D11_USAGE_STAGING && r.Samples == 1 && !isDepth(r) &&
		w.mip < r.Mips() && w.layers != 0 && !Slots(w.layer, w.layers, r.Layers()).Failed())
}

// VideoInputView checks a view against its resource.
//
//nereid:check ID3D11VideoDevice.CreateVideoProcessorInputView(Resource, Desc)
func VideoInputView(resource *Info, d *d3d.D3D11_VIDEO_PROCESSOR_INPUT_VIEW_DESC) d3d.HRESULT {
	if d.ViewDimension != d3d.D3D11_VPIV_DIMENSION_TEXTURE2D {
		return d3d.E_INVALIDARG
	}
	return videoView(resourceOf(resource), window{d.Texture2D.MipSlice, 1, d.Texture2D.ArraySlice, 1})
}

// VideoOutputView checks a view against its resource.
//
//nereid:check ID3D11VideoDevice.CreateVideoProcessorOutputView(Resource, Desc)
func VideoOutputView(resource *Info, d *d3d.D3D11_VIDEO_PROCESSOR_OUTPUT_VIEW_DESC) d3d.HRESULT {
	r := resourceOf(resource)
	switch {
	case r.BindFlags&d3d.D3D11_BIND_RENDER_TARGET == 0:
	case d.ViewDimension == d3d.D3D11_VPOV_DIMENSION_TEXTURE2D:
		return videoView(r, oneMip(d.Union[:]))
	case d.ViewDimension == d3d.D3D11_VPOV_DIMENSION_TEXTURE2DARRAY:
		return videoView(r, oneMipArray(d.Union[:]))
	}
	return d3d.E_INVALIDARG
}

// VideoRect checks that a rectangle which is switched on is there.
//
//nereid:check ID3D11VideoContext.VideoProcessorSet*Rect(Enable, Rect)
func VideoRect(enable int32, rect *d3d.RECT) d3d.HRESULT { return valid(enable == 0 || rect != nil) }

// VideoStreams checks that each stream which is switched on has a picture.
//
//nereid:check ID3D11VideoContext.VideoProcessorBlt(Streams)
func VideoStreams(streams []d3d.D3D11_VIDEO_PROCESSOR_STREAM) d3d.HRESULT {
	return valid(!slices.ContainsFunc(streams, func(s d3d.D3D11_VIDEO_PROCESSOR_STREAM) bool { return s.Enable != 0 && s.InputSurface == 0 }))
}
