package main

// lists is the pattern of every version of a command list.
const lists = "ID3D12GraphicsCommandList*."

// served12 is the treatment of methods that package d3d12 serves. Its status holds where that package is absent.
func served12(reason string, methods ...string) treatment {
	return treatment{methods, "E_FAIL", true, reason}
}

// treatments12 has every method of Direct3D 12. A test of package d3d12 compares it with what that serves.
var treatments12 = []treatment{
	served12("makes a device on the chosen GPU", "D3D12CreateDevice"),
	served12("checked, and serialized by the library", "D3D12Serialize*"),
	served12("answered from what the host knows of the object",
		"*Child.GetDevice", "ID3D12Heap.GetDesc", "ID3D12Resource*.GetDesc*", "*.GetHeapProperties", "*.GetGPUVirtualAddress",
		"ID3D12DescriptorHeap.GetDesc", "ID3D12CommandQueue.GetDesc", "*.GetType", "*.GetCreationFlags", "*.GetNodeCount"),
	served12("a number that the host invents, and no address", "*DescriptorHandleForHeapStart"),
	served12("the library's answer, without what is not served", "*.CheckFeatureSupport"),
	served12("checked and forwarded",
		"*.GetDescriptorHandleIncrementSize", "*.GetResourceAllocationInfo", "*.GetResourceAllocationInfo[12]", "*.GetCustomHeapProperties",
		"*.GetDeviceRemovedReason", "*.GetAdapterLuid", "*.GetTimestampFrequency", "*.GetClockCalibration",
		"*.CreateRootSignature", "*.Create*PipelineState", "*.CreateCommandQueue*"),
	served12("checked and forwarded; the reply window's size says which arrays are wanted", "*.GetCopyableFootprints*"),
	served12("checked, and made of zeros within the memory limit",
		"*.CreateCommittedResource", "*.CreateCommittedResource[12]", "*.CreateHeap*", "*.CreatePlacedResource", "*.CreatePlacedResource1",
		"*.CreateDescriptorHeap", "*.CreateQueryHeap"),
	served12("checked and forwarded; a signature that changes bindings is refused", "*.CreateCommandSignature"),
	served12("checked and forwarded; a view that fails its check becomes a null one",
		"*.CreateConstantBufferView", "*.CreateShaderResourceView", "*.CreateUnorderedAccessView", "*.CreateRenderTargetView",
		"*.CreateDepthStencilView", "*.CreateSampler", "*.CopyDescriptors*"),
	served12("each recording has an allocator of its own, which lasts until the GPU is done with it",
		"*.CreateCommandAllocator", "*.CreateCommandList*", "ID3D12CommandAllocator.Reset", lists+"Reset", lists+"Close"),
	served12("fences and waits are the host's own",
		"*.CreateFence", "ID3D12Fence.*", "*.ExecuteCommandLists", "ID3D12CommandQueue.Signal", "ID3D12CommandQueue.Wait",
		"*.SetEventOnMultipleFenceCompletion", "*.EnqueueMakeResident"),
	served12("a hint with no effect that a program can see",
		"*.SetName", "*.MakeResident", "*.Evict", "*.SetResidencyPriority", "*.SetMarker", "*.BeginEvent", "*.EndEvent",
		lists+"DiscardResource", lists+"OMSetDepthBounds", lists+"SetViewInstanceMask", lists+"SetProtectedResourceSession"),
	served12("done by the host with other calls, since vkd3d ignores it",
		lists+"ExecuteBundle", lists+"*RenderPass", lists+"WriteBufferImmediate", lists+"ClearState"),
	served12("served for whole subresources; any other fails the list", lists+"ResolveSubresourceRegion"),
	served12("served for the value that turns the feature off; any other fails the list",
		lists+"SetSamplePositions", lists+"RSSetShadingRate*"),
	served12("checked and batched",
		lists+"Draw*", lists+"Dispatch", lists+"IASet[PV]*", lists+"IASetIndexBuffer", lists+"Set[GC]*Root*", lists+"SetPipelineState",
		lists+"RSSetViewports", lists+"RSSetScissorRects", lists+"OMSetStencilRef"),
	served12("checked and forwarded",
		lists+"Copy[BT]*Region", lists+"CopyResource", lists+"ResolveSubresource", lists+"ResourceBarrier", lists+"SetDescriptorHeaps",
		lists+"SOSetTargets", lists+"OMSetRenderTargets", lists+"OMSetBlendFactor", lists+"Clear*", lists+"*Query",
		lists+"ResolveQueryData", lists+"SetPredication", lists+"ExecuteIndirect"),

	{patterns{lists + "*"}, "E_NOTIMPL", false, "the feature is reported as absent; the list fails, and is never run"},
	{patterns{"*.CreateSharedHandle", "*.OpenSharedHandle*"}, "E_INVALIDARG", false, "a handle means nothing on the other side"},
	{patterns{"*.CreatePipelineLibrary"}, "DXGI_ERROR_UNSUPPORTED", false, "the driver's own cache keeps compiled shaders"},
	{patterns{"ID3D12Resource.*"}, "E_NOTIMPL", false, "it deals in host addresses"},
	{patterns{"*PrivateData*", "*Deserializer*"}, "E_NOTIMPL", false, "a guest serves it by itself"},
	{patterns{"*"}, "E_NOTIMPL", false, "the feature is reported as absent"},
}
