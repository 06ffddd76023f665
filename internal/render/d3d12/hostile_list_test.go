package d3d12

import "github.com/nereid-gpu/nereid/internal/neptune/d3d"

// This file has the hostile calls on a list. The numbers of vertices and threads stay small: much work
// is no crash, and is the watchdog's concern.

func (z *zoo) sometimes(calls ...func()) {
	for _, call := range calls {
		if z.IntN(8) > 0 {
			call()
		}
	}
}

func (z *zoo) bindHeaps(l guestList) {
	l.SetDescriptorHeaps(2, []d3d.ID{z.descriptorHeaps[z.number(viewHeap)%4].id, z.descriptorHeaps[z.number(samplerHeap)%4].id})
}

func (z *zoo) draw(l guestList) {
	z.sometimes(
		func() {
			count, handles := several(z, 3, func() cpuHandle { return z.cpuHandle(targetHeap) })
			l.OMSetRenderTargets(count, handles, z.Int32N(2), pick(z, nil, new(z.cpuHandle(depthHeap))))
		},
		func() {
			l.RSSetViewports(1, []d3d.D3D12_VIEWPORT{{TopLeftX: z.float(), Width: 1 + z.float(), Height: 1 + z.float(), MinDepth: z.float(), MaxDepth: z.float()}})
		},
		func() { l.RSSetScissorRects(several(z, 2, z.rect)) },
		func() {
			l.SOSetTargets(z.number(0), 1, []d3d.D3D12_STREAM_OUTPUT_BUFFER_VIEW{{BufferLocation: z.gpuAddress(), SizeInBytes: z.wide(64), BufferFilledSizeLocation: z.gpuAddress()}})
		},
		func() { z.bindHeaps(l) },
	)
	if z.IntN(6) == 0 {
		allocator := z.newAllocator(d3d.D3D12_COMMAND_LIST_TYPE_BUNDLE)
		defer z.Client.Release(allocator)
		defer l.ExecuteBundle(z.bundle.ID)
		defer z.bundle.Close()
		l = z.bundle
		l.Reset(allocator, 0)
	}
	z.sometimes(
		func() { l.SetGraphicsRootSignature(z.either(z.signatures[:4], z.signatures)) },
		func() { l.SetPipelineState(pick(z, z.pipelines...)) },
		func() { l.SetGraphicsRoot32BitConstant(z.number(colourParameter), 1, z.small()) },
		func() { l.SetGraphicsRootDescriptorTable(z.number(pictureParameter), z.gpuHandle()) },
		func() { l.SetGraphicsRootConstantBufferView(z.number(tintParameter), z.gpuAddress()) },
		func() { l.IASetPrimitiveTopology(d3d.D3D_PRIMITIVE_TOPOLOGY(z.number(1, 2, 4, 5, 5, 5, 12, 33))) },
		func() {
			l.IASetVertexBuffers(z.small(), 1, []d3d.D3D12_VERTEX_BUFFER_VIEW{{BufferLocation: z.gpuAddress(), SizeInBytes: z.number(64), StrideInBytes: z.number(0, 8)}})
		},
		func() {
			l.IASetIndexBuffer(&d3d.D3D12_INDEX_BUFFER_VIEW{
				BufferLocation: z.gpuAddress(), SizeInBytes: z.number(64), Format: d3d.DXGI_FORMAT(z.number(d3d.DXGI_FORMAT_R16_UINT, d3d.DXGI_FORMAT_R32_UINT)),
			})
		},
		func() { l.DrawInstanced(z.Uint32N(7), z.Uint32N(3), z.small(), z.small()) },
		func() { l.DrawIndexedInstanced(z.Uint32N(7), z.Uint32N(3), z.small(), int32(z.small()), z.small()) },
		func() { z.indirect(l, pick(z, z.commands[:2]...)) },
	)
}

// indirect reads its arguments from a new buffer, and so from zeros.
func (z *zoo) indirect(l guestList, signature d3d.ID) {
	if z.IntN(3) == 0 {
		zeros := z.committed(d3d.Buffer12(64))
		defer z.Client.Release(zeros)
		l.ExecuteIndirect(signature, z.number(1, 3), z.either([]d3d.ID{zeros}, z.textures), z.wide(0, 20), pick(z, 0, 0, z.buffer()), z.wide(0))
	}
}

func (z *zoo) dispatch(l guestList) {
	z.sometimes(
		func() { z.bindHeaps(l) },
		func() { l.SetComputeRootSignature(z.either(z.signatures[:4], z.signatures)) },
		func() { l.SetPipelineState(pick(z, z.pipelines[3], pick(z, z.pipelines...))) },
		func() { l.SetComputeRootDescriptorTable(z.number(wordsParameter), z.gpuHandle()) },
		func() { l.Dispatch(z.small(), 1, 1) },
		func() { z.indirect(l, z.commands[2]) },
	)
}

func (z *zoo) location() *d3d.D3D12_TEXTURE_COPY_LOCATION {
	at := &d3d.D3D12_TEXTURE_COPY_LOCATION{Resource: z.texture()}
	if *at.SubresourceIndex() = z.small(); z.IntN(3) == 0 {
		at.Resource, at.Type, *at.PlacedFootprint() = z.buffer(), d3d.D3D12_TEXTURE_COPY_TYPE_PLACED_FOOTPRINT, d3d.D3D12_PLACED_SUBRESOURCE_FOOTPRINT{
			Offset: z.wide(0, 512), Footprint: d3d.D3D12_SUBRESOURCE_FOOTPRINT{
				Format: z.format(), Width: z.number(4, 16), Height: z.number(1, 4, 16), Depth: z.number(1, 1, 2), RowPitch: z.number(64, 256),
			},
		}
	}
	return at
}

