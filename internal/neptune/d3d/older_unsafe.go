package d3d

import "unsafe"

// Older views the description as the one that it extends.
func (d *D3D11_TEXTURE2D_DESC1) Older() *D3D11_TEXTURE2D_DESC {
	return (*D3D11_TEXTURE2D_DESC)(unsafe.Pointer(d))
}

// Older views the description as the one that it extends.
func (d *D3D11_TEXTURE3D_DESC1) Older() *D3D11_TEXTURE3D_DESC {
	return (*D3D11_TEXTURE3D_DESC)(unsafe.Pointer(d))
}

// Older returns the description without its region of sampler feedback.
func (d *D3D12_RESOURCE_DESC1) Older() *D3D12_RESOURCE_DESC {
	return (*D3D12_RESOURCE_DESC)(unsafe.Pointer(d))
}
