package native

import "github.com/nereid-gpu/nereid/internal/neptune/d3d"

// settings are what a program can change of a swap chain without new buffers.
type settings struct {
	// The source is the part of a buffer that is shown in a window, from its top left corner.
	sourceWidth, sourceHeight uint32
	background                d3d.D3DCOLORVALUE
	latency                   uint32
}

var defaultSettings = settings{latency: 1}

func (s *swapChain) setSourceSize(width, height uint32) d3d.HRESULT {
	if width == 0 || height == 0 || width > s.desc.BufferDesc.Width || height > s.desc.BufferDesc.Height {
		return d3d.E_INVALIDARG
	}
	s.sourceWidth, s.sourceHeight = width, height
	return d3d.S_OK
}

func (s *swapChain) getSourceSize(width, height *uint32) d3d.HRESULT {
	store(width, s.sourceWidth)
	store(height, s.sourceHeight)
	return d3d.S_OK
}

func (s *swapChain) setBackgroundColor(colour *d3d.D3DCOLORVALUE) d3d.HRESULT {
	if colour == nil || min(colour.R, colour.G, colour.B, colour.A) < 0 || max(colour.R, colour.G, colour.B, colour.A) > 1 {
		return d3d.E_INVALIDARG
	}
	s.background = *colour
	return d3d.S_OK
}

func (s *swapChain) getBackgroundColor(out *d3d.D3DCOLORVALUE) d3d.HRESULT {
	return answer(out, s.background)
}

// setRotation takes only the rotation that every output reports.
func (s *swapChain) setRotation(rotation d3d.DXGI_MODE_ROTATION) d3d.HRESULT {
	if rotation != d3d.DXGI_MODE_ROTATION_IDENTITY {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	return d3d.S_OK
}

func (s *swapChain) getRotation(out *d3d.DXGI_MODE_ROTATION) d3d.HRESULT {
	return answer(out, d3d.DXGI_MODE_ROTATION_IDENTITY)
}

// The next three are for swap chains of CoreWindow and DirectComposition, and fail for any other.

func (s *swapChain) setMatrixTransform(*d3d.DXGI_MATRIX_3X2_F) d3d.HRESULT {
	return d3d.DXGI_ERROR_INVALID_CALL
}
func (s *swapChain) getMatrixTransform(*d3d.DXGI_MATRIX_3X2_F) d3d.HRESULT {
	return d3d.DXGI_ERROR_INVALID_CALL
}

func (s *swapChain) getCoreWindow(_ *d3d.GUID, out *address) d3d.HRESULT {
	store(out, 0)
	return d3d.DXGI_ERROR_INVALID_CALL
}

func (s *swapChain) getRestrictToOutput(out *address) d3d.HRESULT { return answer(out, 0) }
func (s *swapChain) isTemporaryMonoSupported() int32              { return 0 }
func (s *swapChain) getCurrentBackBufferIndex() uint32            { return s.current }

// colourSpace is the one that the buffers' format implies. The screen has no high dynamic range.
func (s *swapChain) colourSpace() d3d.DXGI_COLOR_SPACE_TYPE {
	if s.desc.BufferDesc.Format == d3d.DXGI_FORMAT_R16G16B16A16_FLOAT {
		return d3d.DXGI_COLOR_SPACE_RGB_FULL_G10_NONE_P709
	}
	return d3d.DXGI_COLOR_SPACE_RGB_FULL_G22_NONE_P709
}

func (s *swapChain) checkColorSpaceSupport(space d3d.DXGI_COLOR_SPACE_TYPE, out *uint32) d3d.HRESULT {
	return answer(out, uint32(cBool(space == s.colourSpace()))*d3d.DXGI_SWAP_CHAIN_COLOR_SPACE_SUPPORT_FLAG_PRESENT)
}

func (s *swapChain) setColorSpace1(space d3d.DXGI_COLOR_SPACE_TYPE) d3d.HRESULT {
	if space != s.colourSpace() {
		return d3d.E_INVALIDARG
	}
	return d3d.S_OK
}

// setHDRMetaData accepts a hint that only a screen with high dynamic range would use.
func (s *swapChain) setHDRMetaData(d3d.DXGI_HDR_METADATA_TYPE, uint32, []byte) d3d.HRESULT {
	return d3d.S_OK
}
