package d3d12

import (
	"image/color"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

func TestAnUnsafeListNeverRunsAndItsSignalStillHappens(t *testing.T) {
	for name, spoil := range map[string]func(a *app, l guestList, buffer d3d.ID){
		"it is open": func(*app, guestList, d3d.ID) {},
		"a call was refused": func(_ *app, l guestList, buffer d3d.ID) {
			l.CopyBufferRegion(buffer, 0, buffer, 1<<20, 4)
			l.Close()
		},
		"a call named an object that was never made": func(a *app, l guestList, buffer d3d.ID) {
			never, _ := a.NewTexture(d3d.Buffer12(0), 0)
			l.CopyResource(buffer, never)
			l.Close()
		},
		"a call is not served": func(_ *app, l guestList, _ d3d.ID) {
			l.DispatchMesh(1, 1, 1)
			l.Close()
		},
		"its Reset failed": func(a *app, l guestList, _ d3d.ID) {
			l.Close()
			l.Reset(a.newAllocator(d3d.D3D12_COMMAND_LIST_TYPE_COPY), 0)
		},
		"its queue is of another type": func(a *app, l guestList, _ d3d.ID) {
			l.Close()
			a.queue = a.newQueue(d3d.D3D12_COMMAND_LIST_TYPE_COPY)
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := start(t)
			from, to, l := a.sharedBuffer(256), a.sharedBuffer(256), a.newList(direct)
			fill(from.bytes, 1)
			l.CopyResource(to.id, from.id)
			spoil(a, l, to.id)
			a.refuses("the list", func() { a.submit(l) })
			a.finish()
			a.wantFilled("what it would have written", to.bytes, 0)
		})
	}
}

func TestAWaitForAnotherRingFollowsItsBatchedCalls(t *testing.T) {
	a := start(t)
	heap, b, lane := a.descriptors(targetHeap, 2), a.brush("ps_colour", 1), a.lane()
	other, allocator := proxy.AsID3D12Device(lane, a.ID), a.newAllocator(direct)
	l := proxy.AsID3D12GraphicsCommandList6(lane, a.closed(func(guestList) {}).ID)
	targets := []canvas{a.canvasAt(heap.at(0)), a.canvasAt(heap.at(0))}
	for round := range 20 {
		target, c := targets[round%2], color.RGBA{uint8(round), 1, 2, 255}
		other.CreateRenderTargetView(target.id, nil, heap.at(0))
		a.ring.AfterPeers()
		a.CopyDescriptorsSimple(1, heap.at(1), heap.at(0), targetHeap)
		lane.Ring().AfterPeers()
		l.Reset(allocator, 0)
		aim(l, canvas{view: heap.at(1)})
		for range 200 {
			b.paint(l, red)
		}
		b.paint(l, c)
		l.Close()
		a.ring.AfterPeers()
		a.submit(l)
		lane.Ring().AfterPeers()
		l.Reset(allocator, 0) // while the GPU may still have the old commands
		l.Close()
		a.wantColour("the target", target, c)
	}
}

// Calls on a compute list are always queued, and these are enough for a helper.
func TestListsThatHelpersRecordRunInOrder(t *testing.T) {
	a := start(t)
	const lists, dispatches = 6, helperPages * pageWords / batch.ShortArgs
	count, seen := a.tally(), a.sharedBuffer(4*lists)
	a.queue = a.newQueue(d3d.D3D12_COMMAND_LIST_TYPE_COMPUTE)
	for i := range uint64(lists) {
		l := a.newList(d3d.D3D12_COMMAND_LIST_TYPE_COMPUTE)
		count.bind(l)
		for range dispatches * (1 - i%2) {
			l.Dispatch(1, 1, 1)
		}
		barrier(l, count.buffer, d3d.D3D12_RESOURCE_STATE_UNORDERED_ACCESS, copiedFrom)
		l.CopyBufferRegion(seen.id, 4*i, count.buffer, 0, 4)
		l.Close()
		a.submit(l)
		a.Client.Release(l.ID)
	}
	a.sync()
	a.s.Finish()
	for i := range uint32(lists) {
		if got, want := le.Uint32(seen.bytes[4*i:]), (1+i/2)*dispatches; got != want {
			t.Errorf("list %d saw %d dispatches, not %d", i, got, want)
		}
	}
}

// tally is a word that each thread of a dispatch adds one to.
type tally struct {
	brush
	buffer d3d.ID
	views  guestHeap
}

func (a *app) tally() tally {
	desc := d3d.Buffer12(256)
	desc.Flags = allowUAV
	return a.tallyIn(a.committed(desc))
}