func (z *zoo) copy(l guestList) {
	switch z.IntN(8) {
	case 0:
		l.CopyBufferRegion(z.buffer(), z.wide(0, 256), z.buffer(), z.wide(0, 3), z.wide(4, 260))
	case 1:
		l.CopyResource(z.resource(), z.resource())
	case 2:
		l.ResolveSubresource(z.texture(), z.small(), pick(z, z.textures[2], z.texture()), z.number(0), z.format())
	case 3:
		l.WriteBufferImmediate(1, []d3d.D3D12_WRITEBUFFERIMMEDIATE_PARAMETER{{Dest: z.gpuAddress(), Value: 1}},
			[]d3d.D3D12_WRITEBUFFERIMMEDIATE_MODE{enum[d3d.D3D12_WRITEBUFFERIMMEDIATE_MODE](z, 0, 2)})
	default:
		at := func() uint32 { return z.number(0, 0, 0, 0, 4) }
		box := &d3d.D3D12_BOX{Left: at(), Top: z.number(0), Front: z.number(0), Right: z.number(1, 4, 8), Bottom: z.number(1, 4), Back: z.number(1)}
		l.CopyTextureRegion(z.location(), at(), z.number(0), z.number(0), z.location(), pick(z, box, box, nil))
	}
}

func (z *zoo) clear(l guestList) {
	count, rects := several(z, 2, z.rect)
	colour := &[4]float32{z.float(), z.float(), z.float(), z.float()}
	switch z.IntN(3) {
	case 0:
		l.ClearRenderTargetView(z.cpuHandle(targetHeap), colour, count, rects)
	case 1:
		l.ClearDepthStencilView(z.cpuHandle(depthHeap), enum[d3d.D3D12_CLEAR_FLAGS](z, 1, 3), z.float(), 1, count, rects)
	default:
		view, r := z.cpuHandle(viewHeap), pick(z, z.textures[0], z.textures[4], z.buffers[0], z.resource())
		d := &d3d.D3D12_UNORDERED_ACCESS_VIEW_DESC{Format: z.format(), ViewDimension: d3d.D3D12_UAV_DIMENSION_BUFFER}
		*d.Buffer() = d3d.D3D12_BUFFER_UAV{FirstElement: z.wide(0, 4), NumElements: z.number(4), StructureByteStride: z.number(0, 4), Flags: enum[d3d.D3D12_BUFFER_UAV_FLAGS](z, 0, 1)}
		if z.CreateUnorderedAccessView(r, 0, pick(z, d, nil), view); z.IntN(2) == 0 {
			l.ClearUnorderedAccessViewFloat(z.gpuHandle(), view, r, colour, count, rects)
		} else {
			l.ClearUnorderedAccessViewUint(z.gpuHandle(), view, r, &[4]uint32{1}, count, rects)
		}
	}
}

func (z *zoo) barrier(l guestList) {
	l.ResourceBarrier(several(z, 3, func() (b d3d.D3D12_RESOURCE_BARRIER) {
		b.Type, b.Flags = d3d.D3D12_RESOURCE_BARRIER_TYPE(pick[uint32](z, 0, 0, 1, 2)), enum[d3d.D3D12_RESOURCE_BARRIER_FLAGS](z, 0, 2)
		if b.Transition().Resource = z.resource(); b.Type == d3d.D3D12_RESOURCE_BARRIER_TYPE_TRANSITION {
			t := b.Transition()
			t.Subresource, t.StateBefore, t.StateAfter = z.number(0, 1, allSubresources), z.state(), z.state()
		}
		return b
	}))
}

func (z *zoo) query(l guestList) {
	i := z.IntN(4)
	heap, kind, index := z.either(z.queryHeaps[i:i+1], z.queryHeaps), d3d.D3D12_QUERY_TYPE(z.number([]uint32{z.Uint32N(2), 2, 3, 4 + z.Uint32N(4)}[i])), z.number(0, 1)
	z.sometimes(
		func() { l.SetPredication(z.buffer(), z.wide(0, 8), enum[d3d.D3D12_PREDICATION_OP](z, 0, 1)) },
		func() {
			if kind != d3d.D3D12_QUERY_TYPE_TIMESTAMP {
				l.BeginQuery(heap, kind, index)
			}
		},
		func() { pick(z, z.draw, z.clear)(l) },
		func() { l.EndQuery(heap, kind, index) },
		func() { l.ResolveQueryData(heap, kind, z.number(0), z.number(1, 2), z.buffer(), z.wide(0, 8)) },
	)
}

func (z *zoo) pass(l guestList) {
	access := func() (a d3d.D3D12_RENDER_PASS_BEGINNING_ACCESS) {
		a.Type = d3d.D3D12_RENDER_PASS_BEGINNING_ACCESS_TYPE(z.IntN(4))
		return a
	}
	count, targets := several(z, 2, func() d3d.D3D12_RENDER_PASS_RENDER_TARGET_DESC {
		return d3d.D3D12_RENDER_PASS_RENDER_TARGET_DESC{CpuDescriptor: z.cpuHandle(targetHeap), BeginningAccess: access()}
	})
	depth := &d3d.D3D12_RENDER_PASS_DEPTH_STENCIL_DESC{CpuDescriptor: z.cpuHandle(depthHeap), DepthBeginningAccess: access(), StencilBeginningAccess: access()}
	z.sometimes(
		func() {
			l.BeginRenderPass(count, targets, pick(z, depth, nil), enum[d3d.D3D12_RENDER_PASS_FLAGS](z, 0, 7))
		},
		func() { pick(z, z.draw, z.copy, func(l guestList) { l.ClearState(0) })(l) },
		l.EndRenderPass,
	)
}
