package d3d12

import (
	"bytes"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/rootsig"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

const (
	targetCount = d3d.D3D12_SIMULTANEOUS_RENDER_TARGET_COUNT
	// depthSlot follows the render targets in arrays that have both.
	depthSlot = targetCount
	// maxVariants bounds what one pipeline can make the library compile.
	maxVariants = 64
)

type (
	graphicsDesc = d3d.D3D12_GRAPHICS_PIPELINE_STATE_DESC
	// targetFormats has the format of each target that is drawn to, and UNKNOWN for the others.
	targetFormats [depthSlot + 1]d3d.DXGI_FORMAT
)

// pipeline is an ID3D12PipelineState.
type pipeline struct {
	object
	host      vkd3d.Object
	signature *rootSignature
	// reads is nil unless the GPU is software.
	reads []tableRead

	// The rest is for graphics. graphics is nil for a compute pipeline.
	graphics *graphicsDesc
	formats  targetFormats
	// usesDepth is set if depth or stencil is tested, even with no format named.
	usesDepth   bool
	vertexSlots uint32
	streamSlots uint32

	// variants has the same pipeline for other targets. Direct3D lets a program draw with a target
	// left out, which vkd3d would skip. Vulkan needs the formats to be those of the views.
	mu       sync.Mutex
	variants map[targetFormats]vkd3d.Object
}

func (p *pipeline) destroy() {
	for _, v := range p.variants {
		v.Release()
	}
	p.host.Release()
	p.signature.drop()
}

func registerPipelines(h *dispatch.Hooks) {
	on(h, func(d *device, r request, m *msg12.ID3D12Device_CreateGraphicsPipelineState) error {
		return d.createGraphics(r, *m.Desc, m.Riid, m.PipelineState)
	})
	on(h, func(d *device, r request, m *msg12.ID3D12Device_CreateComputePipelineState) error {
		return d.createCompute(r, m.Desc.RootSignature, m.Desc.CS, m.Riid, m.PipelineState)
	})
	on(h, func(d *device, r request, m *msg12.ID3D12Device2_CreatePipelineState) error {
		desc, compute, err := readStream(m.Desc)
		switch {
		case err != nil:
			return err
		case compute.BytecodeLength == 0:
			return d.createGraphics(r, desc, m.Riid, m.PipelineState)
		case desc.VS.BytecodeLength != 0:
			return invalid("the stream has both a vertex and a compute shader")
		}
		return d.createCompute(r, desc.RootSignature, compute, m.Riid, m.PipelineState)
	})
}

// newPipeline checks the shaders, and makes private copies of them. Without a root signature it
// takes that of a shader.
func (d *device) newPipeline(signature *rootSignature, shaders map[check.Stage]*d3d.D3D12_SHADER_BYTECODE) (p *pipeline, err error) {
	var withSignature []byte
	bindings := map[check.Stage][]check.Binding{}
	for stage := range check.Compute + 1 {
		shader := shaders[stage]
		if shader == nil {
			continue
		}
		code := bytes.Clone(wire.Elements(shader.ShaderBytecode, shader.BytecodeLength))
		if shader.ShaderBytecode = nil; len(code) == 0 && stage != check.Vertex && stage != check.Compute {
			continue
		}
		if !check.Shader(code, stage) {
			return nil, invalid("the shader of stage %d is missing, malformed or of another stage", stage)
		}
		bindings[stage] = check.Bindings(code)
		if shader.ShaderBytecode = &code[0]; rootsig.In(code) != nil {
			withSignature = code
		}
	}
	if signature != nil {
		signature.hold()
	} else if signature, err = d.newRootSignature(withSignature); err != nil {
		return nil, err
	}
	p = &pipeline{signature: signature}
	d.gpu.begin(p, d3d.ID3D12PipelineState, d)
	for stage, declared := range bindings {
		if err := p.findReads(stage, declared); err != nil {
			p.drop()
			return nil, err
		}
	}
	return p, nil
}

func (p *pipeline) deliver(r request, iid *d3d.GUID, out *d3d.ID, err error) error {
	if err != nil {
		p.drop()
		return err
	}
	return r.give(p, iid, out)
}

func (d *device) createCompute(r request, signature d3d.ID, shader d3d.D3D12_SHADER_BYTECODE, iid *d3d.GUID, out *d3d.ID) error {
	p, err := d.newPipeline(input[*rootSignature](r.inputs, signature), map[check.Stage]*d3d.D3D12_SHADER_BYTECODE{check.Compute: &shader})
	if err != nil {
		return err
	}
	f, desc := new(vkd3d.Frame), d3d.D3D12_COMPUTE_PIPELINE_STATE_DESC{RootSignature: d3d.ID(p.signature.host), CS: shader}
	p.host, err = d.gpu.device.Create(f, d3d.SlotID3D12Device_CreateComputePipelineState, d3d.ID3D12PipelineState, vkd3d.Address(f, &desc))
	return p.deliver(r, iid, out, err)
}

func (d *device) createGraphics(r request, desc graphicsDesc, iid *d3d.GUID, out *d3d.ID) error {
	p, err := d.newPipeline(input[*rootSignature](r.inputs, desc.RootSignature), map[check.Stage]*d3d.D3D12_SHADER_BYTECODE{
		check.Vertex: &desc.VS, check.Pixel: &desc.PS, check.Hull: &desc.HS, check.Domain: &desc.DS, check.Geometry: &desc.GS,
	})
	if err != nil {
		return err
	}
	desc.RootSignature, desc.CachedPSO, desc.NodeMask, desc.Flags = d3d.ID(p.signature.host), d3d.D3D12_CACHED_PIPELINE_STATE{}, 0, 0
	if !isDepthFormat(desc.DSVFormat) { // Windows allows any, and each draw has a variant for its own
		desc.DSVFormat = d3d.DXGI_FORMAT_UNKNOWN
	}
	p.graphics, p.usesDepth = &desc, desc.DepthStencilState.DepthEnable != 0 || desc.DepthStencilState.StencilEnable != 0
	if copy(p.formats[:], desc.RTVFormats[:min(desc.NumRenderTargets, targetCount)]); p.usesDepth {
		p.formats[depthSlot] = desc.DSVFormat
	}
	for _, e := range wire.Elements(desc.InputLayout.InputElementDescs, desc.InputLayout.NumElements) {
		p.vertexSlots |= 1 << e.InputSlot
	}
	entries := wire.Elements(desc.StreamOutput.SODeclaration, desc.StreamOutput.NumEntries)
	for i, e := range entries {
		if p.streamSlots |= 1 << e.OutputSlot; e.SemanticName == nil {
			entries[i].SemanticName = new(byte) // a gap, whose name the libraries read all the same
		}
	}
	p.host, err = d.gpu.newHostGraphics(desc)
	return p.deliver(r, iid, out, err)
}

func (g *gpu) newHostGraphics(desc graphicsDesc) (vkd3d.Object, error) {
	if err := g.checkGraphics(&desc); err != nil {
		return 0, err
	}
	f := new(vkd3d.Frame)
	return g.device.Create(f, d3d.SlotID3D12Device_CreateGraphicsPipelineState, d3d.ID3D12PipelineState, vkd3d.Address(f, &desc))
}

// variant returns the library's pipeline for targets of these formats, or 0 if there can be none.
func (p *pipeline) variant(formats targetFormats) vkd3d.Object {
	if formats == p.formats {
		return p.host
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if v, known := p.variants[formats]; known || len(p.variants) == maxVariants {
		return v
	}
	desc := *p.graphics
	desc.RTVFormats, desc.DSVFormat = [targetCount]d3d.DXGI_FORMAT(formats[:]), formats[depthSlot]
	if p.variants == nil {
		p.variants = map[targetFormats]vkd3d.Object{}
	}
	p.variants[formats], _ = p.gpu.newHostGraphics(desc) // the draw says that it was left out
	return p.variants[formats]
}
