package check

import (
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// Slots checks that n slots from start lie within a table of limit.
//
//nereid:check ID3D11DeviceContext.?SSetConstantBuffers(StartSlot, NumBuffers, d3d.D3D11_COMMONSHADER_CONSTANT_BUFFER_API_SLOT_COUNT)
//nereid:check ID3D11DeviceContext1.?SSetConstantBuffers1(StartSlot, NumBuffers, d3d.D3D11_COMMONSHADER_CONSTANT_BUFFER_API_SLOT_COUNT)
//nereid:check ID3D11DeviceContext.?SSetShaderResources(StartSlot, NumViews, d3d.D3D11_COMMONSHADER_INPUT_RESOURCE_SLOT_COUNT)
//nereid:check ID3D11DeviceContext.?SSetSamplers(StartSlot, NumSamplers, d3d.D3D11_COMMONSHADER_SAMPLER_SLOT_COUNT)
//nereid:check ID3D11DeviceContext.?SSetShader(0, NumClassInstances, d3d.D3D11_SHADER_MAX_INTERFACES)
//nereid:check ID3D11DeviceContext.IASetVertexBuffers(StartSlot, NumBuffers, d3d.D3D11_IA_VERTEX_INPUT_RESOURCE_SLOT_COUNT)
//nereid:check ID3D11DeviceContext.CSSetUnorderedAccessViews(StartSlot, NumUAVs, d3d.D3D11_1_UAV_SLOT_COUNT)
//nereid:check ID3D11DeviceContext.OMSetRenderTargets(0, NumViews, d3d.D3D11_SIMULTANEOUS_RENDER_TARGET_COUNT)
//nereid:check ID3D11DeviceContext.SOSetTargets(0, NumBuffers, d3d.D3D11_SO_BUFFER_SLOT_COUNT)
func Slots(start, n, limit uint32) d3d.HRESULT {
	return valid(uint64(start)+uint64(n) <= uint64(limit))
}

// OutputMerger checks the slots of render targets and unordered access views,
// either of which a call may leave as they are.
//
//nereid:check ID3D11DeviceContext.OMSetRenderTargetsAndUnorderedAccessViews(NumRTVs, UAVStartSlot, NumUAVs)
func OutputMerger(targets, firstUAV, uavs uint32) d3d.HRESULT {
	if targets > d3d.D3D11_SIMULTANEOUS_RENDER_TARGET_COUNT && targets != d3d.D3D11_KEEP_RENDER_TARGETS_AND_DEPTH_STENCIL {
		return d3d.E_INVALIDARG
	}
	if uavs == 0 || uavs == d3d.D3D11_KEEP_UNORDERED_ACCESS_VIEWS {
		return d3d.S_OK
	}
	return Slots(firstUAV, uavs, d3d.D3D11_1_UAV_SLOT_COUNT)
}

// ConstantRanges checks that parts of constant buffers start on a multiple of
// 256 bytes, which Vulkan needs too.
//
//nereid:check ID3D11DeviceContext1.?SSetConstantBuffers1(FirstConstant)
func ConstantRanges(first []uint32) d3d.HRESULT {
	return valid(!slices.ContainsFunc(first, func(constant uint32) bool { return constant%16 != 0 }))
}

// Topology checks a value that DXVK uses as an index.
//
//nereid:check ID3D11DeviceContext.IASetPrimitiveTopology(Topology)
func Topology(t d3d.D3D_PRIMITIVE_TOPOLOGY) d3d.HRESULT {
	return valid(t <= d3d.D3D_PRIMITIVE_TOPOLOGY_32_CONTROL_POINT_PATCHLIST)
}

// ThreadGroups checks the size of a dispatch.
//
//nereid:check ID3D11DeviceContext.Dispatch(ThreadGroupCountX, ThreadGroupCountY, ThreadGroupCountZ)
func ThreadGroups(x, y, z uint32) d3d.HRESULT {
	return valid(x|y|z <= d3d.D3D11_CS_DISPATCH_MAX_THREAD_GROUPS_PER_DIMENSION)
}

// BufferWords checks that a buffer has size bytes at an aligned offset.
//
//nereid:check ID3D11DeviceContext.DrawIndexedInstancedIndirect(BufferForArgs, AlignedByteOffsetForArgs, 20)
//nereid:check ID3D11DeviceContext.DrawInstancedIndirect(BufferForArgs, AlignedByteOffsetForArgs, 16)
//nereid:check ID3D11DeviceContext.DispatchIndirect(BufferForArgs, AlignedByteOffsetForArgs, 12)
//nereid:check ID3D11DeviceContext.CopyStructureCount(DstBuffer, DstAlignedByteOffset, 4)
func BufferWords(buffer *Info, offset, size uint32) d3d.HRESULT {
	if buffer == nil || offset%4 != 0 {
		return d3d.E_INVALIDARG
	}
	return Slots(offset, size, buffer.Resource.Width)
}

// Output checks the number of an adapter's output, which DXVK takes for signed.
//
//nereid:check IDXGIAdapter.EnumOutputs(Output)
func Output(index uint32) d3d.HRESULT {
	if int32(index) < 0 {
		return d3d.DXGI_ERROR_NOT_FOUND
	}
	return d3d.S_OK
}
