package d3d12

import (
	"math"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
)

// streamDefaults is the state of a stream that has no records.
func streamDefaults() graphicsDesc {
	const keep = d3d.D3D12_STENCIL_OP_KEEP
	face := d3d.D3D12_DEPTH_STENCILOP_DESC{StencilFailOp: keep, StencilDepthFailOp: keep, StencilPassOp: keep, StencilFunc: d3d.D3D12_COMPARISON_FUNC_ALWAYS}
	d := graphicsDesc{
		SampleMask: math.MaxUint32, SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: 1},
		RasterizerState: d3d.D3D12_RASTERIZER_DESC{FillMode: d3d.D3D12_FILL_MODE_SOLID, CullMode: d3d.D3D12_CULL_MODE_BACK, DepthClipEnable: 1},
		DepthStencilState: d3d.D3D12_DEPTH_STENCIL_DESC{
			DepthWriteMask: d3d.D3D12_DEPTH_WRITE_MASK_ALL, DepthFunc: d3d.D3D12_COMPARISON_FUNC_LESS,
			StencilReadMask: math.MaxUint8, StencilWriteMask: math.MaxUint8, FrontFace: face, BackFace: face,
		},
	}
	d.BlendState.RenderTarget[0].RenderTargetWriteMask = d3d.D3D12_COLOR_WRITE_ENABLE_ALL
	return d
}

func take[T any](to *T, r msg12.Record) bool {
	*to = *msg12.Payload[T](r)
	return true
}

// readStream turns a stream into the older description. What only a stream can say is reported as absent, and refused.
func readStream(stream *d3d.D3D12_PIPELINE_STATE_STREAM_DESC) (d graphicsDesc, compute d3d.D3D12_SHADER_BYTECODE, err error) {
	records, _ := msg12.Records(stream) // the decoder has laid it out
	d = streamDefaults()
	var seen uint64
	for _, r := range records {
		if seen>>r.Type&1 != 0 || !readRecord(&d, &compute, r) {
			return d, compute, invalid("the stream's record of type %d is its second, or asks for what is not served", r.Type)
		}
		seen |= 1 << r.Type
	}
	const depthRecords = 1<<d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_DEPTH_STENCIL | 1<<d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_DEPTH_STENCIL1 |
		1<<d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_DEPTH_STENCIL2
	if seen&depthRecords == 0 && d.DSVFormat != d3d.DXGI_FORMAT_UNKNOWN {
		d.DepthStencilState.DepthEnable = 1
	}
	return d, compute, nil
}

func readRecord(d *graphicsDesc, compute *d3d.D3D12_SHADER_BYTECODE, r msg12.Record) (served bool) {
	switch r.Type {
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_ROOT_SIGNATURE:
		return take(&d.RootSignature, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_VS:
		return take(&d.VS, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_PS:
		return take(&d.PS, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_DS:
		return take(&d.DS, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_HS:
		return take(&d.HS, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_GS:
		return take(&d.GS, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_CS:
		return take(compute, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_STREAM_OUTPUT:
		return take(&d.StreamOutput, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_BLEND:
		return take(&d.BlendState, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_SAMPLE_MASK:
		return take(&d.SampleMask, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_RASTERIZER:
		return take(&d.RasterizerState, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_DEPTH_STENCIL:
		return take(&d.DepthStencilState, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_INPUT_LAYOUT:
		return take(&d.InputLayout, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_IB_STRIP_CUT_VALUE:
		return take(&d.IBStripCutValue, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_PRIMITIVE_TOPOLOGY:
		return take(&d.PrimitiveTopologyType, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_DEPTH_STENCIL_FORMAT:
		return take(&d.DSVFormat, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_SAMPLE_DESC:
		return take(&d.SampleDesc, r)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_RENDER_TARGET_FORMATS:
		formats := msg12.Payload[d3d.D3D12_RT_FORMAT_ARRAY](r)
		d.RTVFormats, d.NumRenderTargets = formats.RTFormats, formats.NumRenderTargets
		return true
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_AS, d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_MS:
		return msg12.Payload[d3d.D3D12_SHADER_BYTECODE](r).BytecodeLength == 0
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_VIEW_INSTANCING:
		return msg12.Payload[d3d.D3D12_VIEW_INSTANCING_DESC](r).ViewInstanceCount == 0
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_DEPTH_STENCIL1: // which starts as the older one does
		return take(&d.DepthStencilState, r) && msg12.Payload[d3d.D3D12_DEPTH_STENCIL_DESC1](r).DepthBoundsTestEnable == 0
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_DEPTH_STENCIL2:
		return takeDepthStencil2(&d.DepthStencilState, msg12.Payload[d3d.D3D12_DEPTH_STENCIL_DESC2](r))
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_RASTERIZER1: // in which only the bias has another type
		take(&d.RasterizerState, r)
		d.RasterizerState.DepthBias = int32(msg12.Payload[d3d.D3D12_RASTERIZER_DESC1](r).DepthBias)
	case d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_RASTERIZER2:
		return takeRasterizer2(&d.RasterizerState, msg12.Payload[d3d.D3D12_RASTERIZER_DESC2](r))
	}
	return true // the rest are the node mask, the flags and a cached blob
}

func takeDepthStencil2(to *d3d.D3D12_DEPTH_STENCIL_DESC, d *d3d.D3D12_DEPTH_STENCIL_DESC2) bool {
	face := func(f d3d.D3D12_DEPTH_STENCILOP_DESC1) d3d.D3D12_DEPTH_STENCILOP_DESC {
		return d3d.D3D12_DEPTH_STENCILOP_DESC{StencilFailOp: f.StencilFailOp, StencilDepthFailOp: f.StencilDepthFailOp, StencilPassOp: f.StencilPassOp, StencilFunc: f.StencilFunc}
	}
	*to = d3d.D3D12_DEPTH_STENCIL_DESC{
		DepthEnable: d.DepthEnable, DepthWriteMask: d.DepthWriteMask, DepthFunc: d.DepthFunc, StencilEnable: d.StencilEnable,
		StencilReadMask: d.FrontFace.StencilReadMask, StencilWriteMask: d.FrontFace.StencilWriteMask, FrontFace: face(d.FrontFace), BackFace: face(d.BackFace),
	}
	return d.DepthBoundsTestEnable == 0 && (d.StencilEnable == 0 || to.StencilReadMask == d.BackFace.StencilReadMask && to.StencilWriteMask == d.BackFace.StencilWriteMask)
}

func takeRasterizer2(to *d3d.D3D12_RASTERIZER_DESC, d *d3d.D3D12_RASTERIZER_DESC2) bool {
	*to = d3d.D3D12_RASTERIZER_DESC{
		FillMode: d.FillMode, CullMode: d.CullMode, FrontCounterClockwise: d.FrontCounterClockwise, DepthBias: int32(d.DepthBias), DepthBiasClamp: d.DepthBiasClamp,
		SlopeScaledDepthBias: d.SlopeScaledDepthBias, DepthClipEnable: d.DepthClipEnable, ForcedSampleCount: d.ForcedSampleCount, ConservativeRaster: d.ConservativeRaster,
	}
	switch d.LineRasterizationMode {
	case d3d.D3D12_LINE_RASTERIZATION_MODE_ALPHA_ANTIALIASED:
		to.AntialiasedLineEnable = 1
	case d3d.D3D12_LINE_RASTERIZATION_MODE_QUADRILATERAL_WIDE:
		to.MultisampleEnable = 1
	}
	return d.LineRasterizationMode <= d3d.D3D12_LINE_RASTERIZATION_MODE_QUADRILATERAL_WIDE
}
