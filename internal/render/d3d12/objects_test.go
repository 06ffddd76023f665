package d3d12

import (
	"bytes"
	"embed"
	"image/color"
	"runtime"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// This file makes the objects that the tests need.

type (
	guestList = proxy.ID3D12GraphicsCommandList6
	cpuHandle = d3d.D3D12_CPU_DESCRIPTOR_HANDLE
	gpuHandle = d3d.D3D12_GPU_DESCRIPTOR_HANDLE
)

const (
	direct = d3d.D3D12_COMMAND_LIST_TYPE_DIRECT
	rgba   = d3d.DXGI_FORMAT_R8G8B8A8_UNORM
	side   = 64

	drawnTo, copiedFrom, copiedTo = d3d.D3D12_RESOURCE_STATE_RENDER_TARGET, d3d.D3D12_RESOURCE_STATE_COPY_SOURCE, d3d.D3D12_RESOURCE_STATE_COPY_DEST
)

var (
	red, green, blue = color.RGBA{255, 0, 0, 255}, color.RGBA{0, 255, 0, 255}, color.RGBA{0, 0, 255, 255}
	inVideoMemory    = d3d.D3D12_HEAP_PROPERTIES{Type: d3d.D3D12_HEAP_TYPE_DEFAULT}
)

//go:embed testdata/*.dxbc
var shaders embed.FS

func shader(name string) []byte {
	code, err := shaders.ReadFile("testdata/flat." + name + ".dxbc")
	if err != nil {
		panic(err)
	}
	return code
}

func bytecode(name string) d3d.D3D12_SHADER_BYTECODE {
	code := shader(name)
	return d3d.D3D12_SHADER_BYTECODE{ShaderBytecode: &code[0], BytecodeLength: uint64(len(code))}
}

func floats(c color.RGBA) *[4]float32 {
	return &[4]float32{float32(c.R) / 255, float32(c.G) / 255, float32(c.B) / 255, float32(c.A) / 255}
}

func (a *app) ok(hr d3d.HRESULT) {
	a.t.Helper()
	must(a.t, a.Client.Check(hr))
}

func (a *app) newQueue(kind listType) proxy.ID3D12CommandQueue {
	var id d3d.ID
	a.ok(a.CreateCommandQueue(&d3d.D3D12_COMMAND_QUEUE_DESC{Type: kind}, d3d.ID3D12CommandQueue.IID(), &id))
	return proxy.AsID3D12CommandQueue(a.Conn, id)
}

// bareFence has no slot.
func (a *app) bareFence() proxy.ID3D12Fence {
	var id d3d.ID
	a.ok(a.CreateFence(0, 0, d3d.ID3D12Fence.IID(), &id))
	return proxy.AsID3D12Fence(a.Conn, id)
}

func (a *app) newFence() *client.Fence {
	f, err := a.Client.AdoptFence12(a.bareFence().ID, 0)
	must(a.t, err)
	return f
}

// hold makes the queue's later work wait until the returned function is called.
func (a *app) hold() (letGo func()) {
	f := a.bareFence()
	a.queue.Wait(f.ID, 1)
	return func() { f.Signal(1) }
}

func (a *app) newAllocator(kind listType) (id d3d.ID) {
	a.ok(a.CreateCommandAllocator(kind, d3d.ID3D12CommandAllocator.IID(), &id))
	return id
}

func (a *app) newList(kind listType) guestList {
	var id d3d.ID
	allocator := a.newAllocator(kind)
	defer a.Client.Release(allocator)
	a.ok(a.CreateCommandList(0, kind, allocator, 0, d3d.ID3D12GraphicsCommandList6.IID(), &id))
	return proxy.AsID3D12GraphicsCommandList6(a.Conn, id)
}

// closed returns a direct list with the calls of record.
func (a *app) closed(record func(guestList)) guestList {
	l := a.newList(direct)
	record(l)
	l.Close()
	return l
}

func (a *app) submit(l guestList) { a.queue.ExecuteCommandLists(1, []d3d.ID{l.ID}) }

func (a *app) finish() {
	a.t.Helper()
	a.last++
	a.queue.Signal(a.drain.ID, a.last)
	must(a.t, a.drain.Wait(a.patiently(), a.last))
}

// run has the GPU do the calls of record.
func (a *app) run(record func(guestList)) {
	a.t.Helper()
	l := a.closed(record)
	a.submit(l)
	a.Client.Release(l.ID)
	a.finish()
}

func (a *app) placed(heap d3d.ID, offset uint64, desc d3d.D3D12_RESOURCE_DESC) (id d3d.ID, hr d3d.HRESULT) {
	hr = a.CreatePlacedResource(heap, offset, &desc, 0, nil, d3d.ID3D12Resource.IID(), &id)
	return id, hr
}

// sharedBuffer is in shared memory, as Triton makes it.
type sharedBuffer struct {
	id, heap d3d.ID
	bytes    []byte
}

func (a *app) sharedBuffer(size uint64) sharedBuffer {
	a.t.Helper()
	heap, memory, err := a.NewSharedHeap(size, d3d.D3D12_HEAP_TYPE_CUSTOM, 0)
	must(a.t, err)
	id, hr := a.placed(heap, 0, d3d.Buffer12(size))
	a.ok(hr)
	return sharedBuffer{id, heap, memory[:size]}
}

func fill(b []byte, value byte) { copy(b, bytes.Repeat([]byte{value}, len(b))) }

func (a *app) wantFilled(what string, b []byte, value byte) {
	a.t.Helper()
	if bytes.Count(b, []byte{value}) != len(b) {
		a.t.Errorf("%s is % x, not all %#x", what, b[:min(len(b), 16)], value)
	}
}

func (a *app) address(buffer d3d.ID) uint64 {
	return proxy.AsID3D12Resource(a.Conn, buffer).GetGPUVirtualAddress()
}

func (a *app) committed(desc d3d.D3D12_RESOURCE_DESC) d3d.ID {
	a.t.Helper()
	id, err := a.NewTexture(desc, 0)
	must(a.t, err)
	return id
}

type guestHeap struct {
	id        d3d.ID
	cpu, gpu  uint64
	increment uint64
}

func (h guestHeap) at(i int) cpuHandle    { return cpuHandle{Ptr: h.cpu + uint64(i)*h.increment} }
func (h guestHeap) table(i int) gpuHandle { return gpuHandle{Ptr: h.gpu + uint64(i)*h.increment} }

func (a *app) descriptors(t d3d.D3D12_DESCRIPTOR_HEAP_TYPE, count uint32) (h guestHeap) {
	desc := d3d.D3D12_DESCRIPTOR_HEAP_DESC{Type: t, NumDescriptors: count}
	if t <= samplerHeap {
		desc.Flags = d3d.D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE
	}
	a.ok(a.CreateDescriptorHeap(&desc, d3d.ID3D12DescriptorHeap.IID(), &h.id))
	heap := proxy.AsID3D12DescriptorHeap(a.Conn, h.id)
	h.cpu, h.gpu = heap.GetCPUDescriptorHandleForHeapStart().Ptr, heap.GetGPUDescriptorHandleForHeapStart().Ptr
	h.increment = uint64(a.GetDescriptorHandleIncrementSize(t))
	return h
}

func barrier(l guestList, r d3d.ID, from, to d3d.D3D12_RESOURCE_STATES) {
	l.ResourceBarrier(1, []d3d.D3D12_RESOURCE_BARRIER{client.Transition(r, from, to)})
}

// canvas is a texture that rests in the state of a render target, and its view.
type canvas struct {
	id   d3d.ID
	view cpuHandle
}

func (a *app) canvasAt(view cpuHandle) canvas {
	return a.canvasOf(a.committed(client.Texture12(side, side, rgba)), view)
}

func (a *app) canvasOf(texture d3d.ID, view cpuHandle) canvas {
	a.CreateRenderTargetView(texture, nil, view)
	a.run(func(l guestList) { barrier(l, texture, 0, drawnTo) })
	return canvas{texture, view}
}

func (a *app) canvas() canvas { return a.canvasAt(a.descriptors(targetHeap, 1).at(0)) }

func (a *app) wantColour(what string, c canvas, want color.RGBA) {
	a.t.Helper()
	b := a.sharedBuffer(4 * side * side)
	defer a.Client.Release(b.id, b.heap)
	fill(b.bytes, 0x55)
	to := d3d.D3D12_TEXTURE_COPY_LOCATION{Resource: b.id, Type: d3d.D3D12_TEXTURE_COPY_TYPE_PLACED_FOOTPRINT}
	to.PlacedFootprint().Footprint = d3d.D3D12_SUBRESOURCE_FOOTPRINT{Format: rgba, Width: side, Height: side, Depth: 1, RowPitch: 4 * side}
	a.run(func(l guestList) {
		barrier(l, c.id, drawnTo, copiedFrom)
		l.CopyTextureRegion(&to, 0, 0, 0, &d3d.D3D12_TEXTURE_COPY_LOCATION{Resource: c.id}, nil)
		barrier(l, c.id, copiedFrom, drawnTo)
	})
	if !bytes.Equal(b.bytes, bytes.Repeat([]byte{want.R, want.G, want.B, want.A}, side*side)) {
		a.t.Errorf("%s starts with %v, and is not all %v", what, b.bytes[:4], want)
	}
}

// These are the parameters of the tests' root signature.
const (
	colourParameter = iota
	pictureParameter
	wordsParameter
	tintParameter
)

func (a *app) signature() d3d.ID {
	ranges := []d3d.D3D12_DESCRIPTOR_RANGE{{RangeType: d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SRV, NumDescriptors: 1}, {RangeType: d3d.D3D12_DESCRIPTOR_RANGE_TYPE_UAV, NumDescriptors: 1}}
	defer runtime.KeepAlive(ranges)
	p := make([]d3d.D3D12_ROOT_PARAMETER, 4)
	p[colourParameter].ParameterType, p[colourParameter].Constants().Num32BitValues = d3d.D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS, 4
	p[tintParameter].ParameterType, p[tintParameter].Descriptor().ShaderRegister = d3d.D3D12_ROOT_PARAMETER_TYPE_CBV, 1
	for i := range ranges {
		*p[pictureParameter+i].DescriptorTable() = d3d.D3D12_ROOT_DESCRIPTOR_TABLE{NumDescriptorRanges: 1, DescriptorRanges: &ranges[i]}
	}
	id, err := a.NewRootSignature(&d3d.D3D12_ROOT_SIGNATURE_DESC{
		NumParameters: uint32(len(p)), Parameters: &p[0],
		Flags: d3d.D3D12_ROOT_SIGNATURE_FLAG_ALLOW_INPUT_ASSEMBLER_INPUT_LAYOUT | d3d.D3D12_ROOT_SIGNATURE_FLAG_ALLOW_STREAM_OUTPUT,
	})
	must(a.t, err)
	return id
}

// brush is a pipeline and its signature.
type brush struct{ signature, pipeline d3d.ID }

func (a *app) brush(pixelShader string, targets uint32) brush {
	b := brush{signature: a.signature()}
	desc := client.OpaquePipeline(b.signature, shader("vs_cover"), shader(pixelShader), rgba)
	for desc.NumRenderTargets = targets; targets > 1; targets-- {
		desc.RTVFormats[targets-1] = rgba
	}
	a.ok(a.CreateGraphicsPipelineState(&desc, d3d.ID3D12PipelineState.IID(), &b.pipeline))
	return b
}

func (a *app) counter() brush {
	b := brush{signature: a.signature()}
	a.ok(a.CreateComputePipelineState(&d3d.D3D12_COMPUTE_PIPELINE_STATE_DESC{RootSignature: b.signature, CS: bytecode("cs_count")}, d3d.ID3D12PipelineState.IID(), &b.pipeline))
	return b
}

func cover(l guestList) {
	l.RSSetViewports(1, []d3d.D3D12_VIEWPORT{{Width: side, Height: side, MaxDepth: 1}})
	l.RSSetScissorRects(1, []d3d.RECT{{Right: side, Bottom: side}})
}

func aim(l guestList, c canvas) {
	cover(l)
	l.OMSetRenderTargets(1, []cpuHandle{c.view}, 0, nil)
}

func (b brush) pickUp(l guestList, c color.RGBA) {
	l.SetGraphicsRootSignature(b.signature)
	l.SetPipelineState(b.pipeline)
	l.SetGraphicsRoot32BitConstants(colourParameter, 4, bytesOf(floats(c)[:]), 0)
	l.IASetPrimitiveTopology(d3d.D3D_PRIMITIVE_TOPOLOGY_TRIANGLESTRIP)
}

func (b brush) paint(l guestList, c color.RGBA) {
	b.pickUp(l, c)
	l.DrawInstanced(4, 1, 0, 0)
}
