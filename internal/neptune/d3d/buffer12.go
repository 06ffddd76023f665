package d3d

// Buffer12 describes a plain buffer of Direct3D 12.
func Buffer12(size uint64) D3D12_RESOURCE_DESC {
	return D3D12_RESOURCE_DESC{
		Dimension: D3D12_RESOURCE_DIMENSION_BUFFER, Width: size, Height: 1, DepthOrArraySize: 1, MipLevels: 1,
		SampleDesc: DXGI_SAMPLE_DESC{Count: 1}, Layout: D3D12_TEXTURE_LAYOUT_ROW_MAJOR,
	}
}
