package main

import (
	"path"
	"slices"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

// This file holds what the version 1 registry does not say about the encoding.

// patterns match Interface.Method or Owner.field, as path.Match does.
type patterns []string

func (p patterns) has(name string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool {
		ok, _ := path.Match(pattern, name) // a bad pattern matches nothing
		return ok
	})
}

// onlyV1 are the methods that wire version 2 removed.
var onlyV1 = patterns{
	"IDXGISurface.Map", "IDXGIOutputDuplication.MapDesktopSurface", "ID3D10Blob.GetBufferPointer",
	"ID3D11VideoContext.GetDecoderBuffer", "ID3D11VideoContext.ReleaseDecoderBuffer",
}

// featureSupport is the method whose output wire version 2 made an input too.
const featureSupport = "ID3D11Device.CheckFeatureSupport"

// pipelineStream is the struct that wire version 2 sends as a list of records, and streamRecords are their payloads.
const pipelineStream = "D3D12_PIPELINE_STATE_STREAM_DESC"

var streamRecords = patterns{"D3D12_RASTERIZER_DESC?", "D3D12_DEPTH_STENCIL_DESC?", "D3D12_RT_FORMAT_ARRAY", "D3D12_VIEW_INSTANCING_DESC"}

// nullable are the inputs to which Direct3D gives a meaning when they are NULL,
// although their count is not 0 or the registry does not call them optional.
var nullable = patterns{
	"*.pUAVInitialCounts", "*.SOSetTargets.pOffsets", "*.pFirstConstant", "*.pNumConstants",
	"*.pTiledResourceRegion*", "*.UpdateTileMappings.pRange*", "*.pTilePoolStartOffsets",
	"ID3D11*.SetPrivateData.pData", "D3D11CreateDevice*.pFeatureLevels", "*.pInitialData",
	"D3D11_SO_DECLARATION_ENTRY.SemanticName", "D3D11_VIDEO_PROCESSOR_STREAM.pInputSurfaceRight",
	"D3D11_VIDEO_PROCESSOR_STREAM.ppPastSurfacesRight",
	"ID3D12*.p*DescriptorRangeSizes", "ID3D12*.pViews", "ID3D12*.pModes", "ID3D12*.pRenderTargetDescriptors",
	"D3D12_SO_DECLARATION_ENTRY.SemanticName", "D3D12_RESOURCE_*_BARRIER.pResource*", "D3D12_*_PIPELINE_STATE_DESC.pRootSignature",
}

// followed are the optional output objects that DXVK 3.1 writes through even if
// they are NULL.
var followed = patterns{
	"*.CreateDeferredContext*.*", "*.?SGetShaderResources.*", "*.?SGetSamplers.*", "*.SOGetTargets.*",
	"*.CSGetUnorderedAccessViews.*",
}

// nullMeaning returns the wire.Null of a field.
func nullMeaning(owner string, f *registry.Field) string {
	switch name := owner + "." + f.Name; {
	case followed.has(name) && f.Shape == registry.OutObject:
		return "wire.Required"
	case followed.has(name):
		return "wire.Optional"
	case nullable.has(name) || f.Optional && f.Out:
		return "wire.Nullable"
	case f.Optional:
		return "wire.Optional"
	}
	return "wire.Required"
}

// bindsSlots reports whether a NULL for this array of objects unbinds them all.
func bindsSlots(owner string, f *registry.Field) bool {
	return f.Shape == registry.InObjects && f.Optional && f.Type.Name != "ID3D11ClassInstance" &&
		patterns{"ID3D11DeviceContext*"}.has(owner)
}

// keepsSlots reports whether a method takes the D3D11_KEEP counts.
func keepsSlots(owner string) bool {
	return owner == "ID3D11DeviceContext.OMSetRenderTargetsAndUnorderedAccessViews"
}

// batched reports whether a method is on the draw path: a context's method that
// returns nothing and whose arrays have one layout on the wire and in memory.
func batched(m *registry.Method) bool {
	return m.Interface.Is("ID3D11DeviceContext") && m.Return.Kind == registry.Void && !m.Any(func(p *registry.Field) bool {
		switch p.Shape {
		case registry.InObject, registry.InObjects:
			return false
		case registry.Value:
			return p.Type.Kind == registry.Handle || p.Type.Kind == registry.Struct
		case registry.Fixed, registry.Pointer, registry.Array:
			return p.Out || !plain(p.Type)
		}
		return true
	})
}
