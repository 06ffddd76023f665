package d3d12

import (
	"flag"
	"fmt"
	"runtime"
	"testing"

	virtual "github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

var (
	firstSeed = flag.Uint64("seed", 1, "first seed of the hostile calls")
	seeds     = flag.Uint64("seeds", 4, "number of seeds of the hostile calls")
)

// A crash of the library ends the test's process. Run it with -v to see the seed. It runs on the rig's
// lavapipe. Outside the rig it can hang a real GPU for all of its users.
func TestHostileCallsNeverCrashTheLibrary(t *testing.T) {
	const lists = 2000
	for i := range *seeds {
		t.Run(fmt.Sprint("seed ", *firstSeed+i), func(t *testing.T) {
			a := boot(t, virtual.Limits{ContextMemory: 256 << 20}).launch(client.Options{SyncCreation: true})
			z, ran := a.zoo(*firstSeed+i), 0
			for range lists {
				pick(z, z.createResource, z.createView, z.createView, z.createView, z.createView, z.createPipeline, z.createOther)()
				if z.runList() {
					ran++
				}
			}
			if t.Logf("%d of %d lists reached the GPU", ran, lists); ran < lists/5 || ran == lists {
				t.Error("that is too few to test the library, or too many to test the checks")
			}
			target := a.canvas()
			a.run(func(l guestList) { l.ClearRenderTargetView(target.view, floats(red), 0, nil) })
			a.wantColour("a picture after all that", target, red)
		})
	}
}

// runList reports whether the list passed its checks.
func (z *zoo) runList() bool {
	kind := pick(z, direct, direct, direct, direct, direct, listType(d3d.D3D12_COMMAND_LIST_TYPE_COMPUTE), d3d.D3D12_COMMAND_LIST_TYPE_COPY)
	l, queue := z.newList(kind), z.queues[kind]
	defer z.Client.Release(l.ID)
	for range 1 + z.IntN(2) {
		pick(z, z.draw, z.draw, z.dispatch, z.copy, z.copy, z.clear, z.barrier, z.query, z.pass)(l)
	}
	z.last++
	l.WriteBufferImmediate(1, []d3d.D3D12_WRITEBUFFERIMMEDIATE_PARAMETER{{Dest: z.address(z.mark.id), Value: uint32(z.last)}}, nil)
	l.Close()
	queue.ExecuteCommandLists(1, []d3d.ID{l.ID})
	queue.Signal(z.drain.ID, z.last)
	must(z.t, z.drain.Wait(z.t.Context(), z.last))
	return le.Uint32(z.mark.bytes) == uint32(z.last)
}

func (z *zoo) properties() d3d.D3D12_HEAP_PROPERTIES {
	if z.IntN(3) == 0 {
		return d3d.D3D12_HEAP_PROPERTIES{
			Type: d3d.D3D12_HEAP_TYPE_CUSTOM, CPUPageProperty: enum[d3d.D3D12_CPU_PAGE_PROPERTY](z, 1, 3), MemoryPoolPreference: enum[d3d.D3D12_MEMORY_POOL](z, 1, 2),
		}
	}
	return d3d.D3D12_HEAP_PROPERTIES{Type: d3d.D3D12_HEAP_TYPE(z.number(1, 1, 1, 2, 3))}
}

func (z *zoo) createResource() {
	desc, in := z.description(), &z.textures
	if desc.Dimension == d3d.D3D12_RESOURCE_DIMENSION_BUFFER {
		in = &z.buffers
	}
	z.GetResourceAllocationInfo(0, 1, []d3d.D3D12_RESOURCE_DESC{desc})
	z.GetCopyableFootprints(&desc, z.small(), 2, z.wide(0), make([]d3d.D3D12_PLACED_SUBRESOURCE_FOOTPRINT, 2), nil, nil, new(uint64))
	z.keep(in, d3d.ID3D12Resource, func(iid *d3d.GUID, id *d3d.ID) d3d.HRESULT {
		if z.IntN(2) == 0 {
			return z.CreatePlacedResource(pick(z, z.heaps...), z.wide(0, 0, placement), &desc, pick(z, 0, z.state()), nil, iid, id)
		}
		return z.CreateCommittedResource(new(z.properties()), d3d.D3D12_HEAP_FLAGS(z.number(0, 0, 1)), &desc, pick(z, 0, z.state()), nil, iid, id)
	})
}

func (z *zoo) createView() {
	switch z.IntN(7) {
	case 0:
		z.CreateConstantBufferView(&d3d.D3D12_CONSTANT_BUFFER_VIEW_DESC{BufferLocation: z.gpuAddress(), SizeInBytes: z.number(256, 1024)}, z.cpuHandle(viewHeap))
	case 1:
		d := &d3d.D3D12_SHADER_RESOURCE_VIEW_DESC{Format: z.format(), ViewDimension: enum[d3d.D3D12_SRV_DIMENSION](z, 1, 10), Shader4ComponentMapping: z.number(identityMapping)}
		z.words(wordsOf(d.Union[:]))
		z.CreateShaderResourceView(z.resource(), pick(z, d, nil), z.cpuHandle(viewHeap))
	case 2:
		d := &d3d.D3D12_UNORDERED_ACCESS_VIEW_DESC{Format: z.format(), ViewDimension: enum[d3d.D3D12_UAV_DIMENSION](z, 1, 8)}
		r := z.texture()
		if z.words(wordsOf(d.Union[:])); z.IntN(2) == 0 {
			r, d.ViewDimension, d.Format = z.buffer(), d3d.D3D12_UAV_DIMENSION_BUFFER, pick(z, d.Format, d3d.DXGI_FORMAT_R32_UINT)
			d.Buffer().FirstElement, d.Buffer().CounterOffsetInBytes = z.wide(0, 4), z.wide(0)
		}
		z.CreateUnorderedAccessView(r, pick(z, 0, 0, z.buffer()), pick(z, d, d, nil), z.cpuHandle(viewHeap))
	case 3:
		d := &d3d.D3D12_RENDER_TARGET_VIEW_DESC{Format: z.format(), ViewDimension: enum[d3d.D3D12_RTV_DIMENSION](z, 1, 8)}
		z.words(wordsOf(d.Union[:]))
		z.CreateRenderTargetView(z.texture(), pick(z, d, nil, nil), z.cpuHandle(targetHeap))
	case 4:
		d := &d3d.D3D12_DEPTH_STENCIL_VIEW_DESC{Format: z.format(), ViewDimension: enum[d3d.D3D12_DSV_DIMENSION](z, 1, 6), Flags: enum[d3d.D3D12_DSV_FLAGS](z, 0, 3)}
		z.words(d.Union[:])
		z.CreateDepthStencilView(pick(z, z.texture(), z.textures[5], z.textures[7]), pick(z, d, nil), z.cpuHandle(depthHeap))
	case 5:
		mode := func() d3d.D3D12_TEXTURE_ADDRESS_MODE { return enum[d3d.D3D12_TEXTURE_ADDRESS_MODE](z, 1, 5) }
		z.CreateSampler(&d3d.D3D12_SAMPLER_DESC{
			Filter: d3d.D3D12_FILTER(z.number(0, 0x55, 0xd5, 0x115)), AddressU: mode(), AddressV: mode(), AddressW: mode(), MipLODBias: z.float(),
			MaxAnisotropy: z.small(), ComparisonFunc: enum[d3d.D3D12_COMPARISON_FUNC](z, 0, 8), BorderColor: [4]float32{z.float()}, MinLOD: z.float(), MaxLOD: z.float(),
		}, z.cpuHandle(samplerHeap))
	default:
		t := d3d.D3D12_DESCRIPTOR_HEAP_TYPE(z.IntN(len(z.descriptorHeaps)))
		z.CopyDescriptorsSimple(z.number(1, 2), z.cpuHandle(t), z.cpuHandle(t), d3d.D3D12_DESCRIPTOR_HEAP_TYPE(z.number(uint32(t))))
	}
}

func (z *zoo) createPipeline() {
	z.keep(&z.pipelines, d3d.ID3D12PipelineState, func(iid *d3d.GUID, id *d3d.ID) d3d.HRESULT {
		signature := z.either(z.signatures, z.signatures)
		if z.IntN(4) == 0 {
			return z.CreateComputePipelineState(&d3d.D3D12_COMPUTE_PIPELINE_STATE_DESC{RootSignature: signature, CS: bytecode(pick(z, "cs_count", "cs_count", "vs_cover"))}, iid, id)
		}
		d := client.OpaquePipeline(signature, shader(pick(z, "vs_cover", "vs_given")), shader(pick(z, "ps_colour", "ps_picture", "ps_three")), pick(z, rgba, z.format()))
		d.NumRenderTargets, d.SampleDesc.Count, d.DSVFormat = z.number(0, 1, 1, 1, 3), z.number(1, 1, 4), z.format()
		d.PrimitiveTopologyType, d.RasterizerState.ForcedSampleCount = enum[d3d.D3D12_PRIMITIVE_TOPOLOGY_TYPE](z, 1, 3), z.number(0)
		d.RasterizerState.ConservativeRaster, d.RasterizerState.SlopeScaledDepthBias = enum[d3d.D3D12_CONSERVATIVE_RASTERIZATION_MODE](z, 0, 0), z.float()
		d.DepthStencilState = streamDefaults().DepthStencilState
		d.DepthStencilState.DepthEnable, d.DepthStencilState.StencilEnable = z.Int32N(2), z.Int32N(2)
		factor := func() d3d.D3D12_BLEND { return enum[d3d.D3D12_BLEND](z, 1, 19) }
		d.BlendState.AlphaToCoverageEnable, d.BlendState.RenderTarget[0] = z.Int32N(2), d3d.D3D12_RENDER_TARGET_BLEND_DESC{
			BlendEnable: z.Int32N(2), SrcBlend: factor(), DestBlend: factor(), SrcBlendAlpha: 1, DestBlendAlpha: 2, BlendOp: 1, BlendOpAlpha: enum[d3d.D3D12_BLEND_OP](z, 1, 5),
			LogicOpEnable: int32(z.number(0)), LogicOp: enum[d3d.D3D12_LOGIC_OP](z, 0, 15), RenderTargetWriteMask: uint8(z.number(15)),
		}
		if z.IntN(3) > 0 {
			d.InputLayout = positions()
			e := d.InputLayout.InputElementDescs
			e.Format, e.InputSlot, e.AlignedByteOffset, e.SemanticIndex = pick(z, e.Format, e.Format, z.format()), z.small(), z.number(0, 4), z.number(0)
			e.InputSlotClass, e.InstanceDataStepRate = enum[d3d.D3D12_INPUT_CLASSIFICATION](z, 0, 1), z.small()
		}
		if z.IntN(4) == 0 {
			d.StreamOutput = d3d.D3D12_STREAM_OUTPUT_DESC{
				NumEntries: 1, NumStrides: 1, BufferStrides: new(z.number(16, 32)), RasterizedStream: z.number(0, d3d.D3D12_SO_NO_RASTERIZED_STREAM),
				SODeclaration: &d3d.D3D12_SO_DECLARATION_ENTRY{
					Stream: z.number(0), SemanticName: pick(z, d3d.CString("SV_Position"), d3d.CString("NONE"), nil),
					StartComponent: uint8(z.small()), ComponentCount: uint8(z.number(2, 4)), OutputSlot: uint8(z.number(0)),
				},
			}
		}
		return z.CreateGraphicsPipelineState(&d, iid, id)
	})
}

func (z *zoo) createOther() {
	z.keep(&z.heaps, d3d.ID3D12Heap, func(iid *d3d.GUID, id *d3d.ID) d3d.HRESULT {
		return z.CreateHeap(&d3d.D3D12_HEAP_DESC{
			SizeInBytes: z.wide(placement, 4*placement), Properties: z.properties(), Alignment: z.wide(0), Flags: d3d.D3D12_HEAP_FLAGS(z.number(0, 0, 0x44, 0x84, 0xc0)),
		}, iid, id)
	})
	z.keep(&z.queryHeaps, d3d.ID3D12QueryHeap, func(iid *d3d.GUID, id *d3d.ID) d3d.HRESULT {
		return z.CreateQueryHeap(&d3d.D3D12_QUERY_HEAP_DESC{Type: enum[d3d.D3D12_QUERY_HEAP_TYPE](z, 0, 5), Count: z.number(1, 2)}, iid, id)
	})
	z.CheckFeatureSupport(enum[d3d.D3D12_FEATURE](z, 0, 45), bytesOf([]uint32{z.small(), z.small(), z.small(), z.small(), 0, 0}), 4*z.Uint32N(7))

	_, ranges := several(z, 3, func() d3d.D3D12_DESCRIPTOR_RANGE {
		return d3d.D3D12_DESCRIPTOR_RANGE{
			RangeType: enum[d3d.D3D12_DESCRIPTOR_RANGE_TYPE](z, 0, 3), NumDescriptors: z.number(1, 2, 100, 1<<32-1), BaseShaderRegister: z.small(), RegisterSpace: z.number(0),
			OffsetInDescriptorsFromTableStart: z.number(0, 3, d3d.D3D12_DESCRIPTOR_RANGE_OFFSET_APPEND),
		}
	})
	defer runtime.KeepAlive(ranges)
	count, parameters := several(z, 4, func() (p d3d.D3D12_ROOT_PARAMETER) {
		p.ParameterType, p.ShaderVisibility = d3d.D3D12_ROOT_PARAMETER_TYPE(z.IntN(5)), enum[d3d.D3D12_SHADER_VISIBILITY](z, 0, 5)
		if p.ParameterType != d3d.D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE {
			*p.Constants() = d3d.D3D12_ROOT_CONSTANTS{ShaderRegister: z.small(), RegisterSpace: z.number(0), Num32BitValues: z.number(1, 4, 60)}
		} else if at := z.IntN(len(ranges) + 1); at < len(ranges) {
			*p.DescriptorTable() = d3d.D3D12_ROOT_DESCRIPTOR_TABLE{NumDescriptorRanges: uint32(len(ranges) - at), DescriptorRanges: &ranges[at]}
		}
		return p
	})
	z.keep(&z.signatures, d3d.ID3D12RootSignature, func(_ *d3d.GUID, id *d3d.ID) d3d.HRESULT {
		var err error
		if *id, err = z.NewRootSignature(&d3d.D3D12_ROOT_SIGNATURE_DESC{
			NumParameters: count, Parameters: &append(parameters, d3d.D3D12_ROOT_PARAMETER{})[0], Flags: d3d.D3D12_ROOT_SIGNATURE_FLAGS(z.number(0, 0x41)),
		}); err != nil {
			return d3d.E_FAIL
		}
		return d3d.S_OK
	})
}