func (a *app) tallyIn(buffer d3d.ID) tally {
	t := tally{a.counter(), buffer, a.descriptors(viewHeap, 1)}
	view := d3d.D3D12_UNORDERED_ACCESS_VIEW_DESC{Format: d3d.DXGI_FORMAT_R32_UINT, ViewDimension: d3d.D3D12_UAV_DIMENSION_BUFFER}
	view.Buffer().NumElements = 1
	a.CreateUnorderedAccessView(t.buffer, 0, &view, t.views.at(0))
	return t
}

func (t tally) bind(l guestList) {
	l.SetComputeRootSignature(t.signature)
	l.SetPipelineState(t.pipeline)
	l.SetDescriptorHeaps(1, []d3d.ID{t.views.id})
	l.SetComputeRootDescriptorTable(wordsParameter, t.views.table(0))
}

func (a *app) wantTally(t tally, want uint32) {
	a.t.Helper()
	seen := a.sharedBuffer(256)
	a.run(func(l guestList) { l.CopyResource(seen.id, t.buffer) })
	if got := le.Uint32(seen.bytes); got != want {
		a.t.Errorf("%d threads have run, not %d", got, want)
	}
}

func TestAClosedListRunsManyTimes(t *testing.T) {
	a := start(t)
	count := a.tally()
	l := a.closed(func(l guestList) {
		count.bind(l)
		l.Dispatch(3, 1, 1)
	})
	for range 50 {
		a.submit(l)
	}
	a.queue.ExecuteCommandLists(2, []d3d.ID{l.ID, l.ID})
	a.wantTally(count, 156)
}

// Programs draw with no target for a query, or to write to an unordered access view.
func TestADrawWithNoTargetCoversItsViewport(t *testing.T) {
	a := start(t)
	const occlusion = d3d.D3D12_QUERY_TYPE_OCCLUSION
	var queries d3d.ID
	a.ok(a.CreateQueryHeap(&d3d.D3D12_QUERY_HEAP_DESC{Count: 1}, d3d.ID3D12QueryHeap.IID(), &queries))
	brush, result := a.brush("ps_colour", 1), a.sharedBuffer(8)
	a.run(func(l guestList) {
		cover(l)
		l.BeginQuery(queries, occlusion, 0)
		brush.paint(l, red)
		l.EndQuery(queries, occlusion, 0)
		l.ResolveQueryData(queries, occlusion, 0, 1, result.id, 0)
	})
	if got := le.Uint64(result.bytes); got != side*side {
		t.Errorf("%d pixels were drawn, want %d", got, side*side)
	}
}

func TestEveryIndirectDispatchRuns(t *testing.T) {
	a := start(t)
	count, arguments := a.tally(), a.sharedBuffer(24)
	copy(arguments.bytes, bytesOf([]uint32{2, 1, 1, 5, 1, 1}))
	signature := a.commandSignature(d3d.D3D12_INDIRECT_ARGUMENT_TYPE_DISPATCH, 12)
	a.run(func(l guestList) {
		count.bind(l)
		l.ExecuteIndirect(signature, 2, arguments.id, 0, 0, 0)
	})
	a.wantTally(count, 7)
}

func (a *app) commandSignature(kind d3d.D3D12_INDIRECT_ARGUMENT_TYPE, stride uint32) (id d3d.ID) {
	desc := d3d.D3D12_COMMAND_SIGNATURE_DESC{ByteStride: stride, NumArgumentDescs: 1, ArgumentDescs: &d3d.D3D12_INDIRECT_ARGUMENT_DESC{Type: kind}}
	a.ok(a.CreateCommandSignature(&desc, 0, d3d.ID3D12CommandSignature.IID(), &id))
	return id
}

// A direct list takes the batched path for these calls, and a bundle the general one.
func TestABundleDrawsWhatADirectListDraws(t *testing.T) {
	a := start(t)
	b, target := brush{signature: a.signature()}, a.canvas()
	desc := client.OpaquePipeline(b.signature, shader("vs_given"), shader("ps_colour"), rgba)
	desc.InputLayout = positions()
	a.ok(a.CreateGraphicsPipelineState(&desc, d3d.ID3D12PipelineState.IID(), &b.pipeline))
	vertices, indices := a.sharedBuffer(40), a.sharedBuffer(10)
	copy(vertices.bytes, bytesOf([]float32{9, 9, -1, -1, -1, 1, 1, -1, 1, 1}))
	copy(indices.bytes, bytesOf([]uint16{9, 0, 1, 2, 3}))
	draw := func(l guestList, c color.RGBA) {
		b.pickUp(l, c)
		l.SetGraphicsRoot32BitConstant(colourParameter, 0, 3)
		l.IASetVertexBuffers(0, 1, []d3d.D3D12_VERTEX_BUFFER_VIEW{{BufferLocation: a.address(vertices.id), SizeInBytes: 40, StrideInBytes: 8}})
		l.IASetIndexBuffer(&d3d.D3D12_INDEX_BUFFER_VIEW{BufferLocation: a.address(indices.id), SizeInBytes: 10, Format: d3d.DXGI_FORMAT_R16_UINT})
		l.DrawIndexedInstanced(4, 1, 1, 1, 0)
	}
	a.run(func(l guestList) {
		aim(l, target)
		draw(l, red)
	})
	a.wantColour("the direct list's picture", target, color.RGBA{R: 255})
	bundle := a.newList(d3d.D3D12_COMMAND_LIST_TYPE_BUNDLE)
	draw(bundle, green)
	bundle.Close()
	a.run(func(l guestList) {
		aim(l, target)
		l.ExecuteBundle(bundle.ID)
		a.Client.Release(bundle.ID)
	})
	a.wantColour("the bundle's picture", target, color.RGBA{G: 255})
}

