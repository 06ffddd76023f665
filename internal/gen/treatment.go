package main

import "github.com/nereid-gpu/nereid/internal/gen/registry"

// treatment is what the host does with some methods instead of forwarding them.
type treatment struct {
	methods patterns
	// status, if set, is the fixed answer: the library never sees the call.
	status string
	// hooked says that package host serves the call, so that status holds
	// only for a table without its hooks.
	hooked bool
	reason string
}

// privateInterface matches the methods that would hand the library an object
// whose address the guest could read back.
var privateInterface = patterns{"*.SetPrivateDataInterface"}

var treatments = []treatment{
	{patterns{"CreateDXGIFactory*"}, "E_FAIL", true, "makes a factory on the chosen GPU; flags are dropped"},
	{patterns{"D3D11CreateDevice"}, "E_FAIL", true, "makes a device on the chosen GPU, with no software module"},
	{patterns{"DXGIDeclareAdapterRemovalSupport"}, "S_OK", false, "there is nothing to do"},
	{patterns{"D3D11CreateDeviceAndSwapChain", "*.Create*SwapChain*"}, "DXGI_ERROR_UNSUPPORTED", false, "swap chains live in the guest"},
	{patterns{"D3D11On12*", "ID3D11On12*"}, "E_FAIL", false, "the two APIs run on different libraries"},
	{patterns{"*.GetSharedHandle"}, "E_INVALIDARG", true, "NULL for a resource that is not shared, and `E_INVALIDARG` for one that is"},
	{
		patterns{"*.CreateSharedHandle", "*.OpenShared*", "*.GetSharedResourceAdapterLuid", "*.CreateSoftwareAdapter"},
		"E_INVALIDARG", false, "a handle means nothing on the other side",
	},
	{patterns{"ID3D11DeviceContext.Map", "ID3D11DeviceContext.Unmap"}, "E_NOTIMPL", false, "RESOURCE_MAP and RESOURCE_UNMAP take its place"},
	{
		patterns{
			"IDXGISurface.Map", "IDXGISurface.Unmap", "*DC", "*DesktopSurface", "*DecoderBuffer",
			"*.GetBufferPointer", "*.ReadFromSubresource", "*.UnregisterDestructionCallback",
		},
		"E_NOTIMPL", false, "it deals in host addresses",
	},
	{patterns{"ID3D11Multithread.Enter", "ID3D11Multithread.Leave"}, "S_OK", false, "the host has its own lock for each context"},
	{privateInterface, "", false, "eight zero bytes are stored in place of the host address"},
	{patterns{"*.Begin"}, "", true, "batched, and noted so that a save finds the open queries"},
	{patterns{"*.End", "*.GetData", "*.Signal", "ID3D11DeviceContext4.Wait"}, "", true, "forwarded, with feedback slots and fence waits kept up"},
	{patterns{"*.FinishCommandList", "*.ExecuteCommandList", "*.Flush", "*.GetCompletedValue"}, "", true, "forwarded, with queries and fences kept up"},
	{patterns{"IDXGIKeyedMutex.*", "ID3D11Texture2D*.GetDesc*"}, "", true, "shared textures are the host's, not the library's"},
	{patterns{"ID3D11Device*.CreateBuffer", "ID3D11Device*.CreateTexture*"}, "", true, "forwarded within the memory limit; shared textures get exportable memory"},
}

func hasEvent(m *registry.Method) bool {
	return m.Any(func(p *registry.Field) bool { return p.Event })
}

// treatmentOf returns the zero treatment for a method that is just forwarded.
func treatmentOf(m *registry.Method) treatment {
	table := treatments
	if m.D3D12 {
		table = treatments12
	}
	for _, t := range table {
		if t.methods.has(m.FullName()) {
			return t
		}
	}
	if hasEvent(m) {
		return treatment{hooked: true, reason: "the event is a token, which the library never sees"}
	}
	return treatment{}
}
