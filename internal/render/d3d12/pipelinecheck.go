package d3d12

import (
	"errors"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// checkGraphics refuses fixed state that Direct3D does not allow, and clears that which has no effect.
func (g *gpu) checkGraphics(d *graphicsDesc) error {
	tessellates := d.HS.BytecodeLength != 0
	r := &d.RasterizerState
	switch patches := d.PrimitiveTopologyType == d3d.D3D12_PRIMITIVE_TOPOLOGY_TYPE_PATCH; {
	case tessellates != (d.DS.BytecodeLength != 0) || tessellates != patches || d.PrimitiveTopologyType > d3d.D3D12_PRIMITIVE_TOPOLOGY_TYPE_PATCH:
		return invalid("patches, a hull shader and a domain shader go together")
	case r.FillMode-d3d.D3D12_FILL_MODE_WIREFRAME > 1 || r.CullMode-1 >= d3d.D3D12_CULL_MODE_BACK || r.ConservativeRaster > 1 ||
		r.ForcedSampleCount > 16 || r.ForcedSampleCount&(r.ForcedSampleCount-1) != 0:
		return invalid("no rasterizer is like %+v", *r)
	case d.IBStripCutValue > d3d.D3D12_INDEX_BUFFER_STRIP_CUT_VALUE_0xFFFFFFFF:
		return invalid("there is no strip cut value %d", d.IBStripCutValue)
	}
	return errors.Join(g.checkTargets(d), checkBlend(&d.BlendState), checkDepthStencil(&d.DepthStencilState), g.checkInputs(&d.InputLayout), checkStreams(&d.StreamOutput))
}

func (g *gpu) checkTargets(d *graphicsDesc) error {
	samples := d.SampleDesc.Count
	if d.NumRenderTargets > targetCount || !g.formats.of(d3d.DXGI_FORMAT_R8G8B8A8_UNORM).hasSamples(samples) {
		return invalid("a pipeline cannot have %d targets of %d samples", d.NumRenderTargets, samples)
	}
	// vkd3d gives a pipeline with targets that are all null an area of nothing.
	for d.NumRenderTargets > 0 && d.RTVFormats[d.NumRenderTargets-1] == d3d.DXGI_FORMAT_UNKNOWN {
		d.NumRenderTargets--
	}
	usable := func(format d3d.DXGI_FORMAT, use uint32) bool {
		f := g.formats.of(format)
		return format == d3d.DXGI_FORMAT_UNKNOWN || f.uses&use != 0 && f.hasSamples(samples) && !isTypeless(format)
	}
	for i, format := range d.RTVFormats[:d.NumRenderTargets] {
		blend := d.BlendState.RenderTarget[0]
		if d.BlendState.IndependentBlendEnable != 0 {
			blend = d.BlendState.RenderTarget[i]
		}
		if !usable(format, useTarget) || blend.BlendEnable != 0 && !usable(format, d3d.D3D12_FORMAT_SUPPORT1_BLENDABLE) {
			return invalid("target %d cannot be drawn to, or blended, in the format %d", i, format)
		}
	}
	if ds := &d.DepthStencilState; ds.DepthEnable == 0 && ds.StencilEnable == 0 || d.DSVFormat == d3d.DXGI_FORMAT_UNKNOWN {
		d.DSVFormat, ds.DepthEnable, ds.StencilEnable = d3d.DXGI_FORMAT_UNKNOWN, 0, 0
	}
	if !usable(d.DSVFormat, useDepth) {
		return invalid("the format %d holds no depth", d.DSVFormat)
	}
	return nil
}

func checkBlend(d *d3d.D3D12_BLEND_DESC) error {
	factor := func(f d3d.D3D12_BLEND) bool {
		return f-1 < d3d.D3D12_BLEND_SRC_ALPHA_SAT || f-d3d.D3D12_BLEND_BLEND_FACTOR < 6
	}
	for i, t := range d.RenderTarget {
		if i > 0 && d.IndependentBlendEnable == 0 {
			break
		}
		if t.BlendEnable != 0 && (!factor(t.SrcBlend) || !factor(t.DestBlend) || !factor(t.SrcBlendAlpha) || !factor(t.DestBlendAlpha) ||
			max(t.BlendOp-1, t.BlendOpAlpha-1) >= d3d.D3D12_BLEND_OP_MAX) || t.LogicOpEnable != 0 && t.LogicOp > d3d.D3D12_LOGIC_OP_OR_INVERTED {
			return invalid("no blending is like %+v", t)
		}
	}
	return nil
}

func checkDepthStencil(d *d3d.D3D12_DEPTH_STENCIL_DESC) error {
	const lastFunction = d3d.D3D12_COMPARISON_FUNC_ALWAYS
	face := func(f d3d.D3D12_DEPTH_STENCILOP_DESC) bool {
		return max(f.StencilFailOp-1, f.StencilDepthFailOp-1, f.StencilPassOp-1) < d3d.D3D12_STENCIL_OP_DECR && f.StencilFunc-1 < lastFunction
	}
	if d.DepthEnable != 0 && (d.DepthFunc-1 >= lastFunction || d.DepthWriteMask > 1) || d.StencilEnable != 0 && (!face(d.FrontFace) || !face(d.BackFace)) {
		return invalid("no test of depth and stencil is like %+v", *d)
	}
	return nil
}

func (g *gpu) checkInputs(d *d3d.D3D12_INPUT_LAYOUT_DESC) error {
	if d.NumElements > d3d.D3D12_IA_VERTEX_INPUT_STRUCTURE_ELEMENT_COUNT {
		return invalid("a vertex cannot have %d elements", d.NumElements)
	}
	for i, e := range wire.Elements(d.InputElementDescs, d.NumElements) {
		if e.InputSlot >= vertexSlots || e.InputSlotClass > 1 || e.AlignedByteOffset >= maxStride && e.AlignedByteOffset != d3d.D3D12_APPEND_ALIGNED_ELEMENT ||
			!isElement(e.Format) || g.formats.of(e.Format).uses&d3d.D3D12_FORMAT_SUPPORT1_IA_VERTEX_BUFFER == 0 {
			return invalid("element %d of the vertex has a slot, class, offset or format that none can have", i)
		}
	}
	return nil
}

func checkStreams(d *d3d.D3D12_STREAM_OUTPUT_DESC) error {
	const streams, buffers = d3d.D3D12_SO_STREAM_COUNT, d3d.D3D12_SO_BUFFER_SLOT_COUNT
	if d.NumEntries == 0 {
		*d = d3d.D3D12_STREAM_OUTPUT_DESC{}
		return nil
	}
	if d.NumEntries > streams*d3d.D3D12_SO_OUTPUT_COMPONENT_COUNT || d.NumStrides > buffers ||
		d.RasterizedStream >= streams && d.RasterizedStream != d3d.D3D12_SO_NO_RASTERIZED_STREAM {
		return invalid("the stream output has too many entries, strides or streams")
	}
	var used [buffers]uint32
	for _, e := range wire.Elements(d.SODeclaration, d.NumEntries) {
		if e.Stream >= streams || e.OutputSlot >= buffers || wire.At(e.SemanticName) != 0 && int(e.StartComponent)+int(e.ComponentCount) > 4 {
			return invalid("an entry of the stream output has a stream, slot or components that none can have")
		}
		used[e.OutputSlot] += 4 * uint32(e.ComponentCount)
	}
	strides := used
	copy(strides[:], wire.Elements(d.BufferStrides, d.NumStrides))
	for slot, stride := range strides {
		if stride > d3d.D3D12_SO_BUFFER_MAX_STRIDE_IN_BYTES || stride%4 != 0 || stride < used[slot] {
			return invalid("slot %d of the stream output cannot have %d bytes in a stride of %d", slot, used[slot], stride)
		}
	}
	return nil
}
