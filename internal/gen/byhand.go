package main

import (
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

// This file lists the methods that package native does not simply forward.

// withoutHost are the methods of objects that live in the guest, or that would make one.
var withoutHost = patterns{"IDXGISwapChain*", "*.Create*SwapChain*"}

// byHand are written as the method of native's call that has their name.
var byHand = patterns{
	"*.?etPrivateData*", "ID3D11DeviceChild.GetDevice", "IDXGIObject.GetParent", "ID3D11View.GetResource",
	"ID3D11Device*.GetImmediateContext*", "ID3D11Device*.CreateBuffer", "ID3D11Device*.CreateTexture*",
	"ID3D11Device*.CreateQuery*", "ID3D11Device.CreatePredicate", "ID3D11Device5.CreateFence", "ID3D11Device.CheckFeatureSupport",
	"ID3D11Device3.*Subresource", "*.UpdateSubresource*", "ID3D11DeviceContext.GetData", "ID3D11DeviceContext.Flush",
	"ID3D11DeviceContext4.Signal",
	"ID3D11Device1.CreateDeviceContextState",
	"ID3D11*.ClearState", "*.ExecuteCommandList", "*.FinishCommandList", "*.SwapDeviceContextState",
	"*.GetCompletedValue", "ID3D11Fence.SetEventOnCompletion",
	"IDXGIResource.GetUsage", "*.VideoProcessorBlt",
	"IDXGIDevice.GetAdapter", "*.CheckInterfaceSupport", "IDXGIDevice1.GetMaximumFrameLatency", "*.RegisterVideoMemoryBudgetChangeNotificationEvent",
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
	"ID3D11DeviceContext.IAGetPrimitiveTopology": "getTopology",
	"IDXGIDeviceSubObject.GetDevice":             "getDeviceAs",
	"ID3D11DeviceContext.Map":                    "mapResource", "ID3D11DeviceContext.Unmap": "unmapResource",
	"IDXGISurface.Map": "mapSurface", "IDXGISurface.Unmap": "unmapSurface", "IDXGISurface.GetDesc": "getSurfaceDesc",
	"ID3D11Buffer.GetDesc": "describeBuffer", "ID3D11Texture1D.GetDesc": "describeTexture1D", "ID3D11Texture3D.GetDesc": "describeTexture3D",
	"ID3D11Texture2D.GetDesc": "describeTexture2D", "ID3D11Texture2D1.GetDesc1": "getTextureDesc1", "ID3D11Resource.GetType": "getDimension",
}

// slotGetters are the methods of native's call that may answer a getter of a context's slots. Each
// takes the getter's ranges of slots and then its other outputs, and reports whether it has answered.
var slotGetters = []struct {
	function string
	methods  patterns
}{
	{"getObjects", patterns{"?SGetConstantBuffers", "?SGetSamplers", "IAGetInputLayout", "RSGetState"}},
	{"getShader", patterns{"?SGetShader"}},
	{"getShaderResources", patterns{"?SGetShaderResources"}},
	{"getRenderTargets", patterns{"OMGetRenderTargets"}},
	{"getVertexBuffers", patterns{"IAGetVertexBuffers"}},
	{"getIndexBuffer", patterns{"IAGetIndexBuffer"}},
	{"getBlendState", patterns{"OMGetBlendState"}},
	{"getDepthStencilState", patterns{"OMGetDepthStencilState"}},
	{"getPredication", patterns{"GetPredication"}},
}

// constantMethods give the same reply whenever one object is sent the same command.
var constantMethods = patterns{
	"ID3D11*.GetDesc", "ID3D11*.GetDesc?", "IDXGIAdapter*.GetDesc*", "IDXGISurface.GetDesc", "IDXGIResource.GetUsage", "IDXGIAdapter.CheckInterfaceSupport",
	"ID3D11*.GetType", "ID3D11*.GetContextFlags", "*.GetDataSize", "ID3D11Device.GetFeatureLevel", "ID3D11Device.GetCreationFlags",
	"ID3D11Device*.Check*", "IDXGIFactory5.CheckFeatureSupport", "*.IsAnnotationEnabled", "ID3DUserDefinedAnnotation.GetStatus",
}

// localMethods depend on no command that a context holds back.
var localMethods = patterns{"*.?etPrivateData*", "*.GetDevice", "ID3D11View.GetResource", "*.GetImmediateContext*", "*.GetCompletedValue"}

// thunkKind names the value of native's thunkKind for a method.
func thunkKind(m *registry.Method) string {
	switch name := m.FullName(); {
	case m.D3D12:
		return thunkKind12(m)
	case m.Interface.Is("ID3D11Device") && strings.HasPrefix(m.Name, "Create"):
		if (patterns{"CreateQuery*", "CreatePredicate", "CreateFence", "CreateDe*Context*"}).has(m.Name) {
			return "creation"
		}
		return "loading"
	case constantMethods.has(name):
		return "constant"
	case localMethods.has(name):
		return "local"
	}
	return "ordered"
}

// emitJudge writes the call that tells a creation what it has in common with others, if the
// method has a function for that.
func emitJudge(f *file, m *registry.Method) {
	switch name := m.FullName(); {
	case !m.Interface.Is("ID3D11Device"):
	case patterns{"*.Create*Shader"}.has(name):
		f.line("c.judgeShader(%s, %s)", localName(m.Params[0]), localName(m.Params[2]))
	case patterns{"*.CreateInputLayout"}.has(name):
		f.line("c.judgeInputLayout(%s, %s)", localName(m.Params[0]), localName(m.Params[2]))
	case patterns{"*.CreateDepthStencilView"}.has(name):
		f.line("c.judgeDepthView(%s, %s)", localName(m.Params[0]), localName(m.Params[1]))
	case creators["createView"].has(name):
		f.line("judgeView(c, %s, %s)", localName(m.Params[0]), localName(m.Params[1]))
	}
}

// byHandFunction returns what a thunk calls in place of the method's proxy, if anything.
func byHandFunction(m *registry.Method) string {
	if function := functionIn(byHand12, m); function != "" {
		return function
	}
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