func positions() d3d.D3D12_INPUT_LAYOUT_DESC {
	return d3d.D3D12_INPUT_LAYOUT_DESC{NumElements: 1, InputElementDescs: &d3d.D3D12_INPUT_ELEMENT_DESC{SemanticName: d3d.CString("POSITION"), Format: d3d.DXGI_FORMAT_R32G32_FLOAT}}
}

func TestARenderPassClearsAndDraws(t *testing.T) {
	a := start(t)
	heap, b := a.descriptors(targetHeap, 2), a.brush("ps_colour", 1)
	drawn, cleared := a.canvasAt(heap.at(0)), a.canvasAt(heap.at(1))
	descs := []d3d.D3D12_RENDER_PASS_RENDER_TARGET_DESC{{CpuDescriptor: drawn.view}, {CpuDescriptor: cleared.view}}
	descs[1].BeginningAccess.Type = d3d.D3D12_RENDER_PASS_BEGINNING_ACCESS_TYPE_CLEAR
	descs[1].BeginningAccess.Clear().ClearValue.Format, *descs[1].BeginningAccess.Clear().ClearValue.Color() = rgba, *floats(blue)
	a.run(func(l guestList) {
		cover(l)
		l.BeginRenderPass(2, descs, nil, 0)
		b.paint(l, red)
		l.EndRenderPass()
		b.paint(l, green)
	})
	a.wantColour("the pipeline's target", drawn, red)
	a.wantColour("the other target", cleared, blue)
}

func TestClearStateUnbindsTheTargets(t *testing.T) {
	a := start(t)
	target, b := a.canvas(), a.brush("ps_colour", 1)
	a.run(func(l guestList) {
		aim(l, target)
		b.paint(l, red)
		l.ClearState(0)
		cover(l)
		b.paint(l, green)
	})
	a.wantColour("the target", target, red)
}

// On vkd3d, a GPU would wait for that query for ever.
func TestAListThatResolvesAQueryRunsOnlyAfterTheListThatEndsIt(t *testing.T) {
	a := start(t)
	if a.s.opened.Load().library.Proton {
		t.Skip("vkd3d-proton gives every query a result at the start")
	}
	const timestamp = d3d.D3D12_QUERY_TYPE_TIMESTAMP
	var heap d3d.ID
	a.ok(a.CreateQueryHeap(&d3d.D3D12_QUERY_HEAP_DESC{Type: d3d.D3D12_QUERY_HEAP_TYPE_TIMESTAMP, Count: 2}, d3d.ID3D12QueryHeap.IID(), &heap))
	results := a.sharedBuffer(16)
	fill(results.bytes, 1)
	ends := a.closed(func(l guestList) { l.EndQuery(heap, timestamp, 0) })
	resolves := a.closed(func(l guestList) { l.ResolveQueryData(heap, timestamp, 0, 2, results.id, 0) })
	a.refuses("the early resolve", func() { a.submit(resolves) })
	a.finish()
	a.wantFilled("its results", results.bytes, 1)
	a.queue.ExecuteCommandLists(2, []d3d.ID{ends.ID, resolves.ID})
	if a.finish(); le.Uint64(results.bytes) == 0 || le.Uint64(results.bytes[8:]) != 0 {
		t.Errorf("a query that has ended and one that never has give % x", results.bytes)
	}
}

func TestImmediateWritesReachTheirBuffer(t *testing.T) {
	a := start(t)
	b := a.sharedBuffer(8)
	address := a.address(b.id)
	a.run(func(l guestList) {
		l.WriteBufferImmediate(2, []d3d.D3D12_WRITEBUFFERIMMEDIATE_PARAMETER{{Dest: address, Value: 0x02020202}, {Dest: address + 4, Value: 0x02020202}}, nil)
	})
	a.wantFilled("the buffer", b.bytes, 2)
}
