package check

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// InputLayout checks the first n elements of an input layout.
//
//nereid:check ID3D11Device.CreateInputLayout(InputElementDescs, NumElements)
func InputLayout(elements []d3d.D3D11_INPUT_ELEMENT_DESC, n uint32) d3d.HRESULT {
	if int(n) > min(len(elements), d3d.D3D11_IA_VERTEX_INPUT_STRUCTURE_ELEMENT_COUNT) {
		return d3d.E_INVALIDARG
	}
	for _, e := range elements[:n] {
		if e.SemanticName == nil || e.InputSlot >= d3d.D3D11_IA_VERTEX_INPUT_RESOURCE_SLOT_COUNT || !element(layout.Format(e.Format)) {
			return d3d.E_INVALIDARG
		}
	}
	return d3d.S_OK
}

// StreamOutput checks the first n entries of a stream output declaration, and
// the first buffers of its strides.
//
//nereid:check ID3D11Device.CreateGeometryShaderWithStreamOutput(SODeclaration, NumEntries, BufferStrides, NumStrides, RasterizedStream)
func StreamOutput(entries []d3d.D3D11_SO_DECLARATION_ENTRY, n uint32, strides []uint32, buffers, rasterized uint32) d3d.HRESULT {
	if int(n) > min(len(entries), d3d.D3D11_SO_STREAM_COUNT*d3d.D3D11_SO_OUTPUT_COMPONENT_COUNT) ||
		int(buffers) > min(len(strides), d3d.D3D11_SO_BUFFER_SLOT_COUNT) ||
		rasterized >= d3d.D3D11_SO_STREAM_COUNT && rasterized != d3d.D3D11_SO_NO_RASTERIZED_STREAM {
		return d3d.E_INVALIDARG
	}
	var written [d3d.D3D11_SO_BUFFER_SLOT_COUNT]uint32
	var used [len(written)]bool
	for _, e := range entries[:n] {
		// An entry with no name is a gap, which may be of any length.
		if int(e.OutputSlot) >= len(written) || e.SemanticName != nil && int(e.StartComponent)+int(e.ComponentCount) > 4 {
			return d3d.E_INVALIDARG
		}
		written[e.OutputSlot] += 4 * uint32(e.ComponentCount)
		used[e.OutputSlot] = true
	}
	for i, stride := range written {
		// The stride of a buffer that no entry names is ignored, and may be anything.
		if used[i] && i < int(buffers) {
			stride = strides[i]
		}
		if stride > d3d.D3D11_SO_BUFFER_MAX_STRIDE_IN_BYTES || stride%4 != 0 || stride != 0 && stride < written[i] {
			return d3d.E_INVALIDARG
		}
	}
	return d3d.S_OK
}
