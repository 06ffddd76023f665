package main

import "github.com/nereid-gpu/nereid/internal/gen/registry"

// This file lists the methods that package native does not simply forward.

// withoutHost are the methods of objects that live in the guest, or that would make one.
var withoutHost = patterns{"IDXGISwapChain*", "*.Create*SwapChain*"}

// byHand are written as the method of native's call that has their name.
var byHand = patterns{
	"*.?etPrivateData*", "ID3D11DeviceChild.GetDevice", "IDXGIObject.GetParent", "ID3D11View.GetResource",
	"ID3D11Device*.GetImmediateContext*", "ID3D11Device*.CreateBuffer", "ID3D11Device*.CreateTexture*",
	"ID3D11Device*.CreateQuery*", "ID3D11Device.CreatePredicate", "ID3D11Device5.CreateFence", "ID3D11Device.CheckFeatureSupport",
	"ID3D11Device3.*Subresource", "*.UpdateSubresource*", "ID3D11DeviceContext.Begin", "ID3D11DeviceContext.End", "ID3D11DeviceContext.GetData",
	"*.ClearState", "*.ExecuteCommandList", "*.FinishCommandList", "*.SwapDeviceContextState",
	"*.GetCompletedValue", "ID3D11Fence.SetEventOnCompletion", "ID3D11Multithread.*",
	"IDXGIResource.GetUsage", "*.VideoProcessorBlt",
}

// creators are the generic functions that stand in for several Create methods. After
// the call and the method's arguments, each takes the interface to make and the proxy.
var creators = map[string]patterns{
	"createView": {"ID3D11Device*.CreateShaderResourceView*", "ID3D11Device*.CreateRenderTargetView*", "ID3D11Device*.CreateUnorderedAccessView*"},
	"createState": {
		"ID3D11Device*.CreateBlendState*", "ID3D11Device*.CreateRasterizerState*",
		"ID3D11Device.CreateDepthStencilState", "ID3D11Device.CreateSamplerState",
	},
}

// renamed are those whose own name is taken, or reads badly in Go.
var renamed = map[string]string{
	"D3D11CreateDevice": "createDevice", "D3D11CreateDeviceAndSwapChain": "createDeviceAndSwapChain",
	"ID3D11DeviceContext.RSGetViewports": "getViewports", "ID3D11DeviceContext.RSGetScissorRects": "getScissorRects",
	"IDXGIDeviceSubObject.GetDevice": "getDeviceAs",
	"ID3D11DeviceContext.Map":        "mapResource", "ID3D11DeviceContext.Unmap": "unmapResource",
	"IDXGISurface.Map": "mapSurface", "IDXGISurface.Unmap": "unmapSurface", "IDXGISurface.GetDesc": "getSurfaceDesc",
	"ID3D11Texture2D.GetDesc": "getTextureDesc", "ID3D11Texture2D1.GetDesc1": "getTextureDesc1",
}

// byHandFunction returns what a thunk calls in place of the method's proxy, if anything.
func byHandFunction(m *registry.Method) string {
	for function, methods := range creators {
		if methods.has(m.FullName()) {
			return function
		}
	}
	switch name := m.FullName(); {
	case m.Interface.Is("IDXGISwapChain") && ofSwapChain.has(name):
		return "c.object.swapChain." + lowerFirst(m.Name)
	case renamed[name] != "":
		return "c." + renamed[name]
	case byHand.has(name) || byHandForWindows.has(name):
		return "c." + lowerFirst(m.Name)
	}
	return ""
}
