package main

import (
	"fmt"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

// This file lists how package native serves Direct3D 12.

// interfaces12 are those of which a program can get an object.
var interfaces12 = patterns{
	"ID3D12Object", "ID3D12DeviceChild", "ID3D12Pageable", "ID3D12Device", "ID3D12Device[0-9]*", "ID3D12Heap*", "ID3D12Resource*", "ID3D12Fence*",
	"ID3D12*RootSignature*", "ID3D12PipelineState", "ID3D12DescriptorHeap", "ID3D12QueryHeap", "ID3D12Command*", "ID3D12GraphicsCommandList*",
}

func hasVtable(i *registry.Interface) bool { return !i.D3D12 || interfaces12.has(i.Name) }

// hasThunk leaves out the functions whose commands are not like their C signatures. Those are among ownCalls.
func hasThunk(m *registry.Method) bool {
	if m.Interface == nil {
		return !m.D3D12 || m.Name == "D3D12CreateDevice"
	}
	return hasVtable(m.Interface)
}

// byHand12 gives the method of native's call that serves each of these.
var byHand12 = map[string]patterns{
	"createDevice12": {"D3D12CreateDevice"}, "getDeviceAs": {"ID3D12DeviceChild.GetDevice"}, "checkFeature12": {"ID3D12Device.CheckFeatureSupport"},
	"createCommitted": {"*.CreateCommittedResource"}, "createCommitted1": {"*.CreateCommittedResource1"}, "createCommitted2": {"*.CreateCommittedResource2"},
	"createPlaced": {"*.CreatePlacedResource"}, "createPlaced1": {"*.CreatePlacedResource1"},
	"createHeap": {"*.CreateHeap"}, "createHeap1": {"*.CreateHeap1"}, "getHeapDesc": {"ID3D12Heap.GetDesc"}, "getHeapProperties": {"*.GetHeapProperties"},
	"createAllocator": {"*.CreateCommandAllocator"}, "resetAllocator": {"ID3D12CommandAllocator.Reset"},
	"createList": {"*.CreateCommandList"}, "createList1": {"*.CreateCommandList1"},
	"resetList": {lists + "Reset"}, "closeList": {lists + "Close"}, "executeBundle": {lists + "ExecuteBundle"},
	"executeLists": {"*.ExecuteCommandLists"}, "signalOnQueue": {"ID3D12CommandQueue.Signal"}, "waitOnQueue": {"ID3D12CommandQueue.Wait"},
	"createFence12": {"ID3D12Device.CreateFence"}, "signalFence": {"ID3D12Fence.Signal"},
	"watchFence": {"ID3D12Fence.SetEventOnCompletion"}, "watchFences": {"*.SetEventOnMultipleFenceCompletion"},
}

// byWords are the methods whose signatures the registry does not have right. Each takes the call's words as they are.
var byWords = map[string]patterns{
	"mapBuffer": {"ID3D12Resource.Map"}, "unmapBuffer": {"ID3D12Resource.Unmap"}, "writeTexture": {"ID3D12Resource.WriteToSubresource"},
	"setName":     {"ID3D12Object.SetName"},
	"blobAddress": {"ID3D10Blob.GetBufferPointer"}, "blobSize": {"ID3D10Blob.GetBufferSize"},
	"rootDesc": {"*.GetRootSignatureDesc"}, "rootDescAt": {"*.GetRootSignatureDescAtVersion"}, "storedRootDesc": {"*.GetUnconvertedRootSignatureDesc"},
}

func functionIn(table map[string]patterns, m *registry.Method) string {
	for function, methods := range table {
		if methods.has(m.FullName()) {
			return "c." + function
		}
	}
	return ""
}

// returnsStruct reports a method that takes the place for its result as its first argument. Its
// thunk finds that after the others.
func returnsStruct(m *registry.Method) bool {
	return m.Return.Kind == registry.Struct && functionIn(byWords, m) == ""
}

func storeResult(m *registry.Method, expression string) string {
	return fmt.Sprintf("*pointer[%s](c.args[%d]) = %s\nreturn c.args[%[2]d]", goName(m.Return), len(m.Params), expression)
}

// encodedInC12 are the calls of a list that come with each draw.
var encodedInC12 = patterns{
	lists + "Draw*Instanced", lists + "Dispatch", lists + "IASet[PV]*", lists + "IASetIndexBuffer", lists + "Set[GC]*Root*", lists + "SetPipelineState",
	lists + "RSSetViewports", lists + "RSSetScissorRects", lists + "OMSetStencilRef", lists + "OMSetBlendFactor", lists + "SetDescriptorHeaps",
}

func thunkKind12(m *registry.Method) string {
	switch name := m.FullName(); {
	case patterns{"*.?etPrivateData*", "*.SetName", "*.GetDevice", "*.GetCompletedValue", "*.Map", "*.Unmap", lists + "Reset", "*Deserializer.*"}.has(name):
		return "local"
	case patterns{
		"*.GetDesc*", "*.GetGPUVirtualAddress", "*HandleForHeapStart", "*.GetType", "*IncrementSize", "*.GetResourceAllocationInfo*",
		"*.GetCopyableFootprints*", "*.CheckFeatureSupport", "*.Get*HeapProperties", "*.GetTimestampFrequency",
	}.has(name):
		return "constant"
	case patterns{"*.Create*PipelineState"}.has(name):
		return "loading"
	case patterns{"*.Create*View", "*.CreateSampler*", "*.CopyDescriptors*"}.has(name):
		return "writesDescriptors"
	case patterns{lists + "OMSetRenderTargets", lists + "Clear*View*", lists + "BeginRenderPass"}.has(name):
		return "readsDescriptors"
	}
	return "ordered"
}
